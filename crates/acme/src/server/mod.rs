//! An ACME server (RFC 8555) for the authority in a folder. docs/reference/acme.md describes it.
//!
//! A request goes from `listener` (TLS, HTTP and limits) to `service` (routes and authentication), and from there
//! to `account`, `order` or `certificate`. Those run on blocking threads, since they wait for the folder's lock,
//! the disk and the CA's key.

mod account;
mod certificate;
mod crl;
mod grant;
mod invitations;
mod issuer;
mod jws;
mod limits;
mod listener;
mod order;
mod port;
mod problem;
mod service;
mod store;

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use kemward_crypto::Secret;
use kemward_tls::Require;
use tokio::runtime::{self, Runtime};
use tokio::sync::watch;
use tokio::task::JoinHandle;

pub use self::grant::{Grant, Role};
pub use self::invitations::{Accounts, State, Summary};
use self::service::Service;

const DAY: Duration = Duration::from_secs(24 * 60 * 60);
/// Requests beyond this many wait for a thread.
const BLOCKING_THREADS: usize = 32;
/// How long requests that have begun get to finish at a shutdown.
const DRAIN: Duration = Duration::from_secs(10);

/// Why the server could not start, or an invitation could not be made or withdrawn.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The authority or one of its files is at fault.
    #[error(transparent)]
    Pki(#[from] kemward_pki::Error),
    /// The cryptographic library failed.
    #[error(transparent)]
    Crypto(#[from] kemward_crypto::Error),
    /// A record cannot be read or written.
    #[error("{}: {reason}", path.display())]
    #[non_exhaustive]
    Record {
        /// The file or folder.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// The address cannot be listened on.
    #[error("cannot listen on {0}: {1}")]
    Listen(SocketAddr, io::Error),
    /// A setting or an argument cannot work.
    #[error("{0}")]
    Setting(String),
}

/// The settings of a [`Server`].
#[derive(Debug)]
#[non_exhaustive]
pub struct Config {
    /// The authority's folder.
    pub dir: PathBuf,
    /// Where to listen.
    pub listen: SocketAddr,
    /// The DNS names and IP addresses by which clients reach the server.
    pub names: Vec<String>,
    /// What must be quantum-safe in a connection to it.
    pub require: Require,
    /// A second authority's folder, which certifies the port for clients that cannot verify the first one's chain.
    pub classical_ca: Option<PathBuf>,
    /// Opens the authorities' keys, at the start and after each renewal of an intermediate.
    pub passphrase: Option<Secret>,
    /// How long a CRL is valid.
    pub crl_lifetime: Duration,
    /// The connections and requests that one address may make in a second, after a burst of ten times as many.
    pub requests_per_second: u32,
    /// The orders that one account may place in an hour. It may place a twelfth of them at once.
    pub orders_per_hour: u32,
}

impl Config {
    /// The default of [`Config::crl_lifetime`], in days.
    pub const CRL_DAYS: u32 = 7;
    /// The default of [`Config::requests_per_second`].
    pub const REQUESTS_PER_SECOND: u32 = 100;
    /// The default of [`Config::orders_per_hour`].
    pub const ORDERS_PER_HOUR: u32 = 3600;

    /// The usual settings, which refuse no connection for being classical.
    pub fn new(dir: impl Into<PathBuf>, listen: SocketAddr, names: Vec<String>) -> Self {
        Self {
            dir: dir.into(),
            listen,
            names,
            require: Require::None,
            classical_ca: None,
            passphrase: None,
            crl_lifetime: Self::CRL_DAYS * DAY,
            requests_per_second: Self::REQUESTS_PER_SECOND,
            orders_per_hour: Self::ORDERS_PER_HOUR,
        }
    }
}

/// A running server, on threads of its own. Start it and stop it outside any Tokio runtime.
pub struct Server {
    runtime: Runtime,
    address: SocketAddr,
    directory: String,
    stop: watch::Sender<()>,
    listener: JoinHandle<()>,
}

impl Server {
    /// Opens the authority, certifies the port and listens.
    pub fn start(config: Config) -> Result<Self, Error> {
        let failed = |error| Error::Listen(config.listen, error);
        let runtime =
            runtime::Builder::new_multi_thread().max_blocking_threads(BLOCKING_THREADS).enable_all().build();
        let runtime = runtime.map_err(failed)?;
        let socket = runtime.block_on(tokio::net::TcpListener::bind(config.listen)).map_err(failed)?;
        let address = socket.local_addr().map_err(failed)?;
        let service = Arc::new(Service::open(&config)?);
        let directory = format!("https://{}:{}/directory", service.port.host(), address.port());
        let (stop, stopped) = watch::channel(());
        let listener = runtime.spawn(listener::run(service, socket, stopped));
        Ok(Self { runtime, address, directory, stop, listener })
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.address
    }

    /// The URL of the ACME directory, under the first name.
    pub fn directory(&self) -> &str {
        &self.directory
    }

    /// Stops listening, and gives the requests that have begun up to 10 seconds to finish.
    pub fn shut_down(self) {
        drop(self.stop);
        let _ = self.runtime.block_on(async { tokio::time::timeout(DRAIN, self.listener).await });
        self.runtime.shutdown_background();
    }
}

/// No holder leaves its value half-changed, so a panic in one request need not stop the others.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
