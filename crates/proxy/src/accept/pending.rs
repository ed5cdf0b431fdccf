//! A bounded table of unfinished work, such as handshakes. When it is full, a new entry evicts the oldest, so that
//! peers who stall cannot lock the others out.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

use crate::sync::lock;
use crate::telemetry::cause::Cause;
use crate::telemetry::error::{ConnectionError, Side};

/// A handshake is safe from eviction for this long. Under a burst, newcomers wait in the kernel's queue.
const GRACE: Duration = Duration::from_millis(250);

pub(crate) struct Pending {
    capacity: usize,
    table: Mutex<Table>,
    freed: Notify,
}

#[derive(Default)]
struct Table {
    next_id: u64,
    /// Dropping a sender evicts its handshake.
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
            Self::Evicted => {
                ConnectionError::new("too many handshakes were pending, and this was the oldest").because(Cause::Overload)
            }
        }
    }
}

impl Pending {
    pub(crate) fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self { capacity: capacity.max(1), table: Mutex::default(), freed: Notify::new() })
    }

    /// Takes a slot. If none is free, it waits for one or evicts the oldest handshake.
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
                        return Slot { pending: self.clone(), id, started, evicted };
                    }
                }
            };
            let _ = timeout_at(evictable_at, freed).await;
            if self.evict_oldest_if_over(self.capacity) {
                // Yielding lets the evicted task close its descriptor before another is opened.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Waits until at least `threshold` handshakes are pending, and evicts the oldest.
    pub(crate) async fn evict_when_over(&self, threshold: usize) {
        while !self.evict_oldest_if_over(threshold) {
            sleep(GRACE / 4).await;
        }
    }

    fn evict_oldest_if_over(&self, threshold: usize) -> bool {
        let slots = &mut lock(&self.table).oldest_first;
        let is_over = slots.len() >= threshold;
        let oldest = slots.first_entry().filter(|oldest| is_over && oldest.get().0.elapsed() >= GRACE);
        oldest.map(|oldest| oldest.remove()).is_some()
    }
}

/// One entry of the table. Dropping it makes room for another.
pub(crate) struct Slot {
    pending: Arc<Pending>,
    id: u64,
    started: Instant,
    evicted: oneshot::Receiver<()>,
}

impl Drop for Slot {
    fn drop(&mut self) {
        lock(&self.pending.table).oldest_first.remove(&self.id);
        self.pending.freed.notify_waiters();
    }
}

impl Slot {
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
