//! Finds ways round a route's rules. A client chooses its route, so a backend is only as guarded as the laxest.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use kemward_pki::Trust;
use kemward_tls::{NamePattern, Require};

use super::loader::{Attempt, Notices};
use super::trust;
use crate::config::plan::{RoutePlan, Standing};
use crate::config::{Error, Result, Serve, allows_more, rank};
use crate::{Backend, BackendIdentity};

/// How long all the look-ups of one load may take, so that a dead resolver holds up no revocation.
const LOOKUP_TIME: Duration = Duration::from_secs(1);
const LOOKUP_THREADS: usize = 8;

/// One route, as a way to its backends.
pub(super) struct Way {
    place: String,
    backends: Vec<Backend>,
    roots: Option<Trust>,
    rules: Rules,
}

/// What makes two ways alike. Files count by their contents, however they are named.
#[derive(PartialEq, Eq, Hash)]
struct Rules {
    roots: Option<[u8; 32]>,
    allow: Vec<NamePattern>,
    crls: BTreeSet<std::result::Result<u64, PathBuf>>,
    require: u8,
    /// A route that is held back counts as one that does, or it would hold up the tightening of its neighbours.
    shares_backend: bool,
}

impl Way {
    pub fn new(plan: &RoutePlan<Serve>, attempt: &mut Attempt<'_>) -> Result<Self> {
        let serve = &plan.settings;
        let roots = serve.client_ca.as_ref().map(|path| trust::roots(Some(path), attempt)).transpose()?;
        let contents = |path: &PathBuf| attempt.loader.files.watch.due(path).map_err(|_| path.clone());
        let rules = Rules {
            roots: roots.as_ref().map(|roots| *roots.fingerprint()),
            allow: serve.allow.clone(),
            crls: serve.tls.crl.iter().map(contents).collect(),
            require: rank(serve.tls.require.unwrap_or(Require::None)),
            shares_backend: serve.shares_backend == Some(true) || plan.standing == Standing::Held,
        };
        Ok(Self { place: plan.place.clone(), backends: serve.to.clone(), roots, rules })
    }

    /// A guard of `other` that a client can skip by taking this way.
    fn skipped_guard(&self, other: &Self) -> Option<&'static str> {
        let is_within = |wide| self.roots.as_ref().is_some_and(|own| own.is_within(wide));
        if other.roots.as_ref().is_some_and(|roots| !is_within(roots)) {
            Some("client-ca")
        } else if allows_more(&self.rules.allow, &other.rules.allow, NamePattern::covers) {
            Some("allow")
        } else {
            (!other.rules.crls.is_subset(&self.rules.crls)).then_some("crl")
        }
    }

    fn skipped_rule(&self, other: &Self) -> Option<&'static str> {
        self.skipped_guard(other).or((self.rules.require < other.rules.require).then_some("require"))
    }
}

struct Bypass<'a> {
    backend: &'a Backend,
    lax: &'a Way,
    strict: &'a Way,
    skipped: &'static str,
}

/// The identities of the backends that have names, kept so that each is looked up once.
#[derive(Default)]
pub(super) struct Resolver(HashMap<String, Vec<BackendIdentity>>);

impl Resolver {
    /// Refuses a way round the guards of another route of the same listener.
    pub fn check_listener(&mut self, ways: &[Way]) -> Result {
        let found = self.find(&Vec::from_iter(ways), Way::skipped_guard);
        let Some(Bypass { backend, lax, strict, skipped }) = found.first() else { return Ok(()) };
        Err(Error::unguarded(format_args!(
            "a client can get round `{skipped}` here, since {} leads to {backend} without it",
            lax.place
        ))
        .at(&strict.place)
        .with_hint(format_args!(
            "give the two the same rules, or each its own `to`; if the backend tells their clients apart itself, \
             write `shares-backend = true` at {}",
            lax.place
        )))
    }

    /// Warns once for each backend that a lower `require`, or another listener, leads to.
    pub fn warn<'a>(&mut self, ways: impl Iterator<Item = &'a Way>, notices: &mut Notices) {
        for Bypass { backend, lax, strict, skipped } in self.find(&Vec::from_iter(ways), Way::skipped_rule) {
            notices.warn(format_args!(
                "{}: a client can get round `{skipped}` here, since {} leads to {backend} with laxer rules",
                strict.place, lax.place
            ));
        }
    }

    /// At most one for each backend.
    ///
    /// Of ways with different rules nearly all skip something, and the search ends at the first. So it is linear.
    fn find<'a>(
        &mut self,
        ways: &[&'a Way],
        skips: fn(&Way, &Way) -> Option<&'static str>,
    ) -> Vec<Bypass<'a>> {
        if ways.iter().all(|way| way.rules == ways[0].rules) {
            return Vec::new();
        }
        self.look_up(ways.iter().flat_map(|way| &way.backends));
        let (mut groups, mut index) = (Vec::<Vec<(&Way, &Backend)>>::new(), HashMap::new());
        let mut seen = HashSet::new();
        for (way, backend) in
            ways.iter().flat_map(|&way| way.backends.iter().map(move |backend| (way, backend)))
        {
            for identity in self.identities(backend) {
                let at = *index.entry(identity).or_insert(groups.len());
                groups.resize_with(groups.len().max(at + 1), Vec::new);
                groups[at].extend(seen.insert((at, &way.rules)).then_some((way, backend)));
            }
        }
        let in_group = |group: &Vec<(&'a Way, &'a Backend)>| {
            group.iter().filter(|(lax, _)| !lax.rules.shares_backend).find_map(|&(lax, backend)| {
                group.iter().find_map(|&(strict, _)| {
                    Some(Bypass { backend, lax, strict, skipped: skips(lax, strict)? })
                })
            })
        };
        let mut told = HashSet::new();
        let is_new = |bypass: &Bypass<'_>| {
            let identities = self.identities(bypass.backend);
            let is_new = !identities.iter().any(|identity| told.contains(identity));
            told.extend(identities);
            is_new
        };
        groups.iter().filter_map(in_group).filter(is_new).collect()
    }

    fn identities(&self, backend: &Backend) -> Vec<BackendIdentity> {
        self.0.get(&backend.to_string()).cloned().unwrap_or_else(|| backend.identities())
    }

    /// A name that gets no answer in time counts by its spelling alone.
    fn look_up<'a>(&mut self, backends: impl Iterator<Item = &'a Backend>) {
        let is_new = |backend: &&Backend| {
            let name = backend.to_string();
            backend.needs_lookup()
                && !self.0.contains_key(&name)
                && self.0.insert(name, backend.identities()).is_none()
        };
        let unknown: Vec<_> = backends.filter(is_new).cloned().collect();
        let ((sender, answers), deadline) = (mpsc::channel(), Instant::now() + LOOKUP_TIME);
        for share in unknown.chunks(unknown.len().div_ceil(LOOKUP_THREADS).max(1)).map(<[_]>::to_vec) {
            let sender = sender.clone();
            let ask = move || {
                share
                    .iter()
                    .all(|backend| sender.send((backend.to_string(), backend.resolved_identities())).is_ok())
            };
            drop(thread::Builder::new().name("lookup".into()).spawn(ask));
        }
        drop(sender);
        while let Ok((name, identities)) =
            answers.recv_timeout(deadline.saturating_duration_since(Instant::now()))
        {
            self.0.insert(name, identities);
        }
    }
}
