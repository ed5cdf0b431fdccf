//! NIST's ACVP vectors, and the cases of RFC 8554 and RFC 9858.

use std::fs;
use std::path::Path;

use der::Tag;
use kemward_crypto::{Error, KeyAlgorithm, PrivateKey, PublicKey, SignatureScheme};
use kemward_testkit::vectors;

use crate::support::*;

const LMS: SignatureScheme = SignatureScheme::LMS;

/// A public key, a message and a signature.
type Case = [Vec<u8>; 3];

/// ACVP's keys and signatures are those of a single tree.
fn acvp_case(folder: &Path, stem: &str, parts: [&str; 3]) -> Case {
    let [key, message, signature] =
        parts.map(|part| fs::read(folder.join(format!("{stem}_{part}.bin"))).unwrap());
    [[&[0, 0, 0, 1], &key[..]].concat(), message, [&[0; 4], &signature[..]].concat()]
}

fn rfc_cases() -> Option<Vec<Case>> {
    let text = fs::read_to_string(vectors("rfc8554/hss_lms_verify.vec")?).unwrap();
    let values = text.lines().filter_map(|line| Some(hex::decode(line.split_once(" = ")?.1).unwrap()));
    let cases = values.collect::<Vec<_>>().as_chunks().0.to_vec();
    assert_eq!(cases.len(), 5);
    Some(cases)
}

#[test]
fn acvp_verification() {
    let Some(folder) = vectors("acvp-lms") else { return };
    let mut count = 0;
    for entry in fs::read_dir(folder.join("valid")).unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        let Some(stem) = name.strip_suffix("_pk.bin") else { continue };
        let [key, message, signature] = acvp_case(&folder.join("valid"), stem, ["pk", "msg", "sig"]);
        assert_eq!(LMS.verify(&key, &message, &signature), Ok(()), "{stem}");
        assert_eq!(LMS.verify(&key, &flip(&message, 0), &signature), Err(Error::BadSignature), "{stem}");
        count += 1;
    }
    assert_eq!(count, 80);
    let stem = "lms_sha256_h10_nist_sigver_fail";
    let [key, message, signature] = acvp_case(&folder.join("invalid"), stem, ["pk", "message", "signature"]);
    assert_eq!(LMS.verify(&key, &message, &signature), Err(Error::BadSignature));
}

#[test]
fn rfc_cases_verify_with_a_bare_or_wrapped_key() {
    let id = encode(Tag::ObjectIdentifier, &hex::decode("2a864886f70d0109100311").unwrap());
    for [key, message, signature] in rfc_cases().unwrap_or_default() {
        for bits in [encode(Tag::OctetString, &key), key] {
            PublicKey::from_spki(&spki(&id, &bits)).unwrap().verify(LMS, &message, &signature).unwrap();
        }
    }
}

#[test]
fn short_long_and_changed_input_is_refused() {
    let Some(cases) = rfc_cases() else { return };
    // One with two levels, and one with a truncated hash.
    for [key, message, signature] in [&cases[0], &cases[2]] {
        let refused = |key: &[u8], signature: &[u8]| LMS.verify(key, message, signature).is_err();
        for at in 0..key.len() {
            assert_eq!(LMS.verify(&key[..at], message, signature), Err(Error::InvalidPublicKey));
            assert!(refused(&flip(key, at), signature), "key byte {at}");
        }
        // A step of four from 3 meets the low byte of every count and type code.
        for at in (3..signature.len()).step_by(4) {
            assert!(refused(key, &flip(signature, at)), "signature byte {at}");
            assert!(refused(key, &signature[..at]), "{at} bytes");
        }
        for at in [0, 4, 8] {
            let huge = |bytes: &[u8]| [&bytes[..at], &[0xff; 4], &bytes[at + 4..]].concat();
            assert!(refused(&huge(key), signature) && refused(key, &huge(signature)));
        }
        assert!(
            refused(&[key, &[0][..]].concat(), signature) && refused(key, &[signature, &[0][..]].concat())
        );
    }
}

#[test]
fn a_key_has_one_to_eight_levels_and_one_hash_function() {
    let read = |levels: u32, lms_type: u32, ots_type: u32| {
        let key = [[levels, lms_type, ots_type].map(u32::to_be_bytes).concat(), vec![0; 48]].concat();
        PublicKey::from_spki(&spki(KeyAlgorithm::LMS.id(), &key)).is_ok()
    };
    assert!(read(1, 5, 1) && read(8, 15, 9));
    assert!(!read(0, 5, 1) && !read(9, 5, 1) && !read(1, 5, 9) && !read(1, 4, 1) && !read(1, 25, 17));
}

#[test]
fn lms_only_verifies_and_stays_out_of_handshakes() {
    assert_eq!(PrivateKey::generate(KeyAlgorithm::LMS).unwrap_err(), Error::VerifyOnly("LMS"));
    assert!(!KeyAlgorithm::LMS.can_generate() && !LMS.signs_handshakes());
    assert!(!SignatureScheme::defaults().contains(&LMS));
}
