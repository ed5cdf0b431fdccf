//! All of a process's listeners, and how each is loaded again when a file changes.

use std::collections::BTreeSet;
use std::mem;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use kemward_net::qkd::Pool;
use kemward_pki::files;

use super::bypass::Resolver;
use super::cache::{FileCache, FileErrors, Trigger};
use super::compare::{self, Compared, HoldReason};
use super::loader::{InUse, Loader};
use super::{Load, Snapshot, Source};
use crate::config::plan::{ListenerPlan, Plan, RoutePlan};
use crate::config::{Config, Process, Result, file};

/// A load that failed is retried, since an error can pass by itself, as when a certificate was not yet valid.
const POLLS_BETWEEN_RETRIES: u32 = 6;
const MAX_CAUSES_SHOWN: usize = 5;

pub(crate) struct Loaded<S: Load> {
    /// The process's settings at the start, which no reload changes.
    pub process: Process,
    pub snapshots: Vec<Snapshot<S>>,
    source: Source<S>,
    loader: Loader,
    resolver: Resolver,
    config_file: FileCache<Arc<ParsedFile<S>>>,
    /// The last text of the file that was not truncated.
    baseline_text: String,
    /// For each listener, the routes that those in a changed file are compared with.
    baseline_routes: Vec<Vec<RoutePlan<S>>>,
    errors: FileErrors,
    polls: u32,
}

#[derive(PartialEq)]
pub(crate) enum Purpose {
    Serve,
    /// `--check` also describes what it loads, and creates no key log.
    Check,
}

struct ParsedFile<S> {
    text: String,
    plan: Plan<S>,
}

/// What becomes of the cached files and state that a round did not ask for.
#[derive(PartialEq)]
enum Unused {
    Forget,
    /// A listener that failed to load has not asked for all that it still uses.
    Keep,
}

/// What a reload did.
pub(crate) struct Reloaded {
    /// The listeners that have a new snapshot, by their index.
    pub swapped: Vec<usize>,
    /// Each file to report in the log, with the reason if it is not wholly in use.
    pub changes: Vec<(PathBuf, Option<String>)>,
}

impl<S: Load> Loaded<S> {
    /// Loads everything for the first time. Unlike a reload, it fails if any listener does.
    pub fn new(mut source: Source<S>, purpose: Purpose) -> Result<Self> {
        let mut loaded = Self {
            process: Process::default(),
            snapshots: Vec::new(),
            loader: Loader {
                prompt: source.prompt.take(),
                is_check: purpose == Purpose::Check,
                ..Loader::default()
            },
            source,
            resolver: Resolver::default(),
            config_file: FileCache::default(),
            baseline_text: String::new(),
            baseline_routes: Vec::new(),
            errors: FileErrors::new(),
            polls: 0,
        };
        let parsed = loaded.read()?;
        parsed.plan.error.clone().map_or(Ok(()), Err)?;
        for listener in &parsed.plan.listeners {
            listener.routes.as_ref().map_err(Clone::clone)?;
        }
        if parsed.plan.process.renew == Some(true) {
            loaded.loader.to_be_renewed = super::enrolled::prepare(&parsed.plan, loaded.loader.is_check)?;
        }
        for ListenerPlan { id, routes } in &parsed.plan.listeners {
            let routes = routes.clone()?;
            let snapshot = Snapshot::load(*id, &routes, &InUse::default(), &mut loaded.loader)?;
            loaded.snapshots.push(snapshot.check(&mut loaded.resolver)?);
            loaded.baseline_routes.push(routes);
        }
        (loaded.process, loaded.baseline_text) = (parsed.plan.process.clone(), parsed.text.clone());
        loaded.finish_round(Unused::Forget);
        loaded.errors.values().for_each(|error| tracing::warn!("{error}"));
        Ok(loaded)
    }

    /// Whether anything in the files is not in use.
    pub fn differs_from_files(&self) -> bool {
        !self.errors.is_empty()
    }

    pub fn qkd_pools(&self) -> Vec<Pool> {
        self.loader.qkd_pools.values().map(|(pool, _)| pool.clone()).collect()
    }

    /// Has the next reload read `chain` and its key, which this process has written, without waiting for them to hold still.
    pub fn take_as_whole(&mut self, chain: &Path) {
        let pairs = self.snapshots.iter().flat_map(|snapshot| snapshot.in_use.credentials.keys());
        for (chain, key) in pairs.filter(|(path, _)| path == chain) {
            [chain, key].into_iter().for_each(|path| self.loader.files.watch.take_as_whole(path));
        }
    }

    /// Each `--crl URL`, with when it last gave good lists.
    pub fn crl_fetches(&self) -> impl Iterator<Item = (&PathBuf, Option<SystemTime>)> {
        self.loader.crl_feeds.values().map(|feed| (&feed.url, feed.fetched()))
    }

    /// Looks at the files, and loads the listeners again if there is a reason to.
    pub fn reload(&mut self, trigger: Trigger) -> Option<Reloaded> {
        self.polls = self.polls.wrapping_add(1);
        let retries = self.differs_from_files() && self.polls.is_multiple_of(POLLS_BETWEEN_RETRIES);
        let is_asked = trigger == Trigger::Operator;
        let fetched = self.loader.crl_feeds.values().filter(|feed| feed.take_news()).count();
        if !self.loader.files.watch.poll(is_asked) && fetched == 0 && !is_asked && !retries {
            return None;
        }
        (self.loader.files.trigger, self.loader.files.round) = (trigger, self.loader.files.round + 1);
        if is_asked {
            self.resolver = Resolver::default();
        }
        // The file was good once, so the cache has a reading of it.
        let parsed = self.read().ok()?;
        let is_confirmed = self.source.file.as_ref().is_none_or(|path| self.loader.files.is_confirmed(path));
        let missing =
            self.baseline_text.strip_prefix(&parsed.text).filter(|rest| !is_confirmed && !rest.is_empty());
        let reason = (!is_confirmed)
            .then_some(missing.map_or(HoldReason::MayBeHalfWritten, |_| HoldReason::Truncated));
        // A number that is cut in two still parses, so nothing in such a file is believed.
        let is_cut_in_a_line =
            missing.is_some_and(|rest| !rest.starts_with('\n') && !parsed.text.ends_with('\n'));
        let listeners = if is_cut_in_a_line { &[] } else { &parsed.plan.listeners[..] };
        if missing.is_none() {
            self.baseline_text.clone_from(&parsed.text);
        }

        let (mut causes, mut swapped, mut unused) =
            (self.needs_a_restart(&parsed.plan), Vec::new(), Unused::Forget);
        causes.extend(
            is_cut_in_a_line.then(|| "the file stops in the middle of a line, so it waits for SIGHUP".into()),
        );
        for index in 0..self.snapshots.len() {
            match self.reload_listener(index, listeners, reason, &mut causes) {
                Ok(snapshot) => {
                    swapped.extend((!snapshot.is_like(&self.snapshots[index])).then_some(index));
                    self.snapshots[index] = snapshot;
                }
                Err(error) => {
                    let files = &mut self.loader.files;
                    let own = files
                        .changed
                        .iter()
                        .filter(|path| self.snapshots[index].in_use.files.contains_key(*path));
                    files.errors.extend(own.map(|path| (path.clone(), error.to_string())));
                    causes.push(error.to_string());
                    unused = Unused::Keep;
                }
            }
        }
        if !causes.is_empty() {
            let name = self.source.file.clone().unwrap_or_else(|| "the flags".into());
            self.loader.files.errors.entry(name).or_insert_with(|| list(&causes, ". "));
        }
        Some(Reloaded { swapped, changes: self.finish_round(unused) })
    }

    fn read(&mut self) -> Result<Arc<ParsedFile<S>>> {
        let Source { config, file, .. } = &self.source;
        let Some(path) = file else {
            let plan = Plan::new(config, &Config::default(), "");
            return Ok(Arc::new(ParsedFile { text: String::new(), plan }));
        };
        self.config_file.load(&mut self.loader.files, &[path], || {
            files::warn_if_anyone_can_write(path);
            let text = files::read_text(path)?;
            let plan = Plan::new(&file::parse(path, &text)?, config, &path.display().to_string());
            Ok(Arc::new(ParsedFile { text, plan }))
        })
    }

    /// Tries the routes that the file asks for, and then those in use, which still take up new certificates and CRLs.
    fn reload_listener(
        &mut self,
        index: usize,
        listeners: &[ListenerPlan<S>],
        reason: Option<HoldReason>,
        causes: &mut Vec<String>,
    ) -> Result<Snapshot<S>> {
        let (running, baseline) = (&self.snapshots[index], &self.baseline_routes[index]);
        let wanted = match listeners.iter().position(|listener| listener.id == running.id) {
            Some(at) if at + 1 == listeners.len() && reason == Some(HoldReason::MayBeHalfWritten) => {
                Some((&listeners[at], Some(HoldReason::LastInFile)))
            }
            Some(at) => Some((&listeners[at], reason)),
            None if reason == Some(HoldReason::Truncated) => None,
            None => self.successor(index, listeners).map(|listener| (listener, Some(HoldReason::Moved))),
        };
        if let Some((ListenerPlan { routes: Ok(routes), .. }, reason)) = wanted {
            let Compared { routes, dropped, held } = match reason {
                Some(reason) => compare::hold_back(baseline, routes, reason),
                None => Compared { routes: routes.clone(), dropped: Vec::new(), held: Vec::new() },
            };
            if !held.is_empty() && reason != Some(HoldReason::Moved) {
                let held = list(&held, "; ");
                causes.push(format!("{held}. The file may be half-written, so this waits for SIGHUP"));
            }
            let loaded = Snapshot::load(running.id, &routes, &running.in_use, &mut self.loader);
            match loaded.and_then(|snapshot| snapshot.check(&mut self.resolver)) {
                Ok(snapshot) => {
                    self.baseline_routes[index] = [routes, dropped].concat();
                    return Ok(snapshot);
                }
                Err(error) => causes.push(error.to_string()),
            }
        }
        Snapshot::load(running.id, &running.routes, &running.in_use, &mut self.loader)
    }

    /// Finds a running listener at its new address in the file: by a backend, or else by its position and roots.
    fn successor<'a>(&self, index: usize, listeners: &'a [ListenerPlan<S>]) -> Option<&'a ListenerPlan<S>> {
        let running = &self.snapshots[index].routes;
        let backends: BTreeSet<_> = running.iter().flat_map(compare::backends).collect();
        let any_route = |listener: &ListenerPlan<S>, test: &dyn Fn(&RoutePlan<S>) -> bool| {
            !self.is_bound(listener) && listener.routes.iter().flatten().any(test)
        };
        let has_a_backend =
            |new: &RoutePlan<S>| compare::backends(new).iter().any(|backend| backends.contains(backend));
        let guarded = running.iter().find(|old| old.settings.is_guarded());
        let has_the_roots = |new: &RoutePlan<S>| {
            guarded.is_some_and(|old| {
                !new.settings.laxer_than(&old.settings).iter().any(|key| key.ends_with("ca"))
            })
        };
        (listeners.iter().find(|listener| any_route(listener, &has_a_backend)))
            .or(listeners.get(index).filter(|listener| any_route(listener, &has_the_roots)))
    }

    fn is_bound(&self, listener: &ListenerPlan<S>) -> bool {
        self.snapshots.iter().any(|snapshot| snapshot.id == listener.id)
    }

    /// Lists the file's errors, and those of its changes that only a restart can apply.
    fn needs_a_restart(&self, plan: &Plan<S>) -> Vec<String> {
        let errors = plan.listeners.iter().filter_map(|listener| listener.routes.as_ref().err());
        let mut causes: Vec<_> = errors.chain(&plan.error).map(ToString::to_string).collect();
        if plan.listeners.len() != self.snapshots.len()
            || !plan.listeners.iter().all(|listener| self.is_bound(listener))
        {
            causes.push(
                "adding, moving or removing a listener, or a new socket-mode, takes a restart; until then the old addresses are served".into(),
            );
        }
        if plan.process != self.process {
            causes.push(
                "workers, log, quiet, renew, admin, shutdown-delay, drain-timeout and the max- limits change only at a restart"
                    .into(),
            );
        }
        causes
    }

    /// Lists each file that was read again, or whose error has appeared, changed or gone.
    fn finish_round(&mut self, unused: Unused) -> Vec<(PathBuf, Option<String>)> {
        let in_use = || self.snapshots.iter().map(|snapshot| &snapshot.in_use);
        self.resolver.warn(in_use().flat_map(|in_use| &in_use.accesses), &mut self.loader.notices);
        self.loader.passphrases.clear();
        if unused == Unused::Forget {
            self.loader.forget_unused();
        }
        let mut errors: FileErrors = in_use().flat_map(|in_use| in_use.errors.clone()).collect();
        errors.append(&mut self.loader.files.errors);
        let before = mem::replace(&mut self.errors, errors);
        let mut files: BTreeSet<_> = mem::take(&mut self.loader.files.changed);
        let differs = |file: &&PathBuf| before.get(*file) != self.errors.get(*file);
        files.extend(before.keys().chain(self.errors.keys()).filter(differs).cloned());
        files.into_iter().map(|file| (file.clone(), self.errors.get(&file).cloned())).collect()
    }
}

fn list(causes: &[String], separator: &str) -> String {
    let told = causes[..causes.len().min(MAX_CAUSES_SHOWN)].join(separator);
    match causes.len().saturating_sub(MAX_CAUSES_SHOWN) {
        0 => told,
        more => format!("{told}{separator}and {more} more"),
    }
}
