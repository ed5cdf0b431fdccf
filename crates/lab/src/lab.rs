//! One run: its experiments in turn, its progress and its end.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};

use crate::network::{self, Host, Kind, Network, Shape};
use crate::results::{Machine, Outcome, Results};
use crate::{Experiment, Options, Progress, Result, output};

const TICK: Duration = Duration::from_millis(100);

/// What an experiment works with.
pub struct Lab<'a> {
    pub options: &'a Options,
    pub kind: Kind,
    /// How many of the planned steps are done. Other threads add to it.
    pub steps: Arc<AtomicUsize>,
    planned: Cell<usize>,
    report: &'a dyn Fn(f64),
}

impl Lab<'_> {
    pub fn pick<T>(&self, full: T, quick: T) -> T {
        if self.options.quick { quick } else { full }
    }

    pub fn samples(&self, full: usize, quick: usize) -> usize {
        self.options.samples.unwrap_or(self.pick(full, quick))
    }

    /// Milliseconds each way.
    pub fn delays(&self, full: &[f64], quick: &[f64]) -> Vec<f64> {
        if self.options.delays.is_empty() {
            self.pick(full, quick).into()
        } else {
            self.options.delays.clone()
        }
    }

    pub fn megabits(&self) -> f64 {
        self.options.rate.unwrap_or(1000.0)
    }

    pub fn network(&self, delay_ms: f64, loss_percent: f64) -> Result<Network> {
        let delay = Duration::try_from_secs_f64(delay_ms / 1e3)?;
        Network::new(
            self.kind,
            Shape { delay, loss: loss_percent / 100.0, rate: self.megabits() * 1e6, seed: self.options.seed },
        )
    }

    pub fn plan(&self, steps: usize) {
        self.planned.set(steps.max(1));
    }

    pub fn step(&self) -> Result {
        self.steps.fetch_add(1, Ordering::Relaxed);
        self.tick()
    }

    /// Shows progress, and fails once the run has been told to stop.
    pub fn tick(&self) -> Result {
        (self.report)((self.steps.load(Ordering::Relaxed) as f64 / self.planned.get() as f64).min(1.0));
        if self.options.stop.load(Ordering::Relaxed) { Err("it was interrupted".into()) } else { Ok(()) }
    }

    /// Runs `work` on one side of a network.
    pub fn on<T: Send + 'static>(
        &self,
        host: &Host,
        work: impl Future<Output = Result<T>> + Send + 'static,
    ) -> Result<T> {
        let (sender, result) = mpsc::channel();
        host.spawn(async move { sender.send(work.await).is_ok() });
        loop {
            match result.recv_timeout(TICK) {
                Err(RecvTimeoutError::Timeout) => self.tick()?,
                result => return self.tick().and(result?),
            }
        }
    }
}

/// Runs the experiments, and saves the results after each. One that fails is recorded as such, and the rest go on.
pub fn run(options: &Options, progress: &dyn Fn(Progress<'_>)) -> Result {
    let is_chosen =
        |experiment: &Experiment| options.experiments.is_empty() || options.experiments.contains(experiment);
    let chosen: Vec<_> = Experiment::all().filter(is_chosen).collect();
    let mut results = Results::new(options, Machine::this());
    output::prepare(&options.out)?;
    kemward_tls::warm_up();

    let mut kind = Kind::Relay;
    if chosen.iter().any(|experiment| experiment.uses_network()) {
        let link = network::check(options)?;
        progress(Progress::Note(&link.description));
        (kind, results.link) = (link.kind, Some(link));
    }
    let weight = |experiment: &Experiment| if options.quick { 1.0 } else { experiment.usual_seconds() };
    let (total, mut before, mut failures) = (chosen.iter().map(weight).sum::<f64>(), 0.0, Vec::new());
    for experiment in chosen {
        let report = move |part: f64| {
            progress(Progress::Running { experiment, done: (before + part * weight(&experiment)) / total })
        };
        let (lab, start) = (
            Lab { options, kind, steps: Arc::default(), planned: Cell::new(1), report: &report },
            Instant::now(),
        );
        let outcome = lab.tick().and_then(|()| experiment.run(&lab)).unwrap_or_else(|error| {
            failures.push(format!("{experiment} did not finish: {error}"));
            Outcome::skipped(format!("It did not finish: {error}."))
        });
        if let Some(reason) = &outcome.skipped {
            progress(Progress::Note(&format!("{experiment}: {reason}")));
        }
        results.add(experiment, outcome, start.elapsed());
        output::save(&options.out, &results)?;
        if options.stop.load(Ordering::Relaxed) && !failures.is_empty() {
            break;
        }
        before += weight(&experiment);
    }
    if failures.is_empty() { Ok(()) } else { Err(failures.join("; ").into()) }
}
