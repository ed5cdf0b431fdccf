//! What was seen on each listener under each server name (SNI).

use std::collections::BTreeMap;
use std::net::SocketAddr;

use serde::Serialize;

use super::counts::Counts;
use super::entry::{Entry, shortened};
use super::options::GroupBy;

/// Clients choose the names. Past this many, new ones share an entry for each listener, and then one for all.
const MAX_SERVICES: usize = 1000;
const MAX_SERVER_NAME_LEN: usize = 253;
const MAX_ALGORITHMS: usize = 64;
const MAX_ALGORITHM_LEN: usize = 64;

/// A listener, and a name that clients asked it for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub struct Service {
    /// The address that took the connections, if the log says.
    pub listener: Option<SocketAddr>,
    /// The name that clients asked for.
    pub server_name: AskedName,
}

/// What is known of a client's SNI.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum AskedName {
    /// It sent this name.
    Name(String),
    /// It sent none.
    None,
    /// The name is past the report's limit on names.
    Other,
    /// The handshake failed, and the log has no name.
    Unknown,
}

/// What the handshakes that succeeded on one [`Service`] used. Each table counts them by the name in the log.
#[derive(Clone, Default, Serialize)]
#[non_exhaustive]
pub struct Observed {
    /// The time of the first, as RFC 3339 has it.
    pub first_seen: Option<String>,
    /// The time of the last.
    pub last_seen: Option<String>,
    /// TLS versions.
    pub versions: BTreeMap<String, u64>,
    /// Key exchange groups.
    pub groups: BTreeMap<String, u64>,
    /// Cipher suites.
    pub cipher_suites: BTreeMap<String, u64>,
    /// The schemes of the server's handshake signature.
    pub signature_schemes: BTreeMap<String, u64>,
    /// The KEMs that authenticated the server under KEMTLS.
    pub authentication_kems: BTreeMap<String, u64>,
}

#[derive(Default)]
pub(super) struct Services(pub(super) BTreeMap<Service, (Counts, Observed)>);

impl AskedName {
    /// The name, or a few words in parentheses.
    pub fn label(&self) -> &str {
        match self {
            Self::Name(name) => name,
            Self::None => "(no name)",
            Self::Other => "(other names)",
            Self::Unknown => "(unknown)",
        }
    }
}

impl Service {
    pub(super) fn new(listener: Option<SocketAddr>, name: Option<&str>, would_be_logged: bool) -> Self {
        let absent = if would_be_logged { AskedName::None } else { AskedName::Unknown };
        Self {
            listener,
            server_name: name.map_or(absent, |name| AskedName::Name(shortened(name, MAX_SERVER_NAME_LEN))),
        }
    }

    pub(super) fn label(&self, by: GroupBy) -> String {
        match (by, self.listener) {
            (GroupBy::ServerName, _) => self.server_name.label().into(),
            (GroupBy::Listener, Some(listener)) => listener.to_string(),
            (GroupBy::Listener, None) => AskedName::Unknown.label().into(),
        }
    }
}

impl Observed {
    pub(super) fn add(&mut self, entry: &Entry<'_>, time: &str) {
        if self.first_seen.as_deref().is_none_or(|first| time < first) {
            self.first_seen = Some(time.into());
        }
        if self.last_seen.as_deref() < Some(time) {
            self.last_seen = Some(time.into());
        }
        for (table, name) in [
            // Kemward 0.1.0 logged no version, and spoke no other.
            (&mut self.versions, entry.version.as_deref().or(Some("TLSv1.3"))),
            (&mut self.groups, entry.group.as_deref()),
            (&mut self.cipher_suites, entry.cipher_suite.as_deref()),
            (&mut self.signature_schemes, entry.signature_scheme.as_deref()),
            (&mut self.authentication_kems, entry.authentication_kem.as_deref()),
        ] {
            let Some(name) = name.filter(|name| name.len() <= MAX_ALGORITHM_LEN) else { continue };
            if let Some(count) = table.get_mut(name) {
                *count += 1;
            } else if table.len() < MAX_ALGORITHMS {
                table.insert(name.into(), 1);
            }
        }
    }
}

impl Services {
    pub(super) fn entry(&mut self, mut service: Service) -> &mut (Counts, Observed) {
        if self.0.len() >= MAX_SERVICES && !self.0.contains_key(&service) {
            if matches!(service.server_name, AskedName::Name(_)) {
                service.server_name = AskedName::Other;
            }
            if self.0.len() >= 2 * MAX_SERVICES && !self.0.contains_key(&service) {
                service.listener = None;
            }
        }
        self.0.entry(service).or_default()
    }

    pub(super) fn grouped(&self, by: GroupBy) -> BTreeMap<String, Counts> {
        let mut groups = BTreeMap::<_, Counts>::new();
        self.0
            .iter()
            .for_each(|(service, (counts, _))| groups.entry(service.label(by)).or_default().add(counts));
        groups
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ever_new_names_and_listeners_fill_a_bounded_table_and_are_all_counted() {
        let mut services = Services::default();
        for port in 0..10_000 {
            let service = Service::new(Some(([127, 0, 0, 1], port).into()), Some(&port.to_string()), true);
            services.entry(service).0.connections += 1;
        }
        assert_eq!(services.0.len(), 2 * MAX_SERVICES + 1);
        assert_eq!(services.grouped(GroupBy::ServerName)["(other names)"].connections, 9000);
    }
}
