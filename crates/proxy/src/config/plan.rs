//! A configuration with inheritance worked out: the effective settings of every route.

use std::collections::{BTreeMap, HashMap};
use std::net::SocketAddr;

use super::{Config, Error, Key, Listener, Process, Protocol, Result, Rules, Settings, spelled};

/// These are settled before a client has said which route it wants.
const LISTENER_WIDE: [Key; 4] = ["listen", "accept_proxy", "handshake_timeout", "idle_timeout"];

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
    pub address: SocketAddr,
    ordinal: usize,
}

pub(crate) struct Plan<S> {
    pub process: Process,
    /// A mistake in one of the process's settings, which concerns no listener.
    pub mistake: Option<Error>,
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
    /// Whether it stands for the listener itself, which takes whoever no route does.
    pub is_default: bool,
    pub standing: Standing,
    /// Where a message should send the reader. Empty if there is no file.
    pub place: String,
}

/// How a route stands to the configuration file.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Standing {
    #[default]
    AsWritten,
    /// It keeps what the file has lost, and admits nobody whom it did not admit before.
    Held,
    /// It has left the file, and is no longer served.
    Dropped,
}

impl<S: Settings> RoutePlan<S> {
    fn under(mut self, upper: &S, level: Level) -> Self {
        self.settings.overlay(upper);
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
    pub fn new(config: &Config<S>, flags: &Config<S>, place: &str) -> Self {
        let top = RoutePlan::default().under(&config.settings, Level::Top);
        let only = [Listener { place: place.into(), ..Listener::default() }];
        let mut taken = HashMap::<SocketAddr, usize>::new();
        let plan = |listener: &Listener<S>| {
            let shared = top.clone().under(&listener.settings, Level::Listener);
            let address = shared.clone().under(&flags.settings, Level::CommandLine).settings.address();
            let ordinal = *taken.entry(address).and_modify(|count| *count += 1).or_default();
            let routes = match ordinal > 0 && address.port() != 0 {
                true => Err(Error::usage(format_args!("two listeners are on {address}"))
                    .with_hint("give each its own `listen`, or make them routes of one")
                    .at(&listener.place)),
                false => routes(listener, &shared, &flags.settings),
            };
            let routes = listener.mistake.clone().map_or(routes, Err);
            ListenerPlan { id: ListenerId { address, ordinal }, routes }
        };
        let listeners = if config.listeners.is_empty() { &only } else { &config.listeners[..] };
        let mut process = config.process.clone();
        process.overlay(&flags.process);
        Self { process, mistake: config.mistake.clone(), listeners: listeners.iter().map(plan).collect() }
    }
}

fn routes<S: Rules>(listener: &Listener<S>, shared: &RoutePlan<S>, flags: &S) -> Result<Vec<RoutePlan<S>>> {
    if !S::HAS_ROUTES && !listener.routes.is_empty() {
        return Err(Error::usage("a tunnel has no routes"));
    }
    let plan = |own: &S, place: &str| {
        own.written().into_iter().try_for_each(check_in_route)?;
        let mut route = shared.clone().under(own, Level::Route).under(flags, Level::CommandLine);
        if !own.tls().alpn.is_empty() {
            route.protocols.clone_from(&route.settings.tls().alpn);
        }
        Ok(RoutePlan { place: place.into(), ..route })
    };
    // An inherited `to` is for the routes. To serve the rest with it would be a way round their rules.
    let serves_the_rest = listener.routes.is_empty() || listener.settings.written().contains(&"to");
    let rest = serves_the_rest
        .then(|| plan(&S::default(), &listener.place).map(|route| RoutePlan { is_default: true, ..route }));
    listener.routes.iter().map(|route| plan(&route.settings, &route.place)).chain(rest).collect()
}
