//! RSA, with keys as PKCS#1 `RSAPrivateKey`.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, KeyPair, RsaEncoding, RsaKeyPair, RsaParameters};
use der::Decode;
use der::asn1::UintRef;

use super::{GENERATION_FAILED, SIGNING_FAILED, private_key_field};
use crate::traits::{KeyType, Loaded, RsaPadding, Sign, Verifier};
use crate::{Error, Secret};

/// A padding and a hash, in the library's forms for signing and for verifying.
pub(crate) struct Scheme(&'static dyn RsaEncoding, &'static RsaParameters);

pub(crate) static PSS_SHA256: Scheme =
    Scheme(&signature::RSA_PSS_SHA256, &signature::RSA_PSS_2048_8192_SHA256);
pub(crate) static PSS_SHA384: Scheme =
    Scheme(&signature::RSA_PSS_SHA384, &signature::RSA_PSS_2048_8192_SHA384);
pub(crate) static PSS_SHA512: Scheme =
    Scheme(&signature::RSA_PSS_SHA512, &signature::RSA_PSS_2048_8192_SHA512);
pub(crate) static PKCS1_SHA256: Scheme =
    Scheme(&signature::RSA_PKCS1_SHA256, &signature::RSA_PKCS1_2048_8192_SHA256);
pub(crate) static PKCS1_SHA384: Scheme =
    Scheme(&signature::RSA_PKCS1_SHA384, &signature::RSA_PKCS1_2048_8192_SHA384);
pub(crate) static PKCS1_SHA512: Scheme =
    Scheme(&signature::RSA_PKCS1_SHA512, &signature::RSA_PKCS1_2048_8192_SHA512);

impl Verifier for Scheme {
    fn verify(&self, public_key: &[u8], message: &[u8], _: &[u8], signature: &[u8]) -> Result<(), Error> {
        Verifier::verify(self.1, public_key, message, &[], signature)
    }

    fn rsa_padding(&self) -> RsaPadding {
        Some(self.0)
    }
}

/// Holds the size of new keys.
pub(crate) struct Rsa(pub(crate) KeySize);

impl KeyType for Rsa {
    fn generate(&self) -> Result<Loaded, Error> {
        let document =
            RsaKeyPair::generate(self.0).and_then(|pair| pair.as_der()).map_err(|_| GENERATION_FAILED)?;
        self.load(private_key_field(document.as_ref())?.expose())
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        let pair = RsaKeyPair::from_der(private_key)
            .map_err(|_| Error::InvalidPrivateKey("it is not a consistent RSA key of 2,048 to 8,192 bits"))?;
        Ok(Loaded::signing(pair.public_key().as_ref().to_vec(), Secret::new(private_key), pair))
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        let fields = Vec::<UintRef<'_>>::from_der(public_key).map_err(|_| Error::InvalidPublicKey)?;
        let [modulus, _exponent] = fields[..] else { return Err(Error::InvalidPublicKey) };
        match modulus.as_bytes().len() * 8 {
            2048..=8192 => Ok(()),
            bits => Err(Error::UnsupportedAlgorithm(format!("RSA of {bits} bits"))),
        }
    }
}

impl Sign for RsaKeyPair {
    fn sign(&self, padding: RsaPadding, message: &[u8], _: &[u8]) -> Result<Vec<u8>, Error> {
        let padding = padding.ok_or(Error::WrongScheme)?;
        let mut signature = vec![0; self.public_modulus_len()];
        RsaKeyPair::sign(self, padding, &SystemRandom::new(), message, &mut signature)
            .map_err(|_| SIGNING_FAILED)?;
        Ok(signature)
    }
}
