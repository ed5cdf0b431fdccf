//! docs/experimental/kemtls-vectors.json, which the Go peer wrote, through the key schedule.
//!
//! Only the messages and the shared secrets are taken from a vector. Every other value is computed from
//! them and compared.

use std::collections::BTreeSet;

use kemward_crypto::{CipherSuite, Digest, HmacKey, Secret};
use serde_json::Value;

use crate::schedule::{
    EarlySecret, FinishedKey, HandshakeSecret, Key, MainSecret, ResumptionSecret, TrafficSecrets,
};

struct Vector<'a> {
    json: &'a Value,
    suite: CipherSuite,
    /// Each message after its sender and name, as in `c Finished`.
    messages: Vec<(String, Vec<u8>)>,
    unchecked: BTreeSet<&'a str>,
}

impl<'a> Vector<'a> {
    fn new(json: &'a Value) -> Self {
        let text = |value: &'a Value| value.as_str().unwrap();
        let suite = match text(&json["cipher_suite"]) {
            "TLS_AES_128_GCM_SHA256" => CipherSuite::AES_128_GCM,
            _ => CipherSuite::AES_256_GCM,
        };
        let messages = json["messages"].as_array().unwrap().iter().map(|message| {
            let name = format!("{} {}", text(&message["from"]), text(&message["name"]));
            (name, hex::decode(text(&message["bytes"])).unwrap())
        });
        let unchecked = json["secrets"].as_object().unwrap().keys().map(String::as_str).collect();
        Self { json, suite, messages: messages.collect(), unchecked }
    }

    fn secret(&mut self, name: &str) -> Option<Secret> {
        self.unchecked.remove(name);
        Some(Secret::new(&hex::decode(self.json["secrets"][name].as_str()?).unwrap()))
    }

    fn check(&mut self, name: &str, computed: &Secret) {
        assert_eq!(self.secret(name).unwrap().expose(), computed.expose(), "{name} of {}", self.json["name"]);
    }

    /// The engine does not expose a stage, so the published one is checked by what it derives.
    fn check_derived(&mut self, stage: &str, label: &str, context: &[u8], computed: &Secret) {
        self.check(label, computed);
        let stage = Key::new(self.suite.hash(), &self.secret(stage).unwrap());
        self.check(label, &stage.derive(label, context));
    }

    fn check_traffic(&mut self, stage: &str, transcript: &Digest, computed: &TrafficSecrets) {
        for (side, traffic) in [("c", &computed.client), ("s", &computed.server)] {
            let label = format!("{side} {} traffic", stage.to_lowercase());
            self.check_derived(stage, &label, transcript, &traffic.secret);
        }
    }

    fn position(&self, message: &str) -> Option<usize> {
        self.messages.iter().position(|(name, _)| name == message)
    }

    fn hash_of_first(&self, count: usize) -> Digest {
        let bytes: Vec<u8> = self.messages[..count].iter().flat_map(|(_, bytes)| bytes.clone()).collect();
        self.suite.hash().digest(&bytes)
    }

    fn through(&self, message: &str) -> Digest {
        self.hash_of_first(self.position(message).unwrap() + 1)
    }

    /// HKDF-Extract. HQRT's two uses of it are not stages of the schedule.
    fn extract(&mut self, name: &str, salt: [&[u8]; 2], input: [&Secret; 2]) -> Secret {
        let secret = HmacKey::new(self.suite.hash(), &salt.concat()).mac(&input.map(Secret::expose).concat());
        self.check(name, &secret);
        secret
    }

    /// Returns the key of the ticket that the handshake issued, if any.
    fn replay(&mut self, ticket_key: Option<Secret>) -> Option<Secret> {
        let (suite, hash) = (self.suite, self.suite.hash());
        let (server_kem, client_kem) = (self.secret("SSs"), self.secret("SSc"));
        let pdk = server_kem.is_some() && self.position("c KE").is_none();
        let early = ticket_key.as_ref().or(server_kem.as_ref().filter(|_| pdk));
        let early = early.map(|input| EarlySecret::new(hash, input.expose()));
        let hello = self.through("c CH");
        if let Some(key) = &ticket_key {
            self.resumption(key, early.as_ref().unwrap());
        } else if pdk && client_kem.is_some() {
            self.check("c e hs traffic", &early.as_ref().unwrap().handshake_traffic(suite, &hello).secret);
        }

        let (hellos, mut exchanged) = (self.through("s SH"), self.secret("group secret").unwrap());
        if let Some(hqrt) = self.secret("HQRT secret") {
            exchanged = self.extract("HIKM", [b"HQRT-v1", &hellos], [&exchanged, &hqrt]);
        }
        let salt = Key::new(hash, &self.secret("ES").unwrap()).next_salt();
        self.check("HS", &salt.mac(exchanged.expose()));
        let handshake = HandshakeSecret::new(hash, early.as_ref(), &exchanged);
        let traffic = handshake.traffic(suite, &hellos);
        self.check_traffic("HS", &hellos, &traffic);

        let main = match server_kem {
            None => handshake.main_secret(),
            Some(_) if pdk => handshake.main_secret_with(client_kem.as_ref()),
            Some(secret) => {
                let (authenticated, transcript) = (handshake.authenticate(&secret), self.through("c KE"));
                self.check_traffic("AHS", &transcript, &authenticated.traffic(suite, &transcript));
                authenticated.main_secret(client_kem.as_ref())
            }
        };
        let (client, server) = match ticket_key {
            Some(_) => (traffic.client.finished_key(), traffic.server.finished_key()),
            None => (main.client_finished(), main.server_finished()),
        };
        self.finished("c Finished", "client finished", &client);
        self.finished("s Finished", "server finished", &server);
        let resumption = self.application(&main, early.is_some());

        // The nonce follows the header, the lifetime and the age's mask.
        let ticket = self.messages[self.position("s NST")?].1.clone();
        let (nonce, kem) = (&ticket[13..][..usize::from(ticket[12])], self.secret("ticket secret").unwrap());
        let secret = self.extract("HRMS", [nonce, b"HRMS"], [&resumption.secret, &kem]);
        let key = ResumptionSecret { hash, secret }.psk(nonce);
        self.check("ticket PSK", &key);
        Some(key)
    }

    fn resumption(&mut self, ticket_key: &Secret, early: &EarlySecret) {
        let (hash, hello) = (self.suite.hash(), &self.messages[0].1);
        let bound = hash.digest(&hello[..hello.len() - 3 - hash.output_len()]);
        self.check("PSK", ticket_key);
        self.check("binder", &early.binder(&bound));
        let binder_key = Key::new(hash, &self.secret("res binder").unwrap()).finished_key("finished");
        self.check("binder", &binder_key.verify_data(&bound));
        self.check("c e traffic", &early.traffic(self.suite, &self.through("c CH")).secret);
    }

    fn finished(&mut self, message: &str, name: &str, key: &FinishedKey) {
        let position = self.position(message).unwrap();
        let transcript = self.hash_of_first(position);
        let value = key.verify_data(&transcript);
        assert_eq!(value.expose(), &self.messages[position].1[4..], "{message}");
        self.check(name, &value);
        let published = self.secret(&format!("{name} key")).unwrap();
        self.check(name, &HmacKey::new(self.suite.hash(), published.expose()).mac(&transcript));
    }

    fn application(&mut self, main: &MainSecret, server_finishes_first: bool) -> ResumptionSecret {
        let (client, server) = (self.through("c Finished"), self.through("s Finished"));
        let (first, last) = if server_finishes_first { (&server, &client) } else { (&client, &server) };
        self.check_derived("MS", "c ap traffic", first, &main.client_traffic(self.suite, first).secret);
        self.check("s ap traffic", &main.server_traffic(self.suite, &server).secret);
        let (exporter, resumption, mut exported) = (main.exporter(&server), main.resumption(last), [0; 32]);
        exporter.export(b"EXPORTER-kemward-test", b"", &mut exported).unwrap();
        self.check("exp master", &exporter.secret);
        self.check("exported", &Secret::new(&exported));
        self.check("res master", &resumption.secret);
        resumption
    }
}

#[test]
fn the_schedule_gives_every_secret_of_the_published_vectors() {
    let file: Value =
        serde_json::from_str(include_str!("../../../../docs/experimental/kemtls-vectors.json")).unwrap();
    let vectors = file["vectors"].as_array().unwrap();
    assert_eq!(vectors.len(), 6);
    let mut ticket_key = None;
    for json in vectors {
        let mut vector = Vector::new(json);
        ticket_key = vector.replay(ticket_key);
        assert!(vector.unchecked.is_empty(), "{:?} of {}", vector.unchecked, json["name"]);
    }
}
