//! The order of failover, for the backends of `serve` and the servers of `tunnel`.

use std::sync::Mutex;
use std::time::Duration;

use tokio::time::Instant;

use crate::sync::lock;

const PERIOD: Duration = Duration::from_secs(5);

/// A server that failed is tried last for a while, so that not every client waits for its timeout.
#[derive(Default)]
pub(crate) struct Penalty(Mutex<Option<Instant>>);

/// One client's attempt at one server.
pub(crate) struct Attempt<'a> {
    penalty: &'a Penalty,
    is_retry: bool,
}

impl Penalty {
    pub(crate) fn is_running(&self, now: Instant) -> bool {
        lock(&self.0).is_some_and(|end| now < end)
    }

    /// Starts an attempt that may take `limit`. When a penalty has ended, this client alone finds out whether the
    /// server is back.
    pub(crate) fn attempt(&self, limit: Duration) -> Attempt<'_> {
        let now = Instant::now();
        let ended = lock(&self.0).as_mut().filter(|end| **end <= now).map(|end| *end = now + limit + PERIOD);
        Attempt { penalty: self, is_retry: ended.is_some() }
    }

    #[cfg(test)]
    pub(crate) fn end_now(&self) {
        *lock(&self.0) = Some(Instant::now());
    }
}

impl Attempt<'_> {
    pub(crate) fn succeeded(self) {
        *lock(&self.penalty.0) = None;
    }

    /// Says whether the failure is news, which it is not if it was reported lately.
    pub(crate) fn failed(self) -> bool {
        lock(&self.penalty.0).replace(Instant::now() + PERIOD).is_none() || self.is_retry
    }
}
