//! Key encapsulation.

pub(crate) mod composite;
mod concatenated;
pub(crate) mod ecdh;
#[cfg(feature = "graviola")]
mod graviola;
pub(crate) mod key_types;
pub(crate) mod ml_kem;
#[cfg(feature = "research")]
pub(crate) mod research;
pub(crate) mod x448;

use std::fmt;

pub(crate) use concatenated::Concatenated;

use crate::{Error, Group, Secret};

#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) public_key: usize,
    pub(crate) private_key: usize,
    pub(crate) ciphertext: usize,
    pub(crate) secret: usize,
}

/// An adapter over a library's KEM. Callers pass slices of exactly the lengths in [`Kem::sizes`],
/// except to [`Kem::load`].
pub(crate) trait Kem: Sync {
    fn sizes(&self) -> Sizes;

    /// Makes a private key that can be saved. Most are a random seed.
    fn new_private_key(&self) -> Result<Secret, Error> {
        Secret::random(self.sizes().private_key)
    }

    /// Checks and expands a saved private key, and appends its public key to `public_key`.
    fn load(&self, private_key: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulator>, Error>;

    /// Loads what [`Kem::new_private_key`] has just made, which needs no checks.
    fn load_new(&self, private_key: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulator>, Error> {
        self.load(private_key, public_key)
    }

    /// Makes a key pair that is never saved, and appends its public key to `public_key`.
    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulator>, Error> {
        self.load(self.new_private_key()?.expose(), public_key)
    }

    /// Whether a public key passes the checks that need no encapsulation.
    fn is_public_key(&self, _public_key: &[u8]) -> bool {
        true
    }

    /// Fills `secret`, and appends its ciphertext to `ciphertext`.
    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error>;
}

pub(crate) trait Decapsulator: Send + Sync {
    /// A post-quantum KEM rejects implicitly: a tampered ciphertext gives an unrelated secret. An
    /// error may depend only on what the sender already knows, such as a point being off its curve.
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error>;
}

const WRONG_LENGTH: Error = Error::InvalidPrivateKey("it has the wrong length for its algorithm");
const GENERATION_FAILED: Error = Error::Library("generate a key");

impl dyn Kem {
    /// [`Kem::encapsulate`] for a key of any length.
    pub(crate) fn encapsulate_to(&self, public_key: &[u8]) -> Result<(Vec<u8>, Secret), Error> {
        let sizes = self.sizes();
        if public_key.len() != sizes.public_key {
            return Err(Error::InvalidPublicKey);
        }
        let mut ciphertext = Vec::with_capacity(sizes.ciphertext);
        let mut secret = Secret::zeroed(sizes.secret);
        self.encapsulate(public_key, &mut ciphertext, secret.expose_mut())?;
        Ok((ciphertext, secret))
    }

    /// [`Decapsulator::decapsulate`] for a ciphertext of any length.
    pub(crate) fn decapsulate_with(
        &self,
        key: &dyn Decapsulator,
        ciphertext: &[u8],
    ) -> Result<Secret, Error> {
        let sizes = self.sizes();
        if ciphertext.len() != sizes.ciphertext {
            return Err(Error::InvalidCiphertext);
        }
        let mut secret = Secret::zeroed(sizes.secret);
        key.decapsulate(ciphertext, secret.expose_mut())?;
        Ok(secret)
    }

    /// The pair-wise consistency test of FIPS 203, section 7.1, for keys stored with their public half.
    fn check_pair(&self, key: &dyn Decapsulator, public_key: &[u8]) -> Result<(), Error> {
        let agrees = |(ciphertext, sent): (Vec<u8>, _)| self.decapsulate_with(key, &ciphertext) == Ok(sent);
        let consistent = self.encapsulate_to(public_key).is_ok_and(agrees);
        consistent.then_some(()).ok_or(Error::InvalidPrivateKey("the parts of the expanded key disagree"))
    }
}

impl Group {
    /// Makes a fresh key pair.
    pub fn generate(self) -> Result<EphemeralKey, Error> {
        let mut public_key = Vec::with_capacity(self.kem().sizes().public_key);
        let private_key = self.offered()?.kem().generate(&mut public_key)?;
        Ok(EphemeralKey { group: self, public_key, private_key })
    }

    /// Makes a secret, and the ciphertext that gives it to the holder of `public_key`.
    pub fn encapsulate(self, public_key: &[u8]) -> Result<(Vec<u8>, Secret), Error> {
        self.offered()?.kem().encapsulate_to(public_key)
    }
}

/// A key pair for one connection. It cannot be saved, and the library wipes it on drop.
pub struct EphemeralKey {
    group: Group,
    public_key: Vec<u8>,
    private_key: Box<dyn Decapsulator>,
}

impl EphemeralKey {
    /// The key's group.
    pub fn group(&self) -> Group {
        self.group
    }

    /// The public key, as TLS sends it.
    pub fn public_key(&self) -> &[u8] {
        &self.public_key
    }

    /// Recovers the secret from a ciphertext.
    pub fn decapsulate(&self, ciphertext: &[u8]) -> Result<Secret, Error> {
        self.group.kem().decapsulate_with(&*self.private_key, ciphertext)
    }
}

impl fmt::Debug for EphemeralKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EphemeralKey({})", self.group)
    }
}
