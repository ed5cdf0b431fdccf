//! NIST's ACVP vectors and the examples of RFC 9881.

use std::fs;

use der::Tag;
use kemward_crypto::{Error, KeyAlgorithm, KeyForm, PrivateKey, PublicKey, is_fips};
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

fn public_key(algorithm: KeyAlgorithm, key: &[u8]) -> PublicKey {
    PublicKey::from_spki(&spki(algorithm.id(), key)).unwrap()
}

/// Checks the verdict on a case of the external, pure interface.
fn check(key: &PublicKey, case: &Value, signature: &Value, valid: bool) {
    let (scheme, context) = (key.algorithm().schemes().next().unwrap(), bytes(&case["context"]));
    let expected = match valid {
        _ if is_fips() && !context.is_empty() => Err(Error::NoContexts(key.algorithm().name())),
        true => Ok(()),
        false => Err(Error::BadSignature),
    };
    let verdict = key.verify_with_context(scheme, &bytes(&case["message"]), &context, &bytes(signature));
    assert_eq!(verdict, expected, "case {}", case["tcId"]);
}

/// Runs the cases that our interface can express, and counts them.
fn run(prompts: &Value, answers: &Value) -> usize {
    let mut count = 0;
    for ((group, case), (_, answer)) in cases(prompts).zip(cases(answers)) {
        assert_eq!(case["tcId"], answer["tcId"]);
        let load =
            |field: &Value| PrivateKey::from_der(&pkcs8(algorithm(group).id(), &bytes(field))).unwrap();
        match (prompts["mode"].as_str().unwrap(), group["preHash"] == "pure") {
            ("keyGen", _) => {
                let key = load(&case["seed"]);
                assert_eq!(key.public_key().as_bytes(), bytes(&answer["pk"]));
                assert!(
                    key.to_pkcs8_as(KeyForm::Expanded).unwrap().expose().ends_with(&bytes(&answer["sk"]))
                );
            }
            // Our signatures are hedged, so the expected one is verified and not compared.
            ("sigGen", true) => check(load(&case["sk"]).public_key(), case, &answer["signature"], true),
            ("sigVer", true) => {
                let key = public_key(algorithm(group), &bytes(&case["pk"]));
                check(&key, case, &case["signature"], answer["testPassed"] == true);
            }
            _ => continue,
        }
        count += 1;
    }
    count
}

#[test]
fn acvp_verification() {
    let Some(prompts) = json("acvp-ml-dsa/sigVer.prompt.json") else { return };
    let answers = json("acvp-ml-dsa/sigVer.expectedResults.json").unwrap();
    assert_eq!((run(&prompts, &answers), cases(&prompts).count()), (45, 180));
}

#[test]
fn acvp_demo_server() {
    let Some(prompts) = json("acvp-ml-dsa/demo-server.prompt.json") else { return };
    let answers = json("acvp-ml-dsa/demo-server.expectedResults.json").unwrap();
    let counts = [1, 2, 3].map(|set| (run(&prompts[set], &answers[set]), cases(&prompts[set]).count()));
    assert_eq!(counts, [(3, 3), (6, 12), (3, 6)]);
}

#[test]
fn rfc_9881_keys_convert_between_forms() {
    let forms = [("seed", KeyForm::Seed), ("expanded", KeyForm::Expanded), ("both", KeyForm::Both)];
    for name in ["ML-DSA-44", "ML-DSA-65", "ML-DSA-87"] {
        for (from, _) in forms {
            let Some(der) = example(&format!("{name}-{from}.priv")) else { return };
            for (to, form) in forms {
                let written = PrivateKey::from_der(&der).unwrap().to_pkcs8_as(form);
                if from == "expanded" && to != from {
                    assert!(matches!(written, Err(Error::NoSuchForm(_))));
                } else {
                    assert_eq!(written.unwrap().expose(), example(&format!("{name}-{to}.priv")).unwrap());
                }
            }
        }
    }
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
        verify_certificate(&key, &certificate);
    }
}

#[test]
fn rfc_9881_bad_keys_are_refused() {
    for number in 1..=3 {
        let Some(der) = example(&format!("bad-ML-DSA-44-{number}.priv")) else { return };
        let loaded = PrivateKey::from_der(&der);
        if is_fips() && number == 3 {
            // This key's t0 is wrong, and the module neither checks t0 nor offers a way to compute it.
            assert!(
                loaded.is_ok(),
                "the module now checks t0, so docs/reference/algorithms.md can drop that limit"
            );
            continue;
        }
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
