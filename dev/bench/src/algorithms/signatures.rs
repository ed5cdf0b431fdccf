//! Signatures with the setup's leaf key. Verification starts from the public key's bytes.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    self, EcdsaKeyPair, Ed25519KeyPair, PqdsaKeyPair, RsaKeyPair, UnparsedPublicKey, VerificationAlgorithm,
};
use kemward_crypto::{KeyAlgorithm as A, PrivateKey, random};
use slh_dsa::{Sha2_128f, SigningKey, VerifyingKey};

use super::repeat;
use crate::Result;
use crate::rows::Workload;
use crate::setup::{Setup, Side};

/// As long as the one that `openssl speed` signs.
const MESSAGE: &[u8] = &[7; 32];

pub fn generate(setup: &Setup, _: Side) -> Result<Workload> {
    let algorithm = setup.credential.key().algorithm();
    repeat(move || Ok(PrivateKey::generate(algorithm)?))
}

pub fn sign(setup: &Setup, side: Side) -> Result<Workload> {
    let key = setup.credential.private_key().unwrap().clone();
    let (scheme, der) = (key.default_scheme(), key.to_pkcs8());
    let der = der.expose();
    match key.algorithm() {
        _ if side == Side::Kemward => repeat(move || Ok(key.sign(scheme, MESSAGE)?)),
        algorithm if algorithm == A::ML_DSA_65 => {
            let pair = PqdsaKeyPair::from_pkcs8(&signature::ML_DSA_65_SIGNING, der)?;
            repeat(move || Ok(pair.sign(MESSAGE, &mut [0; 3309])?))
        }
        algorithm if algorithm == A::SLH_DSA_SHA2_128F => {
            let pair = SigningKey::<Sha2_128f>::try_from(&der[der.len() - 64..])?;
            repeat(move || Ok(pair.try_sign_with_context(MESSAGE, &[], Some(&random::array::<16>()?))?))
        }
        algorithm if algorithm == A::P256 => {
            let pair = EcdsaKeyPair::from_pkcs8(&signature::ECDSA_P256_SHA256_ASN1_SIGNING, der)?;
            repeat(move || Ok(pair.sign(&SystemRandom::new(), MESSAGE)?))
        }
        algorithm if algorithm == A::ED25519 => {
            let pair = Ed25519KeyPair::from_pkcs8(der)?;
            repeat(move || Ok(pair.try_sign(MESSAGE)?))
        }
        _ => {
            let pair = RsaKeyPair::from_pkcs8(der)?;
            repeat(move || {
                Ok(pair.sign(&signature::RSA_PKCS1_SHA256, &SystemRandom::new(), MESSAGE, &mut [0; 256])?)
            })
        }
    }
}

pub fn verify(setup: &Setup, side: Side) -> Result<Workload> {
    let private_key = setup.credential.private_key().unwrap();
    let (key, scheme) = (private_key.public_key().clone(), private_key.default_scheme());
    let signed = private_key.sign(scheme, MESSAGE)?;
    let library: &'static dyn VerificationAlgorithm = match key.algorithm() {
        _ if side == Side::Kemward => return repeat(move || Ok(key.verify(scheme, MESSAGE, &signed)?)),
        algorithm if algorithm == A::SLH_DSA_SHA2_128F => {
            return repeat(move || {
                let key = VerifyingKey::<Sha2_128f>::try_from(key.as_bytes())?;
                Ok(key.try_verify_with_context(MESSAGE, &[], &signed[..].try_into()?)?)
            });
        }
        algorithm if algorithm == A::ML_DSA_65 => &signature::ML_DSA_65,
        algorithm if algorithm == A::P256 => &signature::ECDSA_P256_SHA256_ASN1,
        algorithm if algorithm == A::ED25519 => &signature::ED25519,
        _ => &signature::RSA_PKCS1_2048_8192_SHA256,
    };
    repeat(move || Ok(UnparsedPublicKey::new(library, key.as_bytes()).verify(MESSAGE, &signed)?))
}
