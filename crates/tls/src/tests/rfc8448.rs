//! The traces of RFC 8448, byte for byte through the key schedule and the record layer.
//!
//! Only the messages and the key exchange's secret are taken from a trace. Each secret, Finished,
//! binder and record is computed from them and compared.

use std::collections::HashMap;

use kemward_crypto::{CipherSuite, Hash, Secret};

use crate::Alert;
use crate::record::{Content, Inbound, Outbound, Role};
use crate::schedule::{
    EarlySecret, HandshakeSecret, ResumptionSecret, TrafficSecret, TrafficSecrets, Transcript,
};
use crate::wire::hello::{ClientHello, ServerHello};
use crate::wire::ticket::{NewSessionTicket, OfferedTickets};
use crate::wire::{HandshakeType, Message};

const SUITE: CipherSuite = CipherSuite::AES_128_GCM;
const HASH: Hash = Hash::Sha256;
const CLIENT: usize = 0;
const SERVER: usize = 1;

struct Step {
    side: usize,
    title: String,
    values: HashMap<String, Vec<u8>>,
}

fn steps(text: &str, section: u8) -> Vec<Step> {
    let lines = text.lines().skip_while(|line| !line.starts_with(&format!("{section}.  ")));
    let (mut steps, mut name) = (Vec::<Step>::new(), String::new());
    for line in lines.take_while(|line| !line.starts_with(&format!("{}.  ", section + 1))).map(str::trim) {
        let mut digits = line;
        if let Some((side, title)) = line.strip_prefix('{').and_then(|line| line.split_once("}  ")) {
            steps.push(Step {
                side: usize::from(side == "server"),
                title: title.into(),
                values: HashMap::new(),
            });
        } else if let Some((label, rest)) = line.split_once(" octets):") {
            (name, digits) = (label.rsplit_once(" (").unwrap().0.into(), rest);
        }
        if let (Some(step), Ok(bytes)) = (steps.last_mut(), hex::decode(digits.replace(' ', ""))) {
            step.values.entry(name.clone()).or_default().extend(bytes);
        }
    }
    steps
}

struct Replay {
    steps: Vec<Step>,
    transcript: Transcript,
    first_hello: Option<Vec<u8>>,
    early: Option<EarlySecret>,
    handshake: Option<(HandshakeSecret, TrafficSecrets)>,
    application: Option<TrafficSecrets>,
    resumption: Option<ResumptionSecret>,
    ticket_key: Option<Secret>,
    /// For each side, its writer and its peer's reader.
    directions: [(Outbound, Inbound); 2],
}

impl Replay {
    fn published(&self, title: &str, name: &str) -> &[u8] {
        let mut steps = self.steps.iter().filter(|step| step.title.contains(title));
        steps.find_map(|step| step.values.get(name)).unwrap_or_else(|| panic!("no {name} in {title}"))
    }

    fn check(&self, label: &str, secret: &Secret) {
        assert_eq!(secret.expose(), self.published(&format!("\"tls13 {label}\""), "expanded"), "{label}");
    }

    fn messages(&mut self, side: usize, mut payload: &[u8]) {
        while let [code, _, high, low, ..] = *payload {
            let bytes = payload.split_off(..4 + usize::from(u16::from_be_bytes([high, low]))).unwrap();
            let message = |kind| Message { kind, bytes };
            match code {
                1 => self.client_hello(message(HandshakeType::CLIENT_HELLO)),
                2 => self.server_hello(message(HandshakeType::SERVER_HELLO)),
                4 => {
                    let (ticket, _) =
                        NewSessionTicket::parse(message(HandshakeType::NEW_SESSION_TICKET)).unwrap();
                    let key = self.resumption.as_ref().unwrap().psk(ticket.nonce);
                    self.check("resumption", &key);
                    self.ticket_key = Some(key);
                }
                20 => self.finished(side, bytes),
                _ => self.transcript.add(bytes),
            }
            if code == HandshakeType::END_OF_EARLY_DATA.code {
                set_key(&mut self.directions[CLIENT], &self.handshake.as_ref().unwrap().1.client);
            }
        }
    }

    fn client_hello(&mut self, message: Message<'_>) {
        let hello = ClientHello::parse(message).unwrap();
        self.transcript.add(message.bytes);
        self.first_hello.get_or_insert_with(|| message.bytes.to_vec());
        self.directions[CLIENT].1.saw_client_hello();
        if let Some(early) = &self.early {
            let offered = OfferedTickets::from_extensions(&hello.extensions).unwrap().unwrap();
            let bound = HASH.digest(&message.bytes[..message.bytes.len() - offered.binders_len]);
            assert_eq!(early.binder(&bound).expose(), offered.tickets[0].binder);
            let traffic = early.traffic(SUITE, &self.transcript.hash());
            self.check("c e traffic", &traffic.secret);
            set_key(&mut self.directions[CLIENT], &traffic);
        }
    }

    fn server_hello(&mut self, message: Message<'_>) {
        if ServerHello::parse(message).unwrap().is_retry {
            self.transcript = Transcript::after_retry(HASH, self.first_hello.as_ref().unwrap());
            return self.transcript.add(message.bytes);
        }
        self.transcript.add(message.bytes);
        let shared = Secret::new(self.published("extract secret \"handshake\"", "IKM"));
        let secret = HandshakeSecret::new(HASH, self.early.as_ref(), &shared);
        let traffic = secret.traffic(SUITE, &self.transcript.hash());
        self.check("c hs traffic", &traffic.client.secret);
        self.check("s hs traffic", &traffic.server.secret);
        set_key(&mut self.directions[SERVER], &traffic.server);
        if self.early.is_none() {
            set_key(&mut self.directions[CLIENT], &traffic.client);
        }
        self.handshake = Some((secret, traffic));
    }

    fn finished(&mut self, side: usize, message: &[u8]) {
        let (secret, traffic) = self.handshake.as_ref().unwrap();
        let sender = [&traffic.client, &traffic.server][side];
        assert_eq!(sender.finished_key().verify_data(&self.transcript.hash()).expose(), &message[4..]);
        self.transcript.add(message);
        let (main, hash) = (secret.main_secret(), self.transcript.hash());
        if side == SERVER {
            let traffic = TrafficSecrets {
                client: main.client_traffic(SUITE, &hash),
                server: main.server_traffic(SUITE, &hash),
            };
            self.check("c ap traffic", &traffic.client.secret);
            self.check("s ap traffic", &traffic.server.secret);
            self.check("exp master", &main.exporter(&hash).secret);
            self.application = Some(traffic);
        } else {
            self.check("res master", &main.resumption(&hash).secret);
            self.resumption = Some(main.resumption(&hash));
        }
        let traffic = self.application.as_ref().unwrap();
        set_key(&mut self.directions[side], [&traffic.client, &traffic.server][side]);
    }

    fn record(&mut self, side: usize, title: &str, payload: &[u8], published: &[u8]) {
        let ((writer, reader), mut out) = (&mut self.directions[side], Vec::new());
        match title {
            "send handshake record:" if self.first_hello.is_none() => {
                Outbound::default().first_hello(payload, &mut out)
            }
            "send handshake record:" => {
                writer.flight().extend_from_slice(payload);
                writer.flush(&mut out).unwrap();
            }
            "send change_cipher_spec record:" => writer.change_cipher_spec(&mut out).unwrap(),
            "send application_data record:" => writer.data(payload, &mut out).unwrap(),
            _ => writer.alert(Some(Alert::CLOSE_NOTIFY), &mut out),
        }
        assert_eq!(hex::encode(&out), hex::encode(published), "{title}");

        if title.contains("change_cipher_spec") {
            return;
        }
        match reader.read(&mut out, false).unwrap().unwrap().1 {
            Content::Handshake(range) if out[range.clone()] == *payload => self.messages(side, payload),
            Content::Data(range) => assert_eq!(&out[range], payload),
            content => assert!(matches!(content, Content::CloseNotify) && title.contains("alert"), "{title}"),
        }
    }
}

fn set_key((writer, reader): &mut (Outbound, Inbound), traffic: &TrafficSecret) {
    writer.set_key(traffic, &mut Vec::new()).unwrap();
    reader.expect_data(traffic).unwrap();
}

/// Replays a section, which must hold `records` records. Gives the key of its ticket, if it issues one.
fn replay(section: u8, records: usize, ticket_key: Option<Secret>) -> Option<Secret> {
    let text = std::fs::read_to_string(kemward_testkit::vectors("rfc8448/rfc8448.txt")?).unwrap();
    let mut replay = Replay {
        steps: steps(&text, section),
        transcript: Transcript::new(HASH),
        first_hello: None,
        early: ticket_key.map(|key| EarlySecret::new(HASH, key.expose())),
        handshake: None,
        application: None,
        resumption: None,
        ticket_key: None,
        directions: [Role::Server, Role::Client].map(|role| (Outbound::default(), Inbound::new(role))),
    };
    let sent: Vec<_> =
        steps(&text, section).into_iter().filter(|step| step.title.starts_with("send ")).collect();
    assert_eq!(sent.len(), records);
    for step in sent {
        replay.record(step.side, &step.title, &step.values["payload"], &step.values["complete record"]);
    }
    replay.ticket_key
}

#[test]
fn simple_handshake_and_its_resumption_with_early_data() {
    let Some(_) = kemward_testkit::vectors("rfc8448") else { return };
    let ticket_key = replay(3, 9, None).expect("the trace issues a ticket");
    replay(4, 10, Some(ticket_key));
}

#[test]
fn hello_retry_request() {
    replay(5, 8, None);
}

#[test]
fn client_authentication() {
    replay(6, 6, None);
}

#[test]
fn compatibility_mode() {
    replay(7, 8, None);
}
