use std::fmt;

use crate::traits::Decapsulate;
use crate::{Error, Group, Secret};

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
    private_key: Box<dyn Decapsulate>,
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
