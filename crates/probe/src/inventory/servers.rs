//! What `probe` saw of servers, as assets and as rows.

use std::collections::{BTreeMap, BTreeSet};
use std::time::SystemTime;

use kemward_pki::inspect;
use serde_json::json;

use super::cyclonedx::Occurrence;
use super::services::{properties, text};
use super::{Cbom, Csv};
use crate::Assessment;

/// These and the next are names of JSON fields.
const TARGET_FIELDS: [&str; 8] =
    ["target", "verdict", "enforces", "starttls", "versions", "groups", "preferred_group", "reason"];
const CHAIN_FIELDS: [&str; 7] = ["subject", "issuer", "names", "key", "key_bits", "expires", "trusted"];

impl Cbom {
    /// The versions, groups and certificates that each server showed.
    pub fn of_servers(servers: &[Assessment]) -> Self {
        let mut cbom = Self::default();
        servers.iter().for_each(|server| cbom.add_server(server));
        cbom
    }

    fn add_server(&mut self, server: &Assessment) {
        let scheme = server.starttls.map(|protocol| format!("{protocol}://")).unwrap_or_default();
        let name = format!("{scheme}{}", server.target);
        let seen = Occurrence::new(&name, None);
        let groups: BTreeSet<_> = server.groups.iter().map(|group| self.add_group(group, &seen)).collect();
        let mut uses = Vec::from_iter(groups.iter().cloned());
        for (label, chain) in server.chains() {
            let trust = if chain.trusted { "trusted" } else { "not trusted" };
            let seen = Occurrence::new(&name, Some(format!("the chain {label}, which is {trust}")));
            for der in &chain.details.certificates {
                let item = inspect::certificate(der, SystemTime::now());
                uses.extend(item.iter().flat_map(|item| self.add_item(item, &seen)));
            }
        }
        for version in &server.versions {
            // The probe tries groups only in TLS 1.3.
            let groups = if *version == "TLSv1.3" { &groups } else { &BTreeSet::new() };
            uses.push(self.add_protocol(version, groups, &BTreeMap::new(), &seen));
        }
        self.add_service(&name, properties(&json!(server), &["verdict", "enforces", "reason"]), uses);
    }
}

impl Csv {
    /// A row for each server, with the chain that a client gets if it offers ML-DSA, or else the first that was seen.
    pub fn of_servers(servers: &[Assessment]) -> Self {
        let mut table = Self::new(&[&TARGET_FIELDS[..], &CHAIN_FIELDS, &["all_keys", "findings"]].concat());
        for server in servers {
            let (found, chain) = (json!(server), json!(server.chains().next().map(|(_, chain)| chain)));
            let keys = BTreeSet::from_iter(server.chains().filter_map(|(_, chain)| chain.key.as_ref()));
            let findings = Vec::from_iter(server.findings.iter().map(|finding| finding.id));
            let lists = [json!(keys), json!(findings)];
            let values = TARGET_FIELDS
                .iter()
                .map(|name| &found[name])
                .chain(CHAIN_FIELDS.iter().map(|name| &chain[name]));
            table.add_row(&Vec::from_iter(values.chain(&lists).map(text)));
        }
        table
    }
}
