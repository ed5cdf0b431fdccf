//! The one authority that lets a ticket's early data in, at most once.

use std::future::{Future, ready};
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use kemward_crypto::random;

/// A store's name for a ticket. It is sealed in the ticket, and is no secret.
pub type TicketId = [u8; 24];

/// The result of a call to an [`EarlyDataStore`].
pub type StoreFuture<'a, T> = Pin<Box<dyn Future<Output = T> + Send + 'a>>;

/// Keeps the tickets whose early data has not been accepted yet.
///
/// A handshake waits for each call, so each must end within a short time of its own. When in doubt a
/// store answers "no", which costs the client only a round trip.
pub trait EarlyDataStore: Send + Sync {
    /// Makes up to `count` IDs that no store has made before, and keeps them for at least `lifetime` if it can.
    fn register(&self, count: usize, lifetime: Duration) -> StoreFuture<'_, Vec<TicketId>>;

    /// Whether `ticket` was registered and never claimed. Whatever fails or races, this is true at most once.
    fn claim(&self, ticket: TicketId) -> StoreFuture<'_, bool>;
}

const WINDOW: u64 = 1 << 23;

/// The default store: it remembers the latest 8,388,608 tickets, in 1 MiB of memory.
///
/// Its IDs hold a random name for this store, so a restart revives none.
#[derive(Default)]
pub struct ProcessStore(Mutex<Ledger>);

#[derive(Default)]
struct Ledger {
    name: Option<[u8; 16]>,
    issued: u64,
    /// A ring, indexed by serial number.
    unclaimed: Vec<u64>,
}

impl Ledger {
    fn register(&mut self) -> Option<TicketId> {
        let name = self.name.or_else(|| random::array().ok())?;
        let (serial, (word, bit)) = (self.issued, position(self.issued));
        if word == self.unclaimed.len() {
            self.unclaimed.push(0);
        }
        self.unclaimed[word] |= bit;
        (self.name, self.issued) = (Some(name), serial + 1);
        let mut id = TicketId::default();
        id[..16].copy_from_slice(&name);
        id[16..].copy_from_slice(&serial.to_be_bytes());
        Some(id)
    }

    fn claim(&mut self, ticket: TicketId) -> bool {
        let serial = u64::from_be_bytes(std::array::from_fn(|at| ticket[16 + at]));
        let is_in_window = (self.issued.saturating_sub(WINDOW)..self.issued).contains(&serial);
        if self.name.is_none_or(|name| name != ticket[..16]) || !is_in_window {
            return false;
        }
        let (word, bit) = position(serial);
        let was_unclaimed = self.unclaimed[word] & bit != 0;
        self.unclaimed[word] &= !bit;
        was_unclaimed
    }
}

fn position(serial: u64) -> (usize, u64) {
    ((serial % WINDOW / 64) as usize, 1 << (serial % 64))
}

impl EarlyDataStore for ProcessStore {
    fn register(&self, count: usize, _: Duration) -> StoreFuture<'_, Vec<TicketId>> {
        let mut ledger = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        Box::pin(ready((0..count).map_while(|_| ledger.register()).collect()))
    }

    fn claim(&self, ticket: TicketId) -> StoreFuture<'_, bool> {
        Box::pin(ready(self.0.lock().unwrap_or_else(PoisonError::into_inner).claim(ticket)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_table_forgets_the_oldest_and_revives_none() {
        let mut ledger = Ledger::default();
        let [claimed, oldest, kept] = [(); 3].map(|()| ledger.register().unwrap());
        assert!(ledger.claim(claimed));
        // As if all the others had been issued and claimed.
        ledger.unclaimed.resize((WINDOW / 64) as usize, 0);
        ledger.issued = WINDOW;
        let heirs = [(); 2].map(|()| ledger.register().unwrap());

        assert!(!ledger.claim(claimed) && !ledger.claim(oldest), "their bits now belong to others");
        for ticket in [kept, heirs[0], heirs[1]] {
            assert!(ledger.claim(ticket));
            assert!(!ledger.claim(ticket));
        }
        assert_eq!(size_of_val(&ledger.unclaimed[..]), 1 << 20);
    }

    #[test]
    fn a_serial_counts_only_in_the_store_that_issued_it() {
        let (mut first, mut second) = (Ledger::default(), Ledger::default());
        let mut ticket = first.register().unwrap();
        assert!(!second.claim(ticket));
        second.register().unwrap();
        assert!(!second.claim(ticket));
        ticket[20] = 1;
        assert!(!first.claim(ticket), "it was never issued");
    }
}
