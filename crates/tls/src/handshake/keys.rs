//! The transcript and secrets of a handshake in progress.

use std::sync::Arc;

use kemward_crypto::{CipherSuite, Digest, Secret, constant_time_eq};

use super::Context;
use crate::config::Common;
use crate::error::Result;
use crate::schedule::{
    EarlySecret, ExporterSecret, FinishedKey, HandshakeSecret, MainSecret, TrafficSecret, TrafficSecrets,
    Transcript,
};
use crate::wire::{HandshakeType, Message, Write};
use crate::{Error, KeyLog};

/// Proof that the peer's Finished matched the transcript.
pub struct FinishedChecked(());

/// The main secret, and the keys of both Finished messages.
pub struct FinishedKeys {
    pub main: MainSecret,
    pub client: FinishedKey,
    pub server: FinishedKey,
}

pub struct Keys {
    pub transcript: Transcript,
    pub traffic: TrafficSecrets,
    pub log: SecretLog,
    pub suite: CipherSuite,
    pub secret: HandshakeSecret,
}

impl Keys {
    /// `transcript` ends with the ServerHello, and `shared_secret` is given its hash.
    pub fn new(
        suite: CipherSuite,
        transcript: Transcript,
        early: Option<&EarlySecret>,
        log: SecretLog,
        shared_secret: impl FnOnce(&Digest) -> Secret,
    ) -> Self {
        let hellos = transcript.hash();
        let secret = HandshakeSecret::new(suite.hash(), early, &shared_secret(&hellos));
        let traffic = secret.traffic(suite, &hellos);
        log.write("CLIENT_HANDSHAKE_TRAFFIC_SECRET", &traffic.client.secret);
        log.write("SERVER_HANDSHAKE_TRAFFIC_SECRET", &traffic.server.secret);
        Self { transcript, traffic, log, suite, secret }
    }

    /// Adds a message to the flight and to the transcript.
    pub fn send(&mut self, kind: HandshakeType, cx: &mut Context<'_>, body: impl FnOnce(&mut Vec<u8>)) {
        self.transcript.add(kind.encode(cx.outbound.flight(), body));
    }

    /// RFC 8446, section 4.4.4.
    pub fn finished_keys(&self) -> Box<FinishedKeys> {
        let (client, server) = (self.traffic.client.finished_key(), self.traffic.server.finished_key());
        Box::new(FinishedKeys { main: self.secret.main_secret(), client, server })
    }

    pub fn send_finished(&mut self, key: &FinishedKey, cx: &mut Context<'_>) {
        let verify_data = key.verify_data(&self.transcript.hash());
        self.send(HandshakeType::FINISHED, cx, |out| out.put(verify_data.expose()));
    }

    pub fn check_finished(&mut self, key: &FinishedKey, message: Message<'_>) -> Result<FinishedChecked> {
        if !constant_time_eq(key.verify_data(&self.transcript.hash()).expose(), message.body().bytes()) {
            return Err(Error::BadFinished);
        }
        self.transcript.add(message.bytes);
        Ok(FinishedChecked(()))
    }

    /// The client's application secret, over the transcript so far.
    pub fn client_application(&self, main: &MainSecret) -> TrafficSecret {
        let traffic = main.client_traffic(self.suite, &self.transcript.hash());
        self.log.write("CLIENT_TRAFFIC_SECRET_0", &traffic.secret);
        traffic
    }

    /// The transcript must end with the server's Finished.
    pub fn server_application(&self, main: &MainSecret) -> (TrafficSecret, ExporterSecret) {
        let transcript = self.transcript.hash();
        let (traffic, exporter) = (main.server_traffic(self.suite, &transcript), main.exporter(&transcript));
        self.log.write("SERVER_TRAFFIC_SECRET_0", &traffic.secret);
        self.log.write("EXPORTER_SECRET", &exporter.secret);
        (traffic, exporter)
    }
}

/// The configured [`KeyLog`], if any, for one connection.
pub struct SecretLog {
    sink: Option<Arc<dyn KeyLog>>,
    client_random: [u8; 32],
}

impl SecretLog {
    pub fn new(config: &Common, client_random: [u8; 32]) -> Self {
        Self { sink: config.key_log.clone(), client_random }
    }

    pub fn early(&self, traffic: &TrafficSecret) {
        self.write("CLIENT_EARLY_TRAFFIC_SECRET", &traffic.secret);
    }

    pub fn write(&self, label: &str, secret: &Secret) {
        if let Some(sink) = &self.sink {
            sink.log(label, &self.client_random, secret.expose());
        }
    }
}
