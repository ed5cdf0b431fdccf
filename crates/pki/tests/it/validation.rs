//! Each refused chain differs from an accepted one in a single respect.

use std::time::{Duration, SystemTime};

use der::{AnyRef, Decode, Encode};
use kemward_pki::{ChainError, ServerName, Trust, VerifiedChain};

use crate::support::*;

const FUTURE: &str = "-not_before 90000101000000Z -not_after 90010101000000Z";

#[test]
fn accepts_every_signature_that_openssl_puts_in_certificates() {
    let Some(mint) = Mint::new() else { return };
    let hashes = ["-sha256", "-sha384", "-sha512"];
    let pss =
        hashes.map(|hash| format!("{hash} -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:digest"));
    let pss = pss.each_ref().map(String::as_str);
    let roots: [(&str, &[&str]); 9] = [
        ("ML-DSA-44", &[""]),
        ("ML-DSA-65", &[""]),
        ("ML-DSA-87", &[""]),
        ("ed25519", &[""]),
        ("ec -pkeyopt ec_paramgen_curve:P-256", &hashes),
        ("ec -pkeyopt ec_paramgen_curve:P-384", &hashes),
        ("ec -pkeyopt ec_paramgen_curve:P-521", &hashes),
        ("rsa:2048", &[hashes, pss].concat()),
        ("rsa-pss -pkeyopt rsa_keygen_bits:2048", &pss),
    ];
    for (key, signatures) in roots {
        mint.make("root", "root", &["-newkey", key, CA]);
        for signature in signatures {
            mint.make("leaf", "root", &[P256, HOST, signature]);
            mint.verify("leaf", "root").unwrap_or_else(|error| panic!("{key} {signature}: {error}"));
            let mut chain = mint.chain("leaf");
            spoil_signature(&mut chain[0]);
            assert_eq!(
                verify(&mint.trust("root"), &chain, "db.example").unwrap_err(),
                ChainError::BadSignature
            );
        }
    }
}

#[test]
fn needs_a_path_to_a_trusted_root() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("other", "other", &[P256, CA]);
    mint.verify("leaf other root middle", "root").unwrap();
    mint.verify("leaf", "middle").unwrap();
    assert_refused(mint.verify("leaf middle root", "other"), "ends at \"CN=root\"");
    assert_refused(mint.verify("leaf", "root"), "ends at \"CN=middle\"");
    assert_refused(verify(&mint.trust("root"), &[], "db.example"), "empty");

    mint.make("twin", "twin", &[P256, CA, "-subj /CN=root"]);
    assert_eq!(mint.verify("leaf middle", "twin").unwrap_err(), ChainError::BadSignature);
    mint.verify("leaf middle", "twin root").unwrap();
}

#[test]
fn checks_the_dates_of_every_tier() {
    let Some(mint) = Mint::new() else { return };
    for (tier, name) in ["root", "middle", "leaf"].into_iter().enumerate() {
        for (dates, cause) in [(EXPIRED, "expired at 2021-01-01"), (FUTURE, "is not valid until 9000-01-01")]
        {
            let (mut flags, odd) = ([P256; 3], format!("{P256} {dates}"));
            flags[tier] = &odd;
            mint.tiers(flags);
            assert_refused(mint.verify("leaf middle", "root"), &format!("\"CN={name}\" {cause}"));
        }
    }
}

#[test]
fn a_chain_expires_with_its_earliest_tier_and_includes_that_second() {
    let Some(mint) = Mint::new() else { return };
    for tier in 0..3 {
        let (mut flags, brief) = ([P256; 3], format!("{P256} -days 2"));
        flags[tier] = &brief;
        mint.tiers(flags);
        let expires = mint.verify("leaf middle", "root").unwrap().expires();
        assert!(expires < SystemTime::now() + 3 * DAY);
        let at = |time| mint.trust("root").verify_client(mint.chain("leaf middle"), time);
        at(expires + Duration::from_millis(999)).unwrap();
        assert_refused(at(expires + Duration::from_secs(1)), "expired");
    }
}

#[test]
fn an_expired_root_does_not_hide_its_renewal() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("old", "old", &["-key root.key -subj /CN=root", CA, EXPIRED]);
    assert_refused(mint.verify("leaf middle", "old"), "expired");
    mint.verify("leaf middle", "old root").unwrap();
}

#[test]
fn matches_alternative_names_only() {
    let Some(mint) = Mint::with_chain() else { return };
    let names =
        "-addext subjectAltName=DNS:*.Web.example,IP:10.0.0.1,IP:::1,URI:spiffe://a/b,email:a@b.example";
    mint.make("db.example", "root", &[P256, names]);
    let credential = mint.credential("db.example", "db.example").unwrap();
    assert_eq!(credential.names(), ["*.web.example", "10.0.0.1", "::1", "spiffe://a/b"]);
    let right = ["a.web.example", "A.WEB.example", "10.0.0.1", "::1"];
    for name in right.into_iter().chain(["db.example", "web.example", "a.b.web.example", "10.0.0.2"]) {
        let verified = verify(&mint.trust("root"), credential.chain(), name);
        assert_eq!(
            credential.is_valid_for(&ServerName::try_from(name).unwrap()),
            right.contains(&name),
            "{name}"
        );
        match right.contains(&name) {
            true => assert_eq!(verified.unwrap().names(), credential.names()),
            false => assert_refused(verified, &format!("not for {name}: it is for *.web.example, 10.0.0.1")),
        }
    }
    mint.make("db.example", "root", &[P256, "-addext keyUsage=digitalSignature"]);
    assert_refused(mint.verify("db.example", "root"), "a common name does not count");
}

#[test]
fn a_name_cannot_pass_for_another_kind() {
    let Some(mint) = Mint::with_chain() else { return };
    let names = "-addext subjectAltName=URI:admin.example,URI:::1,DNS:10.0.0.1,DNS:spiffe://a,DNS:ok.example";
    mint.make("leaf", "root", &[P256, names]);
    let verified = mint.trust("root").verify_client(mint.chain("leaf"), SystemTime::now()).unwrap();
    assert_eq!(verified.names(), ["ok.example"]);
}

#[test]
fn enforces_the_leafs_usage() {
    let Some(mint) = Mint::with_chain() else { return };
    // Under a root, and trusted as itself.
    for issuer in ["root", "leaf"] {
        let as_client = || mint.trust(issuer).verify_client(mint.chain("leaf"), SystemTime::now());
        mint.make("leaf", issuer, &[P256, HOST, "-addext extendedKeyUsage=clientAuth"]);
        as_client().unwrap();
        assert_refused(mint.verify("leaf", issuer), "lacks serverAuth");
        mint.make("leaf", issuer, &[P256, HOST, "-addext extendedKeyUsage=serverAuth"]);
        mint.verify("leaf", issuer).unwrap();
        assert_refused(as_client(), "lacks clientAuth");
        mint.make("leaf", issuer, &[P256, HOST, "-addext keyUsage=keyAgreement"]);
        assert_refused(mint.verify("leaf", issuer), "lacks digitalSignature");
    }
    assert_refused(VerifiedChain::vouch_for(mint.chain("leaf")), "lacks digitalSignature");
}

#[test]
fn enforces_what_issuers_may_do() {
    let Some(mint) = Mint::new() else { return };
    let cases = [
        (CA, "-addext basicConstraints=CA:FALSE", "not a CA"),
        (CA, "-addext keyUsage=keyCertSign", "not a CA"),
        (CA, &format!("{CA} -addext keyUsage=digitalSignature"), "\"CN=middle\" lacks keyCertSign"),
        (CA, &format!("{CA} -addext extendedKeyUsage=clientAuth"), "lacks serverAuth"),
        (CA, &format!("{CA} -addext nameConstraints=permitted;DNS:other.example"), "may not certify"),
        (&format!("{CA} -addext nameConstraints=excluded;DNS:db.example"), CA, "may not certify"),
        (&format!("{CA},pathlen:0"), CA, "longer than \"CN=root\" allows"),
        (&format!("{CA} -addext keyUsage=digitalSignature"), CA, "not a trusted root"),
        (HOST, CA, "not a trusted root"),
    ];
    for (root, middle, cause) in cases {
        mint.make("root", "root", &[P256, root]);
        mint.make("middle", "root", &[P256, middle]);
        mint.make("leaf", "middle", &[P256, HOST]);
        assert_refused(mint.verify("leaf middle", "root"), cause);
    }
}

#[test]
fn enforces_an_intermediates_path_length() {
    let Some(mint) = Mint::new() else { return };
    mint.make("root", "root", &[P256, &format!("{CA},pathlen:2")]);
    for allowed in [0, 1] {
        mint.make("upper", "root", &[P256, &format!("{CA},pathlen:{allowed}")]);
        mint.make("lower", "upper", &[P256, CA]);
        mint.make("leaf", "lower", &[P256, HOST]);
        assert_eq!(mint.verify("leaf lower upper", "root").is_ok(), allowed == 1);
    }
}

#[test]
fn refuses_leaves_that_it_cannot_rely_on() {
    let Some(mint) = Mint::with_chain() else { return };
    for (flags, cause) in [
        ([P256, CA], "is a CA's"),
        ([P256, "-addext 1.2.3.4=critical,ASN1:NULL"], "unknown critical extension"),
        ([P256, "-sha1"], "1.2.840.10045.4.1, whose hash, SHA-1, lets"),
        (["-newkey", "rsa:1024"], "RSA of 1024 bits"),
        (["-newkey", "ed448"], "1.3.101.113"),
    ] {
        mint.make("leaf", "root", &[flags[0], flags[1], HOST]);
        assert_refused(mint.verify("leaf", "root"), cause);
    }
}

#[test]
fn refuses_a_repeated_extension() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("leaf", "root", &[P256, "-addext keyUsage=keyAgreement -addext 2.5.29.99=DER:03020780"]);
    let mut chain = mint.chain("leaf");
    patch(&mut chain[0], &[6, 3, 0x55, 0x1d, 99], &[6, 3, 0x55, 0x1d, 15]);
    assert_refused(VerifiedChain::vouch_for(chain), "malformed");
}

#[test]
fn a_self_signed_leaf_is_trusted_only_as_itself() {
    let Some(mint) = Mint::new() else { return };
    for flags in ["", CA] {
        mint.make("leaf", "leaf", &[P256, HOST, flags]);
        mint.make("twin", "twin", &[P256, HOST, flags, "-subj /CN=leaf"]);
        mint.verify("leaf", "leaf").unwrap();
        assert_refused(mint.verify("twin", "leaf"), "not a trusted root");
        assert_refused(
            verify(&mint.trust("leaf"), &mint.chain("leaf"), "other.example"),
            "not for other.example",
        );
    }
    let mut chain = mint.chain("leaf");
    spoil_signature(&mut chain[0]);
    assert_refused(verify(&Trust::new(chain.clone()).unwrap(), &chain, "db.example"), "signature");
    mint.make("leaf", "leaf", &[P256, HOST, EXPIRED]);
    assert_refused(mint.verify("leaf", "leaf"), "expired");
}

#[test]
fn a_trust_file_with_no_usable_root_says_what_was_skipped() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("odd", "odd", &["-newkey ed448", CA]);
    mint.make("idle", "root", &[P256, CA, "-addext keyUsage=cRLSign"]);
    let unusable = mint.read("idle.pem") + &mint.read("odd.pem");
    for cause in ["roots.pem", "certificate 1: the certificate may not be used", "certificate 2: unsupported"]
    {
        assert_refused(Trust::load(mint.write("roots.pem", &unusable)), cause);
    }
    let trust = Trust::load(mint.write("roots.pem", unusable + &mint.read("root.pem"))).unwrap();
    verify(&trust, &mint.chain("leaf middle"), "db.example").unwrap();
}

#[test]
fn a_peers_text_stays_on_one_line() {
    let Some(mint) = Mint::with_chain() else { return };
    let mut chain = mint.chain("leaf");
    patch(&mut chain[0], b"middle", b"\n\x1b[2Jx");
    let message = verify(&mint.trust("root"), &chain, "db.example").unwrap_err().to_string();
    assert!(message.contains("[2Jx") && !message.contains(char::is_control), "{message:?}");
}

#[test]
fn no_changed_or_shortened_certificate_is_accepted() {
    let Some(mint) = Mint::with_chain() else { return };
    let (trust, good) = (mint.trust("root"), mint.chain("leaf middle"));
    for (tier, der) in good.iter().enumerate() {
        for at in 0..der.len() {
            let flipped = |bit: u8| [&der[..at], &[der[at] ^ bit], &der[at + 1..]].concat();
            for bytes in [flipped(0x01), flipped(0x80), der[..at].to_vec()] {
                let mut chain = good.clone();
                chain[tier] = bytes.into();
                assert!(verify(&trust, &chain, "db.example").is_err(), "certificate {tier}, byte {at}");
            }
        }
    }
}

#[test]
fn refuses_a_field_after_the_signature() {
    let Some(mint) = Mint::with_chain() else { return };
    let leaf = mint.chain("leaf").remove(0);
    let mut fields = Vec::<AnyRef<'_>>::from_der(&leaf).unwrap();
    VerifiedChain::vouch_for(vec![fields.to_der().unwrap().into()]).unwrap();
    fields.push(AnyRef::NULL);
    assert_refused(VerifiedChain::vouch_for(vec![fields.to_der().unwrap().into()]), "malformed");
}
