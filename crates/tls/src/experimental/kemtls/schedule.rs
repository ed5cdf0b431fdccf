//! The stages and labels that KEMTLS adds. docs/experimental/kemtls-spec.md gives them.

use kemward_crypto::{CipherSuite, Digest, Secret};

use crate::schedule::{
    EarlySecret, FinishedKey, HandshakeSecret, Key, MainSecret, TrafficSecret, TrafficSecrets, zeros,
};

impl EarlySecret {
    /// Protects a client's early Certificate.
    pub fn handshake_traffic(&self, suite: CipherSuite, client_hello: &Digest) -> TrafficSecret {
        TrafficSecret::new(suite, self.0.derive("c e hs traffic", client_hello))
    }
}

impl HandshakeSecret {
    pub fn authenticate(&self, server_kem: &Secret) -> AuthenticatedSecret {
        AuthenticatedSecret(self.0.mix(server_kem.expose()))
    }

    /// Under a stored key, the server's KEM secret is already in the early secret.
    pub fn main_secret_with(&self, client_kem: Option<&Secret>) -> MainSecret {
        main_secret(&self.0, client_kem)
    }
}

/// The stage that only the holder of the server's key shares with the client.
pub struct AuthenticatedSecret(Key);

impl AuthenticatedSecret {
    pub fn traffic(&self, suite: CipherSuite, through_encapsulation: &Digest) -> TrafficSecrets {
        TrafficSecrets::derive(&self.0, suite, ["c ahs traffic", "s ahs traffic"], through_encapsulation)
    }

    pub fn main_secret(&self, client_kem: Option<&Secret>) -> MainSecret {
        main_secret(&self.0, client_kem)
    }
}

fn main_secret(stage: &Key, client_kem: Option<&Secret>) -> MainSecret {
    MainSecret(stage.mix(client_kem.map_or(zeros(stage.hash()), Secret::expose)))
}

impl MainSecret {
    pub fn client_finished(&self) -> FinishedKey {
        self.0.finished_key("client finished")
    }

    pub fn server_finished(&self) -> FinishedKey {
        self.0.finished_key("server finished")
    }
}
