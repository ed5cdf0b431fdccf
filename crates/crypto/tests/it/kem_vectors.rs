//! KEM keys against NIST's ACVP vectors, RFC 7748, RFC 9935 and the composite draft.

use std::fs;

use der::asn1::AnyRef;
use der::{Decode, Encode, Tag};
use kemward_crypto::{Error, KeyAlgorithm, KeyForm, PrivateKey, PublicKey};
use kemward_testkit::vectors;
use serde_json::Value;

use crate::support::{bytes, cases, encode, flip, json, pkcs8, spki};

fn algorithm(group: &Value) -> KeyAlgorithm {
    group["parameterSet"].as_str().unwrap().parse().unwrap()
}

fn example(name: &str) -> Option<Vec<u8>> {
    let text = fs::read(vectors("rfc9935")?.join(name)).unwrap();
    Some(der::pem::decode_vec(&text).unwrap().1)
}

fn certified_key(certificate: &[u8]) -> Result<PublicKey, Error> {
    let signed = Vec::<AnyRef<'_>>::from_der(certificate).unwrap()[0].to_der().unwrap();
    PublicKey::from_spki(&Vec::<AnyRef<'_>>::from_der(&signed).unwrap()[6].to_der().unwrap())
}

#[test]
fn acvp_key_generation_in_every_layout() {
    let Some(file) = json("acvp-ml-kem/keyGen.json") else { return };
    assert_eq!(cases(&file).count(), 75);
    for (group, case) in cases(&file) {
        let [d, z, expanded, public] = ["d", "z", "dk", "ek"].map(|field| bytes(&case[field]));
        let (id, seed) = (algorithm(group).id(), [d, z].concat());
        let octets = |bytes: &[u8]| encode(Tag::OctetString, bytes);
        let both = encode(Tag::Sequence, &[octets(&seed), octets(&expanded)].concat());
        let standard = [[&[0x80, 64], &seed[..]].concat(), octets(&expanded), both];
        let with_public = |public: &[u8]| octets(&[&expanded, public].concat());
        for layout in
            standard.iter().chain(&[octets(&seed), seed.clone(), with_public(&public), expanded.clone()])
        {
            let key = PrivateKey::from_der(&pkcs8(id, layout)).unwrap();
            assert_eq!(key.public_key().as_bytes(), public, "case {}", case["tcId"]);
        }
        assert!(PrivateKey::from_der(&pkcs8(id, &with_public(&flip(&public, 9)))).is_err());
        let key = PrivateKey::from_raw(algorithm(group), &seed).unwrap();
        assert_eq!(key.to_pkcs8_as(KeyForm::Both).unwrap().expose(), pkcs8(id, &standard[2]));
    }
}

/// Our encapsulation draws its own randomness, so those cases are run from the receiving end.
#[test]
fn acvp_decapsulation_and_key_checks() {
    let Some(file) = json("acvp-ml-kem/encapDecap.json") else { return };
    let (mut secrets, mut private_keys, mut public_keys) = (0, [0, 0], [0, 0]);
    for (group, case) in cases(&file) {
        let private = || PrivateKey::from_der(&pkcs8(algorithm(group).id(), &bytes(&case["dk"])));
        let (counts, accepted) = match group["function"].as_str().unwrap() {
            "decapsulationKeyCheck" => (&mut private_keys, private().is_ok()),
            "encapsulationKeyCheck" => (
                &mut public_keys,
                PublicKey::from_spki(&spki(algorithm(group).id(), &bytes(&case["ek"]))).is_ok(),
            ),
            _ => {
                let secret = private().unwrap().decapsulate(&bytes(&case["c"])).unwrap();
                assert_eq!(secret.expose(), bytes(&case["k"]), "case {}", case["tcId"]);
                secrets += 1;
                continue;
            }
        };
        assert_eq!(accepted, case["testPassed"], "case {}", case["tcId"]);
        counts[usize::from(accepted)] += 1;
    }
    assert_eq!((secrets, private_keys, public_keys), (105, [15, 15], [15, 15]));
}

#[test]
fn rfc_9935_keys_load_in_every_form_and_are_written_as_seeds() {
    for name in ["ML-KEM-512", "ML-KEM-768", "ML-KEM-1024"] {
        let Some(public) = example(&format!("{name}.pub")) else { return };
        let file = |form: &str| example(&format!("{name}-{form}.priv")).unwrap();
        let certified = certified_key(&example(&format!("{name}.crt")).unwrap()).unwrap();
        assert_eq!((certified.algorithm().name(), certified.to_spki()), (name, public));
        let (ciphertext, secret) = certified.encapsulate().unwrap();
        let forms = [
            (KeyForm::Seed, "seed", "seed"),
            (KeyForm::Both, "both", "seed"),
            (KeyForm::Expanded, "expanded", "expanded"),
        ];
        for (form, read, written) in forms {
            let key = PrivateKey::from_der(&file(read)).unwrap();
            assert_eq!(key.public_key(), &certified);
            assert_eq!(key.decapsulate(&ciphertext).unwrap(), secret);
            assert_eq!(key.to_pkcs8().expose(), file(written));
            assert_eq!(key.to_pkcs8_as(form).unwrap().expose(), file(read));
        }
    }
}

#[test]
fn rfc_9935_bad_keys_are_refused() {
    let causes =
        ["the seed and the expanded", "the parts of the expanded", "the hash", "the seed and the expanded"];
    for (number, cause) in (1..).zip(causes) {
        let Some(der) = example(&format!("bad-ML-KEM-512-{number}.priv")) else { return };
        let loaded = PrivateKey::from_der(&der);
        assert!(
            matches!(loaded, Err(Error::InvalidPrivateKey(why)) if why.starts_with(cause)),
            "{number}: {loaded:?}"
        );
    }
}

#[test]
fn rfc_7748() {
    for (name, algorithm, base) in [("x25519", KeyAlgorithm::X25519, 9), ("x448", KeyAlgorithm::X448, 5)] {
        let Some(answers) = json(&format!("rfc7748/{name}_kat.json")) else { return };
        let multiply = |scalar: &[u8], point: &[u8]| {
            PrivateKey::from_raw(algorithm, scalar).unwrap().decapsulate(point).unwrap().expose().to_vec()
        };
        assert_eq!(answers.as_array().unwrap().len(), 6);
        for case in answers.as_array().unwrap() {
            assert_eq!(multiply(&bytes(&case["scalar"]), &bytes(&case["input"])), bytes(&case["output"]));
        }

        let iterated = json(&format!("rfc7748/{name}_times.json")).unwrap();
        let mut point = vec![0; algorithm.sizes().public_key];
        point[0] = base;
        let (mut scalar, mut checked) = (point.clone(), 0);
        // The third case, a million rounds, takes minutes.
        for round in 1..=1000 {
            (scalar, point) = (multiply(&scalar, &point), scalar);
            if let Some(case) = iterated.as_array().unwrap().iter().find(|case| case["times"] == round) {
                assert_eq!(scalar, bytes(&case["key"]));
                checked += 1;
            }
        }
        assert_eq!(checked, 2);
    }
}

fn base64(field: &Value) -> Vec<u8> {
    let lines: Vec<_> = field.as_str().unwrap().as_bytes().chunks(64).collect();
    let pem = [b"-----BEGIN X-----", &lines.join(&b'\n')[..], b"-----END X-----"].join(&b'\n');
    der::pem::decode_vec(&pem).unwrap().1
}

#[test]
fn composite_draft() {
    let Some(file) = json("composite-kem/testvectors.json") else { return };
    let (mut run, mut left_out) = (0, 0);
    for case in file["tests"].as_array().unwrap() {
        let name = case["tcId"].as_str().unwrap().trim_start_matches("id-").trim_start_matches("alg-");
        let [public, certificate, raw, der, ciphertext, secret] =
            ["ek", "x5c", "dk", "dk_pkcs8", "c", "k"].map(|field| base64(&case[field]));
        if name.contains("RSA") || name.contains("brainpool") {
            let named = Error::UnsupportedAlgorithm(name.to_owned());
            assert_eq!(PrivateKey::from_der(&der).unwrap_err(), named);
            assert_eq!(certified_key(&certificate).unwrap_err(), named);
            assert_eq!(KeyAlgorithm::from_name(name).unwrap_err(), named);
            left_out += 1;
            continue;
        }
        let key = PrivateKey::from_der(&der).unwrap();
        assert!(key.algorithm().name().eq_ignore_ascii_case(name));
        assert_eq!(key.public_key().as_bytes(), public, "{name}");
        assert_eq!(key.public_key(), &certified_key(&certificate).unwrap());
        assert_eq!(key.decapsulate(&ciphertext).unwrap().expose(), secret, "{name}");
        assert_eq!((key.to_pkcs8().expose(), key.to_raw().unwrap().expose()), (&der[..], &raw[..]));

        // A new key is framed as the draft's: only the seed and the scalar differ.
        let fresh = PrivateKey::generate(key.algorithm()).unwrap().to_raw().unwrap();
        assert_eq!(fresh.expose().len(), raw.len());
        if name.contains("ECDH") {
            let framing = |raw: &[u8]| [&raw[64..71], &raw[71 + usize::from(raw[70])..]].concat();
            assert_eq!(framing(fresh.expose()), framing(&raw));
        }
        run += 1;
    }
    assert_eq!((run, left_out), (8, 6));
}
