//! RSA, with keys as PKCS#1 `RSAPrivateKey`.

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{self, KeyPair, RsaEncoding, RsaKeyPair};
use der::Decode;
use der::asn1::UintRef;

use super::{GENERATION_FAILED, SIGNING_FAILED, Signer, private_key_field};
use crate::key::adapter::{KeyType, Loaded, Operation};
use crate::{Error, Secret, SignatureScheme};

/// Holds the size of new keys.
pub(crate) struct Rsa(pub(crate) KeySize);

impl KeyType for Rsa {
    fn generate(&self) -> Result<Secret, Error> {
        let document =
            RsaKeyPair::generate(self.0).and_then(|pair| pair.as_der()).map_err(|_| GENERATION_FAILED)?;
        private_key_field(document.as_ref())
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        let pair = RsaKeyPair::from_der(private_key)
            .map_err(|_| Error::InvalidPrivateKey("it is not a consistent RSA key of 2,048 to 8,192 bits"))?;
        let public_key = pair.public_key().as_ref().to_vec();
        Ok(Loaded {
            public_key,
            private_key: Secret::new(private_key),
            operation: Operation::Sign(Box::new(pair)),
        })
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

impl Signer for RsaKeyPair {
    fn sign(&self, scheme: SignatureScheme, message: &[u8], _: &[u8]) -> Result<Vec<u8>, Error> {
        use SignatureScheme as Scheme;
        let paddings: [(&[Scheme], &dyn RsaEncoding); 6] = [
            (&[Scheme::RSA_PSS_SHA256, Scheme::RSA_PSS_PSS_SHA256], &signature::RSA_PSS_SHA256),
            (&[Scheme::RSA_PSS_SHA384, Scheme::RSA_PSS_PSS_SHA384], &signature::RSA_PSS_SHA384),
            (&[Scheme::RSA_PSS_SHA512, Scheme::RSA_PSS_PSS_SHA512], &signature::RSA_PSS_SHA512),
            (&[Scheme::RSA_PKCS1_SHA256], &signature::RSA_PKCS1_SHA256),
            (&[Scheme::RSA_PKCS1_SHA384], &signature::RSA_PKCS1_SHA384),
            (&[Scheme::RSA_PKCS1_SHA512], &signature::RSA_PKCS1_SHA512),
        ];
        let (_, padding) =
            paddings.iter().find(|(schemes, _)| schemes.contains(&scheme)).ok_or(Error::WrongScheme)?;
        let mut signature = vec![0; self.public_modulus_len()];
        RsaKeyPair::sign(self, *padding, &SystemRandom::new(), message, &mut signature)
            .map_err(|_| SIGNING_FAILED)?;
        Ok(signature)
    }
}
