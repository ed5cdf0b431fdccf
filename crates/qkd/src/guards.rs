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

/// A token bucket that holds one second's worth.
pub struct Budget {
    per_second: f64,
    balance: f64,
    updated: Instant,
}

impl Budget {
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

    /// For a cost that is known only afterwards. The balance may fall below zero.
    pub fn charge(&mut self, keys: usize) {
        self.balance -= keys as f64;
    }
}

/// After a slow failure, fails calls at once for a while, and then lets one through to try.
pub struct Breaker {
    timeout: Duration,
    open: Option<Open>,
}

struct Open {
    until: Instant,
    pause: Duration,
    cause: Unavailable,
}

impl Breaker {
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, open: None }
    }

    /// Whether the call that may go ahead is the trial.
    pub fn admit(&mut self, now: Instant) -> Result<bool, Unavailable> {
        let Some(open) = &mut self.open else { return Ok(false) };
        if now < open.until {
            return Err(Unavailable::new(format_args!("{}, so it is not asked for a moment", open.cause)));
        }
        open.until = now + self.timeout;
        Ok(true)
    }

    pub fn trip(&mut self, cause: &Unavailable, was_trial: bool, now: Instant) {
        let pause = match &self.open {
            Some(open) if was_trial => (2 * open.pause).min(4 * self.timeout),
            Some(_) => return,
            None => self.timeout,
        };
        self.open = Some(Open { until: now + pause, pause, cause: cause.clone() });
    }

    pub fn close(&mut self) {
        self.open = None;
    }
}

/// The latest IDs that were handed out, against a key manager that delivers a key twice.
#[derive(Default)]
pub struct Recent {
    ids: HashSet<Id>,
    order: VecDeque<Id>,
}

impl Recent {
    pub fn holds_any(&self, ids: &[Id]) -> bool {
        ids.iter().any(|id| self.ids.contains(id))
    }

    /// Whether all are new and distinct.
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
    fn a_budget_refills_to_one_second_and_repays_its_debt() {
        let start = Instant::now();
        let mut budget = Budget::new(3, start);
        let spend =
            |budget: &mut Budget, at| (0..10).filter(|_| budget.take_one(start + at * SECOND)).count();
        assert_eq!([spend(&mut budget, 0), spend(&mut budget, 100)], [3, 3]);
        budget.charge(4);
        assert_eq!([spend(&mut budget, 101), spend(&mut budget, 102)], [0, 2]);
    }

    #[test]
    fn a_breaker_lets_one_trial_through_after_a_growing_pause() {
        let (mut now, cause) = (Instant::now(), Unavailable::new("slow"));
        let mut breaker = Breaker::new(2 * SECOND);
        breaker.trip(&cause, false, now);
        for pause in [2, 4, 8, 8] {
            assert!(breaker.admit(now + (pause - 1) * SECOND).is_err());
            now += pause * SECOND;
            assert!(breaker.admit(now).unwrap());
            assert!(breaker.admit(now).is_err());
            breaker.trip(&cause, true, now);
        }
        breaker.close();
        assert!(!breaker.admit(now).unwrap());
    }
}
