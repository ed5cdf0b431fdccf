//! ECDSA, with keys as SEC 1 `ECPrivateKey`.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{self, EcdsaKeyPair, EcdsaSigningAlgorithm, KeyPair};

use super::{GENERATION_FAILED, SIGNING_FAILED, Signer, private_key_field};
use crate::key::adapter::{KeyType, Loaded, Operation};
use crate::{Error, Secret, SignatureScheme};

pub(crate) struct Ecdsa(&'static EcdsaSigningAlgorithm);

pub(crate) static P256: Ecdsa = Ecdsa(&signature::ECDSA_P256_SHA256_ASN1_SIGNING);
pub(crate) static P384: Ecdsa = Ecdsa(&signature::ECDSA_P384_SHA384_ASN1_SIGNING);
pub(crate) static P521: Ecdsa = Ecdsa(&signature::ECDSA_P521_SHA512_ASN1_SIGNING);

fn encode(pair: &EcdsaKeyPair) -> Result<Secret, Error> {
    private_key_field(pair.to_pkcs8v1().map_err(|_| Error::Library("encode a key"))?.as_ref())
}

impl KeyType for Ecdsa {
    fn generate(&self) -> Result<Secret, Error> {
        encode(&EcdsaKeyPair::generate(self.0).map_err(|_| GENERATION_FAILED)?)
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        let pair = EcdsaKeyPair::from_private_key_der(self.0, private_key)
            .map_err(|_| Error::InvalidPrivateKey("it is not a consistent key on its curve"))?;
        Ok(Loaded {
            public_key: pair.public_key().as_ref().to_vec(),
            private_key: encode(&pair)?,
            operation: Operation::Sign(Box::new(pair)),
        })
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        // RFC 5480, section 2.2: a compressed or an uncompressed point.
        matches!(public_key, [2..=4, ..]).then_some(()).ok_or(Error::InvalidPublicKey)
    }
}

impl Signer for EcdsaKeyPair {
    fn sign(&self, _: SignatureScheme, message: &[u8], _: &[u8]) -> Result<Vec<u8>, Error> {
        let signature =
            EcdsaKeyPair::sign(self, &SystemRandom::new(), message).map_err(|_| SIGNING_FAILED)?;
        Ok(signature.as_ref().to_vec())
    }
}
