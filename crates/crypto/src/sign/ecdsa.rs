//! ECDSA, with keys as SEC 1 `ECPrivateKey`.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, KeyPair};
use rustls_pki_types::{AlgorithmIdentifier, alg_id};

use super::{GENERATION_FAILED, SIGNING_FAILED, private_key_field};
use crate::Error;
use crate::traits::{KeyType, Loaded, RsaPadding, Sign};

pub(crate) struct Ecdsa {
    pub(crate) algorithm: &'static EcdsaSigningAlgorithm,
    pub(super) id: AlgorithmIdentifier,
    /// The length of an uncompressed point.
    pub(crate) point_len: usize,
}

pub(crate) static P256: Ecdsa =
    Ecdsa { algorithm: &signature::ECDSA_P256_SHA256_ASN1_SIGNING, id: alg_id::ECDSA_P256, point_len: 65 };
pub(crate) static P384: Ecdsa =
    Ecdsa { algorithm: &signature::ECDSA_P384_SHA384_ASN1_SIGNING, id: alg_id::ECDSA_P384, point_len: 97 };
pub(crate) static P521: Ecdsa =
    Ecdsa { algorithm: &signature::ECDSA_P521_SHA512_ASN1_SIGNING, id: alg_id::ECDSA_P521, point_len: 133 };

fn loaded(pair: EcdsaKeyPair) -> Result<Loaded, Error> {
    let document = pair.to_pkcs8v1().map_err(|_| Error::Library("encode a key"))?;
    Ok(Loaded::signing(pair.public_key().as_ref().to_vec(), private_key_field(document.as_ref())?, pair))
}

impl KeyType for Ecdsa {
    fn generate(&self) -> Result<Loaded, Error> {
        loaded(EcdsaKeyPair::generate(self.algorithm).map_err(|_| GENERATION_FAILED)?)
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        let pair = EcdsaKeyPair::from_private_key_der(self.algorithm, private_key)
            .map_err(|_| Error::InvalidPrivateKey("it is not a consistent key on its curve"))?;
        loaded(pair)
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        // RFC 5480, section 2.2: a compressed or an uncompressed point.
        matches!(public_key, [2..=4, ..]).then_some(()).ok_or(Error::InvalidPublicKey)
    }
}

impl Sign for EcdsaKeyPair {
    fn sign(&self, _: RsaPadding, message: &[u8], _: &[u8]) -> Result<Vec<u8>, Error> {
        let signature =
            EcdsaKeyPair::sign(self, &SystemRandom::new(), message).map_err(|_| SIGNING_FAILED)?;
        Ok(signature.as_ref().to_vec())
    }
}
