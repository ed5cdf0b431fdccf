//! Key encapsulation.

pub(crate) mod ecdh;
pub(crate) mod ml_kem;

use std::fmt;

use crate::{Error, Group, Secret};

#[derive(Clone, Copy)]
pub(crate) struct Sizes {
    pub(crate) public_key: usize,
    pub(crate) ciphertext: usize,
    pub(crate) secret: usize,
}

/// An adapter over a library's KEM. Callers pass slices of exactly the lengths in [`Kem::sizes`].
pub(crate) trait Kem: Sync {
    fn sizes(&self) -> Sizes;

    /// Makes a key pair, and appends its public key to `public_key`.
    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulator>, Error>;

    /// Fills `secret`, and appends its ciphertext to `ciphertext`.
    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error>;
}

pub(crate) trait Decapsulator: Send + Sync {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error>;
}

/// A hybrid whose keys, ciphertexts and secrets are those of its halves, one after the other.
pub(crate) struct Concatenated(pub(crate) &'static dyn Kem, pub(crate) &'static dyn Kem);

struct ConcatenatedKey {
    first: Box<dyn Decapsulator>,
    first_sizes: Sizes,
    second: Box<dyn Decapsulator>,
}

impl Kem for Concatenated {
    fn sizes(&self) -> Sizes {
        let (first, second) = (self.0.sizes(), self.1.sizes());
        Sizes {
            public_key: first.public_key + second.public_key,
            ciphertext: first.ciphertext + second.ciphertext,
            secret: first.secret + second.secret,
        }
    }

    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulator>, Error> {
        let first = self.0.generate(public_key)?;
        let second = self.1.generate(public_key)?;
        Ok(Box::new(ConcatenatedKey { first, first_sizes: self.0.sizes(), second }))
    }

    fn encapsulate(
        &self,
        public_key: &[u8],
        ciphertext: &mut Vec<u8>,
        secret: &mut [u8],
    ) -> Result<(), Error> {
        let sizes = self.0.sizes();
        let (first_key, second_key) = public_key.split_at(sizes.public_key);
        let (first_secret, second_secret) = secret.split_at_mut(sizes.secret);
        self.0.encapsulate(first_key, ciphertext, first_secret)?;
        self.1.encapsulate(second_key, ciphertext, second_secret)
    }
}

impl Decapsulator for ConcatenatedKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let (first_ciphertext, second_ciphertext) = ciphertext.split_at(self.first_sizes.ciphertext);
        let (first_secret, second_secret) = secret.split_at_mut(self.first_sizes.secret);
        self.first.decapsulate(first_ciphertext, first_secret)?;
        self.second.decapsulate(second_ciphertext, second_secret)
    }
}

impl Group {
    /// Makes a fresh key pair.
    pub fn generate(self) -> Result<EphemeralKey, Error> {
        let mut public_key = Vec::with_capacity(self.kem().sizes().public_key);
        let private_key = self.kem().generate(&mut public_key)?;
        Ok(EphemeralKey { group: self, public_key, private_key })
    }

    /// Makes a secret, and the ciphertext that gives it to the holder of `public_key`.
    pub fn encapsulate(self, public_key: &[u8]) -> Result<(Vec<u8>, Secret), Error> {
        let sizes = self.kem().sizes();
        if public_key.len() != sizes.public_key {
            return Err(Error::InvalidPublicKey);
        }
        let mut ciphertext = Vec::with_capacity(sizes.ciphertext);
        let mut secret = Secret::zeroed(sizes.secret);
        self.kem().encapsulate(public_key, &mut ciphertext, secret.expose_mut())?;
        Ok((ciphertext, secret))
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
        let sizes = self.group.kem().sizes();
        if ciphertext.len() != sizes.ciphertext {
            return Err(Error::InvalidCiphertext);
        }
        let mut secret = Secret::zeroed(sizes.secret);
        self.private_key.decapsulate(ciphertext, secret.expose_mut())?;
        Ok(secret)
    }
}

impl fmt::Debug for EphemeralKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "EphemeralKey({})", self.group)
    }
}
