//! A server issues tickets (RFC 8446, section 4.6.1).

use std::time::Duration;

use kemward_crypto::random;

use super::provenance::Layout;
use super::state::TicketState;
use super::{FormatError, Provenance, TicketId, read_versioned};
use crate::error::Result;
use crate::established::Established;
use crate::schedule::ResumptionSecret;
use crate::state::{Link, Next};
use crate::wire::extension::Extension;
use crate::wire::ticket::NewSessionTicket;
use crate::wire::{Kind, Write};
use crate::{ServerConfig, hqrt, limits, request};

/// A ticket of an earlier version says too little to be judged, and gives a full handshake.
const VERSION: u8 = 2;
/// A client with more names than this gets no ticket, and so authenticates in full each time.
const NAMES_LEN: usize = 4096;

pub struct Issuer {
    pub config: ServerConfig,
    pub count: u8,
    pub provenance: Provenance,
    pub secret: ResumptionSecret,
    pub client_kem: Option<hqrt::ClientKey>,
}

impl Issuer {
    pub fn issue(self, established: Box<Established>, link: &mut Link<'_>) -> Result<Next> {
        let side = self.config.side();
        let lineage_left = self.provenance.expires().duration_since(link.now).unwrap_or_default();
        let lifetime = Duration::from_secs(side.ticket_lifetime.min(lineage_left).as_secs());
        if lifetime.is_zero() || self.provenance.names_len() > NAMES_LEN {
            return Ok(Next::Established(established));
        }
        let store = (side.max_early_data > 0).then(|| side.early_data_store.clone());
        let count = self.count.into();
        let send = move |ids: Vec<TicketId>, link: &mut Link<'_>| {
            self.send(&ids, lifetime, link)?;
            Ok(Next::Established(established))
        };
        match store {
            // Registered first, so that any server can claim a ticket as soon as the client has it.
            Some(store) => request::register(store, (count, lifetime), send),
            None => send(Vec::new(), link),
        }
    }

    /// A ticket for which the store gave no ID allows no early data.
    fn send(self, ids: &[TicketId], lifetime: Duration, link: &mut Link<'_>) -> Result<()> {
        let Self { config, count, mut provenance, secret, client_kem } = self;
        let mut age_adds = [[0; 4]; limits::TICKETS as usize];
        random::fill(age_adds[..count.into()].as_flattened_mut())?;
        for (index, age_add) in (0..count).zip(age_adds.map(u32::from_be_bytes)) {
            let (nonce, id) = ([index], ids.get(usize::from(index)));
            let mut extensions = Vec::new();
            let psk = match &client_kem {
                Some(key) => key.psk(&secret, &nonce, &mut extensions)?,
                None => secret.psk(&nonce),
            };
            let max_early_data = id.map_or(0, |_| config.side().max_early_data);
            if id.is_some() {
                Extension::EarlyData.encode(&mut extensions, |out| out.put_u32(max_early_data));
            }
            let (born, expires) = (link.now, link.now + lifetime);
            let state = TicketState { provenance, psk, born, expires, age_add, max_early_data };
            let contents =
                state.encode(VERSION, size_of::<TicketId>(), |out| id.iter().for_each(|id| out.put(*id)));
            provenance = state.provenance;

            let sealed = config.side().sealer().seal(contents.expose(), link.now);
            let Some(ticket) = sealed.filter(|ticket| (1..=limits::TICKET_LEN).contains(&ticket.len()))
            else {
                break;
            };
            let lifetime_seconds = lifetime.as_secs() as u32;
            let message = NewSessionTicket { lifetime_seconds, age_add, nonce: &nonce, ticket: &ticket };
            Kind::NEW_SESSION_TICKET
                .encode(link.outbound.flight(), |out| message.encode(out, |out| out.put(&extensions)));
        }
        Ok(())
    }
}

/// Reads what an [`Issuer`] sealed.
pub fn read_contents(contents: &[u8]) -> std::result::Result<(TicketState, Option<TicketId>), FormatError> {
    read_versioned(contents, VERSION, |from| {
        let state = TicketState::decode(from, Layout::Second)?;
        let id = (state.max_early_data > 0).then(|| from.array()).transpose()?;
        Ok((state, id))
    })
}
