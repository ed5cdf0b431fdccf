//! A client turns NewSessionTicket messages into sessions (RFC 8446, section 4.6.1).

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use kemward_crypto::Group;
use kemward_pki::ServerName;

use super::state::TicketState;
use super::{Provenance, Session, SessionStore};
use crate::error::Result;
use crate::hqrt::TicketKey;
use crate::limits::{self, TICKET_LEN};
use crate::schedule::ResumptionSecret;
use crate::wire::Reader;
use crate::wire::extension::{Extension, Extensions};
use crate::wire::ticket::NewSessionTicket;

pub struct Collector {
    store: Arc<dyn SessionStore>,
    server: String,
    group: Group,
    provenance: Provenance,
    secret: ResumptionSecret,
    /// With the time by which it must be erased.
    kem_key: Option<(TicketKey, SystemTime)>,
    tickets_left: u8,
}

impl Collector {
    pub fn new(
        store: Arc<dyn SessionStore>,
        name: &ServerName<'_>,
        group: Group,
        (provenance, secret): (Provenance, ResumptionSecret),
        kem_key: Option<TicketKey>,
        now: SystemTime,
    ) -> Self {
        let wanted = kem_key.as_ref().map_or(limits::TICKETS, |key| key.tickets);
        let tickets_left = if provenance.names_len() <= TICKET_LEN { wanted } else { 0 };
        let kem_key = kem_key.map(|key| (key, now + TicketKey::LIFETIME));
        Self { store, server: Session::key(name), group, provenance, secret, kem_key, tickets_left }
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        self.kem_key.as_ref().filter(|(kept, _)| kept.key.lock().is_some()).map(|(_, deadline)| *deadline)
    }

    pub fn eraser(&self) -> Option<(SystemTime, crate::Eraser)> {
        self.kem_key.as_ref().map(|(kept, deadline)| (*deadline, kept.key.eraser()))
    }

    pub fn is_done(&self, now: SystemTime) -> bool {
        self.tickets_left == 0 || self.kem_key.as_ref().is_some_and(|(_, deadline)| now >= *deadline)
    }

    pub fn collect(
        &mut self,
        new: &NewSessionTicket<'_>,
        extensions: &Extensions<'_>,
        now: SystemTime,
    ) -> Result<()> {
        let max_early_data = extensions.get(Extension::EarlyData, Reader::u32)?.unwrap_or(0);
        let psk = match &self.kem_key {
            Some((key, _)) => key.psk(&self.secret, new.nonce, extensions)?,
            None => Some(self.secret.psk(new.nonce)),
        };
        let Some(psk) = psk else { return Ok(()) };
        self.tickets_left = self.tickets_left.saturating_sub(1);
        let expires = self.provenance.expires().min(now + Duration::from_secs(new.lifetime_seconds.into()));
        if now < expires && new.ticket.len() <= TICKET_LEN {
            let provenance = self.provenance.clone();
            let state =
                TicketState { provenance, psk, born: now, expires, age_add: new.age_add, max_early_data };
            let (server, ticket) = (self.server.clone(), new.ticket.to_vec());
            self.store.put(Session { server, group: self.group, ticket, state });
        }
        Ok(())
    }
}
