//! Finds routes by which a client can bypass another route's rules. A client chooses its route, so a backend is only as guarded as the laxest.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use kemward_pki::Trust;
use kemward_tls::{NamePattern, Require};

use super::identity::Identity;
use super::loader::{Attempt, Notices};
use super::trust;
use crate::config::plan::{RoutePlan, RouteState};
use crate::config::{Backend, Error, Result, Serve, allows_more, rank};

/// How long all the look-ups of one load may take, so that a dead resolver holds up no revocation.
const LOOKUP_TIME: Duration = Duration::from_secs(1);
const LOOKUP_THREADS: usize = 8;

/// A route's backends, and the rules that guard them.
pub(super) struct RouteAccess {
    location: String,
    backends: Vec<Backend>,
    roots: Option<Trust>,
    rules: AccessRules,
}

/// Two routes with equal rules cannot bypass each other. Files count by their contents, however they are named.
#[derive(PartialEq, Eq, Hash)]
struct AccessRules {
    roots: Option<[u8; 32]>,
    is_client_optional: bool,
    allow: Vec<NamePattern>,
    crls: BTreeSet<std::result::Result<u64, PathBuf>>,
    require: u8,
    /// A route that a reload has held back counts as sharing, or it would keep other routes from becoming stricter.
    shares_backend: bool,
}

impl RouteAccess {
    pub fn new(plan: &RoutePlan<Serve>, attempt: &mut Attempt<'_>) -> Result<Self> {
        let serve = &plan.settings;
        let roots = serve.client_ca.as_ref().map(|path| trust::roots(Some(path), attempt)).transpose()?;
        let contents = |path: &PathBuf| attempt.loader.files.watch.due(path).map_err(|_| path.clone());
        let rules = AccessRules {
            roots: roots.as_ref().map(|roots| *roots.fingerprint()),
            is_client_optional: serve.is_client_optional(),
            allow: serve.allow.clone(),
            crls: serve.tls.crl.iter().map(contents).collect(),
            require: rank(serve.tls.require.unwrap_or(Require::None)),
            shares_backend: serve.shares_backend == Some(true) || plan.state == RouteState::Held,
        };
        Ok(Self { location: plan.location.clone(), backends: serve.to.clone(), roots, rules })
    }

    /// A guard of `other` that a client can skip by taking this route.
    fn skipped_guard(&self, other: &Self) -> Option<&'static str> {
        let is_within = |wide| self.roots.as_ref().is_some_and(|own| own.is_within(wide));
        let waives = self.rules.is_client_optional && !other.rules.is_client_optional;
        if other.roots.as_ref().is_some_and(|roots| waives || !is_within(roots)) {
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
    lax: &'a RouteAccess,
    strict: &'a RouteAccess,
    skipped: &'static str,
}

/// The identities of the backends that have names, kept so that each is looked up once.
#[derive(Default)]
pub(super) struct Resolver(HashMap<String, Vec<Identity>>);

impl Resolver {
    /// Refuses a route that bypasses the guards of another route of the same listener.
    pub fn check_listener(&mut self, accesses: &[RouteAccess]) -> Result {
        let found = self.find(&Vec::from_iter(accesses), RouteAccess::skipped_guard);
        let Some(Bypass { backend, lax, strict, skipped }) = found.first() else { return Ok(()) };
        Err(Error::unguarded(format_args!(
            "a client can get round `{skipped}` here, since {} leads to {backend} without it",
            lax.location
        ))
        .at(&strict.location)
        .with_hint(format_args!(
            "give the two the same rules, or each its own `to`; if the backend tells their clients apart itself, \
             write `shares-backend = true` at {}",
            lax.location
        )))
    }

    /// Warns once for each backend that a lower `require`, or another listener, leads to.
    pub fn warn<'a>(&mut self, accesses: impl Iterator<Item = &'a RouteAccess>, notices: &mut Notices) {
        for Bypass { backend, lax, strict, skipped } in
            self.find(&Vec::from_iter(accesses), RouteAccess::skipped_rule)
        {
            notices.warn(format_args!(
                "{}: a client can get round `{skipped}` here, since {} leads to {backend} with laxer rules",
                strict.location, lax.location
            ));
        }
    }

    /// Finds at most one bypass for each backend.
    ///
    /// Nearly every pair of routes with different rules is a bypass, and the search ends at the first, so it is linear.
    fn find<'a>(
        &mut self,
        accesses: &[&'a RouteAccess],
        skips: fn(&RouteAccess, &RouteAccess) -> Option<&'static str>,
    ) -> Vec<Bypass<'a>> {
        if accesses.iter().all(|access| access.rules == accesses[0].rules) {
            return Vec::new();
        }
        self.look_up(accesses.iter().flat_map(|access| &access.backends));
        let (mut groups, mut index) = (Vec::<Vec<(&RouteAccess, &Backend)>>::new(), HashMap::new());
        let mut seen = HashSet::new();
        for (access, backend) in
            accesses.iter().flat_map(|&access| access.backends.iter().map(move |backend| (access, backend)))
        {
            for identity in self.identities(backend) {
                let at = *index.entry(identity).or_insert(groups.len());
                groups.resize_with(groups.len().max(at + 1), Vec::new);
                groups[at].extend(seen.insert((at, &access.rules)).then_some((access, backend)));
            }
        }
        let in_group = |group: &Vec<(&'a RouteAccess, &'a Backend)>| {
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

    fn identities(&self, backend: &Backend) -> Vec<Identity> {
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
            let resolve = |backend: &Backend| (backend.to_string(), backend.resolved_identities());
            let ask = move || share.iter().map(resolve).try_for_each(|answer| sender.send(answer));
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
