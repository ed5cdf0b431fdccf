//! The transcript and secrets of a handshake in progress.

use std::sync::Arc;

use kemward_crypto::{CipherSuite, Secret, constant_time_eq};

use crate::config::Common;
use crate::error::Result;
use crate::schedule::{
    EarlySecret, ExporterSecret, HandshakeSecret, MainSecret, TrafficSecret, TrafficSecrets, Transcript,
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
    suite: CipherSuite,
    secret: HandshakeSecret,
}

/// The secrets that follow the server's Finished.
pub struct ApplicationKeys {
    pub main: MainSecret,
    pub traffic: TrafficSecrets,
    pub exporter: ExporterSecret,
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

    pub fn send_finished(&mut self, sender: Sender, link: &mut Link<'_>) {
        let verify_data = self.finished(sender);
        self.send(Kind::FINISHED, link, |out| out.put(verify_data.expose()));
    }

    pub fn check_finished(&mut self, sender: Sender, message: Message<'_>) -> Result<FinishedChecked> {
        if !constant_time_eq(self.finished(sender).expose(), message.body().bytes()) {
            return Err(Error::BadFinished);
        }
        self.transcript.add(message.bytes);
        Ok(FinishedChecked(()))
    }

    fn finished(&self, sender: Sender) -> Secret {
        let traffic = match sender {
            Sender::Client => &self.traffic.client,
            Sender::Server => &self.traffic.server,
        };
        traffic.finished(&self.transcript.hash())
    }

    /// The transcript must end with the server's Finished.
    pub fn application(&self) -> Box<ApplicationKeys> {
        let (main, transcript) = (self.secret.main_secret(), self.transcript.hash());
        let (traffic, exporter) = (main.traffic(self.suite, &transcript), main.exporter(&transcript));
        self.log.write("CLIENT_TRAFFIC_SECRET_0", &traffic.client.secret);
        self.log.write("SERVER_TRAFFIC_SECRET_0", &traffic.server.secret);
        self.log.write("EXPORTER_SECRET", &exporter.secret);
        Box::new(ApplicationKeys { main, traffic, exporter })
    }
}

/// The side that a message comes from.
#[derive(Clone, Copy)]
pub enum Sender {
    Client,
    Server,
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

    fn write(&self, label: &str, secret: &Secret) {
        if let Some(sink) = &self.sink {
            sink.log(label, &self.client_random, secret.expose());
        }
    }
}
