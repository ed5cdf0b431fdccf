//! Takes each call to its server, and checks the servers' health.

use std::sync::Arc;
use std::time::Duration;

use kemward_crypto::random;
use kemward_tls::ticket::TicketId;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::connection::Connection;
use super::endpoint::Endpoint;
use super::error::CallError;
use super::node::Node;
use super::topology::{HashTag, Topology};
use super::{Health, Outage};

/// Four attempts get past a dead connection, then a moved slot, then a new history.
const ATTEMPTS: usize = 4;
const CHECK_INTERVAL_WHILE_DOWN: Duration = Duration::from_millis(100);
const CHECK_INTERVAL_WHILE_UP: Duration = Duration::from_secs(1);

pub struct Router {
    topology: watch::Sender<Arc<Topology>>,
    limit: Duration,
    call_failed: Notify,
}

impl Router {
    pub fn new(seed: Endpoint, limit: Duration) -> Self {
        let topology = watch::Sender::new(Arc::new(Topology::single(Node::new(seed))));
        Self { topology, limit, call_failed: Notify::new() }
    }

    pub async fn register(&self, count: usize, lifetime: Duration) -> Option<Vec<TicketId>> {
        let tag = HashTag(random::array().ok()?);
        self.call(tag, |connection| async move { connection.register(tag, count, lifetime).await }).await
    }

    /// Another attempt is safe: it is a whole new transaction, and finds nothing if an earlier one ran.
    pub async fn claim(&self, ticket: TicketId) -> Option<bool> {
        self.call(HashTag::of(&ticket), |connection| async move { connection.claim(&ticket).await }).await
    }

    async fn call<T, F>(&self, tag: HashTag, work: impl Fn(Arc<Connection>) -> F) -> Option<T>
    where
        F: Future<Output = Result<T, CallError>>,
    {
        let started = Instant::now();
        let time_left = || self.limit.saturating_sub(started.elapsed());
        for _ in 0..ATTEMPTS {
            let node = self.topology().owner(tag).clone();
            if node.is_tripped() {
                break;
            }
            match node.run(time_left(), &work).await {
                Ok(answer) => return Some(answer),
                Err(CallError::Moved) if self.refresh_topology(&node, time_left()).await.is_err() => break,
                Err(error) if error.is_transient() => {}
                Err(_) => break,
            }
        }
        self.call_failed.notify_one();
        None
    }

    /// Waits until the next check is due. A call that fails brings it forward.
    pub async fn wait_for_next_check(&self, is_up: bool) {
        sleep(CHECK_INTERVAL_WHILE_DOWN).await;
        if is_up {
            let _ = timeout(CHECK_INTERVAL_WHILE_UP - CHECK_INTERVAL_WHILE_DOWN, self.call_failed.notified())
                .await;
        }
    }

    /// Reads the topology again, and probes every primary.
    pub async fn check(&self) -> Health {
        self.discover().await?;
        let (topology, limit) = (self.topology(), self.limit);
        let is_cluster = topology.is_cluster();
        let probe = |(node, tag): (Arc<Node>, HashTag)| async move {
            match retry_once(|| node.probe(tag, limit)).await {
                Ok(()) | Err(CallError::Moved | CallError::Migrating) => Ok(()),
                Err(error) => Err(Outage::new(&error, is_cluster.then_some(&node.endpoint))),
            }
        };
        let probes: JoinSet<_> = topology.primaries().into_iter().map(probe).collect();
        probes.join_all().await.into_iter().collect()
    }

    /// Asks one node after another, those that may hang last. It fails only if none answers.
    async fn discover(&self) -> Health {
        let topology = self.topology();
        let mut nodes = topology.nodes.clone();
        nodes.sort_by_key(|node| node.is_tripped());
        let mut health = Ok(());
        for node in nodes {
            let ask = || async {
                node.connect(self.limit).await?;
                self.refresh_topology(&node, self.limit).await
            };
            let Err(error) = retry_once(ask).await else { return Ok(()) };
            health = health.and(Err(Outage::new(&error, topology.is_cluster().then_some(&node.endpoint))));
        }
        health
    }

    async fn refresh_topology(&self, node: &Node, limit: Duration) -> Result<(), CallError> {
        let ask = |connection: Arc<Connection>| async move {
            if connection.is_cluster { connection.cluster_slots().await } else { Ok(Vec::new()) }
        };
        let reply = node.run(limit, ask).await?;
        self.topology.send_modify(|topology| *topology = Arc::new(topology.updated(node, &reply)));
        Ok(())
    }

    fn topology(&self) -> Arc<Topology> {
        self.topology.borrow().clone()
    }
}

async fn retry_once<F: Future<Output = Result<(), CallError>>>(
    call: impl Fn() -> F,
) -> Result<(), CallError> {
    match call().await {
        Err(error) if error.is_transient() => call().await,
        result => result,
    }
}
