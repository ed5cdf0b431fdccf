//! Every signature scheme beside OpenSSL, and keys that must be refused.

use std::sync::LazyLock;

use der::Tag;
use kemward_crypto::{Error, KeyAlgorithm, PrivateKey, PublicKey, SignatureScheme, certificate_verifiers};

use crate::support::*;

const MESSAGE: &[u8] = b"a message";

/// One key of each kind, made once, since RSA keys are slow to make.
static KEYS: LazyLock<Vec<PrivateKey>> = LazyLock::new(|| {
    let kinds = KeyAlgorithm::all().iter().filter(|kind| KeyAlgorithm::from_id(kind.id()) == Some(**kind));
    kinds.map(|kind| PrivateKey::generate(*kind).unwrap()).collect()
});

fn key_for(algorithm: KeyAlgorithm) -> &'static PrivateKey {
    KEYS.iter().find(|key| key.algorithm() == algorithm).unwrap()
}

#[test]
fn openssl_and_we_accept_each_others_signatures() {
    let Some(openssl) = OpenSsl::new() else { return };
    openssl.write("message", MESSAGE);
    for &scheme in SignatureScheme::all() {
        let key = key_for(scheme.key_algorithm());
        openssl.write("key", key.to_pkcs8().expose());
        assert_eq!(
            openssl.output("pkey -in key -pubout -outform DER"),
            key.public_key().to_spki(),
            "{scheme}"
        );

        let mut command = "pkeyutl -inkey key -rawin -in message".to_owned();
        if let Some((_, bits)) = scheme.name().split_once("_sha") {
            command += &format!(" -digest sha{bits}");
        }
        if scheme.name().contains("pss") {
            command += " -pkeyopt rsa_padding_mode:pss -pkeyopt rsa_pss_saltlen:digest";
        }
        key.public_key().verify(scheme, MESSAGE, &openssl.output(&format!("{command} -sign"))).unwrap();
        openssl.write("signature", &key.sign(scheme, MESSAGE).unwrap());
        openssl.run(&format!("{command} -verify -sigfile signature"));
    }
}

#[test]
fn a_signature_holds_for_one_message_and_one_scheme() {
    for &scheme in SignatureScheme::all() {
        let key = key_for(scheme.key_algorithm());
        let (public, good) = (key.public_key(), key.sign(scheme, MESSAGE).unwrap());
        assert_eq!(public.verify(scheme, b"another", &good), Err(Error::BadSignature));
        for bad in [vec![], flip(&good, 10), good[..good.len() - 1].to_vec(), [&good[..], &[0]].concat()] {
            assert_eq!(public.verify(scheme, MESSAGE, &bad), Err(Error::BadSignature), "{scheme}");
        }
        for &other in SignatureScheme::all().iter().filter(|other| **other != scheme) {
            if other.key_algorithm() == key.algorithm() {
                assert_eq!(public.verify(other, MESSAGE, &good), Err(Error::BadSignature));
            } else {
                assert_eq!(public.verify(other, MESSAGE, &good), Err(Error::WrongScheme));
                assert_eq!(key.sign(other, MESSAGE), Err(Error::WrongScheme));
            }
        }
    }
}

#[test]
fn a_subject_public_key_info_does_not_pass_for_a_raw_key() {
    for &scheme in SignatureScheme::all() {
        let key = key_for(scheme.key_algorithm());
        let (raw, signature) = (key.public_key().as_bytes(), key.sign(scheme, MESSAGE).unwrap());
        let id = key.algorithm().id();
        let verifier = (certificate_verifiers().iter())
            .find(|row| {
                *row.public_key_alg_id() == *id && *row.signature_alg_id() == *scheme.certificate_id()
            })
            .unwrap();
        verifier.verify_signature(raw, MESSAGE, &signature).unwrap();
        for wrapped in [spki(id, raw), [spki(id, raw), vec![0]].concat(), vec![]] {
            assert!(verifier.verify_signature(&wrapped, MESSAGE, &signature).is_err(), "{scheme}");
            assert_eq!(scheme.verify(&wrapped, MESSAGE, &signature), Err(Error::InvalidPublicKey));
            assert_eq!(PublicKey::from_spki(&spki(id, &wrapped)), Err(Error::InvalidPublicKey));
        }
        for bad in [flip(raw, raw.len() - 1), raw[..raw.len() - 1].to_vec(), [raw, &[0]].concat()] {
            assert!(scheme.verify(&bad, MESSAGE, &signature).is_err(), "{scheme}");
        }
    }
}

#[test]
fn keys_survive_encoding_and_shortened_ones_are_refused() {
    for key in KEYS.iter() {
        let (private, public) = (key.to_pkcs8(), key.public_key().to_spki());
        assert_eq!(PrivateKey::from_der(private.expose()).unwrap().public_key(), key.public_key());
        assert_eq!(&PublicKey::from_spki(&public).unwrap(), key.public_key());
        assert!(
            (0..private.expose().len()).all(|end| PrivateKey::from_der(&private.expose()[..end]).is_err())
        );
        assert!((0..public.len()).all(|end| PublicKey::from_spki(&public[..end]).is_err()));
        assert!(PrivateKey::from_der(&pkcs8(key.algorithm().id(), &[7; 31])).is_err());
        assert_eq!(format!("{key:?}"), format!("PrivateKey({})", key.algorithm()));
    }
}

#[test]
fn a_private_key_whose_parts_disagree_is_refused() {
    // These end with the public point, or with RSA's CRT coefficient.
    for algorithm in [KeyAlgorithm::P256, KeyAlgorithm::P384, KeyAlgorithm::P521, KeyAlgorithm::RSA] {
        let der = key_for(algorithm).to_pkcs8();
        assert!(PrivateKey::from_der(&flip(der.expose(), der.expose().len() - 1)).is_err(), "{algorithm}");
    }
    // RFC 5958: version 2 may carry the public key.
    let key = key_for(KeyAlgorithm::ED25519);
    let with_public = |public: &[u8]| {
        let fields = [&[2, 1, 1], &key.to_pkcs8().expose()[5..], &[0x81, 33, 0], public].concat();
        PrivateKey::from_der(&encode(Tag::Sequence, &fields))
    };
    with_public(key.public_key().as_bytes()).unwrap();
    assert!(with_public(&flip(key.public_key().as_bytes(), 0)).is_err());
}

#[test]
fn rsa_keys_have_the_size_that_was_named() {
    let size = |key: &PrivateKey| key.sign(key.default_scheme(), MESSAGE).unwrap().len() * 8;
    assert_eq!(size(&PrivateKey::generate(KeyAlgorithm::RSA_2048).unwrap()), 2048);
    assert_eq!(size(key_for(KeyAlgorithm::RSA)), 3072);
    assert_eq!(size(&PrivateKey::generate(KeyAlgorithm::RSA_4096).unwrap()), 4096);
}
