//! A running `serve` or `tunnel`, from its configuration to its end.

mod descriptors;
mod watcher;
mod workers;

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{Access, access};
use tokio::sync::Semaphore;

use self::workers::Workers;
use crate::accept::pending::Pending;
use crate::accept::unix::{self, SocketFile};
use crate::accept::{Capacity, listener};
use crate::config::{Address, Backend, Error, Result, Serve, Tunnel};
use crate::handler::admin::Admin;
use crate::handler::{Handle, Listener};
use crate::source::{Loaded, Purpose, Source};
use crate::sync::Periodic;
use crate::telemetry::event::Event;
use crate::telemetry::log::Log;
use crate::telemetry::log_file::LogFile;

const DRAIN_TIMEOUT: Duration = Duration::from_secs(20);
const DRAIN_CHECK: Duration = Duration::from_millis(20);
const MAX_PENDING_HANDSHAKES: usize = 4096;

/// [`Serve`] or [`Tunnel`].
#[expect(private_bounds, reason = "no other crate can add a role")]
pub trait Role: Handle {}

impl Role for Serve {}

impl Role for Tunnel {}

/// A running `serve` or `tunnel`, on threads of its own. It reloads its files when they change.
///
/// Dropping it resets its connections, flushes its log and waits for its threads. [`Proxy::shut_down`] lets the
/// connections end first.
pub struct Proxy {
    // The threads come first, so that they have ended when the log is dropped with `admin`.
    workers: Workers,
    _socket_files: Vec<SocketFile>,
    reloads: Periodic,
    _pool_status: Option<Periodic>,
    admin: Arc<Admin>,
    admin_address: Option<SocketAddr>,
    listeners: Vec<Bound>,
    drain_timeout: Duration,
}

/// One listener of a [`Proxy`], as it started.
#[non_exhaustive]
pub struct Bound {
    /// With the port that the system chose for port 0.
    pub address: Address,
    /// The backends of each route, or a tunnel's server. A route with none shows the report page.
    pub routes: Vec<Vec<Backend>>,
    /// The file of the local CA's roots, if a route has no certificate of its own.
    pub local_roots: Option<PathBuf>,
    /// The file of the one local root that a browser can store, if its chain is served.
    pub browser_root: Option<PathBuf>,
}

impl Proxy {
    /// Loads everything, binds the listeners and serves. It raises the process's limit on descriptors.
    pub fn start<S: Role>(source: impl Into<Source<S>>) -> Result<Self> {
        descriptors::raise_limit();
        let loaded = Loaded::new(source.into(), Purpose::Serve)?;
        let process = loaded.process.clone();
        let log_file = process.log.as_deref().map(open_log).transpose()?;
        let bind =
            |address| TcpListener::bind(address).map_err(|error| cannot_listen("--admin", address, &error));
        let admin_socket = process.admin.map(bind).transpose()?;
        let admin_address =
            admin_socket.as_ref().map(TcpListener::local_addr).transpose().map_err(Error::system)?;

        let cores = || thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let count = process.workers.map_or_else(cores, |count| count.get() as usize);
        let cannot_start = |error: io::Error| {
            Error::system(format_args!("cannot start {count} workers: {error}"))
                .with_hint("try fewer --workers")
        };
        let log = Arc::new(Log::new(log_file, &process).map_err(cannot_start)?);
        let addresses: Vec<_> =
            loaded.snapshots.iter().filter_map(|snapshot| snapshot.id.address.tcp()).collect();
        let mut _socket_files = Vec::new();
        let (mut handlers, mut listeners) = (Vec::new(), Vec::new());
        let mut sockets_by_worker = Vec::from_iter((0..count).map(|_| Vec::new()));
        for snapshot in &loaded.snapshots {
            let (sockets, address) = match snapshot.id.address {
                Address::Tcp(address) => listener::bind(address, &addresses, count)
                    .map(|(sockets, address)| (sockets, address.into()))
                    .map_err(|error| cannot_listen("--listen", address, &error))?,
                Address::Unix(path) => {
                    let (sockets, file) = unix::bind(path, snapshot.id.socket_mode, count)?;
                    _socket_files.push(file);
                    (sockets, snapshot.id.address)
                }
            };
            let handler = Arc::new(Listener::new(address, snapshot, log.clone()));
            for (own, socket) in sockets_by_worker.iter_mut().zip(sockets) {
                own.push((handler.clone(), socket));
            }
            let routes = snapshot.routes.iter().map(|route| route.settings.destinations()).collect();
            let (local_roots, browser_root) =
                (snapshot.in_use.local_roots.clone(), snapshot.in_use.browser_root.clone());
            listeners.push(Bound { address, routes, local_roots, browser_root });
            handlers.push(handler);
        }

        let total = descriptors::connection_capacity(count, listeners.len()).min(Semaphore::MAX_PERMITS);
        let total = process.max_connections.map_or(total, |most| total.min(most.get()));
        let handshakes =
            Pending::new(process.max_handshakes.map_or(MAX_PENDING_HANDSHAKES, NonZeroUsize::get));
        let capacity = Arc::new(Capacity { handshakes, permits: Arc::new(Semaphore::new(total)), total });
        let admin = Arc::new(Admin { log: log.clone(), capacity, is_draining: false.into() });
        let mut workers = Workers::default();
        if let Some(socket) = admin_socket {
            workers.add_admin(admin.clone(), socket).map_err(cannot_start)?;
        }
        for sockets in sockets_by_worker {
            workers.add(&admin, sockets).map_err(cannot_start)?;
        }
        let _pool_status = watcher::watch_pools(loaded.qkd_pools(), log.clone()).map_err(cannot_start)?;
        let reloads = watcher::watch_files(loaded, handlers, log).map_err(cannot_start)?;
        let drain_timeout = process.drain_timeout.unwrap_or(DRAIN_TIMEOUT);
        Ok(Self {
            workers,
            _socket_files,
            reloads,
            _pool_status,
            admin,
            admin_address,
            listeners,
            drain_timeout,
        })
    }

    /// Loads and checks everything as [`Proxy::start`] does, and says what it found. It binds nothing.
    pub fn check<S: Role>(source: impl Into<Source<S>>) -> Result {
        match Loaded::new(source.into(), Purpose::Check)?.process.log {
            // It creates no log: one that root made could not be opened by the service's user.
            Some(path) if !path.exists() && path != Path::new(LogFile::STANDARD_OUTPUT) => {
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
        self.admin_address
    }

    /// Has every file read again, as SIGHUP does. Rules that loosen then apply too. It returns at once.
    pub fn reload(&self) {
        self.reloads.request();
    }

    /// Closes the ports, and waits for open connections until `drain-timeout`, or until `is_urgent` says so.
    pub fn shut_down(self, mut is_urgent: impl FnMut() -> bool) {
        let deadline = Instant::now() + self.drain_timeout;
        let Admin { log, capacity, is_draining } = &*self.admin;
        is_draining.store(true, Ordering::Relaxed);
        self.workers.closing.send_replace(true);
        if let open @ 1.. = capacity.connections() {
            log.record(&Event::drain(open));
        }
        let is_drained = || self.workers.closing.is_closed() && capacity.connections() == 0;
        while !is_drained() && Instant::now() < deadline && !is_urgent() {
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
fn cannot_listen(flag: &str, address: SocketAddr, error: &io::Error) -> Error {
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
