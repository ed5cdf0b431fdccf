//! Keys that are stored on disk for an outage. A key is durably removed from the file before it is handed out.

mod store;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use kemward_crypto::Secret;
use serde::Serialize;

pub(crate) use self::store::Access;
use self::store::{Entry, Store};
use crate::config::ReserveConfig;
use crate::keys::{Id, Keys, MAX_BYTES, MAX_IDS, MAX_TARGET_BYTES};
use crate::limits::{ReplayCache, Throttle};
use crate::worker::lock;
use crate::{Config, Error, Unavailable};

/// The client decides how much a server keeps, up to these bounds. Beyond them the oldest entries go.
const MAX_KEPT_BYTES: usize = 2 * MAX_TARGET_BYTES;
const MAX_ENTRIES: usize = MAX_KEPT_BYTES / 32;

/// A set is as many of the key manager's keys as make one key of `key_bits`.
const SETS_PER_BATCH: usize = 8;
/// After a batch is drawn, the next one waits this long for it to be stored.
const FILLING_TIME: Duration = Duration::from_secs(5);
/// The keys are counted again this often, since they expire and other processes add and spend them.
const RECOUNT_PERIOD: Duration = Duration::from_secs(1);

/// What the reserve holds.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct ReserveStatus {
    /// How many keys of `key_bits` it can give.
    pub keys: usize,
    /// How many it is filled to.
    pub target: usize,
    /// How many IDs are marked as spent.
    pub spent: usize,
    /// When the oldest key expires, in the form of RFC 3339.
    pub next_expiry: Option<String>,
}

#[derive(Clone)]
pub(crate) struct Reserve(Arc<Inner>);

struct Inner {
    store: Store,
    access: Access,
    key_bytes: usize,
    target: usize,
    expiry: Duration,
    /// Only its holder does disk I/O, so a slow disk blocks one thread at most.
    disk_lock: Arc<tokio::sync::Mutex<()>>,
    level: Mutex<Level>,
    /// The IDs that this process spent last. They stay spent if the file is restored from a backup.
    spent: Mutex<ReplayCache>,
}

#[derive(Default)]
struct Level {
    sets: usize,
    filling_since: Option<Instant>,
    recounts: Throttle,
}

/// The entries, oldest first.
struct Contents {
    entries: Vec<Entry>,
    is_changed: bool,
    newly_spent: Vec<Id>,
}

impl Reserve {
    pub fn open(
        config: &Config,
        reserve: &ReserveConfig,
        peer_sae: &str,
        access: Access,
    ) -> Result<Self, Error> {
        let inner = Inner {
            store: Store::new(reserve, [&config.sae, peer_sae], access)?,
            access,
            key_bytes: config.key_bytes,
            target: reserve.target,
            expiry: reserve.expiry,
            disk_lock: Arc::default(),
            level: Mutex::default(),
            spent: Mutex::default(),
        };
        inner.transact(Instant::now() + config.timeout, |_, _| ())?;
        Ok(Self(Arc::new(inner)))
    }

    pub fn is_due_for_recount(&self) -> bool {
        lock(&self.0.level).recounts.allows(RECOUNT_PERIOD, Instant::now())
    }

    pub fn wants_keys(&self) -> bool {
        let level = lock(&self.0.level);
        level.sets < self.0.target && level.filling_since.is_none_or(|since| since.elapsed() >= FILLING_TIME)
    }

    /// How many sets to draw now.
    pub fn next_batch(&self) -> usize {
        let mut level = lock(&self.0.level);
        level.filling_since = Some(Instant::now());
        self.0.target.saturating_sub(level.sets).clamp(1, SETS_PER_BATCH)
    }

    /// Records that the batch has been stored or has failed, so that another may be drawn.
    pub fn end_batch(&self) {
        lock(&self.0.level).filling_since = None;
    }

    pub async fn keep(&self, keys: Keys, deadline: Instant) -> Result<(), Unavailable> {
        self.run(deadline, move |_, contents| contents.add(&keys)).await.inspect(|()| self.end_batch())
    }

    pub async fn draw(&self, deadline: Instant) -> Result<Keys, Unavailable> {
        self.run(deadline, |inner, contents| {
            let oldest = contents.sets(inner.key_bytes).next();
            Ok(contents.spend(&oldest.ok_or_else(|| Unavailable::failed("the reserve is empty"))?))
        })
        .await
    }

    /// Returns `None` if the reserve knows none of the IDs.
    pub async fn fetch(&self, ids: Vec<Id>, deadline: Instant) -> Result<Option<Keys>, Unavailable> {
        self.run(deadline, move |_, contents| {
            let known: HashMap<_, _> =
                contents.entries.iter().zip(0..).map(|(entry, at)| (entry.id, at)).collect();
            let indices: Vec<usize> = ids.iter().filter_map(|id| known.get(id).copied()).collect();
            if indices.is_empty() {
                return Ok(None);
            }
            let keys = contents.spend(&indices);
            if keys.ids == ids {
                Ok(Some(keys))
            } else {
                Err(Unavailable::Missing("the reserve's key is spent".into()))
            }
        })
        .await
    }

    pub async fn status(&self, deadline: Instant) -> Result<ReserveStatus, Unavailable> {
        self.run(deadline, |inner, contents| {
            let unspent = contents.entries.iter().filter(|entry| entry.key.is_some());
            let oldest = unspent.clone().map(|entry| entry.kept_at.min(now())).min();
            let expiry = oldest.map(|kept_at| UNIX_EPOCH + Duration::from_millis(kept_at) + inner.expiry);
            Ok(ReserveStatus {
                keys: contents.sets(inner.key_bytes).count(),
                target: inner.target,
                spent: contents.entries.len() - unspent.count(),
                next_expiry: expiry.map(|time| humantime::format_rfc3339_seconds(time).to_string()),
            })
        })
        .await
    }

    async fn run<T: Send + 'static>(
        &self,
        deadline: Instant,
        work: impl FnOnce(&Inner, &mut Contents) -> Result<T, Unavailable> + Send + 'static,
    ) -> Result<T, Unavailable> {
        let inner = self.0.clone();
        let done = async move {
            let guard = inner.disk_lock.clone().lock_owned().await;
            tokio::task::spawn_blocking(move || {
                let _guard = guard;
                inner.transact(deadline, work)
            })
            .await
        };
        match tokio::time::timeout_at(deadline.into(), done).await {
            Ok(Ok(Ok(result))) => result,
            Ok(Ok(Err(cause))) => {
                Err(Unavailable::failed(format_args!("the reserve cannot be used: {cause}")))
            }
            _ => Err(Unavailable::failed("the reserve cannot be used: it is locked, or its disk is slow")),
        }
    }
}

impl Inner {
    /// Reads the file afresh each time, since another process may share it.
    fn transact<T>(
        &self,
        deadline: Instant,
        work: impl FnOnce(&Self, &mut Contents) -> T,
    ) -> Result<T, Error> {
        let file = (self.access == Access::ReadWrite).then(|| self.store.lock(deadline)).transpose()?;
        let mut entries = self.store.read()?;
        let (count, now) = (entries.len(), now());
        // A time in the future counts as age too, so that a clock that was far ahead gives no key a longer life.
        entries.retain(|entry| Duration::from_millis(now.abs_diff(entry.kept_at)) < self.expiry);
        let mut contents = Contents { is_changed: entries.len() != count, entries, newly_spent: Vec::new() };
        contents.remove_restored(&lock(&self.spent));
        let result = work(self, &mut contents);
        if let Some(file) = file.filter(|_| contents.is_changed) {
            file.write(&contents.entries)?;
        }
        lock(&self.spent).add(&contents.newly_spent);
        lock(&self.level).sets = contents.sets(self.key_bytes).count();
        Ok(result)
    }
}

impl Contents {
    /// The indices of the unspent keys, in groups of at least `bytes`.
    fn sets(&self, bytes: usize) -> impl Iterator<Item = Vec<usize>> {
        let mut unspent = self.entries.iter().enumerate().filter(|(_, entry)| entry.key.is_some());
        std::iter::from_fn(move || {
            let (mut set, mut size) = (Vec::new(), 0);
            while size < bytes {
                let (at, entry) = unspent.next().filter(|_| set.len() < MAX_IDS)?;
                set.push(at);
                size += entry.key_bytes().len();
            }
            Some(set)
        })
    }

    /// Takes those of the keys that are still there, and leaves their IDs.
    fn spend(&mut self, indices: &[usize]) -> Keys {
        let take = |&at: &usize| Some((self.entries[at].id, self.entries[at].key.take()?));
        let keys: Vec<_> = indices.iter().filter_map(take).collect();
        self.is_changed |= !keys.is_empty();
        self.newly_spent.extend(keys.iter().map(|(id, _)| id));
        Keys { is_from_reserve: true, ..Keys::join(&keys) }
    }

    /// Removes the keys that this process has spent and that a restore has brought back.
    fn remove_restored(&mut self, spent: &ReplayCache) {
        for entry in self.entries.iter_mut().filter(|entry| spent.contains_any(&[entry.id])) {
            self.is_changed |= entry.key.take().is_some();
        }
    }

    fn add(&mut self, keys: &Keys) -> Result<(), Unavailable> {
        let (bytes, count) = (keys.bytes.expose(), keys.ids.len());
        if !(1..=MAX_BYTES).contains(&bytes.len()) || count > MAX_IDS || !bytes.len().is_multiple_of(count) {
            return Err(Unavailable::failed("the reserve takes only whole keys of one size"));
        }
        let mut known: HashSet<_> = self.entries.iter().map(|entry| entry.id).collect();
        if !keys.ids.iter().all(|id| known.insert(*id)) {
            return Err(Unavailable::Missing("the reserve holds that key already, or has spent it".into()));
        }
        let kept_at = now();
        let entry = |(&id, key)| Entry { id, kept_at, key: Some(Secret::new(key)) };
        self.entries.extend(keys.ids.iter().zip(bytes.chunks(bytes.len() / count)).map(entry));

        let mut size = 0;
        let fitting = self.entries.iter().rev().take(MAX_ENTRIES).take_while(|entry| {
            size += entry.key_bytes().len();
            size <= MAX_KEPT_BYTES
        });
        let excess = self.entries.len() - fitting.count();
        self.entries.drain(..excess);
        self.is_changed = true;
        Ok(())
    }
}

fn now() -> u64 {
    SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |since| since.as_millis() as u64)
}
