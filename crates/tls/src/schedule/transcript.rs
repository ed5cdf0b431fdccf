//! The running hash of the handshake (RFC 8446, section 4.4.1).

use kemward_crypto::{Digest, Hash, Hasher};

use crate::wire::{HandshakeType, Write};

#[derive(Clone)]
pub struct Transcript(Hasher);

impl Transcript {
    pub fn new(hash: Hash) -> Self {
        Self(hash.start())
    }

    /// After a HelloRetryRequest, the first ClientHello is replaced by its hash.
    pub fn after_retry(hash: Hash, first_hello: &[u8]) -> Self {
        let mut transcript = Self::new(hash);
        transcript.add(
            HandshakeType::MESSAGE_HASH.encode(&mut Vec::new(), |out| out.put(&hash.digest(first_hello))),
        );
        transcript
    }

    pub fn add(&mut self, message: &[u8]) {
        self.0.update(message);
    }

    /// The hash of the messages so far.
    pub fn hash(&self) -> Digest {
        self.0.clone().finish()
    }
}
