//! One server: its connection, made on demand, and its circuit breaker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::error::CallError;
use super::topology::HashTag;

/// The least time that a health check allows for looking up a name, TLS and logging in.
const MIN_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const PROBE_LIFETIME: Duration = Duration::from_secs(60);

pub struct Node {
    pub endpoint: Endpoint,
    connection: Mutex<Option<Arc<Connection>>>,
    /// While it is set, calls get "no" at once, and only health checks reach the server.
    is_tripped: AtomicBool,
}

impl Node {
    pub fn new(endpoint: Endpoint) -> Arc<Self> {
        Arc::new(Self { endpoint, connection: Mutex::default(), is_tripped: AtomicBool::new(false) })
    }

    pub fn is_tripped(&self) -> bool {
        self.is_tripped.load(Relaxed)
    }

    /// Runs `work` on the connection. Connecting counts towards `limit`.
    pub async fn run<T, F>(
        &self,
        limit: Duration,
        work: impl FnOnce(Arc<Connection>) -> F,
    ) -> Result<T, CallError>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let mut used = None;
        let attempt = async { work(used.insert(self.connection().await?).clone()).await };
        let result = timeout(limit, attempt).await.unwrap_or(Err(CallError::TimedOut(limit)));
        // Other errors cost a handshake no wait, so calls keep trying and see a recovery at once.
        match result {
            Err(CallError::TimedOut(_) | CallError::ConnectFailed(_) | CallError::TooOld(_)) => {
                self.is_tripped.store(true, Relaxed)
            }
            Err(CallError::NotListening(_)) => self.is_tripped.store(false, Relaxed),
            _ => {}
        }
        if let (Err(CallError::TimedOut(_) | CallError::Disconnected(_)), Some(used)) = (&result, used) {
            used.retire();
        }
        result
    }

    /// Connects if need be, with a longer timeout than a handshake allows.
    pub async fn connect(&self, limit: Duration) -> Result<Arc<Connection>, CallError> {
        self.run(limit.max(MIN_CONNECT_TIMEOUT), |connection| async { Ok(connection) }).await
    }

    /// Registers and claims a ticket, each within `limit`.
    pub async fn probe(&self, tag: HashTag, limit: Duration) -> Result<(), CallError> {
        let connection = self.connect(limit).await?;
        let round_trip = async {
            let register = |connection: Arc<Connection>| async move {
                connection.register(tag, 1, PROBE_LIFETIME).await
            };
            for ticket in self.run(limit, register).await? {
                self.run(limit, |connection| async move { connection.claim(&ticket).await }).await?;
            }
            Ok(())
        };
        let result = round_trip.await;
        if let Err(CallError::Refused(_)) = result {
            // After a failover the same name may lead to the new primary.
            connection.retire();
        }
        if let Ok(()) | Err(CallError::Migrating | CallError::Refused(_)) = result {
            self.is_tripped.store(false, Relaxed);
        }
        result
    }

    async fn connection(&self) -> Result<Arc<Connection>, CallError> {
        let mut current = self.connection.lock().await;
        match &*current {
            Some(connection) if !connection.is_retired() => Ok(connection.clone()),
            _ => {
                *current = None;
                Ok(current.insert(Arc::new(Connection::open(&self.endpoint).await?)).clone())
            }
        }
    }
}
