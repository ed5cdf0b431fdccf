//! The pool and its peers, as callers on any thread see them.

use std::fmt;
use std::sync::{Arc, mpsc};

use crate::config::canonical_name;
use crate::peer_pool::{PeerPool, Shared};
use crate::reserve::{Access, Reserve};
use crate::worker::{Notifier, Worker};
use crate::{Config, Error, Keys, Purpose, Status, Unavailable, etsi};

/// The keys that this side shares with each of its peers.
///
/// It has threads of its own, which end when the pool and its peers are dropped.
#[derive(Clone, Debug)]
pub struct Pool {
    peers: Vec<Arc<Peer>>,
}

impl Pool {
    /// Opens the reserve, if there is one, and contacts nobody.
    ///
    /// `notify` gets each kind of warning at most once a minute for each peer. It runs on a thread of
    /// its own, so no key waits for it. While it blocks, 256 warnings are queued and later ones are dropped.
    pub fn open(config: &Config, notify: impl Fn(&str) + Send + Sync + 'static) -> Result<Self, Error> {
        Self::start(config, notify, Access::ReadWrite)
    }

    /// The [status](Self::status) of a pool that another process or user may run. It creates and changes no file.
    pub fn read_status(config: &Config) -> Result<Vec<Status>, Error> {
        // Asking for a status gives no warnings.
        Ok(Self::start(config, |_| (), Access::ReadOnly)?.status())
    }

    fn start(config: &Config, notify: impl Fn(&str) + Send + 'static, access: Access) -> Result<Self, Error> {
        let shared = Arc::new(Shared {
            config: config.clone(),
            client: etsi::Client::new(config.key_manager.clone(), config.timeout),
            notifier: Notifier::start(notify)?,
            worker: Worker::start("kemward-qkd")?,
        });
        let mut peers = Vec::new();
        for peer in &config.peers {
            let reserve =
                config.reserve.as_ref().map(|reserve| Reserve::open(config, reserve, &peer.sae, access));
            let pool = PeerPool::new(shared.clone(), peer.clone(), reserve.transpose()?);
            peers.push(Arc::new(Peer(Arc::new(pool))));
        }
        Ok(Self { peers })
    }

    /// The first peer of the configuration that has one of these names, from a verified certificate.
    pub fn peer(&self, names: &[String]) -> Option<Arc<Peer>> {
        let names: Vec<_> = names.iter().map(|name| canonical_name(name)).collect();
        self.peers.iter().find(|peer| names.iter().any(|name| peer.0.peer.names.contains(name))).cloned()
    }

    /// Asks about each peer, and spends no key. It blocks for twice the timeout at most.
    pub fn status(&self) -> Vec<Status> {
        let ask = |peer: &Arc<Peer>| {
            let (pool, (sender, receiver)) = (peer.0.clone(), mpsc::channel());
            peer.0.shared.worker.runtime.spawn(async move { sender.send(Status::of(&pool).await).is_ok() });
            receiver
        };
        let answers: Vec<_> = self.peers.iter().map(ask).collect();
        answers.iter().filter_map(|answer| answer.recv().ok()).collect()
    }
}

/// The keys shared with one peer.
///
/// Its futures work on any executor and end within the configured timeout. Dropping one loses its keys.
pub struct Peer(Arc<PeerPool>);

impl Peer {
    /// This side's SAE ID.
    pub fn own_sae(&self) -> &str {
        &self.0.shared.config.sae
    }

    /// The peer's SAE ID.
    pub fn sae(&self) -> &str {
        &self.0.peer.sae
    }

    /// Whether the reserve is on and under its target, and no other connection is filling it.
    pub fn wants_reserve(&self) -> bool {
        let Some(reserve) = &self.0.reserve else { return false };
        if reserve.is_due_for_recount() {
            let (reserve, deadline) = (reserve.clone(), self.0.deadline());
            self.0.shared.worker.runtime.spawn(async move { reserve.status(deadline).await });
        }
        reserve.wants_keys()
    }

    /// Takes new keys, as the master SAE.
    pub async fn draw(&self, purpose: Purpose) -> Result<Keys, Unavailable> {
        self.run(self.0.clone().draw(purpose)).await
    }

    /// Takes the keys that the peer drew, as the slave SAE, in the order of `ids`.
    ///
    /// They must come to `key_bits` at least, or to 256 bytes for a pad.
    pub async fn fetch(&self, purpose: Purpose, ids: &[[u8; 16]]) -> Result<Keys, Unavailable> {
        self.run(self.0.clone().fetch(purpose, ids.to_vec())).await
    }

    /// Puts keys that were taken for [`Purpose::Reserve`] in the reserve, durably.
    pub async fn keep(&self, keys: Keys) -> Result<(), Unavailable> {
        self.run(self.0.clone().keep(keys)).await
    }

    async fn run<T: Send + 'static>(
        &self,
        work: impl Future<Output = Result<T, Unavailable>> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let task = self.0.shared.worker.runtime.spawn(work);
        task.await.unwrap_or_else(|_| Err(Unavailable::failed("the pool's thread failed")))
    }
}

impl fmt::Debug for Peer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Peer").field(&self.sae()).finish()
    }
}
