//! All of a process's listeners, and how each is loaded again when a file changes.

use std::collections::BTreeSet;
use std::mem;
use std::path::PathBuf;
use std::sync::Arc;

use kemward_net::qkd::Pool;
use kemward_pki::files;

use super::bypass::Resolver;
use super::cache::{Faults, FileCache, Trigger};
use super::compare::{self, Compared, Doubt};
use super::loader::{InUse, Loader};
use super::{Load, Snapshot, Source};
use crate::config::plan::{ListenerPlan, Plan, RoutePlan};
use crate::config::{Config, Process, Result, file};

/// A fault may pass by itself, as when a certificate was not yet valid.
const LOOKS_BETWEEN_RETRIES: u32 = 6;
const MOST_CAUSES_TOLD: usize = 5;

pub(crate) struct Loaded<S> {
    /// As at the start.
    pub process: Process,
    pub snapshots: Vec<Snapshot<S>>,
    source: Source<S>,
    loader: Loader,
    resolver: Resolver,
    config_file: FileCache<Arc<Reading<S>>>,
    /// What a changed file is compared with: the last text that was not cut short, and each listener's routes.
    baseline: (String, Vec<Vec<RoutePlan<S>>>),
    faults: Faults,
    looks: u32,
}

struct Reading<S> {
    text: String,
    plan: Plan<S>,
}

/// What a reload did.
#[derive(Default)]
pub(crate) struct Reloaded {
    /// The listeners that have a new snapshot, by their index.
    pub swapped: Vec<usize>,
    /// Each file that there is news of, with why it is not wholly in use.
    pub news: Vec<(PathBuf, Option<String>)>,
}

impl<S: Load> Loaded<S> {
    /// Any fault is an error here. With `is_check`, it also describes what it loads.
    pub fn new(mut source: Source<S>, is_check: bool) -> Result<Self> {
        let mut loaded = Self {
            process: Process::default(),
            snapshots: Vec::new(),
            loader: Loader { prompt: source.prompt.take(), is_check, ..Loader::default() },
            source,
            resolver: Resolver::default(),
            config_file: FileCache::default(),
            baseline: Default::default(),
            faults: Faults::new(),
            looks: 0,
        };
        let reading = loaded.read()?;
        reading.plan.mistake.clone().map_or(Ok(()), Err)?;
        reading
            .plan
            .listeners
            .iter()
            .try_for_each(|listener| listener.routes.as_ref().map(drop).map_err(Clone::clone))?;
        for ListenerPlan { id, routes } in &reading.plan.listeners {
            let routes = routes.clone()?;
            let snapshot = Snapshot::load(*id, &routes, &InUse::default(), &mut loaded.loader)?;
            loaded.snapshots.push(snapshot.check(&mut loaded.resolver)?);
            loaded.baseline.1.push(routes);
        }
        (loaded.process, loaded.baseline.0) = (reading.plan.process.clone(), reading.text.clone());
        for (_, fault) in loaded.finish_round(true).news {
            fault.inspect(|fault| tracing::warn!("{fault}"));
        }
        Ok(loaded)
    }

    /// Whether anything in the files is not in use.
    pub fn differs_from_files(&self) -> bool {
        !self.faults.is_empty()
    }

    pub fn qkd_pools(&self) -> Vec<Pool> {
        self.loader.qkd_pools.values().map(|(pool, _)| pool.clone()).collect()
    }

    /// Looks at the files, and loads the listeners again if there is a reason to.
    pub fn reload(&mut self, trigger: Trigger) -> Option<Reloaded> {
        self.looks = self.looks.wrapping_add(1);
        let retries = self.differs_from_files() && self.looks.is_multiple_of(LOOKS_BETWEEN_RETRIES);
        let is_asked = trigger == Trigger::Operator;
        if !self.loader.files.watch.look(is_asked) && !is_asked && !retries {
            return None;
        }
        (self.loader.files.trigger, self.loader.files.round) = (trigger, self.loader.files.round + 1);
        if is_asked {
            self.resolver = Resolver::default();
        }
        // The file was good once, so the cache has a reading of it.
        let reading = self.read().ok()?;
        let is_vouched_for =
            self.source.file.as_ref().is_none_or(|path| self.loader.files.is_vouched_for(path));
        let missing =
            self.baseline.0.strip_prefix(&reading.text).filter(|rest| !is_vouched_for && !rest.is_empty());
        let doubt = (!is_vouched_for).then_some(missing.map_or(Doubt::MayBeHalfWritten, |_| Doubt::CutShort));
        // Half a number is still a number.
        let is_cut_in_a_line =
            missing.is_some_and(|rest| !rest.starts_with('\n') && !reading.text.ends_with('\n'));
        let listeners = if is_cut_in_a_line { &[] } else { &reading.plan.listeners[..] };
        if missing.is_none() {
            self.baseline.0.clone_from(&reading.text);
        }

        let (mut causes, mut swapped, mut all_loaded) =
            (self.needs_a_restart(&reading.plan), Vec::new(), true);
        causes.extend(
            is_cut_in_a_line.then(|| "the file stops in the middle of a line, so it waits for SIGHUP".into()),
        );
        for index in 0..self.snapshots.len() {
            match self.reload_listener(index, listeners, doubt, &mut causes) {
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
                    files.faults.extend(own.map(|path| (path.clone(), error.to_string())));
                    causes.push(error.to_string());
                    all_loaded = false;
                }
            }
        }
        if !causes.is_empty() {
            let name = self.source.file.clone().unwrap_or_else(|| "the flags".into());
            self.loader.files.faults.entry(name).or_insert_with(|| list(&causes, ". "));
        }
        Some(Reloaded { swapped, ..self.finish_round(all_loaded) })
    }

    fn read(&mut self) -> Result<Arc<Reading<S>>> {
        let Source { config, file, .. } = &self.source;
        let Some(path) = file else {
            return Ok(Arc::new(Reading {
                text: String::new(),
                plan: Plan::new(config, &Config::default(), ""),
            }));
        };
        self.config_file.load(&mut self.loader.files, &[path], || {
            files::warn_if_anyone_can_write(path);
            let text = files::read_text(path)?;
            let plan = Plan::new(&file::parse(path, &text)?, config, &path.display().to_string());
            Ok(Arc::new(Reading { text, plan }))
        })
    }

    /// Tries the routes that the file asks for, and then those in use, which still take up new certificates and CRLs.
    fn reload_listener(
        &mut self,
        index: usize,
        listeners: &[ListenerPlan<S>],
        doubt: Option<Doubt>,
        causes: &mut Vec<String>,
    ) -> Result<Snapshot<S>> {
        let (running, baseline) = (&self.snapshots[index], &self.baseline.1[index]);
        let wanted = match listeners.iter().position(|listener| listener.id == running.id) {
            Some(at) if at + 1 == listeners.len() && doubt == Some(Doubt::MayBeHalfWritten) => {
                Some((&listeners[at], Some(Doubt::EndsHere)))
            }
            Some(at) => Some((&listeners[at], doubt)),
            None if doubt == Some(Doubt::CutShort) => None,
            None => self.successor(index, listeners).map(|listener| (listener, Some(Doubt::Moved))),
        };
        if let Some((ListenerPlan { routes: Ok(routes), .. }, doubt)) = wanted {
            let Compared { routes, dropped, held } = match doubt {
                Some(doubt) => compare::hold_back(baseline, routes, doubt),
                None => Compared { routes: routes.clone(), dropped: Vec::new(), held: Vec::new() },
            };
            if !held.is_empty() && doubt != Some(Doubt::Moved) {
                let held = list(&held, "; ");
                causes.push(format!("{held}. The file may be half-written, so this waits for SIGHUP"));
            }
            let loaded = Snapshot::load(running.id, &routes, &running.in_use, &mut self.loader);
            match loaded.and_then(|snapshot| snapshot.check(&mut self.resolver)) {
                Ok(snapshot) => {
                    self.baseline.1[index] = [routes, dropped].concat();
                    return Ok(snapshot);
                }
                Err(error) => causes.push(error.to_string()),
            }
        }
        Snapshot::load(running.id, &running.routes, &running.in_use, &mut self.loader)
    }

    /// The listener that a running one has become by moving. It has one of its backends, or else its place and its roots.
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

    /// Also gives the mistakes in the file's listeners.
    fn needs_a_restart(&self, plan: &Plan<S>) -> Vec<String> {
        let mistakes = plan.listeners.iter().filter_map(|listener| listener.routes.as_ref().err());
        let mut causes: Vec<_> = mistakes.chain(&plan.mistake).map(ToString::to_string).collect();
        if plan.listeners.len() != self.snapshots.len()
            || !plan.listeners.iter().all(|listener| self.is_bound(listener))
        {
            causes.push(
                "adding, moving or removing a listener takes a restart; until then the old addresses are served".into(),
            );
        }
        if plan.process != self.process {
            causes.push(
                "workers, log, quiet, admin, drain-timeout and the max- limits change only at a restart"
                    .into(),
            );
        }
        causes
    }

    /// Tells of each file that was read again, or whose fault has come, changed or gone.
    fn finish_round(&mut self, all_loaded: bool) -> Reloaded {
        let in_use = || self.snapshots.iter().map(|snapshot| &snapshot.in_use);
        self.resolver.warn(in_use().flat_map(|in_use| &in_use.ways), &mut self.loader.notices);
        self.loader.passphrases.clear();
        // A listener that did not load has not asked for all that it still uses.
        if all_loaded {
            self.loader.forget_unused();
        }
        let mut faults: Faults = in_use().flat_map(|in_use| in_use.faults.clone()).collect();
        faults.append(&mut self.loader.files.faults);
        let before = mem::replace(&mut self.faults, faults);
        let mut files: BTreeSet<_> = mem::take(&mut self.loader.files.changed);
        files.extend(
            before
                .keys()
                .chain(self.faults.keys())
                .filter(|file| before.get(*file) != self.faults.get(*file))
                .cloned(),
        );
        let news = files.into_iter().map(|file| {
            let fault = self.faults.get(&file).cloned();
            (file, fault)
        });
        Reloaded { swapped: Vec::new(), news: news.collect() }
    }
}

fn list(causes: &[String], separator: &str) -> String {
    let told = causes[..causes.len().min(MOST_CAUSES_TOLD)].join(separator);
    match causes.len().saturating_sub(MOST_CAUSES_TOLD) {
        0 => told,
        more => format!("{told}{separator}and {more} more"),
    }
}
