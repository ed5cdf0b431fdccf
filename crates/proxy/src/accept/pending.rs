//! Unfinished handshakes. Their number is bounded, and the oldest gives way to a newcomer, so
//! that peers who stall cannot lock the others out.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep, sleep_until, timeout_at};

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

impl Pending {
    pub(crate) fn new(capacity: usize) -> Self {
        Self { capacity: capacity.max(1), table: Mutex::default(), freed: Notify::new() }
    }

    fn table(&self) -> MutexGuard<'_, Table> {
        self.table.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Takes a place. If none is free, it waits for one or evicts the oldest handshake.
    pub(crate) async fn admit(&self) -> Place {
        loop {
            // Before the table is looked at, since another thread may free a place at any time.
            let freed = self.freed.notified();
            let evictable_at = {
                let mut table = self.table();
                match table.oldest_first.first_key_value() {
                    Some((_, (started, _))) if table.oldest_first.len() >= self.capacity => *started + GRACE,
                    _ => {
                        let (id, started, (sender, evicted)) =
                            (table.next_id, Instant::now(), oneshot::channel());
                        table.next_id += 1;
                        table.oldest_first.insert(id, (started, sender));
                        return Place { id, started, evicted };
                    }
                }
            };
            let _ = timeout_at(evictable_at, freed).await;
            if self.evict_oldest_of(self.capacity) {
                // Lets the evicted task close its descriptor before another is opened.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Evicts the oldest handshake, at some time when it is one of at least `crowd`.
    pub(crate) async fn thin(&self, crowd: usize) {
        while !self.evict_oldest_of(crowd) {
            sleep(GRACE / 4).await;
        }
    }

    fn evict_oldest_of(&self, crowd: usize) -> bool {
        let places = &mut self.table().oldest_first;
        let is_crowded = places.len() >= crowd;
        let oldest = places.first_entry().filter(|oldest| is_crowded && oldest.get().0.elapsed() >= GRACE);
        oldest.map(|oldest| oldest.remove()).is_some()
    }

    pub(crate) fn release(&self, place: Place) {
        self.table().oldest_first.remove(&place.id);
        self.freed.notify_waiters();
    }
}

/// One handshake's place in the table. One that is never released is evicted in its turn.
pub(crate) struct Place {
    id: u64,
    started: Instant,
    evicted: oneshot::Receiver<()>,
}

impl Place {
    /// Runs `work` until eviction, or until `limit` after the place was taken.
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
            // Before the work, since a peer that never pauses would leave these no budget.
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
        table.release(finished);
        let mut younger = table.admit().await;
        assert_eq!(oldest.run(LONG, ready(())).await, Ok(()));

        table.admit().await;
        assert!(oldest.started.elapsed() >= GRACE);
        assert_eq!(oldest.run(LONG, pending::<()>()).await, Err(Stopped::Evicted));
        assert_eq!(younger.run(LONG, ready(())).await, Ok(()));
    }
}
