//! A client takes a ticket to offer, and stores those of NewSessionTicket (RFC 8446, section 4.6.1).

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::error::Result;
use crate::experimental::TicketDecapsulator;
use crate::handshake::{Eraser, Established, Negotiated, TicketReceiver};
use crate::identity::Method;
use crate::limits::{self, TICKET_LEN};
use crate::schedule::ResumptionSecret;
use crate::ticket::{KnownChain, Session, SessionStore, TicketOrigin, TicketState};
use crate::wire::Reader;
use crate::wire::extension::{Extension, Extensions};
use crate::wire::ticket::NewSessionTicket;
use crate::{ClientConfig, Group, ServerName};

pub fn take_session(config: &ClientConfig, server: &str, now: SystemTime) -> Option<Session> {
    let (common, side) = (config.common(), config.side());
    let is_usable = |session: &Session| {
        let identities = &session.state.origin.identities;
        let is_authenticated_as_asked = match identities.method {
            Method::Signature(scheme) => common.schemes.contains(&scheme),
            Method::Kem(_) => !side.requires_server_key,
            Method::StoredKem(_) => true,
        };
        session.server == server
            && is_authenticated_as_asked
            && identities.client_scheme.is_none_or(|scheme| common.may_sign_with(scheme))
            && common.accepts_ticket(&session.state, now)
            && common.suites.iter().any(|suite| suite.hash() == session.state.hash())
    };
    // The store is the caller's code, and policy must not depend on it.
    side.sessions.as_ref()?.take(server, &is_usable).filter(is_usable)
}

pub struct Collector {
    store: Arc<dyn SessionStore>,
    server: String,
    group: Group,
    origin: TicketOrigin,
    secret: ResumptionSecret,
    /// With the time by which it must be erased.
    kem_key: Option<(TicketDecapsulator, SystemTime)>,
    tickets_left: u8,
}

impl Collector {
    /// Prepares for a connection's tickets. It also stores the server's chain, if that has just come in full.
    pub fn new(
        config: &ClientConfig,
        name: &ServerName<'_>,
        negotiated: &Negotiated,
        established: &Established,
        secret: ResumptionSecret,
        kem_key: Option<TicketDecapsulator>,
        now: SystemTime,
    ) -> Option<Self> {
        let (store, server, digest) =
            (config.side().sessions.clone()?, Session::key(name), config.common().digest);
        let (chain, identities) = (established.peer_certificates(), established.identities());
        let was_known = negotiated.cached_certificate || matches!(identities.method, Method::StoredKem(_));
        if !chain.is_empty() && !was_known {
            store.remember_chain(KnownChain::new(server.clone(), chain, identities, digest));
        }
        let origin =
            established.ticket_origin(digest, negotiated.ticket, kem_key.as_ref().map(|key| key.kem));
        let wanted = kem_key.as_ref().map_or(limits::TICKETS, |key| key.tickets);
        let tickets_left = if origin.names_len() <= TICKET_LEN { wanted } else { 0 };
        let kem_key = kem_key.map(|key| (key, now + TicketDecapsulator::LIFETIME));
        Some(Self { store, server, group: negotiated.group, origin, secret, kem_key, tickets_left })
    }
}

impl TicketReceiver for Collector {
    fn deadline(&self) -> Option<SystemTime> {
        self.kem_key.as_ref().filter(|(kept, _)| kept.key.lock().is_some()).map(|(_, deadline)| *deadline)
    }

    fn eraser(&self) -> Option<(SystemTime, Eraser)> {
        self.kem_key.as_ref().map(|(kept, deadline)| (*deadline, kept.key.eraser()))
    }

    fn is_done(&self, now: SystemTime) -> bool {
        self.tickets_left == 0 || self.kem_key.as_ref().is_some_and(|(_, deadline)| now >= *deadline)
    }

    fn receive(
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
        let expires = self.origin.expires().min(now + Duration::from_secs(new.lifetime_seconds.into()));
        if now < expires && new.ticket.len() <= TICKET_LEN {
            let origin = self.origin.clone();
            let state = TicketState { origin, psk, born: now, expires, age_add: new.age_add, max_early_data };
            let (server, ticket) = (self.server.clone(), new.ticket.to_vec());
            self.store.put(Session { server, group: self.group, ticket, state });
        }
        Ok(())
    }
}
