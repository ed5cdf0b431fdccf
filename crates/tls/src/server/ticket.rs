//! A server judges the tickets in a ClientHello, and issues new ones (RFC 8446, sections 4.2.9 to 4.2.11, 4.6.1 and 8).

use std::time::{Duration, SystemTime};

use kemward_crypto::{CipherSuite, constant_time_eq, random};

use crate::error::Result;
use crate::experimental::TicketEncapsulator;
use crate::handshake::{Context, Established, Negotiated, Next, request};
use crate::identity::{Identities, Method};
use crate::schedule::{EarlySecret, ResumptionSecret, Transcript};
use crate::ticket::{TicketId, TicketOrigin, TicketState};
use crate::wire::extension::{Extension, Extensions};
use crate::wire::hello::ClientHello;
use crate::wire::ticket::{NewSessionTicket, OfferedTickets, PSK_DHE_KE};
use crate::wire::{HandshakeType, Reader, Write};
use crate::{EarlyData, Error, ServerConfig, limits};

/// A client with more names than this gets no ticket, and so authenticates in full each time.
const NAMES_LEN: usize = 4096;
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

/// What a server made of the tickets in a hello.
#[derive(Default)]
pub struct Tickets {
    pub redeemed: Option<Box<Redeemed>>,
    /// The confidentiality of the first, which protects any 0-RTT data, if it opened. It need not be usable.
    pub first_is_quantum_safe: Option<bool>,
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
    hello: &ClientHello<'_>,
    suite: CipherSuite,
    server_name: Option<&str>,
    transcript: &mut Transcript,
    now: SystemTime,
) -> Result<Tickets> {
    let side = config.side();
    let offered = OfferedTickets::from_extensions(&hello.extensions)?;
    let Some(offered) = offered.filter(|_| side.tickets > 0 && client_resumes(&hello.extensions) == Ok(true))
    else {
        transcript.add(hello.bytes);
        return Ok(Tickets::default());
    };
    let (bound, binders) = hello.bytes.split_at(hello.bytes.len() - offered.binders_len);
    transcript.add(bound);
    let bound = transcript.hash();
    transcript.add(binders);

    let mut first_is_quantum_safe = None;
    for (index, offer) in (0..).zip(&offered.tickets) {
        let Some(contents) = side.sealer().open(offer.ticket, now) else { continue };
        let Some((mut state, id)) = TicketState::from_contents(contents.expose()) else { continue };
        if index == 0 {
            first_is_quantum_safe = Some(state.origin.strength.confidentiality);
        }
        judge_stored_key(&mut state.origin.identities, config);
        if state.hash() != suite.hash() || !is_acceptable(&state, config, server_name, now) {
            continue;
        }
        let early = state.early_secret();
        if !constant_time_eq(early.binder(&bound).expose(), offer.binder) {
            return Err(Error::BadBinder);
        }
        let claimed_age = Duration::from_millis(offer.obfuscated_age.wrapping_sub(state.age_add).into());
        let redeemed = Some(Box::new(Redeemed { index, state, early, id, claimed_age }));
        return Ok(Tickets { redeemed, first_is_quantum_safe });
    }
    Ok(Tickets { redeemed: None, first_is_quantum_safe })
}

/// A ticket that descends from a stored key says no more for that key than a full handshake would today.
fn judge_stored_key(identities: &mut Identities, config: &ServerConfig) {
    if let (Method::StoredKem(_), Some(true)) = (identities.method, identities.server_is_quantum_safe) {
        let held = config.side().held_keys.iter().find(|held| held.identity() == identities.server);
        identities.server_is_quantum_safe = held.and_then(|held| held.is_quantum_safe);
    }
}

/// Whether the handshake that a ticket descends from would pass at this server today.
fn is_acceptable(
    ticket: &TicketState,
    config: &ServerConfig,
    server_name: Option<&str>,
    now: SystemTime,
) -> bool {
    let (common, side, identities) = (config.common(), config.side(), &ticket.origin.identities);
    let has_same_identity = || match identities.method {
        Method::StoredKem(_) => side.held_keys.iter().any(|held| held.identity() == identities.server),
        _ => common.credentials.iter().any(|own| own.identity(server_name) == identities.server),
    };
    ticket.age(now) < side.ticket_lifetime
        && ticket.origin.server_name.as_deref() == server_name
        && has_same_identity()
        && identities.method.scheme().is_none_or(|scheme| common.may_sign_with(scheme))
        && identities.client_scheme.is_none_or(|scheme| common.schemes.contains(&scheme))
        && common.accepts_ticket(ticket, now)
}

impl Redeemed {
    /// The ID to claim in the store, if the client's early data passes every other check.
    pub fn early_data_id(
        &self,
        config: &ServerConfig,
        negotiated: &Negotiated,
        now: SystemTime,
    ) -> Option<TicketId> {
        let ticket = &self.state.origin;
        let is_acceptable = negotiated.early_data != EarlyData::None
            && !negotiated.retry
            && !negotiated.experimental.defers_data()
            && self.index == 0
            && (ticket.suite, &ticket.alpn) == (negotiated.suite, &negotiated.alpn)
            && self.state.max_early_data <= config.side().max_early_data
            && self.claimed_age.abs_diff(self.state.age(now)) <= AGE_TOLERANCE;
        self.id.filter(|_| is_acceptable)
    }
}

pub struct Issuer {
    pub config: ServerConfig,
    pub count: u8,
    pub origin: TicketOrigin,
    pub secret: ResumptionSecret,
    pub ticket_key: Option<TicketEncapsulator>,
}

impl Issuer {
    pub fn issue(self, established: Box<Established>, cx: &mut Context<'_>) -> Result<Next> {
        let side = self.config.side();
        let time_left = self.origin.expires().duration_since(cx.now).unwrap_or_default();
        let lifetime = Duration::from_secs(side.ticket_lifetime.min(time_left).as_secs());
        if lifetime.is_zero() || self.origin.names_len() > NAMES_LEN {
            return Ok(Next::Established(established));
        }
        let store = (side.max_early_data > 0).then(|| side.early_data_store.clone());
        let count = self.count.into();
        let send = move |ids: Vec<TicketId>, cx: &mut Context<'_>| {
            self.send(&ids, lifetime, cx)?;
            Ok(Next::Established(established))
        };
        match store {
            // Registered first, so that any server can claim a ticket as soon as the client has it.
            Some(store) => request::register(store, count, lifetime, send),
            None => send(Vec::new(), cx),
        }
    }

    /// A ticket for which the store gave no ID allows no early data.
    fn send(self, ids: &[TicketId], lifetime: Duration, cx: &mut Context<'_>) -> Result<()> {
        let Self { config, count, mut origin, secret, ticket_key } = self;
        let mut age_adds = [[0; 4]; limits::TICKETS as usize];
        random::fill(age_adds[..count.into()].as_flattened_mut())?;
        let psk_for = secret.psks();
        for (index, age_add) in (0..count).zip(age_adds.map(u32::from_be_bytes)) {
            let (nonce, id) = ([index], ids.get(usize::from(index)));
            let mut extensions = Vec::new();
            let psk = match &ticket_key {
                Some(key) => key.psk(&secret, &nonce, &mut extensions)?,
                None => psk_for(&nonce),
            };
            let max_early_data = id.map_or(0, |_| config.side().max_early_data);
            if id.is_some() {
                Extension::EarlyData.encode(&mut extensions, |out| out.put_u32(max_early_data));
            }
            let (born, expires) = (cx.now, cx.now + lifetime);
            let state = TicketState { origin, psk, born, expires, age_add, max_early_data };
            let contents = state.to_contents(id);
            origin = state.origin;

            let sealed = config.side().sealer().seal(contents.expose(), cx.now);
            let Some(ticket) = sealed.filter(|ticket| (1..=limits::TICKET_LEN).contains(&ticket.len()))
            else {
                break;
            };
            let lifetime_seconds = lifetime.as_secs() as u32;
            let message = NewSessionTicket { lifetime_seconds, age_add, nonce: &nonce, ticket: &ticket };
            HandshakeType::NEW_SESSION_TICKET
                .encode(cx.outbound.flight(), |out| message.encode(out, |out| out.put(&extensions)));
        }
        Ok(())
    }
}
