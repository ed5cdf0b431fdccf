//! The transcript and secrets of a handshake in progress.

use std::sync::Arc;

use kemward_crypto::{CipherSuite, Secret, constant_time_eq};

use crate::config::Common;
use crate::error::Result;
use crate::schedule::{
    EarlySecret, ExporterSecret, FinishedKey, HandshakeSecret, MainSecret, TrafficSecret, TrafficSecrets,
    Transcript,
};
use crate::state::Link;
use crate::wire::{Kind, Message, Write};
use crate::{Error, KeyLog, hqrt};

/// Proof that the peer's Finished matched the transcript.
pub struct FinishedChecked(());

pub struct Keys {
    pub transcript: Transcript,
    pub traffic: TrafficSecrets,
    pub log: SecretLog,
    pub(super) suite: CipherSuite,
    pub(super) secret: HandshakeSecret,
}

impl Keys {
    /// `transcript` ends with the ServerHello.
    pub fn new(
        suite: CipherSuite,
        transcript: Transcript,
        early: Option<&EarlySecret>,
        (group_secret, hqrt_secret): (Secret, Option<Secret>),
        log: SecretLog,
    ) -> Self {
        let hellos = transcript.hash();
        let input = match hqrt_secret {
            Some(kem_secret) => hqrt::handshake_input(suite.hash(), &hellos, &group_secret, &kem_secret),
            None => group_secret,
        };
        let secret = HandshakeSecret::new(suite.hash(), early, &input);
        let traffic = secret.traffic(suite, &hellos);
        log.write("CLIENT_HANDSHAKE_TRAFFIC_SECRET", &traffic.client.secret);
        log.write("SERVER_HANDSHAKE_TRAFFIC_SECRET", &traffic.server.secret);
        Self { transcript, traffic, log, suite, secret }
    }

    /// Adds a message to the flight and to the transcript.
    pub fn send(&mut self, kind: Kind, link: &mut Link<'_>, body: impl FnOnce(&mut Vec<u8>)) {
        self.transcript.add(kind.encode(link.outbound.flight(), body));
    }

    pub(super) fn send_finished(&mut self, key: &FinishedKey, link: &mut Link<'_>) {
        let verify_data = key.verify_data(&self.transcript.hash());
        self.send(Kind::FINISHED, link, |out| out.put(verify_data.expose()));
    }

    pub(super) fn check_finished(
        &mut self,
        key: &FinishedKey,
        message: Message<'_>,
    ) -> Result<FinishedChecked> {
        if !constant_time_eq(key.verify_data(&self.transcript.hash()).expose(), message.body().bytes()) {
            return Err(Error::BadFinished);
        }
        self.transcript.add(message.bytes);
        Ok(FinishedChecked(()))
    }

    /// The client's application secret, over the transcript so far.
    pub(super) fn client_application(&self, main: &MainSecret) -> TrafficSecret {
        let traffic = main.client_traffic(self.suite, &self.transcript.hash());
        self.log.write("CLIENT_TRAFFIC_SECRET_0", &traffic.secret);
        traffic
    }

    /// The transcript must end with the server's Finished.
    pub(super) fn server_application(&self, main: &MainSecret) -> (TrafficSecret, ExporterSecret) {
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

    pub(super) fn write(&self, label: &str, secret: &Secret) {
        if let Some(sink) = &self.sink {
            sink.log(label, &self.client_random, secret.expose());
        }
    }
}
