//! Resumption for a caller that keeps sessions itself.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use kemward_tls::Secret;
use kemward_tls::ticket::{RotatingKeys, Session, SessionStore, TicketSealer};

pub type SessionId = [u8; 32];

/// One client connection's tickets: first the one that it may use, then those that it receives.
#[derive(Default)]
pub struct ConnectionTickets(Mutex<Vec<Session>>);

impl ConnectionTickets {
    pub fn sessions(&self) -> MutexGuard<'_, Vec<Session>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SessionStore for ConnectionTickets {
    fn put(&self, session: Session) {
        self.sessions().push(session);
    }

    fn take(&self, _: &str, is_usable: &dyn Fn(&Session) -> bool) -> Option<Session> {
        self.sessions().drain(..).find(is_usable)
    }

    fn forget(&self, _: &str) {
        self.sessions().clear();
    }
}

/// Seals the ID of the caller's session into each ticket.
pub struct SessionIdSealer {
    pub keys: Arc<RotatingKeys>,
    pub id: SessionId,
    /// `None` if the caller does not decide which tickets are good.
    pub resumable: Option<Vec<u8>>,
}

pub fn id_in(ticket: &[u8], keys: &RotatingKeys) -> Option<SessionId> {
    keys.open(ticket, SystemTime::now())?.expose().first_chunk().copied()
}

impl TicketSealer for SessionIdSealer {
    fn seal(&self, contents: &[u8], now: SystemTime) -> Option<Vec<u8>> {
        self.keys.seal(Secret::from([&self.id, contents].concat()).expose(), now)
    }

    fn open(&self, ticket: &[u8], now: SystemTime) -> Option<Secret> {
        let opened = self.keys.open(ticket, now)?;
        let (id, contents) = opened.expose().split_at_checked(size_of::<SessionId>())?;
        self.resumable.as_ref().is_none_or(|allowed| allowed == id).then(|| Secret::new(contents))
    }
}
