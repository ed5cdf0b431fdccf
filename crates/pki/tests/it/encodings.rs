//! Keys, requests and signatures as Windows, Java, smart cards and older OpenSSL write them.

use std::path::Path;

use der::asn1::AnyRef;
use der::{Decode, Encode, Length};
use kemward_crypto::{KeyAlgorithm, PrivateKey, PublicKey, SignatureAlgorithm, SignatureScheme};
use kemward_pki::ca::SigningRequest;
use kemward_pki::{Crl, Trust, files};
use kemward_testkit::cases;

use crate::support::*;

const RSA: &str = "-newkey rsa:2048";
const PSS: &str = "-sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen";
const RESTRICTED: &str = "-newkey rsa-pss -pkeyopt rsa_keygen_bits:2048 -pkeyopt rsa_pss_keygen_md:sha384 \
    -pkeyopt rsa_pss_keygen_mgf1_md:sha384 -pkeyopt rsa_pss_keygen_saltlen:48";

fn tlv(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let contents = parts.concat();
    [vec![tag], Length::try_from(contents.len()).unwrap().to_der().unwrap(), contents].concat()
}

fn fields(der: &[u8]) -> Vec<AnyRef<'_>> {
    Vec::from_der(der).unwrap()
}

impl Mint {
    fn bytes(&self, file: &str) -> Vec<u8> {
        std::fs::read(self.path(file)).unwrap()
    }

    /// Checks that a request by `key` loads, and that it does not once a letter of its name has changed.
    #[track_caller]
    fn request(&self, key: &str, flags: &str) -> SigningRequest {
        self.openssl(&format!(
            "req -config /dev/null -new -subj /CN=db.example -key {key} -outform DER -out csr {flags}"
        ));
        let mut altered = self.bytes("csr").into();
        patch(&mut altered, b"db.example", b"dc.example");
        assert_refused(SigningRequest::load(self.write("altered", altered)), "does not match its key");
        SigningRequest::load(self.path("csr")).unwrap()
    }
}

#[test]
fn pss_has_any_salt_in_requests_and_crls() {
    let Some(mint) = Mint::new() else { return };
    for key in [RSA, "-newkey rsa-pss -pkeyopt rsa_keygen_bits:2048"] {
        mint.make("root", "root", &[key, CA]);
        for (hash, salt) in [("sha256", "0"), ("sha256", "20"), ("sha384", "max"), ("sha512", "32")] {
            let flags = format!("{PSS}:{salt}");
            mint.request("root.key", &format!("-{hash} {flags}"));
            let list = mint.crl("root", &[], &format!("-md {hash} {flags}"), "");
            let mut spoiled = list.der().to_vec().into();
            spoil_signature(&mut spoiled);
            mint.trust("root").with_crls([list]).unwrap();
            assert_refused(mint.trust("root").with_crls(Crl::from_der(&spoiled)), "does not match");
        }
    }
}

#[test]
fn a_pss_signature_must_fit_its_own_parameters_and_those_of_its_key() {
    let Some(mint) = Mint::new() else { return };
    mint.make("rsa", "rsa", &[RSA]);
    let key = files::read_public_key(mint.path("rsa.key")).unwrap();
    let signed = |flags: &str| {
        mint.request("rsa.key", flags);
        mint.bytes("csr")
    };
    let [short, usual, long, other] =
        ["20", "32", "40", "40 -sha384"].map(|salt| signed(&format!("{PSS}:{salt}")));
    // A restricted key has the same identifier as a signature with its least salt.
    let verifies = |key_id: &[u8], named_as: &[u8], request: &[u8]| {
        let (algorithm, parts) = (SignatureAlgorithm::from_id(fields(named_as)[1].value()), fields(request));
        algorithm
            .unwrap()
            .verify(key_id, key.as_bytes(), &parts[0].to_der().unwrap(), &parts[2].value()[1..])
            .is_ok()
    };
    let restricted = fields(&usual)[1].value();
    let verdicts = [&short, &usual, &long, &other].map(|request| verifies(restricted, request, request));
    assert_eq!(verdicts, [false, true, true, false]);
    assert_eq!(
        [&short, &usual, &long].map(|id| verifies(KeyAlgorithm::RSA.id(), id, &short)),
        [true, false, false]
    );
}

#[test]
fn a_restricted_pss_key_keeps_its_parameters_and_signs_only_as_they_allow() {
    let Some(mint) = Mint::new() else { return };
    mint.make("leaf", "leaf", &[RESTRICTED, HOST]);
    let credential = mint.credential("leaf", "leaf").unwrap();
    let key = credential.private_key().unwrap();
    assert_eq!(key.default_scheme(), SignatureScheme::RSA_PSS_PSS_SHA384);
    assert!(key.sign(SignatureScheme::RSA_PSS_PSS_SHA256, b"").is_err());
    assert_eq!(PrivateKey::from_der(key.to_pkcs8().expose()).unwrap().public_key(), key.public_key());
    assert_eq!(files::public_key_pem(key.public_key()), mint.openssl("pkey -in leaf.key -pubout"));
    assert_eq!(mint.request("leaf.key", "-sha384").public_key(), key.public_key());
}

#[test]
fn null_parameters_may_be_there_or_not_only_where_encoders_differ() {
    let null = |id: &[u8]| [id, &[5, 0]].concat();
    let schemes =
        |id: &[u8]| SignatureAlgorithm::from_id(id).map(|known| known.schemes().collect::<Vec<_>>());
    let [ecdsa, rsa] = [SignatureScheme::ECDSA_P256_SHA256, SignatureScheme::RSA_PKCS1_SHA256];
    assert_eq!(schemes(&null(ecdsa.certificate_id())), Some(vec![ecdsa]));
    assert_eq!(schemes(&rsa.certificate_id()[..11]), Some(vec![rsa]));
    assert_eq!(schemes(&null(rsa.certificate_id())), None);
    assert_eq!(schemes(&null(SignatureScheme::ML_DSA_65.certificate_id())), None);
    assert_eq!(KeyAlgorithm::from_id(&KeyAlgorithm::RSA.id()[..11]), Some(KeyAlgorithm::RSA));
}

#[test]
fn sha_1_proves_possession_and_signs_no_certificate_or_crl() {
    let Some(mint) = Mint::new() else { return };
    let curves =
        ["P-256", "P-384", "P-521"].map(|curve| format!("-newkey ec -pkeyopt ec_paramgen_curve:{curve}"));
    let pss = format!("{PSS}:20");
    for (key, flags) in curves.iter().map(|key| (&key[..], "")).chain([(RSA, ""), (RSA, &pss[..])]) {
        mint.make("root", "root", &[key, CA]);
        assert_eq!(mint.request("root.key", &format!("-sha1 {flags}")).names(), ["db.example"]);
        mint.make("leaf", "root", &[P256, HOST, "-sha1", flags]);
        assert!(mint.verify("leaf", "root").is_err());
        assert!(
            mint.trust("root").with_crls([mint.crl("root", &[], &format!("-md sha1 {flags}"), "")]).is_err()
        );
    }
}

#[test]
fn a_small_rsa_key_is_refused_whatever_its_salt() {
    let Some(mint) = Mint::new() else { return };
    mint.make("small", "small", &["-newkey rsa:1024", &format!("{PSS}:20")]);
    let cert = mint.chain("small").remove(0);
    mint.openssl("rsa -in small.key -RSAPublicKey_out -outform DER -out public");
    let (parts, key) = (fields(&cert), mint.bytes("public"));
    let algorithm = SignatureAlgorithm::from_id(parts[1].value()).unwrap();
    let outcome =
        algorithm.verify(KeyAlgorithm::RSA.id(), &key, &parts[0].to_der().unwrap(), &parts[2].value()[1..]);
    assert_refused(outcome, "RSA of 1024 bits");
}

#[test]
fn a_certificate_may_have_any_salt_and_no_sha_1() {
    let Some((pss, sha1)) = cases("pss-salt").zip(cases("sha1-request")) else { return };
    let check = |folder: &Path, file: &str| {
        let chain = files::read_certificates(folder.join(file)).unwrap();
        verify(&Trust::load(folder.join("ca.pem")).unwrap(), &chain, "www.example.com")
    };
    check(&pss, "salt-20.pem").unwrap();
    check(&pss, "salt-222.pem").unwrap();
    assert_refused(check(&pss, "altered.pem"), "signature");
    assert_refused(check(&sha1, "sha1-certificate.pem"), "1.2.840.113549.1.1.5");
}

#[test]
fn the_reported_requests_get_their_results() {
    let Some((sha1, windows)) = cases("sha1-request").zip(cases("windows-request")) else { return };
    SigningRequest::load(sha1.join("web.csr")).unwrap();
    assert_refused(SigningRequest::load(sha1.join("altered.csr")), "does not match its key");
    let request = SigningRequest::load(windows.join("web.csr")).unwrap();
    assert_eq!(request.names(), ["www.example.com", "api.example.com", "www.example.org"]);
    assert_refused(SigningRequest::load(windows.join("two-lists.csr")), "two lists of extensions");
}

#[test]
fn a_known_curve_may_be_spelled_out_and_its_point_compressed() {
    let Some(mint) = Mint::new() else { return };
    for curve in ["P-256", "P-384", "P-521"] {
        mint.make("leaf", "leaf", &[&format!("-newkey ec -pkeyopt ec_paramgen_curve:{curve}")]);
        let expected = files::read_public_key(mint.path("leaf.pem")).unwrap();
        for form in
            ["-param_enc explicit", "-conv_form compressed", "-param_enc explicit -conv_form compressed"]
        {
            mint.openssl(&format!("ec -in leaf.key {form} -out sec1"));
            mint.openssl("pkcs8 -topk8 -nocrypt -in sec1 -out pkcs8");
            mint.openssl("ec -in sec1 -pubout -out public");
            for file in ["sec1", "pkcs8", "public"] {
                assert_eq!(
                    files::read_public_key(mint.path(file)).unwrap(),
                    expected,
                    "{curve} {form} {file}"
                );
            }
            assert_eq!(*mint.request("sec1", "").public_key(), expected);
        }
        mint.openssl("ec -in leaf.key -conv_form compressed -out compressed");
        mint.make("own", "own", &["-key compressed", HOST]);
        mint.credential("own", "leaf").unwrap();
    }
}

#[test]
fn explicit_parameters_that_differ_in_any_number_are_refused() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.openssl("ec -in leaf.key -param_enc explicit -pubout -outform DER -out public");
    let spki = mint.bytes("public");
    PublicKey::from_der(&spki).unwrap();
    assert!(PublicKey::from_spki(&spki).is_err());
    // Parts of the prime, a, b, the generator and the order.
    for part in [
        b"\x00\xff\xff\xff",
        b"\xff\xff\xff\xfc",
        b"\x5a\xc6\x35\xd8",
        b"\x6b\x17\xd1\xf2",
        b"\xbc\xe6\xfa\xad",
    ] {
        let mut altered = spki.clone().into();
        patch(&mut altered, part, &[part[0], part[1], part[2], part[3] ^ 2]);
        assert_refused(PublicKey::from_der(&altered), "explicit parameters");
    }
}

#[test]
fn pkcs8_loads_with_attributes_a_public_key_or_a_scalar_of_any_width() {
    let (ec, curve) = KeyAlgorithm::P256.id().split_at(9);
    let sec1 = |scalar: &[u8], rest: &[u8]| tlv(0x30, &[&[2, 1, 1], &tlv(4, &[scalar]), rest]);
    let load = |version, id: &[u8], key: &[u8], rest: &[u8]| {
        let der = tlv(0x30, &[&[2, 1, version], &tlv(0x30, &[id]), &tlv(4, &[key]), rest]);
        PrivateKey::from_der(&der).map(|key| key.public_key().as_bytes().to_vec())
    };
    let (id, short) = (KeyAlgorithm::P256.id(), [0x80; 31]);
    let plain = sec1(&[&[0], &short[..]].concat(), &[]);
    let point = load(0, id, &plain, &[]).unwrap();
    let key_usage = tlv(0xa0, &[&tlv(0x30, &[&[6, 3, 0x55, 0x1d, 15], &tlv(0x31, &[&[3, 2, 0, 0x80]])])]);
    let compressed = |flip: u8| tlv(0x81, &[&[0, 2 + ((point[64] & 1) ^ flip)], &point[1..33]]);
    for loaded in [
        load(0, id, &sec1(&short, &[]), &[]),
        load(0, id, &sec1(&[&[0, 0], &short[..]].concat(), &[]), &[]),
        load(0, ec, &sec1(&short, &tlv(0xa0, &[curve])), &[]),
        load(0, id, &plain, &key_usage),
        load(1, id, &plain, &[]),
        load(1, id, &plain, &[key_usage, compressed(0)].concat()),
        load(1, id, &plain, &tlv(0xa1, &[&tlv(3, &[&[0], &point])])),
    ] {
        assert_eq!(loaded.unwrap(), point);
    }
    assert_refused(load(1, id, &plain, &compressed(1)), "another key's");
    assert_refused(load(1, id, &plain, &tlv(0xa1, &[&tlv(3, &[&[0], &point[..64]])])), "another key's");
    assert_refused(
        load(0, KeyAlgorithm::P384.id(), &sec1(&short, &tlv(0xa0, &[curve])), &[]),
        "two different curves",
    );
    assert_refused(load(0, ec, &plain, &[]), "does not name its curve");
    assert_refused(load(2, id, &plain, &[]), "not PKCS#8");
}

#[test]
fn no_changed_byte_in_a_key_or_its_parameters_causes_a_panic_or_gives_another_private_key() {
    let Some(mint) = Mint::with_chain() else { return };
    mint.openssl("ec -in leaf.key -param_enc explicit -conv_form compressed -outform DER -out explicit");
    let changes = |der: Vec<u8>| {
        (0..der.len() * 8).map(move |bit| {
            let mut changed = der.clone();
            changed[bit / 8] ^= 1 << (bit % 8);
            changed
        })
    };
    let expected = files::read_public_key(mint.path("leaf.pem")).unwrap();
    for key in changes(mint.bytes("explicit")).filter_map(|der| PrivateKey::from_der(&der).ok()) {
        assert_eq!(*key.public_key(), expected);
    }
    let id = SignatureScheme::RSA_PSS_SHA256.certificate_id();
    for algorithm in changes(id.to_vec()).filter_map(|id| SignatureAlgorithm::for_proof_of_possession(&id)) {
        let key = tlv(0x30, &[&tlv(2, &[&[0x7f; 256]]), &[2, 1, 3]]);
        assert!(algorithm.verify(KeyAlgorithm::RSA.id(), &key, b"", &[1; 256]).is_err());
    }
}
