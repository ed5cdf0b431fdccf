//! Who holds the connections and the pending handshakes, who waits, and whose turn it is.
//!
//! These rules read no clock and touch no socket. docs/guide/production.md states them for operators.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::net::{IpAddr, Ipv6Addr};
use std::time::Duration;

use tokio::sync::oneshot;
use tokio::time::Instant;

/// The least and the most time that a handshake is given while others wait.
const LEAST_GRACE: Duration = Duration::from_millis(500);
const MOST_GRACE: Duration = Duration::from_secs(3);
/// How many addresses are asked for each free place. It bounds the work under the lock.
const CANDIDATES: usize = 16;

/// What has one share: an IPv4 address, or an IPv6 /64, since one host can use all of that.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Origin(IpAddr);

impl From<IpAddr> for Origin {
    fn from(address: IpAddr) -> Self {
        Self(match address.to_canonical() {
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
            address => address,
        })
    }
}

impl From<Origin> for IpAddr {
    fn from(origin: Origin) -> Self {
        origin.0
    }
}

/// One connection and one pending handshake, each of which must be given back.
pub(super) struct Grant {
    pub(super) id: u64,
    pub(super) started: Instant,
    pub(super) evicted: oneshot::Receiver<()>,
}

struct Handshake {
    origin: Origin,
    started: Instant,
    /// Dropping this evicts it.
    evict: Option<oneshot::Sender<()>>,
}

/// Waiters, oldest first. Dropping a sender turns its waiter away.
type Line = BTreeMap<u64, oneshot::Sender<Grant>>;

#[derive(Default)]
struct Holdings {
    connections: usize,
    handshakes: usize,
    /// These have not sent their hello yet, so they would only sit on a place.
    silent: Line,
    ready: Line,
}

impl Holdings {
    fn waiting(&self) -> usize {
        self.silent.len() + self.ready.len()
    }

    fn turn(&self, origin: Origin) -> Option<(usize, u64, Origin)> {
        self.ready.first_key_value().map(|(id, _)| (self.connections, *id, origin))
    }

    fn first_to_go(&self, origin: Origin) -> Option<(usize, u64, Origin)> {
        let (id, _) = self.silent.first_key_value().or(self.ready.last_key_value())?;
        Some((self.waiting(), *id, origin))
    }
}

/// The last tenth of a limit is kept for addresses that hold few.
fn reserve(limit: usize) -> usize {
    limit.saturating_add(5) / 10
}

/// Whether an address that has `held` of the `used` places may take another. Each gets about half of what is left of
/// the reserve, so that it takes many addresses to use it up.
fn may_take(limit: usize, used: usize, held: usize) -> bool {
    let free = limit.saturating_sub(used);
    free > reserve(limit) || (free > 0 && held <= free)
}

#[derive(Default)]
pub(super) struct Table {
    max_connections: usize,
    max_handshakes: usize,
    connections: usize,
    next_id: u64,
    /// Oldest first.
    handshakes: BTreeMap<u64, Handshake>,
    /// It has no entry for an address that holds nothing.
    origins: HashMap<Origin, Holdings>,
    /// Each address's next waiter. The first is that of the address with the fewest connections.
    turns: BTreeSet<(usize, u64, Origin)>,
    /// The waiter that each address would lose. The last is that of the address with the most waiters.
    surplus: BTreeSet<(usize, u64, Origin)>,
    /// How long the slower of the recent handshakes took to succeed.
    slow_handshake: Duration,
    /// An evicted handshake has not ended yet, so a place is about to be free.
    is_evicting: bool,
}

impl Table {
    pub(super) fn new(max_connections: usize, max_handshakes: usize) -> Self {
        // Until some have succeeded, handshakes are taken to be slow.
        Self { max_connections, max_handshakes, slow_handshake: LEAST_GRACE, ..Self::default() }
    }

    pub(super) fn connections(&self) -> usize {
        self.connections
    }

    /// Admits a newcomer if nobody waits and the reserves are not needed.
    pub(super) fn admit(&mut self, origin: Origin, now: Instant) -> Option<Grant> {
        (self.surplus.is_empty() && !self.is_short()).then(|| self.grant(origin, now))
    }

    /// Whether no more than its reserve is left of either limit.
    pub(super) fn is_short(&self) -> bool {
        !may_take(self.max_connections, self.connections, usize::MAX)
            || !may_take(self.max_handshakes, self.handshakes.len(), usize::MAX)
    }

    /// Adds a waiter, which gets no turn until it is [`Self::ready`].
    pub(super) fn join(&mut self, origin: Origin) -> (u64, oneshot::Receiver<Grant>) {
        let (id, (sender, receiver)) = (self.new_id(), oneshot::channel());
        self.update(origin, |held| held.silent.insert(id, sender));
        (id, receiver)
    }

    /// Puts a waiter that joined as `origin` in the line of `client`.
    pub(super) fn ready(&mut self, id: u64, origin: Origin, client: Origin, now: Instant) {
        if let Some(sender) = self.update(origin, |held| held.silent.remove(&id)) {
            self.update(client, |held| held.ready.insert(id, sender));
            self.make_room(now);
        }
    }

    pub(super) fn leave(&mut self, id: u64, origin: Origin) {
        self.update(origin, |held| held.silent.remove(&id).or_else(|| held.ready.remove(&id)));
    }

    /// Turns away a waiter of the address that has the most.
    pub(super) fn shed(&mut self) {
        if let Some(&(_, id, origin)) = self.surplus.last() {
            self.leave(id, origin);
        }
    }

    /// Counts a connection and its handshake against `client`, and no longer against `origin`.
    pub(super) fn transfer(&mut self, id: u64, origin: Origin, client: Origin) {
        let pending = self.handshakes.get_mut(&id).map(|handshake| handshake.origin = client);
        let pending = usize::from(pending.is_some());
        self.update(origin, |held| {
            held.connections -= 1;
            held.handshakes -= pending;
        });
        self.update(client, |held| {
            held.connections += 1;
            held.handshakes += pending;
        });
    }

    pub(super) fn end_handshake(&mut self, id: u64, has_succeeded: bool, now: Instant) {
        let Some(Handshake { origin, started, evict }) = self.handshakes.remove(&id) else { return };
        self.is_evicting &= evict.is_some();
        if has_succeeded {
            self.slow_handshake = (now - started).min(MOST_GRACE).max(self.slow_handshake * 15 / 16);
        }
        self.update(origin, |held| held.handshakes -= 1);
        // Nobody is evicted here, since the connection of a failed handshake is about to end too.
        self.take_turns(now);
    }

    pub(super) fn end_connection(&mut self, origin: Origin, now: Instant) {
        self.connections -= 1;
        self.update(origin, |held| held.connections -= 1);
        self.make_room(now);
    }

    /// Lets waiters in, and evicts a stalled handshake for the next one. It must be called now and then while any wait.
    pub(super) fn make_room(&mut self, now: Instant) {
        self.take_turns(now);
        let Some(&(.., origin)) = self.turns.first().filter(|_| !self.is_evicting) else { return };
        let stalled = self.stalled(&self.origins[&origin], now);
        if let Some(handshake) = stalled.and_then(|id| self.handshakes.get_mut(&id)) {
            (handshake.evict, self.is_evicting) = (None, true);
        }
    }

    /// The handshake that should give way to a waiter whose address has `waiter`.
    fn stalled(&self, waiter: &Holdings, now: Instant) -> Option<u64> {
        let established = self.connections.saturating_sub(self.handshakes.len());
        if !may_take(self.max_connections, established, waiter.connections.saturating_sub(waiter.handshakes))
        {
            return None;
        }
        let grace = (self.slow_handshake * 2).clamp(LEAST_GRACE, MOST_GRACE);
        let overdue = self.handshakes.iter().take_while(|(_, handshake)| now - handshake.started >= grace);
        // The oldest gets the most time. If all clients turn slow, it succeeds, and so lengthens the others' grace.
        let is_spared = |index, handshake: &Handshake| {
            index == 0 && self.handshakes.len() > 1 && now - handshake.started < MOST_GRACE
        };
        let mut overdue = overdue.enumerate().filter(|(index, (_, handshake))| !is_spared(*index, handshake));
        overdue
            .find(|(_, (_, handshake))| self.origins[&handshake.origin].handshakes >= waiter.handshakes)
            .map(|(_, (id, _))| *id)
    }

    fn take_turns(&mut self, now: Instant) {
        while let Some(&(_, id, origin)) = self.turns.iter().take(CANDIDATES).find(|(.., origin)| {
            let held = &self.origins[origin];
            may_take(self.max_connections, self.connections, held.connections)
                && may_take(self.max_handshakes, self.handshakes.len(), held.handshakes)
        }) {
            if let Some(waiter) = self.update(origin, |held| held.ready.remove(&id)) {
                // A waiter leaves the table before it drops its receiver.
                let _ = waiter.send(self.grant(origin, now));
            }
        }
    }

    fn grant(&mut self, origin: Origin, started: Instant) -> Grant {
        let (id, (evict, evicted)) = (self.new_id(), oneshot::channel());
        self.handshakes.insert(id, Handshake { origin, started, evict: Some(evict) });
        self.connections += 1;
        self.update(origin, |held| {
            held.connections += 1;
            held.handshakes += 1;
        });
        Grant { id, started, evicted }
    }

    fn new_id(&mut self) -> u64 {
        self.next_id += 1;
        self.next_id
    }

    /// Changes what an address holds, and keeps `turns` and `surplus` in step.
    fn update<R>(&mut self, origin: Origin, change: impl FnOnce(&mut Holdings) -> R) -> R {
        let held = self.origins.entry(origin).or_default();
        held.turn(origin).map(|turn| self.turns.remove(&turn));
        held.first_to_go(origin).map(|waiter| self.surplus.remove(&waiter));
        let result = change(held);
        self.turns.extend(held.turn(origin));
        self.surplus.extend(held.first_to_go(origin));
        if held.connections + held.handshakes + held.waiting() == 0 {
            self.origins.remove(&origin);
        }
        result
    }
}

#[cfg(test)]
#[path = "table_tests.rs"]
mod tests;
