//! One server: its connection, made on demand, and its breaker.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::timeout;

use super::endpoint::Endpoint;
use super::fault::Fault;
use super::link::Link;
use super::topology::Tag;

/// The least time that a health check allows for looking up a name, TLS and logging in.
const CONNECTING: Duration = Duration::from_secs(1);
const PROBE_LIFETIME: Duration = Duration::from_secs(60);

pub struct Node {
    pub endpoint: Endpoint,
    link: Mutex<Option<Arc<Link>>>,
    /// While it is set, calls get "no" at once, and only health checks reach the server.
    is_tripped: AtomicBool,
}

impl Node {
    pub fn new(endpoint: Endpoint) -> Arc<Self> {
        Arc::new(Self { endpoint, link: Mutex::default(), is_tripped: AtomicBool::new(false) })
    }

    pub fn is_tripped(&self) -> bool {
        self.is_tripped.load(Relaxed)
    }

    /// Runs `work` on the connection. Connecting counts towards `limit`.
    pub async fn run<T, F>(&self, limit: Duration, work: impl FnOnce(Arc<Link>) -> F) -> Result<T, Fault>
    where
        F: Future<Output = Result<T, Fault>>,
    {
        let mut used = None;
        let attempt = async { work(used.insert(self.link().await?).clone()).await };
        let result = timeout(limit, attempt).await.unwrap_or(Err(Fault::Slow(limit)));
        // Other faults cost a handshake no wait, so calls keep trying and see a recovery at once.
        match result {
            Err(Fault::Slow(_) | Fault::Unusable(_)) => self.is_tripped.store(true, Relaxed),
            Err(Fault::Absent(_)) => self.is_tripped.store(false, Relaxed),
            _ => {}
        }
        if let (Err(Fault::Slow(_) | Fault::Dropped(_)), Some(used)) = (&result, used) {
            used.retire();
        }
        result
    }

    /// Connects if need be, with more patience than a handshake has.
    pub async fn connect(&self, limit: Duration) -> Result<Arc<Link>, Fault> {
        self.run(limit.max(CONNECTING), |link| async { Ok(link) }).await
    }

    /// Registers and claims a ticket, each within `limit`.
    pub async fn probe(&self, tag: Tag, limit: Duration) -> Result<(), Fault> {
        let link = self.connect(limit).await?;
        let round_trip = async {
            let register = |link: Arc<Link>| async move { link.register(tag, 1, PROBE_LIFETIME).await };
            for ticket in self.run(limit, register).await? {
                self.run(limit, |link| async move { link.claim(&ticket).await }).await?;
            }
            Ok(())
        };
        let result = round_trip.await;
        if let Err(Fault::Refused(_)) = result {
            // After a failover the same name may lead to the new primary.
            link.retire();
        }
        if let Ok(()) | Err(Fault::Migrating | Fault::Refused(_)) = result {
            self.is_tripped.store(false, Relaxed);
        }
        result
    }

    async fn link(&self) -> Result<Arc<Link>, Fault> {
        let mut current = self.link.lock().await;
        match &*current {
            Some(link) if !link.is_retired() => Ok(link.clone()),
            _ => {
                *current = None;
                Ok(current.insert(Arc::new(Link::open(&self.endpoint).await?)).clone())
            }
        }
    }
}
