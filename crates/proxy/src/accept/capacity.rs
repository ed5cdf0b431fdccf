//! The limits on connections, which all of a process's listeners share, and the guards that give places back.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep};

use super::pending::{Slot, Slots};
use super::table::{Grant, Origin, Table};
use crate::sync::lock;

/// How often handshakes are checked for having stalled, while anyone waits.
pub(super) const TICK: Duration = Duration::from_millis(50);

pub(crate) struct Capacity {
    table: Mutex<Table>,
    /// Each connection in the queue holds one of these `queue_len` permits, until its descriptor is closed or counted.
    pub(super) seats: Arc<Semaphore>,
    pub(super) queue_len: usize,
}

impl Capacity {
    pub(crate) fn new(connections: usize, handshakes: usize, queue_len: usize) -> Arc<Self> {
        let table = Mutex::new(Table::new(connections, handshakes));
        Arc::new(Self { table, seats: Arc::new(Semaphore::new(queue_len)), queue_len })
    }

    pub(crate) fn connections(&self) -> usize {
        lock(&self.table).connections()
    }

    pub(super) fn waiting(&self) -> usize {
        self.queue_len - self.seats.available_permits()
    }

    pub(super) fn is_short(&self) -> bool {
        lock(&self.table).is_short()
    }

    /// Admits a newcomer if nobody waits and there is room to spare.
    pub(super) fn admit(self: &Arc<Self>, peer: IpAddr) -> Option<(Slot, Permit)> {
        let (origin, now) = (peer.into(), Instant::now());
        let grant = lock(&self.table).admit(origin, now)?;
        Some(self.guard(origin, grant))
    }

    pub(super) fn join(self: &Arc<Self>, peer: IpAddr) -> Waiter {
        let (id, turn) = lock(&self.table).join(peer.into());
        Waiter { capacity: self.clone(), id, origin: peer.into(), turn }
    }

    pub(super) fn shed(&self) {
        lock(&self.table).shed();
    }

    /// Evicts handshakes as they stall, until nobody waits.
    pub(super) async fn watch_handshakes(self: Arc<Self>) {
        while self.waiting() > 0 {
            sleep(TICK).await;
            lock(&self.table).make_room(Instant::now());
        }
    }

    fn guard(self: &Arc<Self>, origin: Origin, Grant { id, started, evicted }: Grant) -> (Slot, Permit) {
        (Slot::new(self.clone(), id, started, evicted), Permit { capacity: self.clone(), id, origin })
    }
}

impl Slots for Capacity {
    fn release(&self, id: u64, has_succeeded: bool) {
        let now = Instant::now();
        lock(&self.table).end_handshake(id, has_succeeded, now);
    }
}

/// An open connection's place. Dropping it makes room for another.
pub(crate) struct Permit {
    capacity: Arc<Capacity>,
    id: u64,
    origin: Origin,
}

impl Permit {
    /// Counts the connection against the client that a load balancer has named.
    pub(crate) fn belongs_to(&mut self, client: IpAddr) {
        let before = std::mem::replace(&mut self.origin, client.into());
        lock(&self.capacity.table).transfer(self.id, before, self.origin);
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        let now = Instant::now();
        lock(&self.capacity.table).end_connection(self.origin, now);
    }
}

/// A place in the queue.
pub(super) struct Waiter {
    capacity: Arc<Capacity>,
    id: u64,
    origin: Origin,
    turn: oneshot::Receiver<Grant>,
}

impl Waiter {
    /// Asks for a turn, on behalf of `client`.
    pub(super) fn ready(&mut self, client: IpAddr) {
        let before = std::mem::replace(&mut self.origin, client.into());
        lock(&self.capacity.table).ready(self.id, before, self.origin, Instant::now());
    }

    /// `None` means that it was turned away.
    pub(super) async fn turn(&mut self) -> Option<(Slot, Permit)> {
        let grant = (&mut self.turn).await.ok()?;
        Some(self.capacity.guard(self.origin, grant))
    }
}

impl Drop for Waiter {
    fn drop(&mut self) {
        lock(&self.capacity.table).leave(self.id, self.origin);
        if let Ok(unclaimed) = self.turn.try_recv() {
            drop(self.capacity.guard(self.origin, unclaimed));
        }
    }
}
