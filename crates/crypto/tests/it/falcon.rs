//! Falcon beside PQClean's implementation.

use kemward_crypto::{KeyAlgorithm, PrivateKey};
use pqcrypto_traits::sign::{DetachedSignature, PublicKey, SecretKey};

use crate::support::*;

#[test]
fn pqclean_and_we_accept_each_others_keys_and_signatures() {
    macro_rules! check {
        ($theirs:ident, $algorithm:expr) => {{
            use pqcrypto_falcon::$theirs as theirs;
            let (public, private) = theirs::keypair();
            let load = |public: &[u8]| {
                PrivateKey::from_der(&pkcs8($algorithm.id(), &[private.as_bytes(), public].concat()))
            };
            assert!(load(&flip(public.as_bytes(), 9)).is_err());
            let key = load(public.as_bytes()).unwrap();
            assert_eq!(key.public_key().as_bytes(), public.as_bytes());
            let scheme = key.default_scheme();
            let ours = DetachedSignature::from_bytes(&key.sign(scheme, b"message").unwrap()).unwrap();
            theirs::verify_detached_signature(&ours, b"message", &public).unwrap();
            // Now and then one is longer than the padded size, which is our limit.
            let mut signatures = (0..8).map(|_| theirs::detached_sign(b"message", &private));
            let fitting = signatures.find(|made| Some(made.as_bytes().len()) <= $algorithm.sizes().signature);
            key.public_key().verify(scheme, b"message", fitting.unwrap().as_bytes()).unwrap();
        }};
    }
    check!(falcon512, KeyAlgorithm::FALCON_512);
    check!(falcon1024, KeyAlgorithm::FALCON_1024);
}

#[test]
fn a_pair_survives_saving_and_needs_both_halves() {
    for algorithm in [KeyAlgorithm::P256_FALCON_512, KeyAlgorithm::P521_FALCON_1024] {
        let made = PrivateKey::generate(algorithm).unwrap();
        let (key, scheme) = (PrivateKey::from_der(made.to_pkcs8().expose()).unwrap(), made.default_scheme());
        let signature = key.sign(scheme, b"message").unwrap();
        made.public_key().verify(scheme, b"message", &signature).unwrap();
        // The length, the ECDSA half and Falcon's.
        for at in [0, 3, 20, 300] {
            assert!(made.public_key().verify(scheme, b"message", &flip(&signature, at)).is_err(), "{at}");
        }
    }
}
