//! The limits on connections, which all of a process's listeners share, and the guards that give places back.

use std::net::IpAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::{Semaphore, oneshot};
use tokio::time::{Instant, sleep};

use super::WARNING_PERIOD;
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
    /// `--max-connections` in `serve`. A connection needs one of these only to reach a backend, so that peers who
    /// stall in a handshake hold none.
    places: Option<Arc<Self>>,
    /// One of those who wait for a place holds this, and looks for stalled handshakes on behalf of all.
    watching: tokio::sync::Mutex<()>,
    last_warning: Mutex<Option<Instant>>,
}

impl Capacity {
    pub(crate) fn new(
        connections: usize,
        handshakes: usize,
        queue_len: usize,
        places: Option<usize>,
    ) -> Arc<Self> {
        let table = Mutex::new(Table::new(connections, handshakes));
        Arc::new(Self {
            table,
            seats: Arc::new(Semaphore::new(queue_len)),
            queue_len,
            places: places.map(|places| Self::new(places, usize::MAX, 0, None)),
            watching: Default::default(),
            last_warning: Mutex::default(),
        })
    }

    pub(crate) fn connections(&self) -> usize {
        lock(&self.table).connections()
    }

    /// The connections that count towards `--max-connections`.
    pub(crate) fn placed(&self) -> usize {
        self.places.as_deref().unwrap_or(self).connections()
    }

    /// Whether to log that a limit is reached, which is done only now and then.
    pub(super) fn is_warning_due(&self) -> bool {
        let mut last = lock(&self.last_warning);
        let is_due = last.is_none_or(|last| last.elapsed() >= WARNING_PERIOD) && self.is_short();
        if is_due {
            *last = Some(Instant::now());
        }
        is_due
    }

    pub(super) fn waiting(&self) -> usize {
        self.queue_len - self.seats.available_permits()
    }

    fn is_short(&self) -> bool {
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
        (
            Slot::new(self.clone(), id, started, evicted),
            Permit { capacity: self.clone(), id, origin, place: None },
        )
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
    place: Option<Box<Self>>,
}

impl Permit {
    /// Whether it must take a place before it may reach a backend.
    pub(crate) fn needs_place(&self) -> bool {
        self.capacity.places.is_some() && self.place.is_none()
    }

    /// Takes a place that nobody else wants. While the slot is kept, it counts as a handshake that can stall.
    pub(crate) fn try_place(&mut self) -> Option<Slot> {
        let (slot, place) = self.capacity.places.as_ref()?.admit(self.origin.into())?;
        self.keep(place);
        Some(slot)
    }

    pub(crate) fn queue_for_place(&self) -> impl Future<Output = Option<Self>> + use<> {
        let (places, client) = (self.capacity.places.clone(), self.origin.into());
        async move {
            let places = places?;
            let mut waiter = places.join(client);
            waiter.ready(client);
            let watch = async {
                let _watching = places.watching.lock().await;
                loop {
                    sleep(TICK).await;
                    lock(&places.table).make_room(Instant::now());
                }
            };
            tokio::select! {
                biased;
                turn = waiter.turn() => turn.map(|(_, place)| place),
                never = watch => never,
            }
        }
    }

    pub(crate) fn give_up_place(&mut self) {
        self.place = None;
    }

    pub(crate) fn keep(&mut self, place: Self) {
        self.place = Some(Box::new(place));
    }

    pub(crate) fn is_warning_due(&self) -> bool {
        self.capacity.places.as_ref().is_some_and(|places| places.is_warning_due())
    }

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
