//! Compares a listener's routes in the file with those in use, and holds back what a half-written file could cause.
//!
//! A half-written file lacks lines, but has no wrong values. So a rule that becomes laxer because its line is
//! missing waits for SIGHUP, and a value that is written in the file applies at once.

use std::collections::{HashMap, HashSet, VecDeque};
use std::hash::Hash;

use crate::config::plan::{Level, RoutePlan, RouteState};
use crate::config::{HostPattern, Key, Rules, spelled};

/// These guard nothing by themselves, but without them a route takes other clients, or hands them to another
/// backend, or lets them write the PROXY header that its backend believes, or sends one that it cannot read.
const ROUTING_KEYS: [Key; 5] = ["server_name", "to", "proxy_protocol", "proxy_fields", "starttls"];

/// Why the routes in the file are not simply taken.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum HoldReason {
    /// The watcher found the file changed.
    MayBeHalfWritten,
    /// The watcher found the file changed, and this listener is its last, so more routes may be still to come.
    LastInFile,
    /// The new text is a prefix of the text in use. Guarded routes then do not change at all, since even
    /// a rule that is inherited in place of a lost one could cut their clients off.
    Truncated,
    /// The routes are meant for another address, so nothing may open up on the one that is still bound.
    Moved,
}

pub(super) struct Compared<S> {
    /// The routes to use.
    pub routes: Vec<RoutePlan<S>>,
    /// Those that are no longer used. One that returns is compared with its old self, and so is no new route.
    pub dropped: Vec<RoutePlan<S>>,
    /// What was held back, a phrase each.
    pub held: Vec<String>,
}

/// `running` may end in routes that an earlier call dropped.
pub(super) fn hold_back<S: Rules>(
    running: &[RoutePlan<S>],
    wanted: &[RoutePlan<S>],
    reason: HoldReason,
) -> Compared<S> {
    let (predecessors, gone) = pair(running, wanted);
    let is_live = |at: &usize| running[*at].state != RouteState::Dropped;
    // A listener's own table comes before its routes, though its default route comes after them.
    let last_table = wanted.iter().rposition(|new| !new.is_default).unwrap_or(0);
    let reached = predecessors.iter().flatten().filter(|&at| is_live(at) && !running[*at].is_default).max();
    let is_past_the_end = |at: &usize| is_live(at) && Some(at) > reached && !running[*at].is_default;
    let lacks_its_end = reason == HoldReason::Truncated
        || reason == HoldReason::LastInFile && gone.iter().any(is_past_the_end);

    let (mut routes, mut waiting, mut held, guards) =
        (Vec::new(), Vec::new(), Vec::new(), Guards::of(running));
    for (at, (new, old)) in wanted.iter().zip(&predecessors).enumerate() {
        let is_unfinished = lacks_its_end && (reason == HoldReason::Truncated || at == last_table);
        if let Some(old) = old.map(|at| &running[at]) {
            let keys = match is_unfinished && old.settings.is_guarded() {
                true => S::keys(),
                false => loosened(old, new, reason),
            };
            let (route, keys) = keep(keys, old, new);
            held.extend((!keys.is_empty()).then(|| format!("{} has lost {}", new.location, keys.join(", "))));
            routes.push(route);
        } else if is_unfinished || reason == HoldReason::Moved || guards.are_missing_from(new) {
            held.push(format!("{} is a new route that may lack a guard", new.location));
            waiting.push(new);
        } else {
            routes.push(new.clone());
        }
    }

    let others = RouteIndex::new(routes.iter().chain(waiting));
    let must_stay = |at: &usize| {
        let may_be_to_come = lacks_its_end && (reason == HoldReason::Truncated || is_past_the_end(at));
        let old = &running[*at];
        is_live(at)
            && (routes.is_empty() || may_be_to_come && old.settings.is_guarded() || others.loosens(old))
    };
    let (kept, dropped): (Vec<_>, Vec<_>) = gone.iter().copied().partition(must_stay);
    held.extend(kept.iter().map(|&at| format!("the route that was at {} is gone", running[at].location)));
    let copies = |indices: Vec<usize>, state| {
        indices.into_iter().map(move |at| RoutePlan { state, ..running[at].clone() })
    };
    // Of equally close routes the first is chosen, so those that are kept go before the default.
    let at = routes.iter().position(|route| route.is_default).unwrap_or(routes.len());
    routes.splice(at..at, copies(kept, RouteState::Held));
    Compared { routes, dropped: copies(dropped, RouteState::Dropped).collect(), held }
}

/// The running route that each wanted one continues, and those that none does, by their indices.
///
/// A route is known by the clients that it takes. If those have changed, it is known by a name or by its backend.
fn pair<S: Rules>(running: &[RoutePlan<S>], wanted: &[RoutePlan<S>]) -> (Vec<Option<usize>>, Vec<usize>) {
    let mut pairs = Pairs { running, wanted, found: vec![None; wanted.len()], taken: HashSet::new() };
    pairs.by(|route| {
        vec![(route.is_default, route.settings.server_names().to_vec(), route.protocols.clone())]
    });
    pairs.by(|route| route.settings.server_names().to_vec());
    pairs.by(backends);
    let gone = (0..running.len()).filter(|at| !pairs.taken.contains(at)).collect();
    (pairs.found, gone)
}

struct Pairs<'a, S> {
    running: &'a [RoutePlan<S>],
    wanted: &'a [RoutePlan<S>],
    found: Vec<Option<usize>>,
    taken: HashSet<usize>,
}

impl<S> Pairs<'_, S> {
    /// Pairs the routes that are still unpaired and have a mark in common, in the order of the file.
    fn by<Mark: Eq + Hash>(&mut self, marks: impl Fn(&RoutePlan<S>) -> Vec<Mark>) {
        let mut index = HashMap::<Mark, VecDeque<usize>>::new();
        for (at, old) in self.running.iter().enumerate().filter(|(at, _)| !self.taken.contains(at)) {
            marks(old).into_iter().for_each(|mark| index.entry(mark).or_default().push_back(at));
        }
        for (new, found) in self.wanted.iter().zip(&mut self.found).filter(|(_, found)| found.is_none()) {
            *found = marks(new).iter().find_map(|mark| {
                let queue = index.get_mut(mark)?;
                std::iter::from_fn(|| queue.pop_front()).find(|&at| self.taken.insert(at))
            });
        }
    }
}

pub(super) fn backends<S: Rules>(route: &RoutePlan<S>) -> Vec<String> {
    route.settings.destinations().iter().map(ToString::to_string).collect()
}

/// A line is gone when the value now comes from further out, or from nowhere.
fn is_gone<S>(key: Key, old: &RoutePlan<S>, new: &RoutePlan<S>) -> bool {
    new.levels.get(key) < old.levels.get(key)
}

/// The route's waiver, if it comes from further out than its own table, where a line to undo it may be still to come.
fn inherited_waiver<S: Rules>(route: &RoutePlan<S>) -> Option<Key> {
    let own = route.levels.values().filter(|level| **level != Level::CommandLine).max();
    route.settings.waiver().filter(|key| route.levels.get(key) < own)
}

/// The settings of `old` that `new` must not change yet.
fn loosened<S: Rules>(old: &RoutePlan<S>, new: &RoutePlan<S>, reason: HoldReason) -> Vec<Key> {
    // A value that shuts some peers out while it admits others is a revocation too, so a moved listener takes it.
    let only_loosens =
        |key| reason == HoldReason::Moved && !old.settings.laxer_than(&new.settings).contains(&key);
    let mut keys = new.settings.laxer_than(&old.settings);
    keys.retain(|&key| is_gone(key, old, new) || only_loosens(key) || inherited_waiver(new) == Some(key));
    keys.extend(
        ROUTING_KEYS.into_iter().filter(|&key| is_gone(key, old, new) || reason == HoldReason::Moved),
    );
    keys.extend(["cert", "key"].into_iter().filter(|_| new.settings.tls().cert.is_empty()));
    keys
}

/// `new` with these settings of `old`, and the names of those in which the two differed.
fn keep<S: Rules>(keys: Vec<Key>, old: &RoutePlan<S>, new: &RoutePlan<S>) -> (RoutePlan<S>, Vec<String>) {
    let (mut route, mut kept) = (new.clone(), Vec::new());
    for key in keys.into_iter().filter(|_| new.settings != old.settings) {
        let before = route.settings.clone();
        route.settings.copy(key, &old.settings);
        if route.settings != before {
            kept.push(format!("`{}`", spelled(key)));
            route.levels.remove(key);
            route.levels.extend(old.levels.get_key_value(key));
        }
        if key == "alpn" {
            route.protocols.clone_from(&old.protocols);
        }
    }
    if !kept.is_empty()
        && backends(&route) == backends(old)
        && route.settings.laxer_than(&old.settings).is_empty()
    {
        route.state = RouteState::Held;
    }
    (route, kept)
}

/// A summary of the guards on all of a listener's routes.
struct Guards<'a, S> {
    any_guard: bool,
    any_policy: bool,
    /// For each backend, one route for each set of lines.
    by_backend: HashMap<String, Vec<&'a RoutePlan<S>>>,
}

impl<'a, S: Rules> Guards<'a, S> {
    fn of(routes: &'a [RoutePlan<S>]) -> Self {
        let (mut by_backend, mut seen, usual) = (HashMap::<_, Vec<_>>::new(), HashSet::new(), S::default());
        for route in routes {
            for backend in
                backends(route).into_iter().filter(|backend| seen.insert((backend.clone(), &route.levels)))
            {
                by_backend.entry(backend).or_default().push(route);
            }
        }
        Self {
            any_guard: routes.iter().any(|route| route.settings.is_guarded()),
            any_policy: routes.iter().any(|route| usual.laxer_than(&route.settings).contains(&"require")),
            by_backend,
        }
    }

    /// Whether a new route is unguarded among guarded ones, or leaves out a rule of another route to its backend.
    fn are_missing_from(&self, new: &RoutePlan<S>) -> bool {
        let has_more = |old: &&RoutePlan<S>| {
            new.settings.laxer_than(&old.settings).iter().any(|key| is_gone(key, old, new))
        };
        let lacks_policy = self.any_policy && new.settings.tls().require.is_none();
        !new.settings.is_guarded() && (self.any_guard || lacks_policy)
            || self.any_guard && inherited_waiver(new).is_some()
            || backends(new).iter().filter_map(|backend| self.by_backend.get(backend)).flatten().any(has_more)
    }
}

/// Routes in the order in which SNI chooses among them: an exact name, then a wildcard, then no name.
struct RouteIndex<'a, S> {
    exact: HashMap<&'a HostPattern, Vec<&'a RoutePlan<S>>>,
    wildcards: Vec<(&'a HostPattern, &'a RoutePlan<S>)>,
    nameless: Vec<&'a RoutePlan<S>>,
}

impl<'a, S: Rules> RouteIndex<'a, S> {
    fn new(routes: impl Iterator<Item = &'a RoutePlan<S>>) -> Self {
        let mut choice = Self { exact: HashMap::new(), wildcards: Vec::new(), nameless: Vec::new() };
        for route in routes {
            choice.nameless.extend(route.settings.server_names().is_empty().then_some(route));
            for name in route.settings.server_names() {
                match name.0.is_wildcard() {
                    true => choice.wildcards.push((name, route)),
                    false => choice.exact.entry(name).or_default().push(route),
                }
            }
        }
        choice
    }

    /// Whether a laxer route would take any client of `old`, which is gone.
    fn loosens(&self, old: &RoutePlan<S>) -> bool {
        let names = old.settings.server_names();
        let loosens_for = |name: Option<&HostPattern>| {
            let exact = name.and_then(|name| self.exact.get(name)).cloned().unwrap_or_default();
            let covering =
                self.wildcards.iter().filter(|(own, _)| name.is_some_and(|name| own.0.covers(&name.0)));
            let ranks = [exact, covering.map(|(_, route)| *route).collect(), self.nameless.clone()];
            // A route with an `alpn` of its own leaves some clients to the next rank.
            let last = ranks
                .iter()
                .position(|rank| rank.iter().any(|route| route.protocols.is_empty()))
                .unwrap_or(2);
            ranks[..=last].iter().flatten().any(|route| !route.settings.laxer_than(&old.settings).is_empty())
        };
        if names.is_empty() { loosens_for(None) } else { names.iter().map(Some).any(loosens_for) }
    }
}
