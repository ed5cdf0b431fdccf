//! The keys shared with one peer: where they come from, and at what rate.

use std::collections::HashSet;
use std::fmt::Display;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Map, Value};

use crate::config::PeerConfig;
use crate::guards::{Breaker, Budget, Recent, Throttle};
use crate::keys::{Id, Keys, MAX_IDS, MIN_PAD_BYTES, Pending, Purpose, Source};
use crate::reserve::Reserve;
use crate::worker::{Notifier, Worker, lock};
use crate::{Config, Unavailable};

const WARNING_PERIOD: Duration = Duration::from_secs(60);
const STATUS_PERIOD: Duration = Duration::from_secs(10);

/// What the links of one pool share.
pub(crate) struct Shared {
    pub config: Config,
    pub source: Box<dyn Source>,
    pub notifier: Notifier,
    pub worker: Worker,
}

pub(crate) struct Link {
    pub shared: Arc<Shared>,
    pub peer: PeerConfig,
    pub reserve: Option<Reserve>,
    state: Mutex<State>,
}

struct State {
    budget: Budget,
    breaker: Breaker,
    recent: Recent,
    status_calls: Throttle,
    warnings: [Throttle; 4],
    is_announced_down: bool,
}

enum Topic {
    Down,
    Low,
    Rate,
    Reserve,
}

impl Link {
    pub fn new(shared: Arc<Shared>, peer: PeerConfig, reserve: Option<Reserve>) -> Self {
        let state = Mutex::new(State {
            budget: Budget::new(peer.keys_per_second, Instant::now()),
            breaker: Breaker::new(shared.config.timeout),
            recent: Recent::default(),
            status_calls: Throttle::default(),
            warnings: Default::default(),
            is_announced_down: false,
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
        // The last fifth of the time is for the disk.
        let live_deadline = deadline - fallback.map_or(Duration::ZERO, |_| self.shared.config.timeout / 5);
        let drawn = Box::pin(async {
            let keys = self.shared.source.draw(&self.peer.sae, self.size(purpose), sets).await?;
            if !lock(&self.state).recent.add(&keys.ids) {
                return Err(Unavailable::new(format_args!("{} sent one key ID twice", self.key_manager())));
            }
            Ok(keys)
        });
        match (self.live(drawn, live_deadline).await, fallback) {
            (Ok(keys), _) => {
                lock(&self.state).budget.charge(sets - 1);
                Ok(keys)
            }
            (Err(cause), None) => Err(cause),
            (Err(cause), Some(reserve)) => (reserve.draw(deadline).await)
                .inspect_err(|also| _ = self.warn(Topic::Reserve, also))
                .map_err(|also| Unavailable::new(format_args!("{cause}; {also}"))),
        }
    }

    pub async fn fetch(self: Arc<Self>, purpose: Purpose, ids: Vec<Id>) -> Result<Keys, Unavailable> {
        let deadline = self.deadline();
        if !(1..=MAX_IDS).contains(&ids.len()) || ids.iter().collect::<HashSet<_>>().len() != ids.len() {
            return Err(Unavailable::new(format_args!("an offer must name 1 to {MAX_IDS} distinct keys")));
        }
        if purpose == Purpose::Reserve {
            self.reserve()?;
        }
        self.spend_one()?;
        let keys = match self.reserved(purpose, &ids, deadline).await? {
            Some(keys) => keys,
            // Where there is a reserve, the peer's next try comes from it.
            None if purpose == Purpose::Traffic && self.reserve.is_some() => {
                self.fetch_live(&ids, deadline).await.map_err(Unavailable::missing)?
            }
            None => self.fetch_live(&ids, deadline).await?,
        };
        let found = keys.bytes.expose().len();
        let usual = self.size(purpose).max(found / ids.len());
        lock(&self.state).budget.charge((found / usual).saturating_sub(1));
        let least = if purpose == Purpose::Pad { MIN_PAD_BYTES } else { self.size(purpose) };
        if found < least {
            let (found, least) = (8 * found, 8 * least);
            return Err(Unavailable::new(format_args!(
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
        self.until(self.deadline(), self.shared.source.status(&self.peer.sae)).await
    }

    /// The count of keys in a status, if it is one to warn of.
    pub fn low_count(&self, status: &Map<String, Value>) -> Option<u64> {
        status.get("stored_key_count")?.as_u64().filter(|&count| count < self.peer.warn_below as u64)
    }

    pub fn deadline(&self) -> Instant {
        Instant::now() + self.shared.config.timeout
    }

    /// A reserve that cannot be read must not stop live keys.
    async fn reserved(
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
        let spent = || Unavailable::missing("the key is spent");
        if lock(&self.state).recent.holds_any(ids) {
            return Err(spent());
        }
        let keys = self.live(self.shared.source.fetch(&self.peer.sae, ids), deadline).await?;
        // Another connection may have asked for the same IDs meanwhile.
        if lock(&self.state).recent.add(ids) { Ok(keys) } else { Err(spent()) }
    }

    async fn live(self: &Arc<Self>, call: Pending<'_, Keys>, deadline: Instant) -> Result<Keys, Unavailable> {
        let started = Instant::now();
        let is_trial = lock(&self.state).breaker.admit(started)?;
        let result = self.until(deadline, call).await;
        let failure = result.as_ref().err().filter(|cause| !cause.is_missing());
        // A quick failure costs nobody time, so the next caller may as well try.
        match failure.filter(|_| started.elapsed() >= self.shared.config.timeout / 2) {
            Some(cause) => lock(&self.state).breaker.trip(cause, is_trial, Instant::now()),
            None => {
                lock(&self.state).breaker.close();
                self.watch_level();
            }
        }
        self.announce(failure);
        result
    }

    async fn until<T>(&self, deadline: Instant, call: Pending<'_, T>) -> Result<T, Unavailable> {
        tokio::time::timeout_at(deadline.into(), call).await.unwrap_or_else(|_| {
            let timeout = humantime::format_duration(self.shared.config.timeout);
            Err(Unavailable::new(format_args!("{} did not answer in time ({timeout})", self.key_manager())))
        })
    }

    fn announce(&self, failure: Option<&Unavailable>) {
        let was_down = lock(&self.state).is_announced_down;
        let is_down = match failure {
            Some(cause) => was_down || self.warn(Topic::Down, cause),
            None => false,
        };
        lock(&self.state).is_announced_down = is_down;
        if was_down && !is_down {
            self.say(format_args!("{} is back", self.key_manager()));
        }
    }

    /// Asks for the status behind the caller's back, so that no key waits for it.
    fn watch_level(self: &Arc<Self>) {
        if !lock(&self.state).status_calls.allows(STATUS_PERIOD, Instant::now()) {
            return;
        }
        let link = self.clone();
        tokio::spawn(async move {
            if let Some(count) =
                link.key_manager_status().await.ok().and_then(|status| link.low_count(&status))
            {
                link.warn(
                    Topic::Low,
                    format_args!("the pool runs low: the key manager reports {count} keys"),
                );
            }
        });
    }

    fn spend_one(&self) -> Result<(), Unavailable> {
        if lock(&self.state).budget.take_one(Instant::now()) {
            return Ok(());
        }
        let cause = format!("keys are spent faster than keys_per_second = {}", self.peer.keys_per_second);
        self.warn(Topic::Rate, &cause);
        Err(Unavailable::new(cause))
    }

    fn size(&self, purpose: Purpose) -> usize {
        match purpose {
            Purpose::Traffic | Purpose::Spare | Purpose::Reserve => self.shared.config.key_bytes,
            Purpose::Pad => self.shared.config.pad_bytes,
        }
    }

    fn reserve(&self) -> Result<&Reserve, Unavailable> {
        self.reserve.as_ref().ok_or_else(|| Unavailable::new("the reserve is off"))
    }

    fn key_manager(&self) -> String {
        format!("the key manager at {}", self.shared.config.key_manager.url)
    }

    /// Whether the warning was given.
    fn warn(&self, topic: Topic, warning: impl Display) -> bool {
        let is_due = lock(&self.state).warnings[topic as usize].allows(WARNING_PERIOD, Instant::now());
        if is_due {
            self.say(warning);
        }
        is_due
    }

    fn say(&self, news: impl Display) {
        self.shared.notifier.send(format!("QKD with {}: {news}", self.peer.sae));
    }
}
