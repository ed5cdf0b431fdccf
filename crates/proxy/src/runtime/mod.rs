//! A running `serve` or `tunnel`, from its configuration to its end.

mod descriptors;
mod expiry;
mod handover;
mod renewal;
mod shutdown;
mod sockets;
mod watcher;
mod workers;

use std::io;
use std::net::SocketAddr;
use std::num::NonZeroUsize;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::thread;

use rustix::fs::{Access, access};

pub use self::descriptors::free_descriptors;
use self::shutdown::Shutdown;
use self::sockets::{Listening, Passed};
use self::workers::Workers;
use crate::accept::unix::SocketFile;
use crate::config::{Address, Backend, Error, Result, Serve, Tunnel};
use crate::handler::admin::Admin;
use crate::handler::{Handle, Listener};
use crate::source::{Loaded, Purpose, Source};
use crate::sync::Periodic;
use crate::telemetry::log::Log;
use crate::telemetry::log_file::LogFile;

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
    shutdown: Shutdown,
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
        Self::start_with_sockets(source, Vec::new())
    }

    /// Like [`Proxy::start`], with listening sockets such as systemd passes. Each serves the listener or `admin` that
    /// has its address, and it is an error if none has. The other addresses are bound.
    pub fn start_with_sockets<S: Role>(source: impl Into<Source<S>>, sockets: Vec<OwnedFd>) -> Result<Self> {
        descriptors::raise_limit();
        let loaded = Loaded::new(source.into(), Purpose::Serve)?;
        let process = loaded.process.clone();
        let log_file = process.log.as_deref().map(open_log).transpose()?;

        let cores = || thread::available_parallelism().map_or(1, NonZeroUsize::get);
        let count = process.workers.map_or_else(cores, |count| count.get() as usize);
        let cannot_start = |error: io::Error| {
            Error::system(format_args!("cannot start {count} workers: {error}"))
                .with_hint("try fewer --workers")
        };
        let log = Arc::new(Log::new(log_file, &process).map_err(cannot_start)?);
        let addresses = loaded.snapshots.iter().map(|snapshot| snapshot.id.address);
        let neighbours: Vec<_> = addresses.clone().filter_map(Address::tcp).collect();
        let mut passed =
            Passed::new(sockets, &Vec::from_iter(addresses.chain(process.admin.map(Address::Tcp))))?;
        let mut _socket_files = Vec::new();
        let (mut handlers, mut listeners, mut has_passed_listener) = (Vec::new(), Vec::new(), false);
        let mut sockets_by_worker = Vec::from_iter((0..count).map(|_| Vec::new()));
        for snapshot in &loaded.snapshots {
            let Listening { address, by_worker, is_passed, file } =
                passed.listen(snapshot.id, &neighbours, count)?;
            _socket_files.extend(file);
            has_passed_listener |= is_passed;
            let handler = Arc::new(Listener::new(address, snapshot, log.clone()));
            for (own, sockets) in sockets_by_worker.iter_mut().zip(by_worker) {
                own.extend(sockets.into_iter().map(|socket| (handler.clone(), socket, is_passed)));
            }
            let routes = snapshot.routes.iter().map(|route| route.settings.destinations()).collect();
            let (local_roots, browser_root) =
                (snapshot.in_use.local_roots.clone(), snapshot.in_use.browser_root.clone());
            listeners.push(Bound { address, routes, local_roots, browser_root });
            handlers.push(handler);
        }
        // This comes last, so that a process which cannot start takes no admin port from one that drains.
        let admin_sockets = process.admin.map(|address| passed.listen_for_admin(address)).transpose()?;
        let admin_address = admin_sockets.as_ref().and_then(|admin| admin.address.tcp());
        let own_admin =
            admin_address.filter(|_| admin_sockets.as_ref().is_some_and(|admin| !admin.is_passed));
        let shutdown = Shutdown::new(&process, has_passed_listener, own_admin.map(|address| address.port()));

        let capacity = descriptors::capacity(&process, count, listeners.len(), S::IS_SERVER);
        let admin = Arc::new(Admin {
            log: log.clone(),
            capacity,
            listeners: handlers.clone(),
            is_stopping: false.into(),
        });
        let mut workers = Workers::default();
        if let Some(sockets) = admin_sockets {
            workers
                .add_admin(admin.clone(), sockets.by_worker.into_iter().flatten().collect())
                .map_err(cannot_start)?;
        }
        for sockets in sockets_by_worker {
            workers.add(&admin, sockets).map_err(cannot_start)?;
        }
        let _pool_status = watcher::watch_pools(loaded.qkd_pools(), log.clone()).map_err(cannot_start)?;
        let reloads = watcher::watch_files(loaded, handlers, log).map_err(cannot_start)?;
        Ok(Self { workers, _socket_files, reloads, _pool_status, admin, admin_address, listeners, shutdown })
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
}

fn open_log(path: &Path) -> Result<LogFile> {
    LogFile::open(path).map_err(|error| cannot_log(path, &error))
}

fn cannot_log(path: &Path, error: &io::Error) -> Error {
    Error::file(format_args!("cannot open the log {}: {error}", path.display()))
}
