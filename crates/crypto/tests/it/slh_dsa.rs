//! NIST's ACVP vectors and the example of RFC 9909.

use std::fs;

use der::Tag;
use kemward_crypto::{Error, KeyAlgorithm, PrivateKey, PublicKey, SignatureScheme};
use kemward_testkit::vectors;

use crate::support::*;

fn example(extension: &str) -> Option<Vec<u8>> {
    let text = fs::read(vectors("rfc9909")?.join(format!("id-slh-dsa-sha2-128s.{extension}"))).unwrap();
    Some(der::pem::decode_vec(&text).unwrap().1)
}

/// Loading a key derives its root from its seeds, which is all that key generation does.
#[test]
fn acvp_key_generation() {
    let Some(file) = json("acvp-slh-dsa/keyGen.json") else { return };
    assert_eq!(cases(&file).count(), 120);
    for (group, case) in cases(&file) {
        let algorithm: KeyAlgorithm = group["parameterSet"].as_str().unwrap().parse().unwrap();
        let der = pkcs8(algorithm.id(), &bytes(&case["sk"]));
        let key = PrivateKey::from_der(&der).unwrap();
        assert_eq!(key.public_key().as_bytes(), bytes(&case["pk"]), "case {}", case["tcId"]);
        assert_eq!(key.to_pkcs8().expose(), der);
    }
}

#[test]
fn rfc_9909_key_and_certificate() {
    let Some(private) = example("priv") else { return };
    let key = PrivateKey::from_der(&private).unwrap();
    assert_eq!(key.algorithm(), KeyAlgorithm::SLH_DSA_SHA2_128S);
    assert_eq!(key.to_pkcs8().expose(), private);
    assert_eq!(&PublicKey::from_spki(&example("pub").unwrap()).unwrap(), key.public_key());
    verify_certificate(key.public_key(), &example("pem").unwrap());
}

#[test]
fn a_wrapped_key_loads_and_a_damaged_one_does_not() {
    let algorithm = KeyAlgorithm::SLH_DSA_SHA2_128F;
    let der = PrivateKey::generate(algorithm).unwrap().to_pkcs8();
    let raw = &der.expose()[der.expose().len() - 64..];
    let load = |key: &[u8]| PrivateKey::from_der(&pkcs8(algorithm.id(), key));
    assert_eq!(load(&encode(Tag::OctetString, raw)).unwrap().to_pkcs8(), der);
    // SK.seed, PK.seed and PK.root. Nothing depends on SK.prf.
    for at in [0, 32, 48] {
        assert!(
            matches!(load(&flip(raw, at)), Err(Error::InvalidPrivateKey(why)) if why.contains("disagree"))
        );
    }
}

#[test]
fn code_points_follow_the_order_of_the_oids() {
    for (code, arc) in (0x0911..=0x091c).zip(20..) {
        let scheme = SignatureScheme::from_code(code).unwrap();
        assert_eq!(scheme.certificate_id().last(), Some(&arc));
        assert!(SignatureScheme::defaults().contains(&scheme));
    }
}
