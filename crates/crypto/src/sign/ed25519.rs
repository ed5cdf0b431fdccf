//! Ed25519, with keys as in RFC 8410.

use aws_lc_rs::signature::{Ed25519KeyPair, KeyPair};

use super::SIGNING_FAILED;
use crate::secret::join;
use crate::traits::{KeyType, Loaded, RsaPadding, Sign};
use crate::{Error, Secret};

/// The header of the OCTET STRING that holds the seed.
pub(super) const SEED_HEADER: [u8; 2] = [0x04, 32];

pub(crate) struct Ed25519;

impl KeyType for Ed25519 {
    fn generate(&self) -> Result<Loaded, Error> {
        self.load(join(&[&SEED_HEADER, Secret::random(32)?.expose()]).expose())
    }

    fn load(&self, private_key: &[u8]) -> Result<Loaded, Error> {
        let pair = private_key
            .strip_prefix(&SEED_HEADER)
            .filter(|seed| seed.len() == 32)
            .and_then(|seed| Ed25519KeyPair::from_seed_unchecked(seed).ok())
            .ok_or(Error::InvalidPrivateKey("it holds no 32-byte Ed25519 seed"))?;
        Ok(Loaded::signing(pair.public_key().as_ref().to_vec(), Secret::new(private_key), pair))
    }

    fn check_public_key(&self, public_key: &[u8]) -> Result<(), Error> {
        (public_key.len() == 32).then_some(()).ok_or(Error::InvalidPublicKey)
    }
}

impl Sign for Ed25519KeyPair {
    fn sign(&self, _: RsaPadding, message: &[u8], _: &[u8]) -> Result<Vec<u8>, Error> {
        Ok(self.try_sign(message).map_err(|_| SIGNING_FAILED)?.as_ref().to_vec())
    }
}
