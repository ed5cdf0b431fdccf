//! Takes each call to its server, and checks the servers' health.

use std::sync::Arc;
use std::time::Duration;

use kemward_crypto::random;
use kemward_tls::ticket::TicketId;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep, timeout};

use super::Health;
use super::endpoint::Endpoint;
use super::fault::Fault;
use super::link::Link;
use super::node::Node;
use super::topology::{Tag, Topology};

/// Enough for a dead connection, then a moved slot, then a new history.
const ATTEMPTS: usize = 4;
const REST_WHILE_DOWN: Duration = Duration::from_millis(100);
const REST_WHILE_UP: Duration = Duration::from_secs(1);

pub struct Router {
    topology: watch::Sender<Arc<Topology>>,
    limit: Duration,
    trouble: Notify,
}

impl Router {
    pub fn new(seed: Endpoint, limit: Duration) -> Self {
        let topology = watch::Sender::new(Arc::new(Topology::single(Node::new(seed))));
        Self { topology, limit, trouble: Notify::new() }
    }

    pub async fn register(&self, count: usize, lifetime: Duration) -> Option<Vec<TicketId>> {
        let tag = Tag(random::array().ok()?);
        self.call(tag, |link| async move { link.register(tag, count, lifetime).await }).await
    }

    /// Another attempt is safe: it is a whole new transaction, and finds nothing if an earlier one ran.
    pub async fn claim(&self, ticket: TicketId) -> Option<bool> {
        self.call(Tag::of(&ticket), |link| async move { link.claim(&ticket).await }).await
    }

    async fn call<T, F>(&self, tag: Tag, work: impl Fn(Arc<Link>) -> F) -> Option<T>
    where
        F: Future<Output = Result<T, Fault>>,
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
                Err(Fault::Moved) if self.learn_from(&node, time_left()).await.is_err() => break,
                Err(fault) if fault.is_passing() => {}
                Err(_) => break,
            }
        }
        self.trouble.notify_one();
        None
    }

    /// Waits until the next check is due. A call that fails brings it forward.
    pub async fn rest(&self, is_up: bool) {
        sleep(REST_WHILE_DOWN).await;
        if is_up {
            let _ = timeout(REST_WHILE_UP - REST_WHILE_DOWN, self.trouble.notified()).await;
        }
    }

    /// Reads the topology again, and probes every primary.
    pub async fn check(&self) -> Health {
        self.discover().await?;
        let (topology, limit) = (self.topology(), self.limit);
        let names_node = topology.is_cluster();
        let probe = |(node, tag): (Arc<Node>, Tag)| async move {
            let mut result = node.probe(tag, limit).await;
            if result.as_ref().is_err_and(Fault::is_passing) {
                result = node.probe(tag, limit).await;
            }
            match result {
                Ok(()) | Err(Fault::Moved | Fault::Migrating) => Ok(()),
                Err(fault) => Err(node.endpoint.outage(&fault, names_node)),
            }
        };
        topology
            .primaries()
            .into_iter()
            .map(probe)
            .collect::<JoinSet<_>>()
            .join_all()
            .await
            .into_iter()
            .collect()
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
                self.learn_from(&node, self.limit).await
            };
            let mut result = ask().await;
            if result.as_ref().is_err_and(Fault::is_passing) {
                result = ask().await;
            }
            let Err(fault) = result else { return Ok(()) };
            health = health.and(Err(node.endpoint.outage(&fault, topology.is_cluster())));
        }
        health
    }

    async fn learn_from(&self, node: &Node, limit: Duration) -> Result<(), Fault> {
        let ask = |link: Arc<Link>| async move {
            if link.is_cluster { link.cluster_slots().await } else { Ok(Vec::new()) }
        };
        let reply = node.run(limit, ask).await?;
        self.topology.send_modify(|topology| *topology = Arc::new(topology.updated(node, &reply)));
        Ok(())
    }

    fn topology(&self) -> Arc<Topology> {
        self.topology.borrow().clone()
    }
}
