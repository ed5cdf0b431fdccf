//! `--renew`. Each attempt has a thread of its own, so that a slow CA holds up no reload and no other CA.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use kemward_acme::client::Enrolment;

use crate::source::{Expiring, Load, Loaded};
use crate::telemetry::error::ConnectionError;
use crate::telemetry::event::Event;
use crate::telemetry::log::Log;

const MAX_AT_ONCE: usize = 16;
/// The wait after an attempt that could not run at all.
const AFTER_A_FAULT: Duration = Duration::from_secs(60);

/// The enrolled chains that are in use, by their path as it is configured.
#[derive(Default)]
pub(super) struct Renewals(BTreeMap<PathBuf, Renewal>);

struct Renewal {
    files: Enrolment,
    expires: SystemTime,
    next: SystemTime,
    due: Option<SystemTime>,
    failures: u32,
    attempt: Option<JoinHandle<Ended>>,
}

/// What an attempt came to. It can have both a new certificate and an error, from `--exec`.
pub(super) struct Ended {
    is_new: bool,
    error: Option<ConnectionError>,
    next: SystemTime,
    due: Option<SystemTime>,
}

impl Renewals {
    /// Takes the attempts that have ended, and has the next reload read their files.
    pub(super) fn collect<S: Load>(&mut self, loaded: &mut Loaded<S>) -> Vec<(PathBuf, Ended)> {
        let mut all = Vec::new();
        for (chain, renewal) in &mut self.0 {
            let Some(attempt) = renewal.attempt.take_if(|attempt| attempt.is_finished()) else { continue };
            let ended = attempt.join().unwrap_or_else(|_| Ended::fault("the attempt panicked"));
            (renewal.next, renewal.due) = (ended.next, ended.due.or(renewal.due));
            renewal.failures = if ended.error.is_some() { renewal.failures.saturating_add(1) } else { 0 };
            if ended.is_new {
                loaded.take_as_whole(chain);
            }
            all.push((chain.clone(), ended));
        }
        all
    }

    /// Logs what has `ended`, and starts the attempts whose time has come.
    pub(super) fn advance<S: Load>(
        &mut self,
        mut ended: Vec<(PathBuf, Ended)>,
        loaded: &Loaded<S>,
        log: &Log,
    ) {
        let now = SystemTime::now();
        self.follow(loaded, now);
        let running = self.0.values().filter(|renewal| renewal.attempt.is_some()).count();
        let mut ready: Vec<_> =
            self.0.iter_mut().filter(|(_, it)| it.attempt.is_none() && it.next <= now).collect();
        ready.sort_by_key(|(_, renewal)| renewal.next);
        for (chain, renewal) in ready.into_iter().take(MAX_AT_ONCE.saturating_sub(running)) {
            let (path, files, failures) = (chain.clone(), renewal.files.clone(), renewal.failures);
            match thread::Builder::new().name("renew".into()).spawn(move || attempt(&path, &files, failures))
            {
                Ok(attempt) => renewal.attempt = Some(attempt),
                Err(error) => {
                    renewal.next = now + AFTER_A_FAULT;
                    ended.push((chain.clone(), Ended::fault(&format!("cannot start a thread: {error}"))));
                }
            }
        }
        if let Some(metrics) = &log.metrics {
            metrics.update_renewals(self.0.iter().map(|(chain, it)| (chain.as_path(), it.failures, it.due)));
        }
        for (chain, Ended { is_new, error, .. }) in ended {
            let file = chain.display().to_string();
            for error in is_new.then_some(None).into_iter().chain(error.map(Some)) {
                log.record(&Event::renew(&file, error));
            }
        }
    }

    /// A reload can add chains, drop them, or load one that another process has renewed.
    fn follow<S: Load>(&mut self, loaded: &Loaded<S>, now: SystemTime) {
        let expiries = loaded.snapshots.iter().flat_map(|snapshot| &snapshot.in_use.expiries);
        let chains = expiries.filter(|((kind, _), _)| *kind == Expiring::Certificate);
        let in_use: BTreeMap<_, _> = chains.map(|((_, chain), expires)| (chain, *expires)).collect();
        self.0.retain(|chain, _| in_use.contains_key(chain));
        for (chain, expires) in in_use {
            if let Some(renewal) = self.0.get_mut(chain) {
                // The new certificate may be shorter than the wait that was planned for the old one.
                if std::mem::replace(&mut renewal.expires, expires) != expires {
                    renewal.next =
                        renewal.next.min(now + expires.duration_since(now).unwrap_or_default() / 10);
                }
            } else if let Some(files) = Enrolment::of_chain(chain) {
                let renewal = Renewal { files, expires, next: now, due: None, failures: 0, attempt: None };
                self.0.insert(chain.clone(), renewal);
            }
        }
    }
}

impl Ended {
    fn fault(reason: &str) -> Self {
        let error = Some(ConnectionError::new(format_args!("renewal failed: {reason}")));
        Self { is_new: false, error, next: SystemTime::now() + AFTER_A_FAULT, due: None }
    }
}

/// `failures` counts those in a row before this attempt.
fn attempt(chain: &Path, files: &Enrolment, failures: u32) -> Ended {
    let (report, error) = match files.renew() {
        Ok(report) => {
            let error = report.exec.clone().err().or(report.advice_error.clone());
            (Some(report), error)
        }
        Err(error) => (None, Some(error)),
    };
    let retry = error.as_ref().map(|error| files.retry_time(error, failures.saturating_add(1)));
    let next = retry.into_iter().chain(report.as_ref().map(|report| report.next_check)).min();
    let next = next.unwrap_or_else(SystemTime::now);
    let error = error.map(|error| {
        let (chain, time) = (chain.display(), humantime::format_rfc3339_seconds(next));
        ConnectionError::hinted(
            format_args!("renewal of {chain}: {error}; the next try is at {time}"),
            error.hint(),
        )
    });
    Ended { is_new: report.as_ref().is_some_and(|it| it.is_new), error, next, due: report.map(|it| it.due) }
}
