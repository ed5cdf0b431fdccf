use crate::{Error, Secret};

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
    fn load(&self, private_key: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error>;

    /// Loads what [`Kem::new_private_key`] has just made, which needs no checks.
    fn load_new(&self, private_key: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        self.load(private_key, public_key)
    }

    /// Makes a key pair that is never saved, and appends its public key to `public_key`.
    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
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

pub(crate) trait Decapsulate: Send + Sync {
    /// A post-quantum KEM rejects implicitly: a tampered ciphertext gives an unrelated secret. An
    /// error may depend only on what the sender already knows, such as a point being off its curve.
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error>;
}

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

    /// [`Decapsulate::decapsulate`] for a ciphertext of any length.
    pub(crate) fn decapsulate_with(&self, key: &dyn Decapsulate, ciphertext: &[u8]) -> Result<Secret, Error> {
        let sizes = self.sizes();
        if ciphertext.len() != sizes.ciphertext {
            return Err(Error::InvalidCiphertext);
        }
        let mut secret = Secret::zeroed(sizes.secret);
        key.decapsulate(ciphertext, secret.expose_mut())?;
        Ok(secret)
    }

    /// The pair-wise consistency test of FIPS 203, section 7.1, for keys stored with their public half.
    pub(crate) fn check_pair(&self, key: &dyn Decapsulate, public_key: &[u8]) -> Result<(), Error> {
        let agrees = |(ciphertext, sent): (Vec<u8>, _)| self.decapsulate_with(key, &ciphertext) == Ok(sent);
        let consistent = self.encapsulate_to(public_key).is_ok_and(agrees);
        consistent.then_some(()).ok_or(Error::InvalidPrivateKey("the parts of the expanded key disagree"))
    }
}
