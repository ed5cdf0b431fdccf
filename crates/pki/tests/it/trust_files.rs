//! Which certificates of a trust file are anchors, and what limits them, compared with `openssl verify`.

use std::time::SystemTime;

use kemward_pki::{ChainError, Error, Trust, VerifiedChain};
use kemward_testkit::peers;

use crate::support::*;

const ELSEWHERE: &str = "-addext nameConstraints=permitted;DNS:other.example";
const CLIENTS_ONLY: &str = "-addext extendedKeyUsage=clientAuth";

impl Mint {
    fn check_file(&self, chain: &str, roots: &str) -> Result<VerifiedChain, String> {
        let trust = self.load(roots).map_err(|error| error.to_string())?;
        verify(&trust, &self.chain(chain), "db.example").map_err(|error| error.to_string())
    }

    pub fn openssl_accepts(&self, chain: &str, roots: &str, flags: &str) -> bool {
        self.bundle("roots.pem", roots);
        self.bundle("sent.pem", chain);
        let arguments = format!("verify -trusted roots.pem -untrusted sent.pem {flags} sent.pem");
        self.command(peers::openssl().unwrap(), &arguments).output().unwrap().status.success()
    }

    /// Kemward and OpenSSL both accept the server, or both refuse it and Kemward gives this cause.
    #[track_caller]
    pub fn agree(&self, chain: &str, roots: &str, cause: Option<&str>) {
        let reversed = roots.rsplit(' ').collect::<Vec<_>>().join(" ");
        for roots in [roots, &reversed] {
            match cause {
                Some(cause) => assert_refused(self.check_file(chain, roots), cause),
                None => drop(self.check_file(chain, roots).unwrap()),
            }
        }
        assert_eq!(self.openssl_accepts(chain, roots, "-purpose sslserver"), cause.is_none(), "OpenSSL");
    }
}

#[test]
fn a_root_limits_the_intermediates_beside_it() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("lower", "middle", &[P256, CA]);
    mint.make("leaf", "lower", &[P256, HOST]);
    for (limit, cause) in [
        (CA.into(), None),
        (format!("{CA} {ELSEWHERE}"), Some("may not certify")),
        (format!("{CA},pathlen:1"), Some("longer than \"CN=root\" allows")),
        (format!("{CA} {CLIENTS_ONLY}"), Some("\"CN=root\" lacks serverAuth")),
        (format!("{CA} {EXPIRED}"), Some("\"CN=root\" expired")),
        (format!("{CA} -addext keyUsage=cRLSign"), Some("ends at \"CN=root\"")),
        (format!("{CA} -addext 1.2.3.4=critical,ASN1:NULL"), Some("unknown critical extension")),
    ] {
        mint.copy("again", "root", "again", &limit);
        for (chain, roots) in [
            ("leaf", "lower middle again"),
            ("leaf lower middle", "middle again lower"),
            ("leaf lower", "middle again"),
        ] {
            mint.agree(chain, roots, cause);
        }
    }
}

#[test]
fn a_root_whose_name_is_spelled_another_way_does_not_promote_its_intermediate() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("again", "again", &["-key root.key -subj /CN=ROOT", CA, ELSEWHERE]);
    assert!(mint.check_file("leaf middle", "middle again").is_err());
    assert!(!mint.openssl_accepts("leaf middle", "middle again", ""));
}

#[test]
fn a_peers_self_signed_certificate_is_only_a_pin_though_openssl_calls_it_a_ca() {
    let Some(mint) = Mint::new() else { return };
    mint.make("peer", "peer", &[P256, CA, "-addext subjectAltName=DNS:alice.example"]);
    mint.make("leaf", "peer", &[P256, HOST]);
    assert_refused(mint.check_file("leaf", "peer"), "vouches only for itself");
    mint.copy(
        "root",
        "peer",
        "root",
        &format!("{CA} -addext subjectAltName=DNS:ca.example -addext keyUsage=keyCertSign"),
    );
    mint.agree("leaf", "root", None);
}

#[test]
fn an_issuing_ca_alone_is_an_anchor_with_all_its_limits() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("lower", "middle", &[P256, CA]);
    mint.make("leaf", "lower", &[P256, HOST]);
    for (limit, cause) in [
        (CA.into(), None),
        (format!("{CA} {ELSEWHERE}"), Some("may not certify")),
        (format!("{CA},pathlen:0"), Some("longer than \"CN=middle\" allows")),
        (format!("{CA} {CLIENTS_ONLY}"), Some("\"CN=middle\" lacks serverAuth")),
        (format!("{CA} {EXPIRED}"), Some("\"CN=middle\" expired")),
        (format!("{CA} -addext 1.2.3.4=critical,ASN1:NULL"), Some("unknown critical extension")),
    ] {
        mint.copy("again", "middle", "root", &limit);
        for (chain, roots) in [("leaf lower middle", "again"), ("leaf", "lower again")] {
            match cause {
                Some(cause) => assert_refused(mint.check_file(chain, roots), cause),
                None => drop(mint.check_file(chain, roots).unwrap()),
            }
        }
        assert_eq!(
            mint.openssl_accepts("leaf lower", "again", "-partial_chain -purpose sslserver"),
            cause.is_none()
        );
    }
}

#[test]
fn an_issuer_that_cannot_be_used_does_not_promote_its_intermediate() {
    let Some(mint) = Mint::new() else { return };
    let no_ids = "-addext authorityKeyIdentifier=none -addext subjectKeyIdentifier=none";
    for (root, middle) in [("-newkey ed448", ""), ("-newkey rsa:1024", ""), (P256, "-sha1")] {
        for ids in ["", no_ids] {
            mint.tiers([&format!("{root} {ids}"), &format!("{P256} {middle} {ids}"), P256]);
            mint.check_file("leaf", "middle").unwrap();
            assert!(mint.check_file("leaf", "middle root").is_err(), "{root} {middle} {ids}");
        }
    }
    mint.tiers([P256; 3]);
    let mut roots = mint.chain("middle root");
    spoil_signature(&mut roots[0]);
    let outcome = verify(&Trust::new(roots).unwrap(), &mint.chain("leaf"), "db.example");
    assert_eq!(outcome.unwrap_err(), ChainError::BadSignature);
}

#[test]
fn a_namesake_with_another_key_is_not_the_issuer() {
    let Some(mint) = Mint::new() else { return };
    for ids in ["", "-addext authorityKeyIdentifier=none"] {
        mint.tiers([P256, &format!("{P256} {ids}"), P256]);
        mint.copy("bound", "root", "bound", &format!("{CA} {ELSEWHERE}"));
        for key in [P256, ML_DSA] {
            mint.make("twin", "twin", &[key, CA, "-subj /CN=root"]);
            mint.check_file("leaf", "twin middle").unwrap();
            mint.check_file("leaf", "twin middle root").unwrap();
            mint.check_file("leaf", "twin middle bound").unwrap_err();
        }
    }
}

#[test]
fn a_self_signed_root_stays_the_anchor_beside_its_cross_signed_copy() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("old", "old", &[P256, CA, EXPIRED]);
    mint.copy("cross", "root", "old", CA);
    mint.copy("back", "old", "root", CA);
    mint.agree("leaf middle", "root cross old back", None);
    assert_refused(mint.check_file("leaf middle", "cross old"), "\"CN=old\" expired");
    mint.agree("leaf middle", "cross back", Some("leads to no root"));
    mint.check_file("leaf middle", "cross").unwrap();
    mint.copy("bound", "root", "bound", &format!("{CA} {ELSEWHERE}"));
    mint.agree("leaf middle", "bound cross", Some("may not certify"));
}

#[test]
fn a_new_key_under_the_old_name_is_a_step() {
    let Some(mint) = Mint::new() else { return };
    for (limit, cause) in [("", None), (CLIENTS_ONLY, Some("lacks serverAuth"))] {
        mint.make("root", "root", &[P256, CA, limit]);
        mint.make("next", "root", &[P256, CA, "-subj /CN=root -addext authorityKeyIdentifier=keyid:always"]);
        mint.make("leaf", "next", &[P256, HOST]);
        mint.agree("leaf", "next root", cause);
        mint.check_file("leaf", "next").unwrap();
    }
}

#[test]
fn the_verdict_and_the_expiry_reach_the_root() {
    let Some(mint) = Mint::new() else { return };
    mint.tiers([&format!("{P256} -days 2"), ML_DSA, ML_DSA]);
    mint.make("lower", "middle", &[ML_DSA, CA]);
    let now = SystemTime::now();
    for (roots, is_alone) in [("middle", true), ("middle root", false)] {
        let verified = mint.verify("leaf", roots).unwrap();
        assert_eq!((verified.is_quantum_safe(), verified.expires() > now + 3 * DAY), (is_alone, is_alone));
        let authority = mint.trust(roots).verify_any_use(&mint.chain("lower"), None, now).unwrap();
        assert_eq!((authority.quantum_safe, authority.expires > now + 3 * DAY), (is_alone, is_alone));
    }
    assert_eq!(mint.trust("middle root middle").subjects().len(), 2);
}

#[test]
fn trust_settings_hold_for_each_purpose() {
    let Some(mint) = Mint::with_chain() else { return };
    let mut fingerprints = vec![*mint.load("root").unwrap().fingerprint()];
    for (settings, allowed) in [
        ("-addtrust serverAuth", [true, false]),
        ("-addtrust clientAuth", [false, true]),
        ("-addreject serverAuth", [false, true]),
        ("-addreject clientAuth -setalias name", [true, false]),
        ("-addtrust anyExtendedKeyUsage -addreject emailProtection", [true, true]),
        ("-addtrust emailProtection", [false, false]),
        ("-addreject anyExtendedKeyUsage", [false, false]),
    ] {
        for (marked, files) in [
            ("root", ["marked", "middle marked", "marked root"]),
            ("middle", ["marked root", "root marked", "marked middle root"]),
        ] {
            mint.openssl(&format!("x509 -in {marked}.pem -trustout {settings} -out marked.pem"));
            let theirs = ["sslserver", "sslclient"]
                .map(|purpose| mint.openssl_accepts("leaf middle", files[0], &format!("-purpose {purpose}")));
            assert_eq!(theirs, allowed, "OpenSSL: {marked} {settings}");
            for roots in files {
                let client = mint.load(roots).map_err(|error| error.to_string()).and_then(|trust| {
                    let outcome = trust.verify_client(mint.chain("leaf middle"), SystemTime::now());
                    outcome.map_err(|error| error.to_string())
                });
                for (outcome, is_allowed) in
                    [mint.check_file("leaf middle", roots), client].into_iter().zip(allowed)
                {
                    match is_allowed {
                        true => drop(outcome.unwrap()),
                        false => assert_refused(outcome, &format!("trust settings of \"CN={marked}\"")),
                    }
                }
            }
            if marked == "root" && allowed[0] != allowed[1] {
                let fingerprint = *mint.load("marked").unwrap().fingerprint();
                assert!(!fingerprints.contains(&fingerprint), "{settings}");
                fingerprints.push(fingerprint);
            }
        }
    }
}

#[test]
fn a_rejected_certificate_is_not_offered_and_a_rejected_peer_is_refused() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("own", "own", &[P256, HOST]);
    let reject =
        |name| mint.openssl(&format!("x509 -in {name}.pem -addreject anyExtendedKeyUsage -out marked.pem"));
    reject("root");
    assert_eq!(mint.load("marked middle own").unwrap().subjects(), mint.trust("own").subjects());
    reject("own");
    assert_refused(mint.check_file("own", "own marked root"), "trust settings of \"CN=own\"");
    reject("leaf");
    assert_refused(mint.check_file("leaf middle", "marked root"), "trust settings of \"CN=leaf\"");
}

#[test]
fn a_peers_own_chain_is_no_trust_file() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.make("odd", "middle", &["-newkey ed448", HOST]);
    mint.make("namesake", "root", &[P256, HOST, "-subj /CN=root"]);
    for roots in ["leaf middle", "root middle leaf", "leaf", "odd middle", "namesake root"] {
        assert!(matches!(mint.load(roots), Err(Error::EndEntity { .. })), "{roots}");
        assert_refused(Trust::new(mint.chain(roots)), "choose a client with --allow or a server with --name");
    }
    let store = Trust::from_store(mint.chain("odd root")).unwrap();
    verify(&store, &mint.chain("leaf middle"), "db.example").unwrap();
}

#[test]
fn key_identifiers_pick_among_many_intermediates_of_one_name() {
    let Some(mint) = Mint::with_chain() else { return };
    let twins: Vec<_> = (0..20).map(|number| format!("twin{number}")).collect();
    twins.iter().for_each(|twin| mint.make(twin, "root", &[P256, CA, "-subj /CN=middle"]));
    let roots = format!("{} middle root", twins.join(" "));
    mint.agree("leaf", &roots, None);
    mint.make("leaf", "middle", &[P256, HOST, "-addext authorityKeyIdentifier=none"]);
    mint.check_file("leaf", "twin0 twin1 middle root").unwrap();
    assert_refused(mint.check_file("leaf", &roots), "more than 16 intermediates of the trust file");
}
