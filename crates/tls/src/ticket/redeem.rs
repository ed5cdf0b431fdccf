//! A server judges the tickets in a ClientHello (RFC 8446, sections 4.2.9 to 4.2.11, and 8).

use std::time::{Duration, SystemTime};

use kemward_crypto::{CipherSuite, constant_time_eq};

use super::TicketId;
use super::issue::read_contents;
use super::state::TicketState;
use crate::error::Result;
use crate::hello::Negotiated;
use crate::schedule::{EarlySecret, Transcript};
use crate::wire::extension::{Extension, Extensions};
use crate::wire::hello::ClientHello;
use crate::wire::ticket::{OfferedTickets, PSK_DHE_KE};
use crate::wire::{Message, Reader};
use crate::{EarlyData, Error, ServerConfig};

/// How far the client's idea of a ticket's age may be from the server's, for its early data to count as fresh.
/// It covers a round trip and the skew between a fleet's clocks.
const AGE_TOLERANCE: Duration = Duration::from_secs(30);

/// A usable ticket whose binder verified.
pub struct Redeemed {
    pub index: u16,
    pub state: TicketState,
    pub early: EarlySecret,
    id: Option<TicketId>,
    claimed_age: Duration,
}

/// Whether the client can resume with a fresh key exchange, the only way that is offered.
pub fn client_resumes(extensions: &Extensions<'_>) -> Result<bool> {
    match extensions.get(Extension::PskKeyExchangeModes, Reader::filled::<1>)? {
        Some(modes) => Ok(modes.bytes().contains(&PSK_DHE_KE)),
        None if extensions.has(Extension::PreSharedKey) => Err(Extension::PskKeyExchangeModes.missing()),
        None => Ok(false),
    }
}

/// Finds the first usable ticket. Adds the hello to `transcript` on the way, so that it is hashed once.
pub fn redeem(
    config: &ServerConfig,
    (hello, message): (&ClientHello<'_>, Message<'_>),
    (suite, server_name): (CipherSuite, Option<&str>),
    transcript: &mut Transcript,
    now: SystemTime,
) -> Result<Option<Box<Redeemed>>> {
    let side = config.side();
    let offered = OfferedTickets::from_extensions(&hello.extensions)?;
    let Some(offered) = offered.filter(|_| side.tickets > 0 && client_resumes(&hello.extensions) == Ok(true))
    else {
        transcript.add(message.bytes);
        return Ok(None);
    };
    let (bound, binders) = message.bytes.split_at(message.bytes.len() - offered.binders_len);
    transcript.add(bound);
    let bound = transcript.hash();
    transcript.add(binders);

    for (index, offer) in (0..).zip(&offered.tickets) {
        let Some(contents) = side.sealer().open(offer.ticket, now) else { continue };
        let Ok((state, id)) = read_contents(contents.expose()) else { continue };
        if state.hash() != suite.hash() || !counts(&state, config, server_name, now) {
            continue;
        }
        let early = state.early_secret();
        if !constant_time_eq(early.binder(&bound).expose(), offer.binder) {
            return Err(Error::BadBinder);
        }
        let claimed_age = Duration::from_millis(offer.obfuscated_age.wrapping_sub(state.age_add).into());
        return Ok(Some(Box::new(Redeemed { index, state, early, id, claimed_age })));
    }
    Ok(None)
}

/// Whether the handshake that a ticket descends from would pass at this server today.
fn counts(ticket: &TicketState, config: &ServerConfig, server_name: Option<&str>, now: SystemTime) -> bool {
    let (common, side, identities) = (config.common(), config.side(), ticket.provenance.identities());
    ticket.age(now) < side.ticket_lifetime
        && ticket.provenance.server_name.as_deref() == server_name
        && identities.server.is_held_by(config, identities.method, server_name)
        && identities.method.scheme().is_none_or(|scheme| common.may_sign_with(scheme))
        && identities.client_scheme.is_none_or(|scheme| common.schemes.contains(&scheme))
        && ticket.is_usable(common, side.scope, now)
}

impl Redeemed {
    /// What to claim, if nothing else stands in the way of the early data that the client offers.
    pub fn early_data_id(
        &self,
        config: &ServerConfig,
        negotiated: &Negotiated,
        now: SystemTime,
    ) -> Option<TicketId> {
        let ticket = &self.state.provenance;
        let is_acceptable = negotiated.early_data != EarlyData::None
            && !negotiated.retry
            && !negotiated.qkd.is_on()
            && self.index == 0
            && (ticket.suite, &ticket.alpn) == (negotiated.suite, &negotiated.alpn)
            && self.state.max_early_data <= config.side().max_early_data
            && self.claimed_age.abs_diff(self.state.age(now)) <= AGE_TOLERANCE;
        self.id.filter(|_| is_acceptable)
    }
}
