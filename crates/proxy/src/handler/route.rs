//! Which clients get which configuration and backends.

use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use kemward_tls::{NamePattern, ServerConfig};

use crate::Backend;
use crate::handler::admission::Standing;
use crate::upstream::backends::Backends;

/// A configuration and its backends, for the clients that it matches.
#[must_use]
pub struct Route {
    pub(crate) config: ServerConfig,
    pub(crate) backends: Backends,
    pub(crate) sends_proxy_header: bool,
    names: Vec<NamePattern>,
    protocols: Vec<Vec<u8>>,
}

impl Route {
    /// Matches every client. With no `backends`, it serves a page that shows each visitor's protection report.
    pub fn new(config: ServerConfig, backends: Vec<Backend>) -> Self {
        Self {
            config,
            backends: Backends::new(backends),
            sends_proxy_header: false,
            names: Vec::new(),
            protocols: Vec::new(),
        }
    }

    /// Matches only clients that ask for one of `names` and offer one of `protocols`. An empty list matches all.
    pub fn matching(self, names: Vec<NamePattern>, protocols: Vec<Vec<u8>>) -> Self {
        Self { names, protocols, ..self }
    }

    /// Starts each backend connection with a PROXY protocol v2 header.
    pub fn proxy_protocol(self, sends_proxy_header: bool) -> Self {
        Self { sends_proxy_header, ..self }
    }

    /// Sets how long each backend has to answer. The default is 5 seconds.
    pub fn connect_timeout(mut self, limit: Duration) -> Self {
        self.backends.connect_timeout = limit;
        self
    }

    /// Has the backends take turns. By default the first that answers gets every connection.
    pub fn round_robin(mut self, takes_turns: bool) -> Self {
        self.backends.turns = takes_turns.then(AtomicUsize::default);
        self
    }

    pub(crate) fn matches_all(&self) -> bool {
        self.names.is_empty() && self.protocols.is_empty()
    }

    pub(crate) fn standing(&self) -> Standing {
        if self.config.authenticates_clients() { Standing::GuardedClient } else { Standing::UnguardedClient }
    }

    /// Lower is closer: an exact name, a wildcard or no name, and then a protocol or none.
    fn distance(&self, server_name: Option<&str>, offers: impl Fn(&[u8]) -> bool) -> Option<(u8, bool)> {
        let matching = self.names.iter().filter(|name| server_name.is_some_and(|asked| name.matches(asked)));
        let by_name =
            matching.map(|name| name.is_wildcard().into()).min().or(self.names.is_empty().then_some(2))?;
        let speaks = self.protocols.is_empty() || self.protocols.iter().any(|protocol| offers(protocol));
        speaks.then_some((by_name, self.protocols.is_empty()))
    }
}

/// The index of the route that is closest to a client's SNI and ALPN protocols, and of equals the first.
pub(crate) fn choose(
    routes: &[Route],
    server_name: Option<&str>,
    offers: impl Fn(&[u8]) -> bool,
) -> Option<usize> {
    let distances = routes
        .iter()
        .enumerate()
        .filter_map(|(index, route)| Some((route.distance(server_name, &offers)?, index)));
    distances.min().map(|(_, index)| index)
}
