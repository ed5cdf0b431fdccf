//! `kemward report`: what the logs say about a migration.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use clap::Args;
use kemward_pki::files;
use kemward_probe::{Cbom, Csv};
use kemward_probe::{GroupBy, Since};
use kemward_proxy::config::IpNet;
use kemward_tls::Require;

use super::inspect::ExportFlags;
use crate::args::secrets;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, warn, word};
use crate::ui::progress;

#[derive(Args)]
#[command(after_help = "Example:
  kemward report /var/log/kemward/serve.log* --would-require key-exchange --html report.html")]
pub struct Report {
    /// Files that --log wrote, plain or gzip; - is standard input
    #[arg(value_name = "LOG", required = true)]
    logs: Vec<PathBuf>,
    /// Name each client that this level would refuse, and why: key-exchange or all
    #[arg(long, value_name = "LEVEL")]
    would_require: Option<Require>,
    /// Leave out what came earlier: a date, a time (UTC unless it has an offset), or a duration such as 36h or 7d
    #[arg(long, value_name = "TIME", allow_hyphen_values = true)]
    since: Option<Since>,
    /// Leave out the clients at this address or in this network, such as monitors and scanners
    #[arg(long, value_name = "NETWORK", value_parser = network, value_delimiter = ',')]
    exclude: Vec<IpNet>,
    /// Also answer for each listener or server-name (SNI)
    #[arg(long, value_name = "WHAT")]
    by: Option<GroupBy>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Also write a page with the answer and charts
    #[arg(long, value_name = "FILE")]
    html: Option<PathBuf>,
    #[command(flatten)]
    export: ExportFlags,
    /// List this many clients, and as many more that fail or would be refused; it bounds memory
    #[arg(long, value_name = "N", default_value_t = 10_000)]
    max_clients: usize,
}

impl Report {
    pub fn run(self) -> Result {
        if let Some(page) = &self.html {
            let is_log = |log: &PathBuf| {
                log.canonicalize().is_ok_and(|log| page.canonicalize().is_ok_and(|page| page == log))
            };
            if self.logs.iter().any(is_log) || secrets::is_key_file(page) {
                return Err(Failure::usage(format_args!(
                    "--html would replace {}, which is a log or a key",
                    word(page)
                )));
            }
        }
        self.export.check(self.logs.iter().chain(&self.html))?;
        let mut report = kemward_probe::Report::new(self.would_require, self.max_clients)
            .since(self.since)
            .excluding(self.exclude.clone())
            .by(self.by);
        for path in &self.logs {
            let unreadable = |error| Failure::new(format_args!("cannot read {}: {error}", word(path)));
            let (log, size) = open(path).map_err(unreadable)?;
            match report.read(progress::bytes(word(path), size).wrap_read(log)) {
                Err(error)
                    if matches!(error.kind(), io::ErrorKind::UnexpectedEof | io::ErrorKind::InvalidInput) =>
                {
                    warn(format_args!("{} is damaged, so only its start is counted: {error}", word(path)));
                }
                read => read.map_err(unreadable)?,
            }
        }
        if report.found_only_damage() {
            warn("no line is a handshake's; the JSON that --log writes is needed, not what serve prints");
        }
        if let Some(path) = &self.html {
            files::write_public(path, report.html().as_bytes())?;
            say(format_args!("Wrote {}.", word(path)));
        }
        self.export.write(|| Cbom::of_report(&report), || Csv::of_report(&report))?;
        let text = if self.json { format!("{}\n", report.json()) } else { report.to_string() };
        match io::stdout().write_all(text.as_bytes()) {
            // The answer comes first, so `| head` is a fair way to read it.
            Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(error.into()),
            _ => Ok(()),
        }
    }
}

fn network(text: &str) -> std::result::Result<IpNet, &'static str> {
    (text.trim().parse().or_else(|_| text.trim().parse::<IpAddr>().map(IpNet::from)))
        .map_err(|_| "expected an address or a network, such as 10.0.0.7 or 10.0.0.0/8")
}

fn open(path: &Path) -> io::Result<(Box<dyn Read>, Option<u64>)> {
    if path == Path::new("-") {
        return Ok((Box::new(io::stdin()), None));
    }
    let file = File::open(path)?;
    let size = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
    Ok((Box::new(file), size))
}
