//! A ticket as a client keeps it.

use std::collections::{HashMap, VecDeque};
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::SystemTime;

use kemward_crypto::{Group, Secret};
use kemward_pki::ServerName;

use super::origin::{Layout, read_text};
use super::state::TicketState;
use super::{FormatError, KnownChain, read_versioned};
use crate::limits::{TICKET_LEN, check_size};
use crate::wire::Write;

const VERSION: u8 = 2;
const SESSIONS_PER_SERVER: usize = 32;
const SERVERS: usize = 128;

/// A ticket and its secret. It is for one use, so it cannot be cloned.
pub struct Session {
    pub(crate) server: String,
    /// The group that the server chose when it issued the ticket.
    pub(crate) group: Group,
    pub(crate) ticket: Vec<u8>,
    pub(crate) state: TicketState,
}

/// Where a client keeps its tickets.
pub trait SessionStore: Send + Sync {
    /// Keeps a session.
    fn put(&self, session: Session);

    /// Removes and returns the newest of `server`'s sessions that `is_usable`. None may be returned twice.
    fn take(&self, server: &str, is_usable: &dyn Fn(&Session) -> bool) -> Option<Session>;

    /// Drops all of `server`'s sessions.
    fn forget(&self, server: &str);

    /// Keeps a server's chain, in place of any earlier one. Later full handshakes then need not carry it.
    ///
    /// A store that keeps only tickets can leave this and the next two methods out.
    fn remember_chain(&self, _chain: KnownChain) {}

    /// The chain last kept for `server`.
    fn recall_chain(&self, _server: &str) -> Option<KnownChain> {
        None
    }

    /// Drops `server`'s chain.
    fn forget_chain(&self, _server: &str) {}
}

impl Session {
    /// The name or address of the server that it is for.
    pub fn server(&self) -> &str {
        &self.server
    }

    /// When it becomes useless.
    pub fn expires(&self) -> SystemTime {
        self.state.expires
    }

    /// A versioned form for storage. Whoever reads it can resume as this client.
    pub fn to_bytes(&self) -> Secret {
        self.state.encode(VERSION, 5 + self.server.len() + self.ticket.len(), |out| {
            out.opaque::<1>(self.server.as_bytes());
            out.put_u16(self.group.code());
            out.opaque::<2>(&self.ticket);
        })
    }

    /// Reads what [`Session::to_bytes`] wrote, in this release or an earlier one.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        let (version, layout) =
            if bytes.starts_with(&[1]) { (1, Layout::First) } else { (VERSION, Layout::Second) };
        read_versioned(bytes, version, |from| {
            let (mut state, server) = (TicketState::decode(from, layout)?, read_text(from.filled::<1>()?)?);
            let group = Group::from_code(from.u16()?).ok_or(from.malformed())?;
            if layout == Layout::First {
                // Version 1 knows only the group of the connection that issued the ticket.
                state.origin.strength.group = Some(group).filter(|group| group.is_quantum_safe());
            }
            let ticket = from.filled::<2>()?.bytes().to_vec();
            check_size("ticket", ticket.len(), TICKET_LEN)?;
            Ok(Self { server, group, ticket, state })
        })
    }

    pub(crate) fn key(name: &ServerName<'_>) -> String {
        name.to_str().trim_end_matches('.').to_ascii_lowercase()
    }
}

impl fmt::Debug for Session {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Session").field("server", &self.server).finish_non_exhaustive()
    }
}

/// Keeps the chain and the newest 32 sessions of each of 128 servers, in memory.
#[derive(Debug, Default)]
pub struct MemorySessions(Mutex<HashMap<String, Kept>>);

#[derive(Debug, Default)]
struct Kept {
    sessions: VecDeque<Session>,
    chain: Option<KnownChain>,
}

impl MemorySessions {
    fn lock(&self) -> MutexGuard<'_, HashMap<String, Kept>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn add(&self, server: String, add: impl FnOnce(&mut Kept)) {
        let mut servers = self.lock();
        if servers.len() == SERVERS && !servers.contains_key(&server) {
            let stalest =
                servers.iter().min_by_key(|(_, kept)| kept.sessions.front().map(|newest| newest.state.born));
            if let Some(server) = stalest.map(|(server, _)| server.clone()) {
                servers.remove(&server);
            }
        }
        add(servers.entry(server).or_default());
    }
}

impl SessionStore for MemorySessions {
    fn put(&self, session: Session) {
        self.add(session.server.clone(), |kept| {
            kept.sessions.truncate(SESSIONS_PER_SERVER - 1);
            kept.sessions.push_front(session);
        });
    }

    fn take(&self, server: &str, is_usable: &dyn Fn(&Session) -> bool) -> Option<Session> {
        let mut servers = self.lock();
        let sessions = &mut servers.get_mut(server)?.sessions;
        sessions.remove(sessions.iter().position(is_usable)?)
    }

    fn forget(&self, server: &str) {
        self.lock().get_mut(server).into_iter().for_each(|kept| kept.sessions.clear());
    }

    fn remember_chain(&self, chain: KnownChain) {
        self.add(chain.server().into(), |kept| kept.chain = Some(chain));
    }

    fn recall_chain(&self, server: &str) -> Option<KnownChain> {
        self.lock().get(server)?.chain.clone()
    }

    fn forget_chain(&self, server: &str) {
        self.lock().get_mut(server).into_iter().for_each(|kept| kept.chain = None);
    }
}
