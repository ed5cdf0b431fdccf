//! Whether a listener can serve a client, for `/readyz`.
//!
//! Clients' connections show which backends are live. Only while none is known to be does `serve` try them itself,
//! since a load balancer sends no clients to a node that is not ready.

use std::sync::Arc;
use std::time::SystemTime;

use super::route::Route;
use super::{Listener, Service};
use crate::accept::proxy_protocol::LOCAL_HEADER;
use crate::source::{Expiring, Load, Snapshot};
use crate::telemetry::event::Event;
use crate::upstream::backends::Health;

/// When the last of a listener's certificates expires. Until then, it can serve some of its clients.
pub(super) fn certificates_end<S: Load>(snapshot: &Snapshot<S>) -> Option<SystemTime> {
    let expiries = snapshot.in_use.expiries.iter();
    expiries.filter(|((kind, _), _)| *kind == Expiring::Certificate).map(|(_, time)| *time).max()
}

impl Listener {
    /// Why this listener is not ready, if it is not.
    pub(super) fn unreadiness(&self) -> Option<String> {
        let reason = if self.current().certificates_end.is_some_and(|end| end < SystemTime::now()) {
            "its certificate has expired"
        } else if self.backend_health() != Health::Live {
            "it has no live backend"
        } else {
            return None;
        };
        Some(format!("the listener on {} is not ready: {reason}\n", self.address))
    }

    /// That of its best backend. A listener with none, such as a tunnel, lacks none.
    pub(super) fn backend_health(&self) -> Health {
        let Service::Serve(routes) = self.current().service.clone() else { return Health::Live };
        let endpoints = routes.iter().flat_map(|route| route.backends.endpoints());
        endpoints.map(|endpoint| endpoint.health()).max().unwrap_or(Health::Live)
    }

    /// Starts a health check of each backend in this state, unless one is under way.
    pub(super) fn check_backends(self: &Arc<Self>, health: Health) {
        let Service::Serve(routes) = self.current().service.clone() else { return };
        for Route { backends, settings, .. } in routes.iter() {
            let header: &[u8] = if settings.proxy_protocol == Some(true) { &LOCAL_HEADER } else { &[] };
            let endpoints = backends.endpoints().filter(|endpoint| endpoint.health() == health);
            for check in endpoints.filter_map(|endpoint| endpoint.check(settings, header)) {
                let listener = self.clone();
                tokio::spawn(async move {
                    if let Some(error) = check.await {
                        listener.record(Event::backend_check(error));
                    }
                });
            }
        }
    }
}
