//! The published certificates. docs/reference/algorithms.md gives these counts.

use std::fs;
use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};

use base64ct::{Base64, Encoding};
use kemward_pki::files::read_certificates;
use kemward_pki::{CertificateDer, ChainError, Trust};
use kemward_testkit::vectors;
use serde_json::Value;

use crate::support::spoil_signature;

type Der = CertificateDer<'static>;

/// Returns how many verify, each under `roots` or else as its own anchor, and how many are refused for
/// an algorithm that is left out. Each of the first must fail once its signature is spoiled.
fn count(certificates: Vec<Der>, roots: Option<Vec<Der>>) -> (usize, usize) {
    let christmas_2026 = UNIX_EPOCH + Duration::from_secs(1_798_200_000);
    let verify = |der: &Der| {
        let trust = Trust::new(roots.clone().unwrap_or_else(|| vec![der.clone()]))
            .map_err(|error| error.to_string())?;
        trust
            .verify_any_use(std::slice::from_ref(der), None, christmas_2026)
            .map_err(|error| error.to_string())
    };
    let (mut run, mut left_out) = (0, 0);
    for mut der in certificates {
        match verify(&der) {
            Ok(found) => {
                assert!(found.quantum_safe, "{found:?}");
                spoil_signature(&mut der);
                assert_eq!(verify(&der).unwrap_err(), ChainError::BadSignature.to_string());
                run += 1;
            }
            Err(error) => {
                let named = error.split_once("the key's algorithm, ").unwrap_or_else(|| panic!("{error}")).1;
                assert!(
                    ["brainpool", "Ed448", "Hash", "-RSA"].iter().any(|part| named.contains(part)),
                    "{error}"
                );
                left_out += 1;
            }
        }
    }
    (run, left_out)
}

fn files(folder: &Path, ending: &str) -> Vec<Der> {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let wanted = paths.filter(|path| path.to_string_lossy().ends_with(ending));
    wanted.flat_map(|path| read_certificates(path).unwrap()).collect()
}

#[test]
fn certificates_of_the_ietf_hackathon() {
    let Some(folder) = vectors("ietf-hackathon-r5") else { return };
    for (vendor, anchors, leaves) in [
        ("bc", (30, 18), (12, 6)),
        ("botan", (15, 0), (0, 0)),
        ("openjdk", (3, 0), (3, 0)),
        ("ossl35", (15, 0), (3, 0)),
    ] {
        let folder = folder.join(vendor);
        assert_eq!(count(files(&folder, "_ta.der"), None), anchors, "{vendor}");
        assert_eq!(count(files(&folder, "_ee.der"), Some(files(&folder, "_ta.der"))), leaves, "{vendor}");
    }
}

#[test]
fn certificates_of_the_rfcs() {
    let [Some(ml_dsa), Some(slh_dsa), Some(ml_kem)] = ["rfc9881", "rfc9909", "rfc9935"].map(vectors) else {
        return;
    };
    assert_eq!(count(files(&ml_dsa, ".crt"), None), (3, 0));
    assert_eq!(count(files(&slh_dsa, ".pem"), None), (1, 0));
    assert_eq!(count(files(&ml_kem, ".crt"), Some(files(&ml_dsa, ".crt"))), (3, 0));
}

#[test]
fn certificates_of_the_composite_drafts() {
    let decode = |text: &Value| Der::from(Base64::decode_vec(text.as_str().unwrap()).unwrap());
    for (set, expected) in [("composite-sigs", (18, 3)), ("composite-kem", (8, 6))] {
        let Some(folder) = vectors(set) else { return };
        let file: Value =
            serde_json::from_slice(&fs::read(folder.join("testvectors.json")).unwrap()).unwrap();
        let cases = file["tests"].as_array().unwrap().iter().map(|case| decode(&case["x5c"])).collect();
        assert_eq!(count(cases, file.get("cacert").map(|root| vec![decode(root)])), expected, "{set}");
    }
}
