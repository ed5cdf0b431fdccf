//! `kemward probe`: how quantum-safe other people's servers are.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::{Duration, Instant};

use clap::{Args, value_parser};
use kemward_pki::{Credential, Trust, files};
use kemward_probe::{Assessment, Cbom, Csv, Options, StartTls};
use kemward_proxy::config::{HostName, Target, Timeout};
use kemward_proxy::free_descriptors;
use kemward_tls::Require;

use super::inspect::ExportFlags;
use crate::args::passphrase::PassphraseFlags;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, word};
use crate::ui::progress;

/// How long a result waits for those before it in the list.
const ORDER_WAIT: Duration = Duration::from_secs(30);
/// The same, once [`BACKLOG`] results are waiting.
const BACKLOG_WAIT: Duration = Duration::from_secs(2);
const BACKLOG: usize = 16;
const TICK: Duration = Duration::from_millis(250);
/// With no terminal for a bar, a line tells of each so many servers.
const PROGRESS_STEP: usize = 100;
/// A probe has one connection at a time, but the resolver may ask three name servers, and read a file.
const DESCRIPTORS_PER_PROBE: usize = 4;

#[derive(Args)]
#[command(after_help = "Examples:
  kemward probe localhost:8443
  kemward probe postgres://db.example smtp://mail.example:587
  kemward probe --targets hosts.txt --ca root.pem --enforces key-exchange --json")]
pub struct Probe {
    /// The servers, or URLs such as postgres://HOST; with no port, 443 or that of the protocol
    #[arg(value_name = "HOST:PORT", required_unless_present = "targets", value_parser = server)]
    servers: Vec<Server>,
    /// More servers, one on each line; # starts a comment, and - is standard input
    #[arg(long, value_name = "FILE")]
    targets: Option<PathBuf>,
    /// A chain counts only if it validates against the roots in this file or folder [default: the system's]
    #[arg(long, value_name = "PATH")]
    ca: Option<PathBuf>,
    /// The name to ask each server for [default: HOST]
    #[arg(long)]
    name: Option<HostName>,
    /// Speak this before TLS: postgres, mysql, smtp, imap, pop3 or ldap
    #[arg(long, value_name = "PROTOCOL")]
    starttls: Option<StartTls>,
    /// A client certificate chain or PKCS#12 file, for servers that ask for one (mTLS)
    #[arg(long, value_name = "FILE")]
    cert: Option<PathBuf>,
    /// Its private key [default: in the --cert file]
    #[arg(long, value_name = "FILE", requires = "cert")]
    key: Option<PathBuf>,
    #[command(flatten)]
    passphrase: PassphraseFlags,
    /// Also test whether a classical ticket is accepted for early data; this sends an empty line
    #[arg(long)]
    early_data: bool,
    /// Exit with status 1 unless every server meets this level: key-exchange or all
    #[arg(long, value_name = "LEVEL")]
    require: Option<Require>,
    /// Exit with status 1 unless every server also turns down all that is below this level: key-exchange or all
    #[arg(long, value_name = "LEVEL")]
    enforces: Option<Require>,
    /// Give up on each connection after this long
    #[arg(long, value_name = "SECONDS", default_value = "5")]
    timeout: Timeout,
    /// How many servers to probe at once; each gets one connection at a time
    #[arg(long, value_name = "N", default_value_t = 16, value_parser = value_parser!(u16).range(1..=512))]
    concurrency: u16,
    /// Print a line of JSON for each server
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    export: ExportFlags,
}

impl Probe {
    pub fn run(mut self) -> Result {
        let inputs = [&self.targets, &self.ca, &self.cert, &self.key].into_iter().flatten();
        self.export.check(inputs.chain(self.passphrase.file()))?;
        self.servers.extend(self.targets.as_deref().map(read_targets).transpose()?.into_iter().flatten());
        let mut options = Options::new(self.timeout.get());
        options.trust = self.ca.as_ref().map(Trust::load).transpose().map_err(Failure::of_proxy)?;
        let load = |chain| Credential::load_with(chain, self.key.as_ref().unwrap_or(chain), &self.passphrase);
        options.credential = self.cert.as_ref().map(load).transpose()?;
        (options.name, options.tests_early_data) =
            (self.name.as_ref().map(ToString::to_string), self.early_data);

        let total = self.servers.len();
        let (bar, mut queue) = (progress::steps("Probing", total as u64), Queue::default());
        let (mut done, mut short, mut lax) = (0, 0, 0);
        let mut found = Vec::new();
        self.probe_all(&options, |result| {
            if let Some((index, assessment)) = result {
                done += 1;
                bar.inc(1);
                if bar.is_hidden() && done % PROGRESS_STEP == 0 {
                    say(format_args!("probed {done} of {total} servers"));
                }
                short += usize::from(self.require.is_some_and(|level| !assessment.meets(level)));
                lax += usize::from(self.enforces.is_some_and(|level| !assessment.enforces(level)));
                queue.waiting.insert(index, (Instant::now(), assessment));
            }
            while let Some(next) = queue.pop() {
                let text = if self.json { serde_json::to_string(&next)? } else { next.to_string() };
                bar.suspend(|| writeln!(io::stdout(), "{text}"))?;
                found.extend(self.export.paths().next().map(|_| next));
            }
            Ok(())
        })?;
        self.export.write(|| Cbom::of_servers(&found), || Csv::of_servers(&found))?;
        let gates = [(short, "meet --require", self.require), (lax, "pass --enforces", self.enforces)];
        let failed = gates.into_iter().filter(|(count, ..)| *count > 0).filter_map(|(count, gate, level)| {
            Some(format!("{count} of {total} servers do not {gate} {}", level?))
        });
        failed
            .reduce(|first, second| format!("{first}, and {second}"))
            .map_or(Ok(()), |text| Err(Failure::new(text)))
    }

    /// Hands each result to `take` as it comes, with its server's place in the list, and `None` while none comes.
    fn probe_all(
        &self,
        options: &Options,
        mut take: impl FnMut(Option<(usize, Assessment)>) -> Result,
    ) -> Result {
        let (servers, next, starttls) = (&self.servers, &AtomicUsize::new(0), self.starttls);
        let concurrency = (free_descriptors() / DESCRIPTORS_PER_PROBE).clamp(1, self.concurrency.into());
        thread::scope(|scope| {
            let (sender, results) = mpsc::channel();
            for sender in std::iter::repeat_n(sender, servers.len().min(concurrency)) {
                thread::Builder::new().spawn_scoped(scope, move || {
                    let jobs = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
                    let mut jobs = jobs.map_while(|index| Some((index, servers.get(index)?)));
                    jobs.try_for_each(|(index, server)| {
                        sender.send((index, server.probe(options, starttls))).ok()
                    })
                })?;
            }
            loop {
                match results.recv_timeout(TICK) {
                    Err(RecvTimeoutError::Disconnected) => return Ok(()),
                    result => take(result.ok())?,
                }
            }
        })
    }
}

/// Puts results back in the order of the list, but passes over a server that keeps the others waiting.
#[derive(Default)]
struct Queue {
    waiting: BTreeMap<usize, (Instant, Assessment)>,
    next: usize,
}

impl Queue {
    fn pop(&mut self) -> Option<Assessment> {
        let limit = if self.waiting.len() < BACKLOG { ORDER_WAIT } else { BACKLOG_WAIT };
        let first = self.waiting.first_entry()?;
        if *first.key() > self.next && first.get().0.elapsed() < limit {
            return None;
        }
        self.next = self.next.max(first.key() + 1);
        Some(first.remove().1)
    }
}

#[derive(Clone)]
struct Server {
    host: String,
    port: Option<u16>,
    /// What its URL says comes before TLS, which overrides `--starttls`.
    scheme: Option<Option<StartTls>>,
}

impl Server {
    fn probe(&self, options: &Options, starttls: Option<StartTls>) -> Assessment {
        let mut options = options.clone();
        options.starttls = self.scheme.unwrap_or(starttls);
        let port = self.port.or(options.starttls.map(StartTls::port)).unwrap_or(443);
        kemward_probe::probe(&self.host, port, &options)
    }
}

/// Takes an address as people paste it, too.
fn server(text: &str) -> std::result::Result<Server, String> {
    let (scheme, port, address) = match text.trim().split_once("://") {
        None => (None, None, text.trim()),
        Some((scheme, rest)) => {
            let (starttls, port) = match scheme.to_ascii_lowercase().as_str() {
                "https" => (None, None),
                "smtps" => (None, Some(465)),
                "ldaps" => (None, Some(636)),
                "imaps" => (None, Some(993)),
                "pop3s" => (None, Some(995)),
                "postgresql" => (Some(StartTls::Postgres), None),
                "mariadb" => (Some(StartTls::Mysql), None),
                other => {
                    let explain =
                        |known| format!("unknown scheme: {known}, https, smtps, imaps, pop3s or ldaps");
                    (Some(other.parse().map_err(explain)?), None)
                }
            };
            // A database's URL often holds a user and a password, which must reach no output.
            let authority = rest.split(['/', '?', '#']).next().unwrap_or(rest);
            (Some(starttls), port, authority.rsplit('@').next().unwrap_or(authority))
        }
    };
    let (target, port) = match address.parse::<Target>() {
        Ok(target) => (target.clone(), Some(target.port())),
        Err(_) => (format!("{address}:443").parse::<Target>().map_err(|error| error.to_string())?, port),
    };
    // A URL writes the percent sign before a zone as %25 (RFC 6874).
    let zone = target.zone().map(|zone| {
        zone.strip_prefix("25").filter(|rest| scheme.is_some() && !rest.is_empty()).unwrap_or(zone)
    });
    let host = zone.map_or_else(|| target.host().into(), |zone| format!("{}%{zone}", target.host()));
    Ok(Server { host, port, scheme })
}

fn read_targets(path: &Path) -> Result<Vec<Server>> {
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
            [entry] => targets.push(server(entry).map_err(|error| fault(&error))?),
            // Each word of a remark is a valid host name, and would be probed.
            _ => return Err(fault(&"expected one server on a line").hint("put # before a remark")),
        }
    }
    if targets.is_empty() {
        return Err(Failure::new(format_args!("{} names no server", word(path))));
    }
    Ok(targets)
}
