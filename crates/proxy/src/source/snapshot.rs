//! One listener as it is loaded. Start-up, `--check` and a reload all make it here, with the same checks.

use std::mem;

use super::Load;
use super::bypass::Resolver;
use super::loader::{Attempt, InUse, Loader};
use crate::config::plan::{ListenerId, RoutePlan};
use crate::config::{Error, Result};

/// A listener's settings and TLS configuration. It never changes; a reload makes a new one.
pub(crate) struct Snapshot<S: Load> {
    pub id: ListenerId,
    /// There is at least one.
    pub routes: Vec<RoutePlan<S>>,
    pub tls: S::Tls,
    pub in_use: InUse,
}

impl<S: Load> Snapshot<S> {
    /// Loads the files of `routes`. If their certificates do not fit, it keeps those of `before`, so that a
    /// bad renewal holds up no CRL.
    pub(super) fn load(
        id: ListenerId,
        routes: &[RoutePlan<S>],
        before: &InUse,
        loader: &mut Loader,
    ) -> Result<Self> {
        routes
            .iter()
            .try_for_each(|route| route.settings.check().map_err(|error| error.at(&route.location)))?;
        let mut attempt = |certificate_error| {
            let mut attempt = Attempt { certificate_error, ..Attempt::new(loader, before) };
            let tls = S::load(id, routes, &mut attempt)?;
            let in_use = InUse { files: mem::take(&mut attempt.loader.files.used), ..attempt.now };
            Ok(Self { id, routes: routes.to_vec(), tls, in_use })
        };
        attempt(None).or_else(|error: Error| match before.credentials.is_empty() {
            true => Err(error),
            false => attempt(Some(error.to_string())).or(Err(error)),
        })
    }

    pub(super) fn check(self, resolver: &mut Resolver) -> Result<Self> {
        resolver.check_listener(&self.in_use.accesses).map(|()| self)
    }

    /// Whether it was made of the same settings and the same contents, so that there is nothing to swap.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let is_same = |(own, other): (&RoutePlan<S>, &RoutePlan<S>)| {
            own.settings == other.settings && own.protocols == other.protocols
        };
        (&self.in_use.files, &self.in_use.errors) == (&other.in_use.files, &other.in_use.errors)
            && self.routes.len() == other.routes.len()
            && self.routes.iter().zip(&other.routes).all(is_same)
    }
}
