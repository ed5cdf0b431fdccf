//! Traffic secrets and the record keys that they give (RFC 8446, sections 7.2 and 7.3).

use kemward_crypto::{AeadKey, CipherSuite, Digest, NONCE_LEN, Secret};

use super::{FinishedKey, Key};
use crate::error::Result;

/// One direction's secret for one stage.
pub struct TrafficSecret {
    pub suite: CipherSuite,
    pub secret: Secret,
    key: Box<Key>,
}

impl TrafficSecret {
    pub fn new(suite: CipherSuite, secret: Secret) -> Self {
        Self { suite, key: Box::new(Key::new(suite.hash(), &secret)), secret }
    }

    /// The secret that follows a KeyUpdate.
    pub fn after(suite: CipherSuite, secret: &Secret) -> Self {
        Self::new(suite, Key::new(suite.hash(), secret).derive("traffic upd", &[]))
    }

    pub fn aead_key(&self) -> Result<AeadKey> {
        let len = self.suite.aead().key_len();
        Ok(AeadKey::new(self.suite.aead(), &self.key.first_block(b"key", &[], len).expose()[..len])?)
    }

    /// A block that starts with the IV.
    pub fn iv(&self) -> Secret {
        self.key.first_block(b"iv", &[], NONCE_LEN)
    }

    pub fn finished_key(&self) -> FinishedKey {
        self.key.finished_key("finished")
    }
}

/// Both directions' secrets for one stage.
pub struct TrafficSecrets {
    pub client: TrafficSecret,
    pub server: TrafficSecret,
}

impl TrafficSecrets {
    pub fn derive(stage: &Key, suite: CipherSuite, labels: [&str; 2], transcript: &Digest) -> Self {
        let [client, server] = labels.map(|label| TrafficSecret::new(suite, stage.derive(label, transcript)));
        Self { client, server }
    }
}
