//! The vectors of the draft for composite ML-DSA.

use kemward_crypto::{Error, KeyAlgorithm, PrivateKey, PublicKey, SignatureScheme};
use serde_json::Value;

use crate::support::*;

fn base64(field: &Value) -> Vec<u8> {
    let text = field.as_str().unwrap();
    let lines: Vec<_> = text.as_bytes().chunks(64).map(|line| str::from_utf8(line).unwrap()).collect();
    let pem = format!("-----BEGIN DATA-----\n{}\n-----END DATA-----\n", lines.join("\n"));
    der::pem::decode_vec(pem.as_bytes()).unwrap().1
}

fn name(case: &Value) -> &str {
    case["tcId"].as_str().unwrap().strip_prefix("id-").unwrap()
}

#[test]
fn draft_vectors() {
    let Some(file) = json("composite-sigs/testvectors.json") else { return };
    let (message, context) = (base64(&file["m"]), base64(&file["ctx"]));
    let (mut run, mut left_out) = (0, 0);
    for case in file["tests"].as_array().unwrap() {
        let (name, der) = (name(case), base64(&case["sk_pkcs8"]));
        if name.contains("brainpool") || name.contains("Ed448") {
            let refusal = Error::UnsupportedAlgorithm(name.to_owned());
            assert_eq!(PrivateKey::from_der(&der).unwrap_err(), refusal);
            assert_eq!(KeyAlgorithm::from_name(name), Err(refusal));
            left_out += 1;
            continue;
        }
        let key = PrivateKey::from_der(&der).unwrap();
        let (public, scheme) = (key.public_key(), key.try_default_scheme().unwrap());
        assert_eq!((key.algorithm().name(), public.as_bytes()), (name, &base64(&case["pk"])[..]));
        assert_eq!(key.to_pkcs8().expose(), der, "{name}");
        public.verify(scheme, &message, &base64(&case["s"])).unwrap();
        public.verify_with_context(scheme, &message, &context, &base64(&case["sWithContext"])).unwrap();
        verify_certificate(public, &base64(&case["x5c"]));
        assert_eq!(SignatureScheme::defaults().contains(&scheme), name.starts_with("ML-DSA"));
        run += 1;
    }
    assert_eq!((run, left_out), (18, 3));
}

#[test]
fn the_classical_half_must_be_the_one_that_the_algorithm_names() {
    let Some(file) = json("composite-sigs/testvectors.json") else { return };
    let case = |wanted| file["tests"].as_array().unwrap().iter().find(|case| name(case) == wanted).unwrap();
    for (made_as, read_as) in [
        ("MLDSA65-RSA3072-PSS-SHA512", KeyAlgorithm::MLDSA65_RSA4096_PSS_SHA512),
        ("MLDSA65-ECDSA-P256-SHA512", KeyAlgorithm::MLDSA65_ECDSA_P384_SHA512),
        ("ML-DSA-65", KeyAlgorithm::MLDSA65_ED25519_SHA512),
    ] {
        let [private, public] = ["sk", "pk"].map(|field| base64(&case(made_as)[field]));
        assert!(matches!(
            PrivateKey::from_der(&pkcs8(read_as.id(), &private)),
            Err(Error::InvalidPrivateKey(_))
        ));
        assert_eq!(PublicKey::from_spki(&spki(read_as.id(), &public)), Err(Error::InvalidPublicKey));
    }
    // The same point, compressed.
    let public = base64(&case("MLDSA65-ECDSA-P256-SHA512")["pk"]);
    let compressed = [&public[..1952], &[2 + public[2016] % 2], &public[1953..1985]].concat();
    let id = KeyAlgorithm::MLDSA65_ECDSA_P256_SHA512.id();
    assert_eq!(PublicKey::from_spki(&spki(id, &compressed)), Err(Error::InvalidPublicKey));
}
