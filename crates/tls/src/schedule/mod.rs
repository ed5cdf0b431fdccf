//! The key schedule (RFC 8446, section 7.1): pure stages over two operations, mix and derive.

mod key;
mod traffic;
mod transcript;

use kemward_crypto::{CipherSuite, Digest, Hash, HmacKey, Secret};

use key::FixedSalt;
pub use key::{FinishedKey, Key, zeros};
pub use traffic::{TrafficSecret, TrafficSecrets};
pub use transcript::Transcript;

use crate::error::Result;
use crate::{Error, Misuse};

/// The first stage, which holds a ticket's key.
pub struct EarlySecret(pub Key);

impl EarlySecret {
    pub fn new(hash: Hash, psk: &[u8]) -> Self {
        fn salt(hash: Hash) -> HmacKey {
            HmacKey::new(hash, zeros(hash))
        }
        static SALT: FixedSalt = FixedSalt::new(salt);
        Self(SALT.extract(hash, psk))
    }

    /// The binder for a transcript that ends just before the binders (section 4.2.11.2).
    pub fn binder(&self, transcript: &Digest) -> Secret {
        let hash = self.0.hash();
        Key::new(hash, &self.0.derive("res binder", hash.of_nothing()))
            .finished_key("finished")
            .verify_data(transcript)
    }

    pub fn traffic(&self, suite: CipherSuite, client_hello: &Digest) -> TrafficSecret {
        TrafficSecret::new(suite, self.0.derive("c e traffic", client_hello))
    }
}

/// The second stage, which adds the key exchange.
pub struct HandshakeSecret(pub Key);

impl HandshakeSecret {
    pub fn new(hash: Hash, early: Option<&EarlySecret>, key_exchange: &Secret) -> Self {
        fn salt_without_ticket(hash: Hash) -> HmacKey {
            EarlySecret::new(hash, zeros(hash)).0.next_salt()
        }
        static SALT: FixedSalt = FixedSalt::new(salt_without_ticket);

        let input = key_exchange.expose();
        Self(match early {
            Some(early) => early.0.mix(input),
            None => SALT.extract(hash, input),
        })
    }

    pub fn traffic(&self, suite: CipherSuite, through_server_hello: &Digest) -> TrafficSecrets {
        TrafficSecrets::derive(&self.0, suite, ["c hs traffic", "s hs traffic"], through_server_hello)
    }

    pub fn main_secret(&self) -> MainSecret {
        MainSecret(self.0.mix(zeros(self.0.hash())))
    }
}

/// The last stage.
pub struct MainSecret(pub Key);

impl MainSecret {
    pub fn client_traffic(&self, suite: CipherSuite, transcript: &Digest) -> TrafficSecret {
        TrafficSecret::new(suite, self.0.derive("c ap traffic", transcript))
    }

    pub fn server_traffic(&self, suite: CipherSuite, through_server_finished: &Digest) -> TrafficSecret {
        TrafficSecret::new(suite, self.0.derive("s ap traffic", through_server_finished))
    }

    pub fn exporter(&self, through_server_finished: &Digest) -> ExporterSecret {
        ExporterSecret { hash: self.0.hash(), secret: self.0.derive("exp master", through_server_finished) }
    }

    pub fn resumption(&self, through_client_finished: &Digest) -> ResumptionSecret {
        ResumptionSecret { hash: self.0.hash(), secret: self.0.derive("res master", through_client_finished) }
    }
}

/// The source of exported keying material (section 7.5).
pub struct ExporterSecret {
    pub hash: Hash,
    pub secret: Secret,
}

impl ExporterSecret {
    pub fn export(&self, label: &[u8], context: &[u8], output: &mut [u8]) -> Result<()> {
        if label.len() > key::LONGEST_LABEL || output.len() > 255 * self.hash.output_len() {
            return Err(Error::Misuse(Misuse::ExporterLimit));
        }
        let secret = Key::new(self.hash, &self.secret).derive(label, self.hash.of_nothing());
        Ok(key::expand_long(self.hash, &secret, "exporter", &self.hash.digest(context), output)?)
    }
}

/// The source of tickets' keys (section 4.6.1).
pub struct ResumptionSecret {
    pub hash: Hash,
    pub secret: Secret,
}

impl ResumptionSecret {
    pub fn psk(&self, nonce: &[u8]) -> Secret {
        self.psks()(nonce)
    }

    /// Gives each nonce's key, with one HMAC set-up for them all.
    pub fn psks(&self) -> impl Fn(&[u8]) -> Secret {
        let key = Key::new(self.hash, &self.secret);
        move |nonce| key.derive("resumption", nonce)
    }
}
