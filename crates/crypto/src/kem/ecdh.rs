//! Elliptic-curve Diffie-Hellman as a KEM.

use aws_lc_rs::agreement::{self, ParsedPublicKey, PrivateKey, UnparsedPublicKey};
use aws_lc_rs::encoding::{AsBigEndian, EcPrivateKeyBin};

use super::{Decapsulate, GENERATION_FAILED, Kem, Sizes, WRONG_LENGTH};
use crate::{Error, Secret};

/// A saved private key is the bare scalar, which is as long as the secret.
pub(crate) struct Ecdh {
    algorithm: &'static agreement::Algorithm,
    point_len: usize,
    secret_len: usize,
    /// What a point starts with. TLS allows only the uncompressed form (RFC 8446, section 4.2.8.2).
    prefix: &'static [u8],
}

pub(crate) static X25519: Ecdh =
    Ecdh { algorithm: &agreement::X25519, point_len: 32, secret_len: 32, prefix: &[] };
pub(crate) static P256: Ecdh =
    Ecdh { algorithm: &agreement::ECDH_P256, point_len: 65, secret_len: 32, prefix: &[4] };
pub(crate) static P384: Ecdh =
    Ecdh { algorithm: &agreement::ECDH_P384, point_len: 97, secret_len: 48, prefix: &[4] };
pub(crate) static P521: Ecdh =
    Ecdh { algorithm: &agreement::ECDH_P521, point_len: 133, secret_len: 66, prefix: &[4] };

struct Key {
    private_key: PrivateKey,
    prefix: &'static [u8],
}

impl Ecdh {
    fn with_public_key(&self, private_key: PrivateKey, public_key: &mut Vec<u8>) -> Result<Key, Error> {
        public_key
            .extend_from_slice(private_key.compute_public_key().map_err(|_| GENERATION_FAILED)?.as_ref());
        Ok(Key { private_key, prefix: self.prefix })
    }

    fn fresh(&self) -> Result<PrivateKey, Error> {
        PrivateKey::generate(self.algorithm).map_err(|_| GENERATION_FAILED)
    }

    /// Loads a SEC 1 `ECPrivateKey`. Its curve and public key, where it has them, must fit.
    pub(super) fn load_sec1(
        &self,
        der: &[u8],
        public_key: &mut Vec<u8>,
    ) -> Result<Box<dyn Decapsulate>, Error> {
        let key = PrivateKey::from_private_key_der(self.algorithm, der).map_err(|_| NOT_ON_CURVE)?;
        Ok(Box::new(self.with_public_key(key, public_key)?))
    }
}

const NOT_ON_CURVE: Error = Error::InvalidPrivateKey("it is not a consistent key on its curve");

impl Kem for Ecdh {
    fn sizes(&self) -> Sizes {
        let (point, scalar) = (self.point_len, self.secret_len);
        Sizes { public_key: point, private_key: scalar, ciphertext: point, secret: scalar }
    }

    fn new_private_key(&self) -> Result<Secret, Error> {
        if *self.algorithm == agreement::X25519 {
            return Secret::random(self.secret_len);
        }
        let scalar: EcPrivateKeyBin<'_> = self.fresh()?.as_be_bytes().map_err(|_| GENERATION_FAILED)?;
        Ok(Secret::new(scalar.as_ref()))
    }

    fn load(&self, scalar: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        if scalar.len() != self.secret_len {
            return Err(WRONG_LENGTH);
        }
        let key = PrivateKey::from_private_key(self.algorithm, scalar).map_err(|_| NOT_ON_CURVE)?;
        Ok(Box::new(self.with_public_key(key, public_key)?))
    }

    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        Ok(Box::new(self.with_public_key(self.fresh()?, public_key)?))
    }

    fn is_public_key(&self, point: &[u8]) -> bool {
        point.starts_with(self.prefix)
            && ParsedPublicKey::try_from(UnparsedPublicKey::new(self.algorithm, point)).is_ok()
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let key = self.with_public_key(self.fresh()?, ciphertext)?;
        key.decapsulate(public_key, secret).map_err(|_| Error::InvalidPublicKey)
    }
}

impl Decapsulate for Key {
    fn decapsulate(&self, point: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        if !point.starts_with(self.prefix) {
            return Err(Error::InvalidCiphertext);
        }
        // The library refuses points off the curve, and X25519's all-zero result.
        let point = UnparsedPublicKey::new(self.private_key.algorithm(), point);
        agreement::agree(&self.private_key, point, Error::InvalidCiphertext, |shared| {
            secret.copy_from_slice(shared);
            Ok(())
        })
    }
}
