//! What `report` saw of real handshakes, as assets and as rows.

use std::collections::{BTreeMap, BTreeSet};

use kemward_crypto::CipherSuite;
use serde_json::json;

use super::cyclonedx::Occurrence;
use super::services::{properties, text};
use super::{Cbom, Csv};
use crate::Report;

/// These and the next are names of JSON fields.
const CLIENT_FIELDS: [&str; 14] = [
    "connections",
    "quantum_safe",
    "key_exchange_only",
    "classical",
    "unknown",
    "refused",
    "failed",
    "abandoned",
    "fell_back",
    "would_refuse",
    "last_seen",
    "reasons",
    "causes",
    "anonymous",
];
const TOTALS: [&str; 8] =
    ["headline", "since", "connections", "refused", "failed", "excluded", "damaged_lines", "dropped_lines"];
/// A client's verdict is that of the first of these counts which is not zero.
const WORST_FIRST: [(&str, &str); 8] = [
    ("refused", "failing"),
    ("failed", "failing"),
    ("abandoned", "failing"),
    ("fell_back", "failing"),
    ("classical", "classical"),
    ("unknown", "unknown"),
    ("key_exchange_only", "key-exchange-only"),
    ("quantum_safe", "quantum-safe"),
];

impl Cbom {
    /// The versions and algorithms of the handshakes that succeeded, on each listener and server name.
    pub fn of_report(report: &Report) -> Self {
        let (mut cbom, totals) = (Self::default(), report.json());
        cbom.properties = properties(&totals, &TOTALS);
        for (service, connections, observed) in report.observed() {
            let listener = service.listener.map(|address| format!(" on {address}")).unwrap_or_default();
            let name = format!("{}{listener}", service.server_name.label());
            let seen =
                |count: &u64| Occurrence::new(&name, Some(format!("{count} of {connections} handshakes")));
            let mut algorithms = BTreeSet::new();
            algorithms
                .extend(observed.groups.iter().map(|(group, count)| cbom.add_group(group, &seen(count))));
            for (algorithm, count) in observed.signature_schemes.iter().chain(&observed.authentication_kems) {
                algorithms.insert(cbom.add_key_algorithm(algorithm, false, &seen(count)));
            }
            let mut suites = BTreeMap::new();
            for (suite, count) in &observed.cipher_suites {
                let is_known = CipherSuite::from_name(suite).is_ok()
                    || CipherSuite::of_tls12().any(|known| known.name() == suite);
                let primitive = if is_known { "ae" } else { "unknown" };
                suites.insert(suite.clone(), cbom.add_algorithm(suite, primitive, None, &seen(count)));
            }
            let mut uses: Vec<_> = algorithms.iter().chain(suites.values()).cloned().collect();
            // The tallies do not say which version used what.
            if observed.versions.len() > 1 {
                (algorithms, suites) = Default::default();
            }
            for (version, count) in &observed.versions {
                uses.push(cbom.add_protocol(version, &algorithms, &suites, &seen(count)));
            }
            let facts = json!({"connections": connections, "first_seen": observed.first_seen, "last_seen": observed.last_seen});
            cbom.add_service(&name, properties(&facts, &["connections", "first_seen", "last_seen"]), uses);
        }
        cbom
    }
}

impl Csv {
    /// A row for each client, and one for all of those past the report's limit.
    pub fn of_report(report: &Report) -> Self {
        let (mut table, found) =
            (Self::new(&[&["client", "verdict"][..], &CLIENT_FIELDS].concat()), report.json());
        for client in found["clients"].as_array().into_iter().flatten().chain([&found["unlisted"]]) {
            let verdict = WORST_FIRST.iter().find(|(count, _)| client[count].as_u64() > Some(0));
            let name = client["client"].as_str().or(verdict.and(Some("(unlisted clients)")));
            let Some(name) = name else { continue };
            let start = [name, verdict.map_or("unknown", |(_, verdict)| *verdict)].map(String::from);
            table.add_row(&[&start[..], &CLIENT_FIELDS.map(|name| text(&client[name]))].concat());
        }
        table
    }
}
