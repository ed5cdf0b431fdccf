//! The flags that hold for a whole `serve` or `tunnel` process.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener, ToSocketAddrs};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::thread;
use std::time::Duration;

use clap::{Args, value_parser};
use kemward_proxy::{LogFile, Options};
use rustix::fs::{Access, access};

use crate::failure::{Failure, Result};
use crate::flags::seconds;
use crate::message::word;

#[derive(Args, Clone, PartialEq)]
#[command(next_help_heading = "Running")]
pub struct RunFlags {
    /// A TOML file whose keys are these flags, for several listeners and routes; flags win over it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// Load everything, report and exit
    #[arg(long)]
    pub check: bool,
    /// How many threads serve connections [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(1..=1024))]
    workers: Option<u16>,
    /// Append a line of JSON to FILE for each handshake and each fault
    #[arg(long, value_name = "FILE")]
    log: Option<PathBuf>,
    /// Print no line for each connection
    #[arg(long)]
    pub quiet: bool,
    /// Serve /healthz, /readyz and /metrics here, over plain HTTP
    #[arg(long, value_name = "ADDR", value_parser = address)]
    pub admin: Option<SocketAddr>,
    /// Make newcomers wait while this many connections are open [default: as descriptors allow]
    #[arg(long, value_name = "N")]
    max_connections: Option<NonZeroUsize>,
    /// Drop the oldest unfinished handshake when there are this many [default: 4096]
    #[arg(long, value_name = "N")]
    max_handshakes: Option<NonZeroUsize>,
    /// After SIGTERM or SIGINT, give open connections this long to end
    #[arg(long, value_name = "SECONDS", default_value = "20", value_parser = seconds_or_none)]
    pub drain_timeout: Duration,
}

impl RunFlags {
    pub fn workers(&self) -> NonZeroUsize {
        let asked = self.workers.and_then(|workers| NonZeroUsize::new(workers.into()));
        asked.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN)
    }

    /// `--check` creates none: one that root made could not be opened by the service's user.
    pub fn open_log(&self) -> Result<Option<LogFile>> {
        let Some(path) = &self.log else { return Ok(None) };
        let opened = if self.check && !path.exists() {
            let folder = Path::new(".").join(path.parent().unwrap_or(path));
            access(folder.join("."), Access::WRITE_OK).map(|()| None).map_err(io::Error::from)
        } else {
            LogFile::open(path).map(Some)
        };
        opened.map_err(|error| Failure::new(format_args!("cannot open the log {}: {error}", word(path))))
    }

    /// Binds `--admin`.
    pub fn options(&self) -> Result<Options> {
        let mut options = Options::default();
        let bind =
            |address| TcpListener::bind(address).map_err(|error| cannot_listen("--admin", address, &error));
        options.admin = self.admin.map(bind).transpose()?;
        options.max_connections = self.max_connections.map(NonZeroUsize::get);
        options.max_handshakes = self.max_handshakes.map(NonZeroUsize::get);
        Ok(options)
    }
}

pub fn cannot_listen(flag: &str, address: SocketAddr, error: &io::Error) -> Failure {
    Failure::new(format_args!("cannot listen on {address}: {error}")).hint(match error.kind() {
        ErrorKind::AddrInUse => format!("stop the program that has this port, or choose another with {flag}"),
        ErrorKind::PermissionDenied => {
            format!("a port below 1024 needs privileges: choose another with {flag}")
        }
        _ => format!("{flag} needs an address of this machine, such as 127.0.0.1:8443 or 0.0.0.0:8443"),
    })
}

/// Of a name's addresses, an IPv4 one is taken first, as most clients of `localhost` reach it.
pub fn address(text: &str) -> std::result::Result<SocketAddr, &'static str> {
    (text.to_socket_addrs().ok().and_then(|found| found.min_by_key(SocketAddr::is_ipv6)))
        .ok_or("expected an address and a port, such as 127.0.0.1:8443, 0.0.0.0:443 or [::]:443")
}

fn seconds_or_none(text: &str) -> std::result::Result<Duration, &'static str> {
    if text == "0" { Ok(Duration::ZERO) } else { seconds(text) }
}
