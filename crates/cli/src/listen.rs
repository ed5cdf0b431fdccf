//! What `serve` and `tunnel` share: binding, logging and running until a signal.

use std::fs::File;
use std::io::ErrorKind;
use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::thread;

use clap::{Args, value_parser};
use kemward_proxy::{Limits, Listener, Log, Service, Watch};

use crate::failure::{Failure, Result};
use crate::message::{say, word};

#[derive(Args)]
#[command(next_help_heading = "Running")]
pub struct RunFlags {
    /// How many threads serve connections [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,
    /// Append a line of JSON to FILE for each handshake and each fault
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Print no line for each connection
    #[arg(long)]
    quiet: bool,
    /// Load everything, report and exit
    #[arg(long)]
    pub check: bool,
}

impl RunFlags {
    /// Serves until SIGINT or SIGTERM. `greeting` makes the text that follows "listening on ADDRESS".
    pub fn run(
        &self,
        address: SocketAddr,
        service: Service,
        limits: Limits,
        watches: Vec<Watch>,
        greeting: impl FnOnce(SocketAddr) -> String,
    ) -> Result {
        let open = |path: &PathBuf| {
            (File::options().append(true).create(true).open(path))
                .map_err(|error| Failure::new(format_args!("cannot open the log {}: {error}", word(path))))
        };
        let log_file = self.log.as_ref().map(open).transpose()?;
        if self.check {
            say("The configuration is valid.");
            return Ok(());
        }

        let asked = self.workers.and_then(|workers| NonZeroUsize::new(workers.into()));
        let workers = asked.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let listener = Listener::bind(address, workers).map_err(|error| {
            Failure::new(format_args!("cannot listen on {address}: {error}")).hint(match error.kind() {
                ErrorKind::AddrInUse => {
                    "stop the program that has this port, or choose another with --listen"
                }
                ErrorKind::PermissionDenied => {
                    "a port below 1024 needs privileges: choose another with --listen"
                }
                _ => "--listen needs an address of this machine, such as 127.0.0.1:8443 or 0.0.0.0:8443",
            })
        })?;
        let address = listener.address();
        let running = (Log::new(log_file, self.quiet).and_then(|log| listener.start(service, limits, log)))
            .map_err(|error| {
            Failure::new(format_args!("cannot start {workers} workers: {error}")).hint("try fewer --workers")
        })?;
        let running = running.watching(watches)?;
        say(format_args!("listening on {address} {}", greeting(address)));
        running.until_signal();
        Ok(())
    }
}

/// Of a name's addresses, an IPv4 one is taken first, as most clients of `localhost` reach it.
pub fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    (text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6)))
        .ok_or("expected an address and a port, such as 127.0.0.1:8443, 0.0.0.0:443 or [::]:443")
}
