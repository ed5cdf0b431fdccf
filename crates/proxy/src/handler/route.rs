//! Chooses a route by a client's SNI and ALPN protocols.

use std::borrow::Cow;
use std::collections::HashMap;
use std::net::IpAddr;
use std::sync::Arc;

use kemward_tls::{Peer, RolloutClient, ServerConfig};

use super::connection::PeerKind;
use crate::config::plan::RoutePlan;
use crate::config::{Protocol, Serve};
use crate::source::Snapshot;
use crate::upstream::backends::Backends;

pub(crate) struct Route {
    /// The route's flags, with what it inherits filled in.
    pub(super) settings: Serve,
    pub(super) config: ServerConfig,
    pub(super) backends: Backends,
    /// Whether any route of the listener has a rollout.
    pub(super) listener_has_rollout: bool,
    /// Whether any route of the listener takes TLS 1.2.
    pub(super) listener_has_tls12: bool,
    /// A client must offer one of these, if there are any.
    protocols: Vec<Protocol>,
}

impl Route {
    pub(super) fn matches_all(&self) -> bool {
        self.settings.server_name.is_empty() && self.protocols.is_empty()
    }

    /// The configuration for a client that has this place in the listener's rollouts, if there are any.
    pub(super) fn config_for(&self, client: Option<&Arc<RolloutClient>>) -> Cow<'_, ServerConfig> {
        client
            .map_or(Cow::Borrowed(&self.config), |client| Cow::Owned(self.config.for_client(client.clone())))
    }

    pub(super) fn kind(&self) -> PeerKind {
        if self.config.authenticates_clients() { PeerKind::MtlsClient } else { PeerKind::AnonymousClient }
    }

    /// An exact name is closer than a wildcard, and that than no name. Then a protocol is closer than none.
    fn distance(&self, server_name: Option<&str>, offers: impl Fn(&[u8]) -> bool) -> Option<(u8, bool)> {
        let names = &self.settings.server_name;
        let matching = names.iter().filter(|name| server_name.is_some_and(|asked| name.0.matches(asked)));
        let by_name =
            matching.map(|name| name.0.is_wildcard().into()).min().or(names.is_empty().then_some(2))?;
        let speaks = self.protocols.is_empty() || self.protocols.iter().any(|own| offers(own.0.as_bytes()));
        speaks.then_some((by_name, self.protocols.is_empty()))
    }
}

/// A listener's routes, of which there is at least one. Cloning is cheap.
pub(crate) type Routes = Arc<[Route]>;

pub(super) fn from_snapshot(snapshot: &Snapshot<Serve>) -> Routes {
    let mut endpoints = HashMap::new();
    let listener_has_rollout = snapshot.routes.iter().any(|plan| plan.settings.rollout.is_some());
    let listener_has_tls12 = snapshot.routes.iter().any(|plan| plan.settings.takes_tls12());
    let route = |(plan, config): (&RoutePlan<Serve>, &ServerConfig)| Route {
        settings: plan.settings.clone(),
        config: config.clone(),
        backends: Backends::new(&plan.settings.to, &mut endpoints),
        listener_has_rollout,
        listener_has_tls12,
        protocols: plan.protocols.clone(),
    };
    snapshot.routes.iter().zip(&snapshot.tls).map(route).collect()
}

/// The index of the closest route. Of equally close routes, the first wins.
pub(super) fn choose(
    routes: &[Route],
    server_name: Option<&str>,
    offers: impl Fn(&[u8]) -> bool,
) -> Option<usize> {
    let distance = |(index, route): (usize, &Route)| Some((route.distance(server_name, &offers)?, index));
    routes.iter().enumerate().filter_map(distance).min().map(|(_, index)| index)
}

/// The route that a client which is already connected would get now.
pub(super) fn for_peer<'a>(routes: &'a [Route], client: &Peer) -> Option<&'a Route> {
    routes.get(choose(routes, client.server_name(), |protocol| client.offered(protocol))?)
}

/// Whether `peer` must start with a PROXY header. All routes of a listener have the same `accept_proxy`.
pub(super) fn is_balancer(routes: &Routes, peer: IpAddr) -> bool {
    routes[0].settings.accept_proxy.iter().any(|network| network.contains(&peer.to_canonical()))
}
