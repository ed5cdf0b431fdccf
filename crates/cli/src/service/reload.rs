//! Builds the listeners' services again when a file changes.

use std::mem;
use std::sync::Arc;

use kemward_proxy::{Current, Metrics, Reloaded};

use super::layers::Plan;
use super::{Listening, Name, RunFlags, Source, build, gauges, names};
use crate::failure::Result;
use crate::inputs::{Fingerprints, Inputs};

/// A failure may pass by itself, as when descriptors ran out or a certificate was not yet valid.
const CHECKS_BETWEEN_RETRIES: u32 = 6;

pub struct Reloader {
    source: Source,
    last_good: Plan,
    started_with: RunFlags,
    inputs: Inputs,
    listeners: Vec<(Name, Current)>,
    metrics: Arc<Metrics>,
    last_look: Fingerprints,
    checks: u32,
    failure: Option<String>,
    /// What the configuration asks for that takes a restart.
    left_undone: Option<&'static str>,
}

impl Reloader {
    pub(super) fn new(
        (source, last_good, started_with): (Source, Plan, RunFlags),
        inputs: Inputs,
        listeners: Vec<(Name, Current)>,
        metrics: Arc<Metrics>,
    ) -> Self {
        Self {
            source,
            last_good,
            started_with,
            inputs,
            listeners,
            metrics,
            last_look: Fingerprints::new(),
            checks: 0,
            failure: None,
            left_undone: None,
        }
    }

    pub fn check<Flags: Listening>(&mut self, is_forced: bool) -> Vec<Reloaded> {
        let found = self.inputs.look();
        let earlier = mem::replace(&mut self.last_look, found.clone());
        self.checks = self.checks.wrapping_add(1);
        let retries = (self.failure.is_some() || self.inputs.has_failures())
            && self.checks.is_multiple_of(CHECKS_BETWEEN_RETRIES);
        // Half of a file can be valid, and say less than the whole. So a change must hold still for two looks.
        if !is_forced && (found != earlier || !self.inputs.differ_from(&found) && !retries) {
            return Vec::new();
        }
        self.inputs.start_build(found, is_forced);
        let outcome = self.source.plan::<Flags>(&mut self.inputs).and_then(|plan| self.apply::<Flags>(plan));
        let failure = outcome.err().map(|failure| failure.message().to_owned());
        // A mistake in the configuration must not hold up a new certificate or CRL.
        let is_applied = failure.is_none() || self.apply::<Flags>(self.last_good.clone()).is_ok();
        if is_applied {
            self.inputs.forget_unused();
            gauges::show_expiries(&self.inputs, &self.metrics);
        }
        self.tell(failure, is_applied)
    }

    fn apply<Flags: Listening>(&mut self, mut plan: Plan) -> Result {
        let asked = names::<Flags>(&plan)?;
        let is_bound = |name: &Name| self.listeners.iter().any(|(bound, _)| bound == name);
        let is_same_set = asked.len() == self.listeners.len() && asked.iter().all(is_bound);
        // A listener that has left the file still serves, so its certificates and CRLs must stay current.
        let earlier = names::<Flags>(&self.last_good)?.into_iter().zip(&self.last_good);
        let left = earlier.filter(|(name, _)| is_bound(name) && !asked.contains(name));
        plan.extend(left.map(|(_, routes)| routes.clone()));
        let (running, built) = build::<Flags>(&plan, &mut self.inputs)?;
        self.left_undone = if !is_same_set {
            Some(
                "adding, moving or removing a listener takes a restart; until then the old ones go on, with their old settings",
            )
        } else if running != self.started_with {
            Some(
                "workers, log, quiet, admin, drain-timeout and the max- limits change only at a restart; the rest is in use",
            )
        } else {
            None
        };
        for (name, built) in built {
            if let Some((_, current)) = self.listeners.iter().find(|(bound, _)| *bound == name) {
                current.replace(built.service, built.limits);
            }
        }
        self.last_good = plan;
        Ok(())
    }

    /// A file that was read well is still not in use if the build failed.
    fn tell(&mut self, failure: Option<String>, is_applied: bool) -> Vec<Reloaded> {
        let mut news = mem::take(&mut self.inputs.news);
        let config = self.source.file.as_ref().map_or("the flags".into(), |path| path.display().to_string());
        let is_told = news.iter().any(|(file, _)| *file == config || !is_applied);
        if mem::replace(&mut self.failure, failure) != self.failure
            && !is_told
            && (self.failure.is_some() || news.is_empty())
        {
            news.push((config.clone(), Ok(())));
        }
        for (file, outcome) in &mut news {
            if let Some(failure) =
                self.failure.as_ref().filter(|_| outcome.is_ok() && (*file == config || !is_applied))
            {
                *outcome = Err(failure.clone());
            } else if let Some(undone) = self.left_undone.filter(|_| outcome.is_ok() && *file == config) {
                *outcome = Err(undone.into());
            }
        }
        news
    }
}
