//! What a run found. It serializes to results.json.

use std::fmt::Display;
use std::time::{Duration, SystemTime};
use std::{env, fs, thread};

use serde::Serialize;

use crate::network::LinkCheck;
use crate::published::{self, Published};
use crate::statistics::{Estimate, Statistic};
use crate::{Experiment, Options};

#[derive(Serialize)]
pub struct Results {
    version: u8,
    pub started: String,
    pub quick: bool,
    pub seed: u64,
    pub machine: Machine,
    pub link: Option<LinkCheck>,
    pub experiments: Vec<Finished>,
}

#[derive(Serialize)]
pub struct Machine {
    pub kemward: &'static str,
    pub optimized: bool,
    pub research: bool,
    pub fips: bool,
    pub cpu: String,
    pub cores: usize,
    pub memory: String,
    pub system: String,
}

#[derive(Serialize)]
pub struct Finished {
    pub name: &'static str,
    pub title: &'static str,
    pub seconds: f64,
    #[serde(flatten)]
    pub outcome: Outcome,
}

#[derive(Default, Serialize)]
pub struct Outcome {
    pub method: String,
    pub skipped: Option<String>,
    pub claims: Vec<Claim>,
    pub figures: Vec<Figure>,
}

/// Something that a paper says, and how it fares here.
#[derive(Serialize)]
pub struct Claim {
    pub source: &'static str,
    pub claim: &'static str,
    pub holds: bool,
    pub found: String,
}

#[derive(Clone, Default, PartialEq)]
pub enum Plot {
    #[default]
    None,
    /// A line for each case, over the columns that are numbers.
    Lines,
    /// A bar for each case, of one column, with a labelled mark on the axis.
    Bars(String, Option<(f64, &'static str)>),
    /// The distribution of each case's samples in one column.
    Distribution(String),
}

/// A table of cases by columns.
#[derive(Serialize)]
pub struct Figure {
    pub id: &'static str,
    pub title: String,
    pub unit: &'static str,
    pub columns: &'static str,
    pub note: &'static str,
    pub points: Vec<Point>,
    pub published: Vec<Published>,
    #[serde(skip)]
    pub plot: Plot,
    #[serde(skip)]
    statistic: Statistic,
}

#[derive(Serialize)]
pub struct Point {
    pub case: String,
    pub column: String,
    pub statistic: Statistic,
    #[serde(flatten)]
    pub estimate: Estimate,
    pub samples: Vec<f64>,
}

impl Results {
    pub fn new(options: &Options, machine: Machine) -> Self {
        let started =
            humantime::format_rfc3339_seconds(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string();
        Self {
            version: 1,
            started,
            quick: options.quick,
            seed: options.seed,
            machine,
            link: None,
            experiments: Vec::new(),
        }
    }

    pub fn add(&mut self, experiment: Experiment, mut outcome: Outcome, took: Duration) {
        outcome.figures.retain(|figure| !figure.points.is_empty());
        for figure in &mut outcome.figures {
            figure.published = published::beside(figure);
        }
        self.experiments.push(Finished {
            name: experiment.name(),
            title: experiment.title(),
            seconds: took.as_secs_f64(),
            outcome,
        });
    }
}

/// The value of `name` in one of /proc's files of fields.
pub fn proc_field(file: &str, name: &str) -> Option<String> {
    let text = fs::read_to_string(format!("/proc/{file}")).ok()?;
    text.lines()
        .filter_map(|line| line.split_once(':'))
        .find(|(key, _)| key.trim() == name)
        .map(|(_, value)| value.trim().into())
}

pub fn proc_kib(file: &str, name: &str) -> Option<f64> {
    proc_field(file, name)?.strip_suffix(" kB")?.parse().ok()
}

impl Machine {
    pub fn this() -> Self {
        let release = fs::read_to_string("/proc/sys/kernel/osrelease").unwrap_or_default();
        Self {
            kemward: env!("CARGO_PKG_VERSION"),
            optimized: !cfg!(debug_assertions),
            research: "Saber".parse::<kemward_crypto::Group>().is_ok(),
            fips: kemward_crypto::is_fips(),
            cpu: proc_field("cpuinfo", "model name").unwrap_or(env::consts::ARCH.into()),
            cores: thread::available_parallelism().map_or(1, usize::from),
            memory: proc_kib("meminfo", "MemTotal")
                .map_or("unknown".into(), |kib| format!("{:.0} GiB", kib / f64::from(1 << 20))),
            system: format!("{} {}", env::consts::OS, release.trim()),
        }
    }
}

impl Outcome {
    pub fn new(method: impl Display) -> Self {
        Self { method: method.to_string(), ..Self::default() }
    }

    pub fn skipped(reason: impl Display) -> Self {
        Self { skipped: Some(reason.to_string()), ..Self::default() }
    }

    /// `judge` says whether it holds and what was found, or nothing if this run lacks the cases.
    pub fn claim(
        &mut self,
        source: &'static str,
        claim: &'static str,
        judge: impl FnOnce() -> Option<(bool, String)>,
    ) {
        self.claims.extend(judge().map(|(holds, found)| Claim { source, claim, holds, found }));
    }
}

impl Figure {
    pub fn new(
        id: &'static str,
        title: impl Display,
        (unit, statistic): (&'static str, Statistic),
        columns: &'static str,
    ) -> Self {
        let (points, published, plot) = Default::default();
        Self { id, title: title.to_string(), unit, columns, note: "", points, published, plot, statistic }
    }

    pub fn noting(self, note: &'static str) -> Self {
        Self { note, ..self }
    }

    pub fn plotted(self, plot: Plot) -> Self {
        Self { plot, ..self }
    }

    pub fn add(&mut self, case: impl Display, column: impl Display, samples: Vec<f64>) {
        self.add_as(self.statistic, case, column, samples);
    }

    pub fn add_as(
        &mut self,
        statistic: Statistic,
        case: impl Display,
        column: impl Display,
        samples: Vec<f64>,
    ) {
        let (case, column) = (case.to_string(), column.to_string());
        self.points.extend(statistic.of(&samples).map(|estimate| Point {
            case,
            column,
            statistic,
            estimate,
            samples,
        }));
    }

    pub fn point(&self, case: &str, column: impl Display) -> Option<&Point> {
        let column = column.to_string();
        self.points.iter().find(|point| point.case == case && point.column == column)
    }

    pub fn value(&self, case: &str, column: impl Display) -> Option<f64> {
        Some(self.point(case, column)?.estimate.value)
    }
}
