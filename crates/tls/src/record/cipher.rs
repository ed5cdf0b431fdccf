//! One direction's record protection (RFC 8446, sections 5.2 and 5.3).

use kemward_crypto::{AeadKey, CipherSuite, NONCE_LEN, Secret, TAG_LEN};

use super::{APPLICATION_DATA, HEADER_LEN, header};
use crate::Error;
use crate::error::Result;
use crate::schedule::TrafficSecret;
use crate::wire::hello::TLS_1_2;

/// What protection adds to a record's content, when there is no padding.
pub const OVERHEAD: usize = 1 + TAG_LEN;

pub struct Cipher {
    suite: CipherSuite,
    secret: Secret,
    key: AeadKey,
    iv: Secret,
    sequence: u64,
}

impl Cipher {
    pub fn new(traffic: &TrafficSecret) -> Result<Self> {
        let (suite, secret) = (traffic.suite, traffic.secret.clone());
        Ok(Self { suite, secret, key: traffic.aead_key()?, iv: traffic.iv(), sequence: 0 })
    }

    pub fn update(&mut self) -> Result<()> {
        *self = Self::new(&TrafficSecret::after(self.suite, &self.secret))?;
        Ok(())
    }

    /// Whether this key has room for only one more record, which must be the KeyUpdate.
    pub fn is_worn(&self) -> bool {
        self.sequence + 1 >= self.suite.record_limit()
    }

    #[cfg(test)]
    pub fn skip_to(&mut self, sequence: u64) {
        self.sequence = sequence;
    }

    fn nonce(&self) -> [u8; NONCE_LEN] {
        let (iv, sequence) = (self.iv.expose(), u128::from(self.sequence).to_be_bytes());
        std::array::from_fn(|at| iv[at] ^ sequence[16 - NONCE_LEN + at])
    }

    pub fn seal(&mut self, content_type: u8, content: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let header = header(APPLICATION_DATA, TLS_1_2, content.len() + OVERHEAD);
        out.extend_from_slice(&header);
        self.key.seal(self.nonce(), &header, content, &[content_type], out)?;
        self.sequence += 1;
        Ok(())
    }

    /// Decrypts in place. A record that fails leaves the sequence number as it was.
    pub fn open<'a>(&mut self, header: &[u8; HEADER_LEN], body: &'a mut [u8]) -> Result<&'a [u8]> {
        let plaintext = self.key.open(self.nonce(), header, body).map_err(|_| Error::BadRecord)?;
        self.sequence = self.sequence.checked_add(1).ok_or(Error::BadRecord)?;
        Ok(plaintext)
    }
}
