use super::{Decapsulate, Kem, Sizes, WRONG_LENGTH};
use crate::{Error, Secret};

/// A hybrid whose keys, ciphertexts and secrets are those of its halves, one after the other.
pub(crate) struct Concatenated(pub(crate) &'static dyn Kem, pub(crate) &'static dyn Kem);

struct ConcatenatedKey {
    first: Box<dyn Decapsulate>,
    first_sizes: Sizes,
    second: Box<dyn Decapsulate>,
}

impl Kem for Concatenated {
    fn sizes(&self) -> Sizes {
        let (first, second) = (self.0.sizes(), self.1.sizes());
        Sizes {
            public_key: first.public_key + second.public_key,
            private_key: first.private_key + second.private_key,
            ciphertext: first.ciphertext + second.ciphertext,
            secret: first.secret + second.secret,
        }
    }

    fn new_private_key(&self) -> Result<Secret, Error> {
        Ok([self.0.new_private_key()?.expose(), self.1.new_private_key()?.expose()].concat().into())
    }

    fn load(&self, private_key: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        let first_sizes = self.0.sizes();
        let (first, second) = private_key.split_at_checked(first_sizes.private_key).ok_or(WRONG_LENGTH)?;
        let first = self.0.load(first, public_key)?;
        let second = self.1.load(second, public_key)?;
        Ok(Box::new(ConcatenatedKey { first, first_sizes, second }))
    }

    fn load_new(&self, private_key: &[u8], public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        let first_sizes = self.0.sizes();
        let (first, second) = private_key.split_at(first_sizes.private_key);
        let (first, second) = (self.0.load_new(first, public_key)?, self.1.load_new(second, public_key)?);
        Ok(Box::new(ConcatenatedKey { first, first_sizes, second }))
    }

    fn generate(&self, public_key: &mut Vec<u8>) -> Result<Box<dyn Decapsulate>, Error> {
        let first = self.0.generate(public_key)?;
        let second = self.1.generate(public_key)?;
        Ok(Box::new(ConcatenatedKey { first, first_sizes: self.0.sizes(), second }))
    }

    fn is_public_key(&self, public_key: &[u8]) -> bool {
        let (first, second) = public_key.split_at(self.0.sizes().public_key);
        self.0.is_public_key(first) && self.1.is_public_key(second)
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

impl Decapsulate for ConcatenatedKey {
    fn decapsulate(&self, ciphertext: &[u8], secret: &mut [u8]) -> Result<(), Error> {
        let (first_ciphertext, second_ciphertext) = ciphertext.split_at(self.first_sizes.ciphertext);
        let (first_secret, second_secret) = secret.split_at_mut(self.first_sizes.secret);
        self.first.decapsulate(first_ciphertext, first_secret)?;
        self.second.decapsulate(second_ciphertext, second_secret)
    }
}
