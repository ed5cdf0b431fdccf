//! A man in the middle who has both sides' key logs, and so can rewrite any message.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use kemward_tls::{CipherSuite, KeyLog};

use super::modes::{History, MESSAGE_NAMES, Mode};
use super::reference::{HANDSHAKE, RecordKey, message, messages, record, records, sha256, verify_data};
use super::{Built, Pair, Side};

pub const EARLY_DATA: &[u8] = b"early";
const FINISHED: u8 = 20;

#[derive(Default)]
struct Secrets(Mutex<Vec<(String, Vec<u8>)>>);

impl KeyLog for Secrets {
    fn log(&self, label: &str, _: &[u8], secret: &[u8]) {
        self.0.lock().unwrap().push((label.into(), secret.into()));
    }
}

/// A handshake message, or another record's content.
#[derive(Clone)]
pub struct Item {
    /// The traffic secret that protects it.
    pub secret: Option<Vec<u8>>,
    pub content_type: u8,
    pub bytes: Vec<u8>,
}

impl Item {
    pub fn is_message(&self) -> bool {
        self.content_type == HANDSHAKE
    }

    pub fn is_finished(&self) -> bool {
        self.is_message() && self.bytes[0] == FINISHED
    }
}

/// A flight as the table of modes spells it.
pub fn spell(flight: &[Item]) -> String {
    let name = |item: &Item| match item.is_message() {
        true => MESSAGE_NAMES.iter().find(|(code, _)| *code == item.bytes[0]).unwrap().1,
        false => "data",
    };
    let stages = flight.chunk_by(|a, b| a.secret == b.secret);
    stages.map(|stage| stage.iter().map(name).collect::<Vec<_>>().join(" ")).collect::<Vec<_>>().join(" | ")
}

pub struct Wiretap {
    pub pair: Pair,
    /// The longest content that goes into one record.
    pub fragment_len: usize,
    /// How many QKD offers the server has turned down.
    pub retries: usize,
    /// How many flights have been passed on. The client sends the even ones.
    turn: usize,
    logs: [Arc<Secrets>; 2],
    openers: HashMap<Vec<u8>, RecordKey>,
    sealers: HashMap<Vec<u8>, RecordKey>,
    transcript: Vec<u8>,
}

impl Wiretap {
    pub fn start(mode: &Mode) -> Self {
        let (logs, suites) = ([(); 2].map(|()| Arc::new(Secrets::default())), [CipherSuite::AES_128_GCM]);
        let client = (mode.client)().cipher_suites(suites).key_log(logs[0].clone()).built();
        let server = (mode.server)().key_log(logs[1].clone()).built();
        match mode.history {
            History::None => {}
            History::Ticket | History::Chain | History::EarlyData => drop(Pair::attempt(&client, &server)),
            History::ForeignEarlyData => drop(Pair::attempt(&client, (mode.server)())),
        }
        logs.iter().for_each(|log| log.0.lock().unwrap().clear());
        let early =
            matches!(mode.history, History::EarlyData | History::ForeignEarlyData).then_some(EARLY_DATA);
        let pair = Pair::start(&client, &server, early, SystemTime::now());
        let [openers, sealers] = Default::default();
        Self {
            pair,
            fragment_len: 1 << 14,
            retries: 0,
            turn: 0,
            logs,
            openers,
            sealers,
            transcript: Vec::new(),
        }
    }

    /// Starts, and passes on the first `turns` flights.
    pub fn at(mode: &Mode, turns: usize) -> Self {
        let mut tap = Self::start(mode);
        for _ in 0..turns {
            let flight = tap.intercept();
            tap.deliver(&flight);
        }
        tap
    }

    /// The sender and the receiver of the current flight.
    pub fn sides(&mut self) -> [&mut Side; 2] {
        let Pair { client, server, .. } = &mut self.pair;
        if self.turn.is_multiple_of(2) { [client, server] } else { [server, client] }
    }

    /// One of the current sender's secrets.
    pub fn secret(&self, label: &str) -> Vec<u8> {
        let log = self.logs[self.turn % 2].0.lock().unwrap();
        log.iter().find(|(logged, _)| logged == label).unwrap().1.clone()
    }

    pub fn intercept(&mut self) -> Vec<Item> {
        let (sent, secrets) = (self.sides()[0].take(), self.logs[self.turn % 2].0.lock().unwrap().clone());
        let mut flight: Vec<Item> = Vec::new();
        for record in records(&sent) {
            let opened = secrets.iter().find_map(|(_, secret)| {
                let key = self.openers.entry(secret.clone()).or_insert_with(|| RecordKey::new(secret));
                key.open(&record).map(|(content_type, bytes)| Item {
                    secret: Some(secret.clone()),
                    content_type,
                    bytes,
                })
            });
            flight.push(opened.unwrap_or(Item {
                secret: None,
                content_type: record[0],
                bytes: record[5..].into(),
            }));
        }
        let cut = |item: Item| match item.is_message() {
            true => messages(&item.bytes).into_iter().map(|bytes| Item { bytes, ..item.clone() }).collect(),
            false => vec![item],
        };
        joined(&flight).into_iter().flat_map(cut).collect()
    }

    /// Makes each Finished right for the messages before it, as a dishonest sender could.
    pub fn mend_finished(&self, flight: &mut [Item]) {
        let mut transcript = self.transcript.clone();
        for item in flight.iter_mut().filter(|item| item.is_message()) {
            if let Some(secret) = item.secret.as_ref().filter(|_| item.is_finished()) {
                item.bytes = message(FINISHED, &verify_data(secret, &transcript));
            }
            transcript.extend(&item.bytes);
        }
    }

    pub fn encode(&mut self, flight: &[Item]) -> Vec<u8> {
        let mut wire = Vec::new();
        for Item { secret, content_type, bytes } in joined(flight) {
            for fragment in bytes.chunks(self.fragment_len).chain(bytes.is_empty().then_some(&[][..])) {
                wire.extend(match &secret {
                    Some(secret) => {
                        let key =
                            self.sealers.entry(secret.clone()).or_insert_with(|| RecordKey::new(secret));
                        key.seal(content_type, fragment)
                    }
                    None => record(content_type, fragment),
                });
            }
        }
        wire
    }

    /// Gives the flight to its receiver, and ends the turn.
    pub fn deliver(&mut self, flight: &[Item]) {
        self.deliver_cut(flight, std::iter::repeat(usize::MAX));
    }

    pub fn deliver_cut(&mut self, flight: &[Item], mut cuts: impl Iterator<Item = usize>) {
        let is_retry = self.turn == 1 && flight.len() == 1;
        if is_retry {
            self.transcript = message(254, &sha256(&self.transcript));
        }
        flight.iter().filter(|item| item.is_message()).for_each(|item| self.transcript.extend(&item.bytes));
        self.retries += flight
            .iter()
            .filter(|item| self.turn % 2 == 1 && item.bytes.starts_with(&[241, 0, 0, 5, 4]))
            .count();
        let wire = self.encode(flight);
        let mut rest = &wire[..];
        while !rest.is_empty() {
            let piece = rest.split_off(..cuts.next().unwrap().min(rest.len())).unwrap();
            self.sides()[1].feed(piece);
        }
        self.turn += 1;
    }

    /// Passes on whatever is still to be sent.
    pub fn settle(&mut self) {
        while !self.pair.client.out.is_empty() || !self.pair.server.out.is_empty() {
            let flight = self.intercept();
            self.deliver(&flight);
        }
    }
}

/// Messages under one key share their records.
fn joined(flight: &[Item]) -> Vec<Item> {
    let runs = flight.chunk_by(|a, b| a.secret == b.secret && a.is_message() && b.is_message());
    runs.map(|run| Item { bytes: run.iter().flat_map(|item| item.bytes.clone()).collect(), ..run[0].clone() })
        .collect()
}
