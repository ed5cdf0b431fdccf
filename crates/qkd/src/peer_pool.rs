//! The keys shared with one peer: where they come from, and at what rate.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use crate::config::PeerConfig;
use crate::keys::{Id, Keys, MAX_IDS, MIN_PAD_BYTES, Purpose};
use crate::limits::{CircuitBreaker, ReplayCache, Throttle, TokenBucket};
use crate::reserve::Reserve;
use crate::worker::{Notifier, Worker, lock};
use crate::{Config, Unavailable, etsi};

const WARNING_PERIOD: Duration = Duration::from_secs(60);
const STATUS_PERIOD: Duration = Duration::from_secs(10);

/// What all peers of one pool share.
pub(crate) struct Shared {
    pub config: Config,
    pub client: etsi::Client,
    pub notifier: Notifier,
    pub worker: Worker,
}

pub(crate) struct PeerPool {
    pub shared: Arc<Shared>,
    pub peer: PeerConfig,
    pub reserve: Option<Reserve>,
    state: Mutex<State>,
}

struct State {
    bucket: TokenBucket,
    breaker: CircuitBreaker,
    recent: ReplayCache,
    status_calls: Throttle,
    warnings: [Throttle; 4],
    is_reported_down: bool,
}

/// A call to the key manager that has not run yet.
trait Call<T>: Future<Output = Result<T, Unavailable>> {}
impl<T, F: Future<Output = Result<T, Unavailable>>> Call<T> for F {}

/// Each topic of warning is throttled separately.
enum Topic {
    Down,
    Low,
    Rate,
    Reserve,
}

impl PeerPool {
    pub fn new(shared: Arc<Shared>, peer: PeerConfig, reserve: Option<Reserve>) -> Self {
        let state = Mutex::new(State {
            bucket: TokenBucket::new(peer.keys_per_second, Instant::now()),
            breaker: CircuitBreaker::new(shared.config.timeout),
            recent: ReplayCache::default(),
            status_calls: Throttle::default(),
            warnings: Default::default(),
            is_reported_down: false,
        });
        Self { shared, peer, reserve, state }
    }

    pub async fn draw(self: Arc<Self>, purpose: Purpose) -> Result<Keys, Unavailable> {
        if purpose != Purpose::Reserve {
            return self.draw_sets(purpose, 1).await;
        }
        let reserve = self.reserve()?;
        self.draw_sets(purpose, reserve.next_batch()).await.inspect_err(|_| reserve.end_batch())
    }

    async fn draw_sets(self: &Arc<Self>, purpose: Purpose, sets: usize) -> Result<Keys, Unavailable> {
        let deadline = self.deadline();
        self.spend_one()?;
        if let Some(reserve) = self.reserve.as_ref().filter(|_| purpose == Purpose::Spare)
            && let Ok(keys) = reserve.draw(deadline - self.shared.config.timeout / 2).await
        {
            return Ok(keys);
        }
        let fallback = self.reserve.as_ref().filter(|_| purpose == Purpose::Traffic);
        // The last fifth of the timeout is left for reading the reserve.
        let live_deadline = deadline - fallback.map_or(Duration::ZERO, |_| self.shared.config.timeout / 5);
        let drawn = async {
            let keys = self.shared.client.enc_keys(&self.peer.sae, self.size(purpose), sets).await?;
            if !lock(&self.state).recent.add(&keys.ids) {
                return Err(Unavailable::failed(format_args!(
                    "{} sent one key ID twice",
                    self.key_manager()
                )));
            }
            Ok(keys)
        };
        match (self.through_breaker(drawn, live_deadline).await, fallback) {
            (Ok(keys), _) => {
                lock(&self.state).bucket.charge(sets - 1);
                Ok(keys)
            }
            (Err(cause), None) => Err(cause),
            (Err(cause), Some(reserve)) => (reserve.draw(deadline).await)
                .inspect_err(|also| _ = self.warn(Topic::Reserve, also))
                .map_err(|also| Unavailable::failed(format_args!("{cause}; {also}"))),
        }
    }

    pub async fn fetch(self: Arc<Self>, purpose: Purpose, ids: Vec<Id>) -> Result<Keys, Unavailable> {
        let deadline = self.deadline();
        if !(1..=MAX_IDS).contains(&ids.len()) || ids.iter().collect::<HashSet<_>>().len() != ids.len() {
            return Err(Unavailable::failed(format_args!("an offer must name 1 to {MAX_IDS} distinct keys")));
        }
        if purpose == Purpose::Reserve {
            self.reserve()?;
        }
        self.spend_one()?;
        let keys = match self.fetch_reserved(purpose, &ids, deadline).await? {
            Some(keys) => keys,
            // Any failure is reported as a missing key, so that the peer tries again with one from the reserve.
            None if purpose == Purpose::Traffic && self.reserve.is_some() => self
                .fetch_live(&ids, deadline)
                .await
                .map_err(|cause| Unavailable::Missing(cause.to_string()))?,
            None => self.fetch_live(&ids, deadline).await?,
        };
        let found = keys.bytes.expose().len();
        let usual = self.size(purpose).max(found / ids.len());
        lock(&self.state).bucket.charge((found / usual).saturating_sub(1));
        let least = if purpose == Purpose::Pad { MIN_PAD_BYTES } else { self.size(purpose) };
        if found < least {
            let (found, least) = (8 * found, 8 * least);
            return Err(Unavailable::failed(format_args!(
                "the key has {found} bits, and this side needs {least}"
            )));
        }
        Ok(keys)
    }

    pub async fn keep(self: Arc<Self>, keys: Keys) -> Result<(), Unavailable> {
        let kept = self.reserve()?.keep(keys, self.deadline()).await;
        kept.inspect_err(|cause| _ = self.warn(Topic::Reserve, cause))
    }

    pub async fn key_manager_status(&self) -> Result<Map<String, Value>, Unavailable> {
        self.with_deadline(self.deadline(), self.shared.client.status(&self.peer.sae)).await
    }

    /// The key manager's count of keys, if it is under `warn_below`.
    pub fn low_count(&self, status: &Map<String, Value>) -> Option<u64> {
        status.get("stored_key_count")?.as_u64().filter(|&count| count < self.peer.warn_below as u64)
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.shared.config.timeout
    }

    /// Looks for the keys in the reserve. A reserve that cannot be read only warns, so that live keys still work.
    async fn fetch_reserved(
        &self,
        purpose: Purpose,
        ids: &[Id],
        deadline: Instant,
    ) -> Result<Option<Keys>, Unavailable> {
        let Some(reserve) = self.reserve.as_ref().filter(|_| purpose == Purpose::Traffic) else {
            return Ok(None);
        };
        match reserve.fetch(ids.to_vec(), deadline - self.shared.config.timeout / 2).await {
            Err(cause) if !cause.is_missing() => {
                self.warn(Topic::Reserve, cause);
                Ok(None)
            }
            other => other,
        }
    }

    async fn fetch_live(self: &Arc<Self>, ids: &[Id], deadline: Instant) -> Result<Keys, Unavailable> {
        let spent = || Unavailable::Missing("the key is spent".into());
        if lock(&self.state).recent.contains_any(ids) {
            return Err(spent());
        }
        let keys = self.through_breaker(self.shared.client.dec_keys(&self.peer.sae, ids), deadline).await?;
        // Another connection may have asked for the same IDs meanwhile.
        if lock(&self.state).recent.add(ids) { Ok(keys) } else { Err(spent()) }
    }

    async fn through_breaker(
        self: &Arc<Self>,
        call: impl Call<Keys>,
        deadline: Instant,
    ) -> Result<Keys, Unavailable> {
        let started = Instant::now();
        let circuit = lock(&self.state).breaker.admit(started)?;
        let result = self.with_deadline(deadline, call).await;
        let failure = result.as_ref().err().filter(|cause| !cause.is_missing());
        // Only a slow failure opens the breaker, since a quick one delays no handshake.
        match failure.filter(|_| started.elapsed() >= self.shared.config.timeout / 2) {
            Some(cause) => lock(&self.state).breaker.trip(cause, circuit, Instant::now()),
            None => {
                lock(&self.state).breaker.close();
                self.check_key_count();
            }
        }
        self.report_health(failure);
        result
    }

    async fn with_deadline<T>(&self, deadline: Instant, call: impl Call<T>) -> Result<T, Unavailable> {
        tokio::time::timeout_at(deadline.into(), call).await.unwrap_or_else(|_| {
            let timeout = humantime::format_duration(self.shared.config.timeout);
            Err(Unavailable::failed(format_args!(
                "{} did not answer in time ({timeout})",
                self.key_manager()
            )))
        })
    }

    fn report_health(&self, failure: Option<&Unavailable>) {
        let was_down = lock(&self.state).is_reported_down;
        let is_down = match failure {
            Some(cause) => was_down || self.warn(Topic::Down, cause),
            None => false,
        };
        lock(&self.state).is_reported_down = is_down;
        if was_down && !is_down {
            self.notify(format_args!("{} is back", self.key_manager()));
        }
    }

    /// Checks the key manager's count of keys in the background, so that no key waits for it.
    fn check_key_count(self: &Arc<Self>) {
        if !lock(&self.state).status_calls.allows(STATUS_PERIOD, Instant::now()) {
            return;
        }
        let pool = self.clone();
        tokio::spawn(async move {
            if let Some(count) =
                pool.key_manager_status().await.ok().and_then(|status| pool.low_count(&status))
            {
                pool.warn(
                    Topic::Low,
                    format_args!("the pool runs low: the key manager reports {count} keys"),
                );
            }
        });
    }

    fn spend_one(&self) -> Result<(), Unavailable> {
        if lock(&self.state).bucket.take_one(Instant::now()) {
            return Ok(());
        }
        let cause = format!("keys are spent faster than keys_per_second = {}", self.peer.keys_per_second);
        self.warn(Topic::Rate, &cause);
        Err(Unavailable::failed(cause))
    }

    fn size(&self, purpose: Purpose) -> usize {
        match purpose {
            Purpose::Traffic | Purpose::Spare | Purpose::Reserve => self.shared.config.key_bytes,
            Purpose::Pad => self.shared.config.pad_bytes,
        }
    }

    fn reserve(&self) -> Result<&Reserve, Unavailable> {
        self.reserve.as_ref().ok_or_else(|| Unavailable::failed("the reserve is off"))
    }

    fn key_manager(&self) -> String {
        format!("the key manager at {}", self.shared.config.key_manager.url)
    }

    /// Warns unless the topic is throttled, and returns whether it did.
    fn warn(&self, topic: Topic, warning: impl Display) -> bool {
        let is_due = lock(&self.state).warnings[topic as usize].allows(WARNING_PERIOD, Instant::now());
        if is_due {
            self.notify(warning);
        }
        is_due
    }

    fn notify(&self, message: impl Display) {
        self.shared.notifier.send(format!("QKD with {}: {message}", self.peer.sae));
    }
}
