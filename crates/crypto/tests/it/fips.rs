//! What a FIPS build offers, and what it withholds.

use kemward_crypto::{
    Aead, AeadKey, CipherSuite, Error, Group, KeyAlgorithm, KeyForm, PrivateKey, PublicKey, SignatureScheme,
    is_fips,
};

use crate::support::*;

#[track_caller]
fn assert_withheld<T>(result: Result<T, Error>) {
    assert!(matches!(result, Err(Error::UnsupportedAlgorithm(why)) if why.contains("FIPS build")));
}

#[test]
fn the_module_is_in_use() {
    assert!(is_fips());
    aws_lc_rs::try_fips_mode().unwrap();
    assert_eq!(CipherSuite::all(), [CipherSuite::AES_256_GCM, CipherSuite::AES_128_GCM]);
    assert_eq!((Group::all().len(), SignatureScheme::all().len()), (8, 16));
}

#[test]
fn what_the_module_lacks_is_refused_by_every_route() {
    for algorithm in
        [KeyAlgorithm::SLH_DSA_SHA2_128F, KeyAlgorithm::MLDSA44_ED25519_SHA512, KeyAlgorithm::X448]
    {
        assert_withheld(KeyAlgorithm::from_name(algorithm.name()));
        assert_withheld(PrivateKey::generate(algorithm));
        assert_withheld(PrivateKey::from_der(&pkcs8(algorithm.id(), &[7; 64])));
        assert_withheld(PublicKey::from_spki(&spki(algorithm.id(), &[7; 32])));
    }
    assert_withheld(SignatureScheme::LMS.verify(&[], &[], &[]));
    assert_withheld(Group::X25519.generate());
    assert_withheld(Group::X25519.encapsulate(&[9; 32]));
    assert_withheld(AeadKey::new(Aead::ChaCha20Poly1305, &[7; 32]));
    assert_withheld(PrivateKey::from_der(&pkcs8(KeyAlgorithm::ML_KEM_768.id(), &[7; 64])));
    assert_eq!((Group::from_code(0x001d), SignatureScheme::from_code(0x0911)), (None, None));
}

#[test]
fn kem_keys_work_without_seeds() {
    let algorithms: Vec<_> = KeyAlgorithm::all().iter().filter(|algorithm| algorithm.is_kem()).collect();
    assert_eq!(algorithms.len(), 6);
    for &algorithm in algorithms {
        let key = PrivateKey::generate(algorithm).unwrap();
        let (ciphertext, secret) = key.public_key().encapsulate().unwrap();
        assert_eq!(key.decapsulate(&ciphertext).unwrap(), secret);
        assert!(key.to_pkcs8_as(KeyForm::Seed).is_err());
    }
}
