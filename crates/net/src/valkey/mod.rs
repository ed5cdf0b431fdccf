//! An [`EarlyDataStore`] in Valkey, with which a fleet accepts a ticket's early data at most once.
//!
//! ```no_run
//! use std::sync::Arc;
//! use kemward_net::{ServerConfig, valkey::ValkeyStore};
//!
//! let store = ValkeyStore::builder("valkey://127.0.0.1:6379").start()?;
//! if let Err(outage) = store.health() {
//!     eprintln!("no 0-RTT until {} is back: {outage}", store.address());
//! }
//! let builder = ServerConfig::builder().early_data_store(Arc::new(store));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod connection;
mod endpoint;
mod error;
mod node;
mod router;
mod topology;

use std::sync::{Arc, mpsc};
use std::time::Duration;
use std::{fmt, io, thread};

use kemward_crypto::Secret;
use kemward_tls::CertificateDer;
use kemward_tls::ticket::{EarlyDataStore, StoreFuture, TicketId};
use tokio::runtime::{self, Handle};
use tokio::sync::{Semaphore, watch};

use self::endpoint::Endpoint;
use self::router::Router;

/// Calls beyond this many at once are answered "no".
const CALLS_IN_FLIGHT: usize = 4096;
const MAX_TIMEOUT: Duration = Duration::from_secs(60);

/// Why a store cannot start. No message repeats the URL, which may hold a password.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StartError {
    /// The URL is malformed.
    #[error("the URL is not valkey://[USER:PASSWORD@]HOST[:PORT][/DB], valkeys://... or unix:///PATH")]
    Url,
    /// Roots were given for a URL without TLS.
    #[error("a CA was given, but the URL does not ask for TLS with valkeys:// or rediss://")]
    RootsWithoutTls,
    /// A root is not a certificate.
    #[error("a certificate of the CA cannot be used as a root")]
    Roots,
    /// The URL names a user, and nothing gives a password.
    #[error("the URL names a user, but there is no password")]
    UserWithoutPassword,
    /// The server is older than Redis 7.0. Valkey began at 7.2.
    #[error(transparent)]
    TooOld(Outage),
    /// The system gave no thread.
    #[error("cannot start the store's threads: {0}")]
    Thread(#[from] io::Error),
}

/// Why the store, or a shard of it, takes no tickets now. It holds no password or control character.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Outage {
    cause: String,
    is_too_old: bool,
}

impl Outage {
    /// A server's error can quote the command that it refused, password included, so that part is cut off.
    fn new(error: &error::CallError, cluster_node: Option<&Endpoint>) -> Self {
        let mut cause = error.to_string();
        cause.truncate(cause.find(", with args").unwrap_or(cause.len()));
        let node = cluster_node.map(|node| format!("node {node}: ")).unwrap_or_default();
        let is_too_old = matches!(error, error::CallError::TooOld(_));
        Self { cause: (node + &cause).replace(char::is_control, " "), is_too_old }
    }
}

type Health = Result<(), Outage>;
type Observer = Box<dyn Fn(&str, &Health) + Send>;

/// The settings of a [`ValkeyStore`].
pub struct Builder {
    url: Secret,
    password: Option<Secret>,
    roots: Option<Vec<CertificateDer<'static>>>,
    timeout: Duration,
    observer: Observer,
}

impl Builder {
    /// The password, in place of any in the URL.
    pub fn password(self, password: &str) -> Self {
        Self { password: Some(Secret::new(password.as_bytes())), ..self }
    }

    /// Trusts these roots for TLS, in place of the system's.
    pub fn roots(self, roots: Vec<CertificateDer<'static>>) -> Self {
        Self { roots: Some(roots), ..self }
    }

    /// The longest that a call keeps a handshake waiting: 100 ms by default, and a minute at most.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: timeout.min(MAX_TIMEOUT), ..self }
    }

    /// Calls `observer` with the store's address and health each time that it goes down or comes back.
    pub fn on_change(self, observer: impl Fn(&str, &Result<(), Outage>) + Send + 'static) -> Self {
        Self { observer: Box::new(observer), ..self }
    }

    /// Starts the store's threads, and blocks until the first health check ends.
    ///
    /// A store that is down is no error here: see [`ValkeyStore::health`]. One that is too old is an error.
    pub fn start(self) -> Result<ValkeyStore, StartError> {
        let endpoint = Endpoint::new(&self.url, self.password.as_ref(), self.roots.as_deref())?;
        let address = endpoint.to_string();
        let router = Arc::new(Router::new(endpoint, self.timeout));
        let (publisher, health) = watch::channel(Ok(()));
        let (started, first_check) = mpsc::channel();
        let (monitored, name) = (router.clone(), address.clone());
        thread::Builder::new().name("valkey-monitor".into()).spawn(move || {
            // Calls have a thread apart from this one, so that an observer that blocks holds up no handshake.
            let mut builder = runtime::Builder::new_multi_thread();
            let runtime = match builder.worker_threads(1).thread_name("valkey").enable_all().build() {
                Ok(runtime) => runtime,
                Err(error) => return drop(started.send(Err(error))),
            };
            let _ = publisher.send(runtime.block_on(monitored.check()));
            let _ = started.send(Ok(runtime.handle().clone()));
            runtime.block_on(monitor(&monitored, &publisher, |health| (self.observer)(&name, health)));
            runtime.shutdown_background();
        })?;
        let runtime = first_check.recv().map_err(io::Error::other)??;
        if let Some(outage) = health.borrow().as_ref().err().filter(|outage| outage.is_too_old) {
            return Err(StartError::TooOld(outage.clone()));
        }
        let permits = Arc::new(Semaphore::new(CALLS_IN_FLIGHT));
        Ok(ValkeyStore { router, runtime, address, health, permits })
    }
}

/// Checks the store until the [`ValkeyStore`] is dropped, and calls `on_change` when it goes down or comes back.
async fn monitor(router: &Router, publisher: &watch::Sender<Health>, on_change: impl Fn(&Health)) {
    let report_changes = async {
        loop {
            let was_up = publisher.borrow().is_ok();
            router.wait_for_next_check(was_up).await;
            let health = router.check().await;
            if health.is_ok() != was_up {
                on_change(&health);
            }
            let _ = publisher.send(health);
        }
    };
    tokio::select! {
        () = publisher.closed() => {}
        () = report_changes => {}
    }
}

/// Keeps unclaimed tickets in one Valkey server or in a cluster.
///
/// It has its own threads, so its futures work under any executor. Whatever goes wrong, it answers "no".
pub struct ValkeyStore {
    router: Arc<Router>,
    runtime: Handle,
    address: String,
    health: watch::Receiver<Health>,
    permits: Arc<Semaphore>,
}

impl ValkeyStore {
    /// Begins with the URL of a server, or of any node of a cluster.
    ///
    /// The schemes are `valkey` and `redis`, `valkeys` and `rediss` for TLS, and `unix`.
    pub fn builder(url: &str) -> Builder {
        Builder {
            url: Secret::new(url.as_bytes()),
            password: None,
            roots: None,
            timeout: Duration::from_millis(100),
            observer: Box::new(|_, _| {}),
        }
    }

    /// The host and port, or the socket's path. It is safe to log.
    pub fn address(&self) -> &str {
        &self.address
    }

    /// The result of the latest check, which registers and claims a ticket on each primary.
    pub fn health(&self) -> Result<(), Outage> {
        self.health.borrow().clone()
    }

    fn call<T: Default + Send + 'static>(
        &self,
        work: impl Future<Output = Option<T>> + Send + 'static,
    ) -> StoreFuture<'_, T> {
        Box::pin(async move {
            let Ok(permit) = self.permits.clone().try_acquire_owned() else { return T::default() };
            let task = self.runtime.spawn(async move {
                let _held = permit;
                work.await
            });
            task.await.ok().flatten().unwrap_or_default()
        })
    }
}

impl EarlyDataStore for ValkeyStore {
    fn register(&self, count: usize, lifetime: Duration) -> StoreFuture<'_, Vec<TicketId>> {
        let router = self.router.clone();
        self.call(async move { router.register(count, lifetime).await })
    }

    fn claim(&self, ticket: TicketId) -> StoreFuture<'_, bool> {
        let router = self.router.clone();
        self.call(async move { router.claim(ticket).await })
    }
}

impl fmt::Debug for ValkeyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ValkeyStore").field("address", &self.address).finish_non_exhaustive()
    }
}
