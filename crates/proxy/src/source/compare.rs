//! Compares a listener's routes in the file with those in use, and holds back what a half-written file could cause.
//!
//! A writer that is caught halfway leaves lines out; it writes no wrong value. So what loosens because something
//! is gone waits for the operator, and what is written out applies.

use std::collections::{HashMap, VecDeque};

use crate::config::plan::RoutePlan;
use crate::config::{HostPattern, Key, Protocol, Rules, spelled};

/// These guard nothing by themselves, but without them a route takes other clients, or hands them to another
/// backend, or lets them write the PROXY header that its backend believes.
const STEERING: [Key; 3] = ["server_name", "to", "proxy_protocol"];

/// Why the routes in the file are not simply taken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Doubt {
    /// The watcher found the file changed.
    MayBeHalfWritten,
    /// The file is the start of the one in use, and no more. Guarded routes then do not change at all, since even
    /// a rule that is inherited in place of a lost one could cut their clients off.
    CutShort,
    /// The routes are meant for another address, so nothing may loosen on the one that is still bound.
    Moved,
}

pub(super) struct Compared<S> {
    /// The routes to use.
    pub routes: Vec<RoutePlan<S>>,
    /// What was held back, a phrase each.
    pub held: Vec<String>,
}

pub(super) fn hold_back<S: Rules>(
    running: &[RoutePlan<S>],
    wanted: &[RoutePlan<S>],
    doubt: Doubt,
) -> Compared<S> {
    let (predecessors, gone) = pair(running, wanted);
    let (mut routes, mut waiting, mut held) = (Vec::new(), Vec::new(), Vec::new());
    let listener = Guards::of(running);
    for (new, old) in wanted.iter().zip(predecessors) {
        if let Some(old) = old {
            let (route, keys) = keep_guards(old, new, doubt);
            if !keys.is_empty() {
                let keys: Vec<_> = keys.iter().map(|key| format!("`{}`", spelled(key))).collect();
                held.push(format!("{} has lost {}", new.place, keys.join(", ")));
            }
            routes.push(route);
        } else if listener.are_missing_from(new) || opens_a_backend(new, running) {
            held.push(format!("{} is a new route without the guards of the others", new.place));
            waiting.push(new);
        } else {
            routes.push(new.clone());
        }
    }
    let others: Vec<_> = routes.iter().chain(waiting).collect();
    let must_stay = |old: &&RoutePlan<S>| {
        doubt == Doubt::CutShort && old.settings.is_guarded()
            || others.is_empty()
            || falls_to_a_laxer_route(old, &others)
    };
    let kept: Vec<_> = gone.into_iter().filter(must_stay).cloned().collect();
    held.extend(kept.iter().map(|old| format!("the route that was at {} is gone", old.place)));
    // Of equally close routes the first is chosen, so those that are kept go before the default.
    let routes = [kept, routes].concat();
    Compared { routes: if routes.is_empty() { running.to_vec() } else { routes }, held }
}

/// The running route that each wanted one continues, and those that none does.
///
/// A route is known by the clients that it takes. If those have changed, it is known by a name or by its backend.
fn pair<'a, S: Rules>(
    running: &'a [RoutePlan<S>],
    wanted: &[RoutePlan<S>],
) -> (Vec<Option<&'a RoutePlan<S>>>, Vec<&'a RoutePlan<S>>) {
    fn clients<S: Rules>(route: &RoutePlan<S>) -> (bool, Vec<HostPattern>, Vec<Protocol>) {
        (route.is_default, route.settings.server_names().into(), route.protocols.clone())
    }
    let mut by_clients = HashMap::<_, VecDeque<usize>>::new();
    running
        .iter()
        .enumerate()
        .for_each(|(at, old)| by_clients.entry(clients(old)).or_default().push_back(at));
    let mut paired: Vec<_> =
        wanted.iter().map(|new| by_clients.get_mut(&clients(new))?.pop_front()).collect();
    let mut gone: Vec<_> = by_clients.into_values().flatten().collect();
    gone.sort_unstable();
    for is_alike in [shares_a_name, shares_a_backend] {
        for (new, paired) in wanted.iter().zip(&mut paired).filter(|(_, paired)| paired.is_none()) {
            *paired = gone.iter().position(|&at| is_alike(&running[at], new)).map(|found| gone.remove(found));
        }
    }
    (
        paired.into_iter().map(|at| Some(&running[at?])).collect(),
        gone.into_iter().map(|at| &running[at]).collect(),
    )
}

fn shares_a_name<S: Rules>(one: &RoutePlan<S>, other: &RoutePlan<S>) -> bool {
    one.settings.server_names().iter().any(|name| other.settings.server_names().contains(name))
}

pub(super) fn shares_a_backend<S: Rules>(one: &RoutePlan<S>, other: &RoutePlan<S>) -> bool {
    let others = other.settings.destinations();
    one.settings.destinations().iter().any(|backend| others.contains(backend))
}

/// `new`, but with the settings of `old` that it must not lose, and their keys.
fn keep_guards<S: Rules>(old: &RoutePlan<S>, new: &RoutePlan<S>, doubt: Doubt) -> (RoutePlan<S>, Vec<Key>) {
    let differs = |key: &Key| {
        let mut copy = new.settings.clone();
        copy.copy(key, &old.settings);
        copy != new.settings
    };
    if new.settings == old.settings {
        return (new.clone(), Vec::new());
    }
    let keys: Vec<_> = if doubt == Doubt::CutShort && old.settings.is_guarded() {
        S::keys().into_iter().filter(differs).collect()
    } else {
        // A line is gone when the value now comes from further out, or from nowhere.
        let is_gone = |key: &Key| new.levels.get(key) < old.levels.get(key);
        let has_no_chain = new.settings.tls().cert.is_empty();
        let steering = STEERING.into_iter().chain(["cert", "key"].into_iter().filter(|_| has_no_chain));
        let is_replaced = |key: &Key| !is_gone(key) && REPLACEABLE.contains(key);
        let laxer = new.settings.laxer_than(&old.settings).into_iter();
        let laxer = laxer.filter(|key| is_gone(key) || doubt == Doubt::Moved && !is_replaced(key));
        laxer.chain(steering.filter(is_gone)).filter(differs).collect()
    };
    let mut route = new.clone();
    for &key in &keys {
        route.settings.copy(key, &old.settings);
        match old.levels.get(key) {
            Some(&level) => route.levels.insert(key, level),
            None => route.levels.remove(key),
        };
        if key == "alpn" {
            route.protocols.clone_from(&old.protocols);
        }
    }
    (route, keys)
}

/// A new value for one of these may shut out some peers while it admits others, so a moved listener takes it too.
const REPLACEABLE: [Key; 4] = ["client_ca", "allow", "crl", "ca"];

/// What a listener's routes have between them.
struct Guards {
    any_guard: bool,
    any_policy: bool,
}

impl Guards {
    fn of<S: Rules>(routes: &[RoutePlan<S>]) -> Self {
        Self {
            any_guard: routes.iter().any(|route| route.settings.is_guarded()),
            any_policy: routes
                .iter()
                .any(|route| S::default().laxer_than(&route.settings).contains(&"require")),
        }
    }

    fn are_missing_from<S: Rules>(&self, new: &RoutePlan<S>) -> bool {
        !new.settings.is_guarded()
            && (self.any_guard || self.any_policy && new.settings.tls().require.is_none())
    }
}

/// Whether a new route leaves out something that a running route to the same backend has.
fn opens_a_backend<S: Rules>(new: &RoutePlan<S>, running: &[RoutePlan<S>]) -> bool {
    let lacks = |old: &RoutePlan<S>| {
        new.settings.laxer_than(&old.settings).iter().any(|key| new.levels.get(key) < old.levels.get(key))
    };
    running.iter().any(|old| shares_a_backend(old, new) && lacks(old))
}

/// Whether any client of `old`, which is gone, would be taken by a laxer one of `routes`.
fn falls_to_a_laxer_route<S: Rules>(old: &RoutePlan<S>, routes: &[&RoutePlan<S>]) -> bool {
    let takes_a_client = |name: Option<&HostPattern>| {
        // As when a route is chosen: an exact name comes before a wildcard, and that before no name.
        let distance = |route: &RoutePlan<S>| {
            let names = route.settings.server_names();
            let covering = names.iter().filter(|own| name.is_some_and(|name| own.0.covers(&name.0)));
            covering.map(|own| u8::from(own.0.is_wildcard())).min().or(names.is_empty().then_some(2))
        };
        let furthest = routes
            .iter()
            .filter(|route| route.protocols.is_empty())
            .filter_map(|route| distance(route))
            .min();
        let may_take = |route: &&&RoutePlan<S>| {
            distance(route).is_some_and(|own| furthest.is_none_or(|limit| own <= limit))
        };
        routes.iter().filter(may_take).any(|route| !route.settings.laxer_than(&old.settings).is_empty())
    };
    match old.settings.server_names() {
        [] => takes_a_client(None),
        names => names.iter().map(Some).any(takes_a_client),
    }
}
