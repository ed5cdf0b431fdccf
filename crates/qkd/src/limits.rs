//! Small state machines that bound what a peer or a key manager can cost. The caller gives the time.

use std::collections::{HashSet, VecDeque};
use std::time::{Duration, Instant};

use crate::Unavailable;
use crate::keys::{Id, MAX_IDS};

/// Lets something happen at most once in a period.
#[derive(Default)]
pub struct Throttle(Option<Instant>);

impl Throttle {
    pub fn allows(&mut self, period: Duration, now: Instant) -> bool {
        let is_due = self.0.is_none_or(|next| now >= next);
        if is_due {
            self.0 = Some(now + period);
        }
        is_due
    }
}

/// A rate limit that allows a burst of one second's worth.
pub struct TokenBucket {
    per_second: f64,
    balance: f64,
    updated: Instant,
}

impl TokenBucket {
    pub fn new(per_second: usize, now: Instant) -> Self {
        Self { per_second: per_second as f64, balance: per_second as f64, updated: now }
    }

    pub fn take_one(&mut self, now: Instant) -> bool {
        let earned = now.duration_since(self.updated).as_secs_f64() * self.per_second;
        (self.balance, self.updated) = ((self.balance + earned).min(self.per_second), now);
        let is_allowed = self.balance >= 1.0;
        if is_allowed {
            self.balance -= 1.0;
        }
        is_allowed
    }

    /// Subtracts a cost that is known only afterwards. The balance may fall below zero.
    pub fn charge(&mut self, keys: usize) {
        self.balance -= keys as f64;
    }
}

/// After a slow failure, the breaker opens and fails calls at once. After a pause it lets one probe through.
pub struct CircuitBreaker {
    timeout: Duration,
    open: Option<Open>,
}

/// The state in which a [`CircuitBreaker`] let a call through.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Circuit {
    Closed,
    HalfOpen,
}

struct Open {
    until: Instant,
    pause: Duration,
    cause: Unavailable,
}

impl CircuitBreaker {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, open: None }
    }

    pub fn admit(&mut self, now: Instant) -> Result<Circuit, Unavailable> {
        let Some(open) = &mut self.open else { return Ok(Circuit::Closed) };
        if now < open.until {
            return Err(Unavailable::failed(format_args!("{}, so it is not asked for a moment", open.cause)));
        }
        open.until = now + self.timeout;
        Ok(Circuit::HalfOpen)
    }

    pub fn trip(&mut self, cause: &Unavailable, circuit: Circuit, now: Instant) {
        let pause = match &self.open {
            Some(open) if circuit == Circuit::HalfOpen => (2 * open.pause).min(4 * self.timeout),
            Some(_) => return,
            None => self.timeout,
        };
        self.open = Some(Open { until: now + pause, pause, cause: cause.clone() });
    }

    pub fn close(&mut self) {
        self.open = None;
    }
}

/// The latest IDs that were handed out, which reveal a key that is delivered twice.
#[derive(Default)]
pub struct ReplayCache {
    ids: HashSet<Id>,
    order: VecDeque<Id>,
}

impl ReplayCache {
    pub fn contains_any(&self, ids: &[Id]) -> bool {
        ids.iter().any(|id| self.ids.contains(id))
    }

    /// Records the IDs, and returns whether all were new and distinct.
    pub fn add(&mut self, ids: &[Id]) -> bool {
        let before = self.order.len();
        self.order.extend(ids.iter().filter(|id| self.ids.insert(**id)));
        let are_new = self.order.len() - before == ids.len();
        for old in self.order.drain(..self.order.len().saturating_sub(MAX_IDS)) {
            self.ids.remove(&old);
        }
        are_new
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn a_bucket_refills_to_one_second_and_repays_its_debt() {
        let start = Instant::now();
        let mut bucket = TokenBucket::new(3, start);
        let spend =
            |bucket: &mut TokenBucket, at| (0..10).filter(|_| bucket.take_one(start + at * SECOND)).count();
        assert_eq!([spend(&mut bucket, 0), spend(&mut bucket, 100)], [3, 3]);
        bucket.charge(4);
        assert_eq!([spend(&mut bucket, 101), spend(&mut bucket, 102)], [0, 2]);
    }

    #[test]
    fn a_breaker_lets_one_probe_through_after_a_growing_pause() {
        let (mut now, cause) = (Instant::now(), Unavailable::failed("slow"));
        let mut breaker = CircuitBreaker::new(2 * SECOND);
        breaker.trip(&cause, Circuit::Closed, now);
        for pause in [2, 4, 8, 8] {
            assert!(breaker.admit(now + (pause - 1) * SECOND).is_err());
            now += pause * SECOND;
            assert_eq!(breaker.admit(now).unwrap(), Circuit::HalfOpen);
            assert!(breaker.admit(now).is_err());
            breaker.trip(&cause, Circuit::HalfOpen, now);
        }
        breaker.close();
        assert_eq!(breaker.admit(now).unwrap(), Circuit::Closed);
    }
}
