//! Elliptic-curve Diffie-Hellman as a KEM.

use aws_lc_rs::agreement::{self, PrivateKey, UnparsedPublicKey};

use super::{Decapsulator, Kem, Sizes};
use crate::Error;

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

struct Key {
    private_key: PrivateKey,
    prefix: &'static [u8],
}

impl Ecdh {
    fn key_pair(&self, public_key: &mut Vec<u8>) -> Result<Key, Error> {
        let failed = |_| Error::Library("generate a key");
        let private_key = PrivateKey::generate(self.algorithm).map_err(failed)?;
        public_key.extend_from_slice(private_key.compute_public_key().map_err(failed)?.as_ref());
        Ok(Key { private_key, prefix: self.prefix })
    }
}

impl Kem for Ecdh {
    fn sizes(&self) -> Sizes {
        Sizes { public_key: self.point_len, ciphertext: self.point_len, secret: self.secret_len }
    }

    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulator>, Error> {
        Ok(Box::new(self.key_pair(public_key)?))
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        self.key_pair(ciphertext)?.decapsulate(public_key, secret).map_err(|_| Error::InvalidPublicKey)
    }
}

impl Decapsulator for Key {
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
