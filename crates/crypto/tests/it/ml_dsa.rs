//! NIST's ACVP vectors and the examples of RFC 9881.

use std::fs;

use der::asn1::AnyRef;
use der::{Decode, Encode, Tag};
use kemward_crypto::{Error, KeyAlgorithm, PrivateKey, PublicKey};
use kemward_testkit::vectors;
use serde_json::Value;

use crate::support::*;

fn algorithm(group: &Value) -> KeyAlgorithm {
    group["parameterSet"].as_str().unwrap().parse().unwrap()
}

fn example(name: &str) -> Option<Vec<u8>> {
    let text = fs::read(vectors("rfc9881")?.join(name)).unwrap();
    Some(der::pem::decode_vec(&text).unwrap().1)
}

#[test]
fn acvp_key_generation_in_every_layout() {
    let Some(file) = json("acvp-ml-dsa/keyGen.json") else { return };
    assert_eq!(cases(&file).count(), 75);
    for (group, case) in cases(&file) {
        let [seed, expanded, public] = ["seed", "sk", "pk"].map(|field| bytes(&case[field]));
        let octets = |bytes: &[u8]| encode(Tag::OctetString, bytes);
        let standard = [
            [&[0x80, 32], &seed[..]].concat(),
            octets(&expanded),
            encode(Tag::Sequence, &[octets(&seed), octets(&expanded)].concat()),
        ];
        let older = [octets(&seed), seed, octets(&[&expanded[..], &public].concat()), expanded];
        for layout in standard.iter().chain(&older) {
            let key = PrivateKey::from_der(&pkcs8(algorithm(group).id(), layout)).unwrap();
            assert_eq!(key.public_key().as_bytes(), public, "case {}", case["tcId"]);
        }
    }
}

/// TLS and X.509 use an empty context, under which none of these cases is valid. The certificates of
/// RFC 9881 are the positive ones.
#[test]
fn acvp_verification_with_no_context() {
    let Some(prompts) = json("acvp-ml-dsa/sigVer.prompt.json") else { return };
    let answers = json("acvp-ml-dsa/sigVer.expectedResults.json").unwrap();
    let mut checked = 0;
    for ((group, case), (_, answer)) in cases(&prompts).zip(cases(&answers)) {
        assert_eq!(case["tcId"], answer["tcId"]);
        if group["preHash"] == "pure" {
            let scheme = algorithm(group).schemes().next().unwrap();
            let verified =
                scheme.verify(&bytes(&case["pk"]), &bytes(&case["message"]), &bytes(&case["signature"]));
            // A signature made under a context must not verify without it.
            assert_eq!(
                verified.is_ok(),
                answer["testPassed"] == true && case["context"] == "",
                "{}",
                case["tcId"]
            );
            checked += 1;
        }
    }
    assert_eq!(checked, 45);
}

#[test]
fn rfc_9881_keys_load_and_are_written_as_seeds() {
    for name in ["ML-DSA-44", "ML-DSA-65", "ML-DSA-87"] {
        let Some(public) = example(&format!("{name}.pub")) else { return };
        for (form, written) in [("seed", "seed"), ("both", "seed"), ("expanded", "expanded")] {
            let key = PrivateKey::from_der(&example(&format!("{name}-{form}.priv")).unwrap()).unwrap();
            assert_eq!((key.algorithm().name(), &key.public_key().to_spki()), (name, &public));
            assert_eq!(key.to_pkcs8().expose(), example(&format!("{name}-{written}.priv")).unwrap());
        }
    }
}

#[test]
fn rfc_9881_certificates_verify() {
    for name in ["ML-DSA-44", "ML-DSA-65", "ML-DSA-87"] {
        let Some(certificate) = example(&format!("{name}.crt")) else { return };
        let key = PublicKey::from_spki(&example(&format!("{name}.pub")).unwrap()).unwrap();
        let fields = Vec::<AnyRef<'_>>::from_der(&certificate).unwrap();
        let scheme = key.algorithm().schemes().next().unwrap();
        assert_eq!(scheme.certificate_id(), fields[1].value());
        key.verify(scheme, &fields[0].to_der().unwrap(), &fields[2].value()[1..]).unwrap();
    }
}

#[test]
fn rfc_9881_bad_keys_are_refused() {
    for number in 1..=3 {
        let Some(der) = example(&format!("bad-ML-DSA-44-{number}.priv")) else { return };
        let loaded = PrivateKey::from_der(&der);
        assert!(
            matches!(loaded, Err(Error::InvalidPrivateKey(why)) if why.contains("disagree")),
            "{number}: {loaded:?}"
        );
    }
}

#[test]
fn a_public_key_after_the_expanded_key_must_be_its_own() {
    let Some(file) = json("acvp-ml-dsa/keyGen.json") else { return };
    let (group, case) = cases(&file).next().unwrap();
    let pair = [bytes(&case["sk"]), flip(&bytes(&case["pk"]), 100)].concat();
    assert!(PrivateKey::from_der(&pkcs8(algorithm(group).id(), &pair)).is_err());
}
