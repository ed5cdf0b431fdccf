//! A running `serve` or `tunnel`, from its configuration to its end.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::SyncSender;
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};

use crate::config::{Error, Process, Result};
use crate::source::{Loaded, Role, Snapshot, Source};
use crate::{
    Backend, Current, Listener, Log, LogFile, Metrics, Options, Running, runtime::descriptors,
    runtime::watcher, telemetry::gauges,
};

const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const DRAIN_CHECK: Duration = Duration::from_millis(20);

/// A `serve` or `tunnel` at work, on threads of its own. It reloads its files when they change.
///
/// Dropping it resets its connections; [`Proxy::shut_down`] lets them end.
pub struct Proxy {
    running: Running,
    reloads: SyncSender<()>,
    listeners: Vec<Bound>,
    admin: Option<SocketAddr>,
    drain_timeout: Duration,
}

/// One listener of a [`Proxy`], as it started.
#[non_exhaustive]
pub struct Bound {
    /// With the port that the system chose for port 0.
    pub address: SocketAddr,
    /// The backends of each route, or a tunnel's server. A route with none shows the report page.
    pub routes: Vec<Vec<Backend>>,
    /// The file of the local CA's roots, if a route has no certificate of its own.
    pub local_roots: Option<PathBuf>,
}

impl Proxy {
    /// Loads everything, binds the listeners and serves. It raises the process's limit on descriptors.
    pub fn start<S: Role>(source: impl Into<Source<S>>) -> Result<Self> {
        descriptors::raise_limit();
        let loaded = Loaded::new(source.into(), false)?;
        let Process { workers, log, quiet, admin, max_connections, max_handshakes, drain_timeout } =
            loaded.process.clone();
        let log = log.as_deref().map(open_log).transpose()?;
        let bind =
            |address| TcpListener::bind(address).map_err(|error| cannot_listen("--admin", address, &error));
        let options = Options {
            admin: admin.map(bind).transpose()?,
            max_connections: max_connections.map(NonZeroUsize::get),
            max_handshakes: max_handshakes.map(NonZeroUsize::get),
        };
        let admin = options.admin.as_ref().map(TcpListener::local_addr).transpose().map_err(Error::system)?;

        let workers = workers.and_then(|count| NonZeroUsize::new(count.get() as usize));
        let workers = workers.or_else(|| thread::available_parallelism().ok()).unwrap_or(NonZeroUsize::MIN);
        let addresses: Vec<_> = loaded.snapshots.iter().map(|snapshot| snapshot.id.address).collect();
        let (mut listeners, mut bound) = (Vec::new(), Vec::new());
        for Snapshot { id, routes, service, limits, in_use } in &loaded.snapshots {
            let listener =
                Listener::bind(id.address, &addresses, workers, Current::new(service.clone(), *limits))
                    .map_err(|error| cannot_listen("--listen", id.address, &error))?;
            let routes = routes.iter().map(|route| route.settings.destinations()).collect();
            bound.push(Bound {
                address: listener.address(),
                routes,
                local_roots: in_use.local_roots.clone(),
            });
            listeners.push(listener);
        }

        let currents = listeners.iter().map(|listener| listener.current.clone()).collect();
        let start = || -> io::Result<_> {
            let mut log = Log::new(log, quiet == Some(true))?;
            if admin.is_some() {
                let metrics = Arc::new(Metrics::default());
                gauges::watch_pools(loaded.qkd_pools(), Arc::downgrade(&metrics))?;
                log = log.counting(metrics);
            }
            let running = Running::start(listeners, options, log)?;
            let reloads = watcher::spawn(loaded, currents, running.log())?;
            Ok((running, reloads))
        };
        let (running, reloads) = start().map_err(|error| {
            Error::system(format_args!("cannot start {workers} workers: {error}"))
                .with_hint("try fewer --workers")
        })?;
        Ok(Self {
            running,
            reloads,
            listeners: bound,
            admin,
            drain_timeout: drain_timeout.unwrap_or(DRAIN_TIMEOUT),
        })
    }

    /// Loads and checks everything as [`Proxy::start`] does, and says what it found. It binds nothing.
    pub fn check<S: Role>(source: impl Into<Source<S>>) -> Result {
        match Loaded::new(source.into(), true)?.process.log {
            // It creates no log: one that root made could not be opened by the service's user.
            Some(path) if !path.exists() => {
                let folder = Path::new(".").join(path.parent().unwrap_or(&path));
                access(folder.join("."), Access::WRITE_OK).map_err(|error| cannot_log(&path, &error.into()))
            }
            path => path.as_deref().map(open_log).transpose().map(drop),
        }
    }

    /// The listeners, in the order of the configuration.
    pub fn listeners(&self) -> &[Bound] {
        &self.listeners
    }

    /// Where health and metrics are served.
    pub fn admin(&self) -> Option<SocketAddr> {
        self.admin
    }

    /// Has every file read again, as SIGHUP does. Rules that loosen then apply too. It returns at once.
    pub fn reload(&self) {
        // If the channel is full, a reload is due already.
        let _ = self.reloads.try_send(());
    }

    /// Closes the ports, and waits for open connections until `drain-timeout`, or until `is_urgent` says so.
    pub fn shut_down(self, mut is_urgent: impl FnMut() -> bool) {
        let deadline = Instant::now() + self.drain_timeout;
        self.running.stop_accepting();
        while !self.running.is_drained() && Instant::now() < deadline && !is_urgent() {
            thread::sleep(DRAIN_CHECK);
        }
    }
}

fn open_log(path: &Path) -> Result<LogFile> {
    LogFile::open(path).map_err(|error| cannot_log(path, &error))
}

fn cannot_log(path: &Path, error: &io::Error) -> Error {
    Error::file(format_args!("cannot open the log {}: {error}", path.display()))
}

/// Explains why `address`, which `flag` gave, could not be bound.
pub fn cannot_listen(flag: &str, address: SocketAddr, error: &io::Error) -> Error {
    Error::system(format_args!("cannot listen on {address}: {error}")).with_hint(match error.kind() {
        io::ErrorKind::AddrInUse => {
            format!("stop the program that has this port, or choose another with {flag}")
        }
        io::ErrorKind::PermissionDenied => {
            format!("a port below 1024 needs privileges: choose another with {flag}")
        }
        _ => format!("{flag} needs an address of this machine, such as 127.0.0.1:8443 or 0.0.0.0:8443"),
    })
}
