//! A configuration with inheritance worked out: the effective settings of every route.

use std::collections::{BTreeMap, HashMap};

use super::{
    Address, Config, Error, Key, Listener, Process, Protocol, Result, Rules, Settings, SocketMode, spelled,
};

/// These are settled before a client has said which route it wants.
const LISTENER_WIDE: &[Key] =
    &["listen", "accept_proxy", "starttls", "handshake_timeout", "idle_timeout", "max_connection_age"];

/// Where a setting was written. A later one wins.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) enum Level {
    Top,
    Listener,
    Route,
    CommandLine,
}

/// A listener's address as it was asked for, and how many before it asked for the same, which port 0 allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ListenerId {
    pub address: Address,
    /// Like the address, it changes only at a restart.
    pub socket_mode: SocketMode,
    ordinal: usize,
}

pub(crate) struct Plan<S> {
    pub process: Process,
    /// A mistake in one of the process's settings, which concerns no listener.
    pub error: Option<Error>,
    pub listeners: Vec<ListenerPlan<S>>,
}

pub(crate) struct ListenerPlan<S> {
    pub id: ListenerId,
    /// There is at least one.
    pub routes: Result<Vec<RoutePlan<S>>>,
}

#[derive(Clone, Default)]
pub(crate) struct RoutePlan<S> {
    pub settings: S,
    /// The level of each setting that is not left out.
    pub levels: BTreeMap<Key, Level>,
    /// Its own `alpn`, which decides what clients it gets. An inherited one does not.
    pub protocols: Vec<Protocol>,
    /// Whether it is the listener's default route, which takes the clients that match no other.
    pub is_default: bool,
    pub state: RouteState,
    /// The file and line to name in a message. It is empty if there is no file.
    pub location: String,
}

/// Whether a running route matches the configuration file.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum RouteState {
    #[default]
    AsWritten,
    /// It keeps what the file has lost, and admits nobody whom it did not admit before.
    Held,
    /// It has left the file, and is no longer served.
    Dropped,
}

impl<S: Rules> RoutePlan<S> {
    fn under(mut self, upper: &S, level: Level) -> Self {
        self.settings.overlay(upper);
        // A PKCS#12 file brings its own key, so an inherited one belongs to the chain that it replaces.
        let chains = &upper.tls().cert;
        if !chains.is_empty() && chains.iter().all(|chain| kemward_pki::files::is_pkcs12(chain)) {
            self.settings.copy("key", upper);
        }
        self.levels.extend(upper.written().into_iter().map(|key| (key, level)));
        self
    }
}

/// Refuses a setting that cannot differ by route.
pub(super) fn check_in_route(key: &str) -> Result {
    match LISTENER_WIDE.contains(&key) {
        true => {
            Err(Error::usage(format_args!("`{}` belongs in the listener, above its routes", spelled(key))))
        }
        false => Ok(()),
    }
}

impl<S: Rules> Plan<S> {
    /// A listener inherits from the top and a route from its listener. `flags` win over all.
    pub fn new(config: &Config<S>, flags: &Config<S>, location: &str) -> Self {
        let top = RoutePlan::default().under(&config.settings, Level::Top);
        let only = [Listener { location: location.into(), ..Listener::default() }];
        let mut taken = HashMap::<Address, usize>::new();
        let plan = |listener: &Listener<S>| {
            let shared = top.clone().under(&listener.settings, Level::Listener);
            let own = shared.clone().under(&flags.settings, Level::CommandLine).settings;
            let (address, socket_mode) = (own.address(), own.socket_mode());
            let ordinal = *taken.entry(address).and_modify(|count| *count += 1).or_default();
            let routes = match ordinal > 0 && address.tcp().is_none_or(|address| address.port() != 0) {
                true => Err(Error::usage(format_args!("two listeners are on {address}"))
                    .with_hint("give each its own `listen`, or make them routes of one")
                    .at(&listener.location)),
                false => routes(listener, &shared, &flags.settings),
            };
            let routes = listener.error.clone().map_or(routes, Err);
            ListenerPlan { id: ListenerId { address, socket_mode, ordinal }, routes }
        };
        let listeners = if config.listeners.is_empty() { &only } else { &config.listeners[..] };
        let mut process = config.process.clone();
        process.overlay(&flags.process);
        Self { process, error: config.error.clone(), listeners: listeners.iter().map(plan).collect() }
    }
}

fn routes<S: Rules>(listener: &Listener<S>, shared: &RoutePlan<S>, flags: &S) -> Result<Vec<RoutePlan<S>>> {
    if !S::HAS_ROUTES && !listener.routes.is_empty() {
        return Err(Error::usage("a tunnel has no routes"));
    }
    let plan = |own: &S, location: &str| {
        own.written().into_iter().try_for_each(check_in_route)?;
        let mut route = shared.clone().under(own, Level::Route).under(flags, Level::CommandLine);
        if !own.tls().alpn.is_empty() {
            route.protocols.clone_from(&route.settings.tls().alpn);
        }
        Ok(RoutePlan { location: location.into(), ..route })
    };
    // Only a listener's own `to` makes a default route. With an inherited one, clients could bypass the routes' rules.
    let serves_the_rest = listener.routes.is_empty() || listener.settings.written().contains(&"to");
    let rest = serves_the_rest.then(|| {
        plan(&S::default(), &listener.location).map(|route| RoutePlan { is_default: true, ..route })
    });
    listener.routes.iter().map(|route| plan(&route.settings, &route.location)).chain(rest).collect()
}
