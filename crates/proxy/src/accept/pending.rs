//! Unfinished work that can be evicted, and a bounded table of it in which a new entry evicts the oldest, so that
//! peers who stall cannot lock the others out. A listener's handshakes have rules of their own, in `table.rs`.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until, timeout_at};

use crate::sync::lock;
use crate::telemetry::cause::Cause;
use crate::telemetry::error::{ConnectionError, Side};

/// An entry is safe from eviction for this long. Under a burst, newcomers wait in the kernel's queue.
const GRACE: Duration = Duration::from_millis(250);

pub(crate) struct Pending {
    capacity: usize,
    table: Mutex<Table>,
    freed: Notify,
}

#[derive(Default)]
struct Table {
    next_id: u64,
    /// Dropping a sender evicts its entry.
    oldest_first: BTreeMap<u64, (Instant, oneshot::Sender<()>)>,
}

/// Why a handshake was stopped.
#[derive(Debug, PartialEq)]
pub(crate) enum Stopped {
    TimedOut(Duration),
    Evicted,
}

impl Stopped {
    pub(crate) fn into_error(self, side: Side) -> ConnectionError {
        match self {
            Self::TimedOut(limit) => ConnectionError::hinted(
                format_args!("the handshake timed out after {} s", limit.as_secs_f64()),
                match side {
                    Side::Client => {
                        "some firewalls drop a large post-quantum hello: try --small-hello, or a longer --handshake-timeout"
                    }
                    Side::Server => {
                        "if this is a real client, a firewall may drop its large hello: it can try --small-hello"
                    }
                },
            ).because(Cause::Timeout),
            Self::Evicted => ConnectionError::new("the handshake had stalled while other clients were waiting")
                .because(Cause::Overload),
        }
    }
}

impl Pending {
    pub(crate) fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity: capacity.max(1), table: Mutex::default(), freed: Notify::new() })
    }

    /// Takes a slot. If none is free, it waits for one or evicts the oldest entry.
    pub(crate) async fn admit(self: &Arc<Self>) -> Slot {
        loop {
            // This comes before the table is read, since another thread may free a slot at any time.
            let freed = self.freed.notified();
            let evictable_at = {
                let mut table = lock(&self.table);
                match table.oldest_first.first_key_value() {
                    Some((_, (started, _))) if table.oldest_first.len() >= self.capacity => *started + GRACE,
                    _ => {
                        let (id, started, (sender, evicted)) =
                            (table.next_id, Instant::now(), oneshot::channel());
                        table.next_id += 1;
                        table.oldest_first.insert(id, (started, sender));
                        return Slot::new(self.clone(), id, started, evicted);
                    }
                }
            };
            let _ = timeout_at(evictable_at, freed).await;
            if self.evict_oldest_if_full() {
                // Yielding lets the evicted task close its descriptor before another is opened.
                tokio::task::yield_now().await;
            }
        }
    }

    fn evict_oldest_if_full(&self) -> bool {
        let slots = &mut lock(&self.table).oldest_first;
        let is_full = slots.len() >= self.capacity;
        let oldest = slots.first_entry().filter(|oldest| is_full && oldest.get().0.elapsed() >= GRACE);
        oldest.map(|oldest| oldest.remove()).is_some()
    }
}

impl Slots for Pending {
    fn release(&self, id: u64, _: bool) {
        lock(&self.table).oldest_first.remove(&id);
        self.freed.notify_waiters();
    }
}

/// A table that takes its slots back.
pub(super) trait Slots: Send + Sync {
    fn release(&self, id: u64, has_succeeded: bool);
}

/// One entry of a table. Dropping it makes room for another.
pub(crate) struct Slot {
    table: Arc<dyn Slots>,
    id: u64,
    started: Instant,
    evicted: oneshot::Receiver<()>,
    has_succeeded: bool,
}

impl Drop for Slot {
    fn drop(&mut self) {
        self.table.release(self.id, self.has_succeeded);
    }
}

impl Slot {
    pub(super) fn new(
        table: Arc<dyn Slots>,
        id: u64,
        started: Instant,
        evicted: oneshot::Receiver<()>,
    ) -> Self {
        Self { table, id, started, evicted, has_succeeded: false }
    }

    /// Gives the slot back. The time that a successful handshake took tells how long others may need.
    pub(crate) fn finish(mut self, has_succeeded: bool) {
        self.has_succeeded = has_succeeded;
    }

    /// Makes the limit of [`Slot::run`] count from now, for the next server that a tunnel tries.
    pub(crate) fn restart_clock(&mut self) {
        self.started = Instant::now();
    }

    /// Runs `work` until eviction, with no limit in time.
    pub(crate) async fn run_until_evicted<R>(&mut self, work: impl Future<Output = R>) -> Option<R> {
        if self.evicted.is_terminated() {
            return None;
        }
        tokio::select! {
            biased;
            _ = &mut self.evicted => None,
            result = work => Some(result),
        }
    }

    /// Runs `work` until eviction, or until `limit` after the slot was taken.
    pub(crate) async fn run<R>(
        &mut self,
        limit: Duration,
        work: impl Future<Output = R> + Unpin,
    ) -> Result<R, Stopped> {
        if self.evicted.is_terminated() {
            return Err(Stopped::Evicted);
        }
        tokio::select! {
            biased;
            // These come first, since a peer that never pauses would use up the task's Tokio budget.
            _ = &mut self.evicted => Err(Stopped::Evicted),
            () = sleep_until(self.started + limit) => Err(Stopped::TimedOut(limit)),
            result = work => Ok(result),
        }
    }
}

#[cfg(test)]
mod tests {
    use std::future::{pending, ready};

    use super::*;

    const LONG: Duration = Duration::from_secs(600);

    #[tokio::test]
    async fn only_the_oldest_gives_way_and_only_when_the_table_is_full() {
        let table = Pending::new(2);
        let (mut oldest, finished) = (table.admit().await, table.admit().await);
        drop(finished);
        let mut younger = table.admit().await;
        assert_eq!(oldest.run(LONG, ready(())).await, Ok(()));

        let _newest = table.admit().await;
        assert!(oldest.started.elapsed() >= GRACE);
        assert_eq!(oldest.run(LONG, pending::<()>()).await, Err(Stopped::Evicted));
        assert_eq!(younger.run(LONG, ready(())).await, Ok(()));
    }
}
