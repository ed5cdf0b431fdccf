//! The running hash of the handshake (RFC 8446, section 4.4.1).

use std::sync::OnceLock;

use kemward_crypto::{Digest, Hash, Hasher};

use crate::wire::{HandshakeType, Write};

#[derive(Clone)]
pub struct Transcript {
    running: Hasher,
    /// Kept until the next message, since several secrets and a Finished are made from one hash.
    hash: OnceLock<Digest>,
}

impl Transcript {
    pub fn new(hash: Hash) -> Self {
        Self { running: hash.start(), hash: OnceLock::new() }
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
        self.running.update(message);
        self.hash.take();
    }

    /// The hash of the messages so far.
    pub fn hash(&self) -> Digest {
        *self.hash.get_or_init(|| self.running.clone().finish())
    }
}
