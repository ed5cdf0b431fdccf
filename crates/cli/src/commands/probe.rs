//! `kemward probe`: how quantum-safe other people's servers are.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::thread;

use clap::{Args, value_parser};
use kemward_pki::{Trust, files};
use kemward_probe::{Assessment, Options};
use kemward_proxy::config::{HostName, InvalidTarget, Target, Timeout};
use kemward_tls::Require;

use crate::ui::failure::{Failure, Result};
use crate::ui::message::word;
use crate::ui::progress;

#[derive(Args)]
#[command(after_help = "Examples:
  kemward probe localhost:8443
  kemward probe --targets hosts.txt --ca root.pem --require key-exchange --json")]
pub struct Probe {
    /// The servers; with no port, 443
    #[arg(value_name = "HOST:PORT", required_unless_present = "targets", value_parser = target)]
    servers: Vec<Target>,
    /// More servers, one on each line; # starts a comment, and - is standard input
    #[arg(long, value_name = "FILE")]
    targets: Option<PathBuf>,
    /// Count a chain as quantum-safe only if it leads to these roots [default: judge it as it is sent]
    #[arg(long, value_name = "FILE")]
    ca: Option<PathBuf>,
    /// The name to ask each server for [default: HOST]
    #[arg(long)]
    name: Option<HostName>,
    /// Also test whether a classical ticket is accepted for early data; this sends an empty line
    #[arg(long)]
    early_data: bool,
    /// Exit with status 1 unless every server meets this level: key-exchange or all
    #[arg(long, value_name = "LEVEL")]
    require: Option<Require>,
    /// Give up on each connection after this long
    #[arg(long, value_name = "SECONDS", default_value = "5")]
    timeout: Timeout,
    /// How many servers to probe at once; each gets one connection at a time
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u16).range(1..=512))]
    concurrency: u16,
    /// Print a line of JSON for each server
    #[arg(long)]
    json: bool,
}

impl Probe {
    pub fn run(mut self) -> Result {
        self.servers.extend(self.targets.as_deref().map(read_targets).transpose()?.into_iter().flatten());
        let mut options = Options::new(self.timeout.get());
        options.trust = self.ca.as_ref().map(Trust::load).transpose().map_err(Failure::of_proxy)?;
        (options.name, options.tests_early_data) =
            (self.name.as_ref().map(ToString::to_string), self.early_data);

        let (bar, mut short) = (progress::steps("Probing", self.servers.len() as u64), 0);
        let (mut waiting, mut printed) = (BTreeMap::new(), 0);
        self.probe_all(&options, |index, assessment| {
            bar.inc(1);
            short += usize::from(self.require.is_some_and(|level| !assessment.meets(level)));
            waiting.insert(index, assessment);
            while let Some(next) = waiting.remove(&printed) {
                let text = if self.json { serde_json::to_string(&next)? } else { next.to_string() };
                bar.suspend(|| writeln!(io::stdout(), "{text}"))?;
                printed += 1;
            }
            Ok(())
        })?;
        match self.require.filter(|_| short > 0) {
            Some(level) => {
                Err(Failure::new(format_args!("{short} of {printed} servers do not meet --require {level}")))
            }
            None => Ok(()),
        }
    }

    /// Hands each result to `take` as it comes, with its server's place in the list.
    fn probe_all(&self, options: &Options, mut take: impl FnMut(usize, Assessment) -> Result) -> Result {
        let (servers, next) = (&self.servers, &AtomicUsize::new(0));
        thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, servers.len().min(self.concurrency.into())) {
                thread::Builder::new().spawn_scoped(scope, move || {
                    let jobs = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    let mut jobs = jobs.map_while(|index| Some((index, servers.get(index)?)));
                    jobs.try_for_each(|(index, server)| {
                        sender.send((index, kemward_probe::probe(server.host(), server.port(), options))).ok()
                    })
                })?;
            }
            results.into_iter().try_for_each(|(index, assessment)| take(index, assessment))
        })
    }
}

/// Takes an address as people paste it, too.
fn target(text: &str) -> std::result::Result<Target, InvalidTarget> {
    let text = text.trim();
    let text = text.strip_prefix("https://").and_then(|rest| rest.split('/').next()).unwrap_or(text);
    text.parse().or_else(|_| format!("{text}:443").parse())
}

fn read_targets(path: &Path) -> Result<Vec<Target>> {
    let text = files::read_text(if path == Path::new("-") { Path::new("/dev/stdin") } else { path })?;
    let mut targets = Vec::new();
    for (number, line) in (1..).zip(text.lines()) {
        let entries = line
            .split('#')
            .next()
            .unwrap_or_default()
            .split(|letter: char| letter.is_whitespace() || ",;\"".contains(letter));
        let fault =
            |cause: &dyn Display| Failure::new(format_args!("{}, line {number}: {cause}", word(path)));
        match entries.filter(|entry| !entry.is_empty()).collect::<Vec<_>>()[..] {
            [] => {}
            [entry] => targets.push(target(entry).map_err(|error| fault(&error))?),
            // Each word of a remark is a valid host name, and would be probed.
            _ => return Err(fault(&"expected one server on a line").hint("put # before a remark")),
        }
    }
    if targets.is_empty() {
        return Err(Failure::new(format_args!("{} names no server", word(path))));
    }
    Ok(targets)
}
