//! The migration report: what a log says about who is quantum-safe, and who a stricter policy would turn away.

mod html;
mod lines;
mod table;

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Read};
use std::net::SocketAddr;

use kemward_tls::{QuantumSafe, Require, Shortfall};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

const MAX_DAYS: usize = 4000;
const MAX_NAME_LEN: usize = 512;
const MAX_REASONS: usize = 8;

/// Totals over any number of logs. Its memory depends on the number of days and clients, which is bounded.
#[derive(Default)]
pub struct Report {
    level: Option<Require>,
    max_clients: usize,
    total: Counts,
    days: BTreeMap<String, Counts>,
    clients: BTreeMap<String, Client>,
    /// How many of `clients` got in on the room that is kept for those that would be refused.
    late_clients: usize,
    unlisted: Counts,
    damaged_lines: u64,
    dropped_lines: u64,
}

/// The first four count connections that were established.
#[derive(Clone, Copy, Default, Serialize)]
struct Counts {
    connections: u64,
    quantum_safe: u64,
    key_exchange_only: u64,
    classical: u64,
    refused: u64,
    failed: u64,
    would_refuse: u64,
}

#[derive(Default)]
struct Client {
    counts: Counts,
    last_seen: String,
    /// An upgraded client is still seen, so this tells whether it still stands in the way.
    last_would_refuse: Option<String>,
    reasons: BTreeSet<String>,
}

#[derive(Deserialize)]
struct Line<'a> {
    #[serde(borrow)]
    event: Cow<'a, str>,
    #[serde(borrow)]
    time: Option<Cow<'a, str>>,
    #[serde(borrow)]
    outcome: Option<Cow<'a, str>>,
    #[serde(borrow)]
    group: Option<Cow<'a, str>>,
    peer_address: Option<SocketAddr>,
    peer_names: Option<Vec<String>>,
    quantum_safe: Option<Verdicts>,
    lines: Option<u64>,
}

/// A handshake that failed early has nulls.
#[derive(Deserialize)]
#[serde(untagged)]
enum Verdicts {
    Known(QuantumSafe),
    Unknown {},
}

impl Counts {
    fn add(&mut self, other: &Self) {
        self.connections += other.connections;
        self.quantum_safe += other.quantum_safe;
        self.key_exchange_only += other.key_exchange_only;
        self.classical += other.classical;
        self.refused += other.refused;
        self.failed += other.failed;
        self.would_refuse += other.would_refuse;
    }

    fn share(&self, part: u64) -> Option<f64> {
        (self.connections > 0).then(|| part as f64 / self.connections as f64)
    }

    /// The shares with a quantum-safe key exchange, and with authentication too.
    fn shares(&self) -> [Option<f64>; 2] {
        [self.share(self.quantum_safe + self.key_exchange_only), self.share(self.quantum_safe)]
    }

    fn json(&self, more: Value) -> Value {
        let ([key_exchange, all], mut fields) = (self.shares(), json!(self));
        (fields["key_exchange_share"], fields["quantum_safe_share"]) = (json!(key_exchange), json!(all));
        more.as_object().into_iter().flatten().for_each(|(name, value)| fields[name] = value.clone());
        fields
    }
}

impl Client {
    /// The last day on which it would have been refused, and the last on which it was seen.
    fn last_days(&self) -> [&str; 2] {
        [self.last_would_refuse.as_deref().unwrap_or(&self.last_seen), &self.last_seen]
            .map(|time| &time[..10])
    }
}

/// Rounds down, so that one classical connection in a million never shows as 100%.
fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", (share * 1000.0 + 1e-9).floor() / 10.0))
}

impl Report {
    /// `level` is the policy to try. It lists `max_clients` clients, and as many more that would be refused.
    pub fn new(level: Option<Require>, max_clients: usize) -> Self {
        Self { level, max_clients, ..Self::default() }
    }

    /// Adds a log, which may be compressed with gzip. What came before an error still counts.
    pub fn read(&mut self, log: impl Read) -> io::Result<()> {
        lines::each(log, |line| {
            let counted =
                line.and_then(|line| serde_json::from_slice(line).ok()).and_then(|line| self.add(line));
            self.damaged_lines += u64::from(counted.is_none());
        })
    }

    /// Whether there were lines, and none was a handshake's.
    pub fn found_only_damage(&self) -> bool {
        self.damaged_lines > 0 && self.days.is_empty()
    }

    fn add(&mut self, line: Line<'_>) -> Option<()> {
        if line.event == "dropped" {
            self.dropped_lines = self.dropped_lines.saturating_add(line.lines?);
        }
        if line.event != "handshake" {
            return Some(());
        }
        let time = line.time.as_deref().filter(|time| time.len() <= 40 && time.is_ascii())?;
        humantime::parse_rfc3339_weak(time.get(..19)?).ok()?;
        let (mut counts, mut reasons) = (Counts::default(), Vec::new());
        match (line.outcome.as_deref()?, &line.quantum_safe) {
            ("ok", Some(Verdicts::Known(verdicts))) => {
                counts.connections = 1;
                *match kemward_tls::Verdict::of(verdicts, false).name() {
                    "quantum-safe" => &mut counts.quantum_safe,
                    "key-exchange-only" => &mut counts.key_exchange_only,
                    _ => &mut counts.classical,
                } = 1;
            }
            ("refused", _) => counts.refused = 1,
            ("failed", _) => counts.failed = 1,
            _ => return None,
        }
        if let (Some(level), Some(Verdicts::Known(verdicts)), 0) =
            (self.level, &line.quantum_safe, counts.failed)
        {
            reasons = explain(level, *verdicts, line.group.as_deref());
            counts.would_refuse = (!reasons.is_empty()).into();
        }
        if self.days.len() == MAX_DAYS && !self.days.contains_key(&time[..10]) {
            return None;
        }
        self.total.add(&counts);
        self.days.entry(time[..10].into()).or_default().add(&counts);

        let address =
            || line.peer_address.map_or("unknown".into(), |address| address.ip().to_canonical().to_string());
        let mut name = line.peer_names.into_iter().flatten().next().unwrap_or_else(address);
        name.truncate(name.floor_char_boundary(MAX_NAME_LEN));
        let Some(client) = self.client(name, !reasons.is_empty()) else {
            self.unlisted.add(&counts);
            return Some(());
        };
        client.counts.add(&counts);
        if *client.last_seen < *time {
            time.clone_into(&mut client.last_seen);
        }
        if !reasons.is_empty() && client.last_would_refuse.as_deref() < Some(time) {
            client.last_would_refuse = Some(time.into());
        }
        client.reasons.extend(reasons.into_iter().take(MAX_REASONS.saturating_sub(client.reasons.len())));
        Some(())
    }

    fn client(&mut self, name: String, is_refused: bool) -> Option<&mut Client> {
        if self.clients.len() >= self.max_clients && !self.clients.contains_key(&name) {
            if !is_refused || self.late_clients == self.max_clients {
                return None;
            }
            self.late_clients += 1;
        }
        Some(self.clients.entry(name).or_default())
    }

    /// Those that stand in the way first, and then the busiest.
    fn ranked(&self) -> Vec<(&String, &Client)> {
        let mut clients: Vec<_> = self.clients.iter().collect();
        clients.sort_by_key(|(_, Client { counts, .. })| {
            std::cmp::Reverse((
                counts.would_refuse,
                counts.classical,
                counts.key_exchange_only,
                counts.connections,
            ))
        });
        clients
    }

    /// What the totals leave out, a sentence each.
    fn caveats(&self) -> Vec<String> {
        let Counts { connections, refused, failed, would_refuse, .. } = self.unlisted;
        let notes = [
            (self.damaged_lines, "Damaged lines that were skipped"),
            (self.dropped_lines, "Lines that the log itself dropped"),
            (
                connections + refused + failed,
                "Handshakes of clients past --max-clients, which are not listed",
            ),
            (would_refuse, "Of those, handshakes that would be refused"),
        ];
        notes
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{what}: {count}."))
            .collect()
    }

    /// The whole report as one object.
    pub fn json(&self) -> Value {
        let describe = |(name, client): (&String, &Client)| {
            client.counts.json(json!({
                "client": name,
                "last_seen": client.last_seen,
                "last_would_refuse": client.last_would_refuse,
                "reasons": client.reasons,
            }))
        };
        self.total.json(json!({
            "would_require": self.level.map(|level| level.to_string()),
            "damaged_lines": self.damaged_lines,
            "dropped_lines": self.dropped_lines,
            "days": self.days.iter().map(|(day, counts)| counts.json(json!({"day": day}))).collect::<Vec<_>>(),
            "clients": self.ranked().into_iter().map(describe).collect::<Vec<_>>(),
            "unlisted": self.unlisted,
        }))
    }
}

/// Every reason, so that mending one does not just bring up the next.
fn explain(level: Require, mut verdicts: QuantumSafe, group: Option<&str>) -> Vec<String> {
    let mut reasons = Vec::new();
    while let Some(shortfall) = level.shortfall(&verdicts) {
        reasons.push(match shortfall {
            Shortfall::KeyExchange if !std::mem::replace(&mut verdicts.confidentiality, true) => {
                verdicts.early_data = None;
                format!("classical key exchange ({:.32})", group.unwrap_or("unknown"))
            }
            Shortfall::KeyExchange if verdicts.early_data.take().is_some() => {
                "early data on a classical ticket".into()
            }
            Shortfall::ServerAuthentication if verdicts.server_authentication.take().is_some() => {
                "classical server certificate chain".into()
            }
            Shortfall::ClientAuthentication if verdicts.client_authentication.take().is_some() => {
                "classical client certificate chain".into()
            }
            _ => break,
        });
    }
    reasons
}
