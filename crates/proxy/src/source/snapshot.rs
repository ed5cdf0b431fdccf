//! One listener as it is loaded. Start-up, `--check` and a reload all make it here, with the same checks.

use std::mem;

use super::Load;
use super::bypass::Resolver;
use super::loader::{Attempt, InUse, Loader};
use crate::config::Result;
use crate::config::plan::{ListenerId, RoutePlan};
use crate::{Limits, Service};

/// It never changes. A reload makes another.
pub(crate) struct Snapshot<S> {
    pub id: ListenerId,
    pub routes: Vec<RoutePlan<S>>,
    pub service: Service,
    pub limits: Limits,
    pub in_use: InUse,
}

impl<S: Load> Snapshot<S> {
    /// Loads the files of `routes`. If their certificates do not fit, it makes do with those of `before`, so that a
    /// bad renewal holds up no CRL.
    pub(super) fn load(
        id: ListenerId,
        routes: &[RoutePlan<S>],
        before: &InUse,
        loader: &mut Loader,
    ) -> Result<Self> {
        routes.iter().try_for_each(|route| route.settings.check().map_err(|error| error.at(&route.place)))?;
        let mut attempt = |misfit| {
            let mut attempt = Attempt { misfit, ..Attempt::new(loader, before) };
            let service = S::load(id, routes, &mut attempt)?;
            let in_use = InUse { files: mem::take(&mut attempt.loader.files.used), ..attempt.now };
            let limits = routes.last().map(|route| route.settings.tls().limits()).unwrap_or_default();
            Ok(Self { id, routes: routes.to_vec(), service, limits, in_use })
        };
        attempt(None).or_else(|error: crate::config::Error| match before.credentials.is_empty() {
            true => Err(error),
            false => attempt(Some(error.to_string())).or(Err(error)),
        })
    }

    pub(super) fn check(self, resolver: &mut Resolver) -> Result<Self> {
        resolver.check_listener(&self.in_use.ways).map(|()| self)
    }

    /// Whether it was made of the same settings and the same contents, so that there is nothing to swap.
    pub(super) fn is_like(&self, other: &Self) -> bool {
        let is_same = |(own, other): (&RoutePlan<S>, &RoutePlan<S>)| {
            own.settings == other.settings && own.protocols == other.protocols
        };
        (&self.in_use.files, &self.in_use.faults) == (&other.in_use.files, &other.in_use.faults)
            && self.routes.len() == other.routes.len()
            && self.routes.iter().zip(&other.routes).all(is_same)
    }
}
