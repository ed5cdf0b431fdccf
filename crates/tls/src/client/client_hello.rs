//! What a client offers, and the ClientHello that says so (RFC 8446, section 4.1.2).

use std::time::SystemTime;

use kemward_crypto::{EphemeralKey, Group, random};
use kemward_pki::ServerName;

use super::server_hello::{History, SentEarly, expect_server_hello};
use super::ticket::take_session;
use crate::error::Result;
use crate::handshake::certificate::encode_verifiable;
use crate::handshake::{Context, Next, SecretLog};
use crate::schedule::{EarlySecret, Transcript};
use crate::ticket::{KnownChain, Session};
use crate::wire::certificate::encode_ocsp_request;
use crate::wire::extension::{Extension, Offered};
use crate::wire::hello::{ClientHello, PROBE_SIGNAL, Protocols, Share, TLS_1_3, encode_server_name};
use crate::wire::ticket::{OfferedTicket, PSK_DHE_KE};
use crate::wire::{HandshakeType, Write};
use crate::{ClientConfig, experimental};

/// Roots are named only when that is cheap: a public store would take kilobytes.
const AUTHORITIES_LEN: usize = 256;

pub fn start(
    config: &ClientConfig,
    name: ServerName<'static>,
    early_data: Option<&[u8]>,
    cx: &mut Context<'_>,
) -> Result<Next> {
    cx.outbound.limit_fragments(config.common().max_fragment_len);
    let offer = Box::new(Offer::new(config, name.clone(), cx.now)?);
    if offer.ticket.is_some() {
        let experimental = offer.experimental.with_ticket(config, &name, cx);
        return send_hello(Offer { experimental, ..*offer }, early_data, cx);
    }
    let known_chain = offer.known_chain.clone();
    experimental::client::prepare(config, &name, known_chain.as_ref(), cx, |authentication, cx| {
        let mut offer = *offer;
        offer.experimental.authentication = authentication;
        send_hello(offer, None, cx)
    })
}

fn send_hello(mut offer: Offer, early_data: Option<&[u8]>, cx: &mut Context<'_>) -> Result<Next> {
    let early_data =
        early_data.zip(offer.early_data_room()).map(|(data, room)| &data[..room.min(data.len())]);
    let hello = offer.encode(Attempt::First { early_data: early_data.is_some() }, cx.now);
    cx.outbound.first_hello(&hello, cx.out);

    let (common, mut sent) = (offer.config.common(), None);
    let log = SecretLog::new(common, offer.random);
    if let Some(authentication) = &offer.experimental.authentication {
        authentication.after_first_hello(common.suites[0], &hello, &log, cx)?;
    }
    if let (Some(data), Some((early, session))) = (early_data, &offer.ticket) {
        let ticket = &session.state.origin;
        let traffic = early.traffic(ticket.suite, &ticket.suite.hash().digest(&hello));
        log.early(&traffic);
        cx.outbound.change_cipher_spec(cx.out)?;
        cx.outbound.set_key(&traffic, cx.out)?;
        cx.outbound.data(data, cx.out)?;
        sent = Some(SentEarly { len: data.len(), ticket: ticket.clone() });
    }
    expect_server_hello(offer, sent, History::FirstHello(hello))
}

pub struct Offer {
    pub config: ClientConfig,
    pub name: ServerName<'static>,
    pub random: [u8; 32],
    pub session_id: [u8; 32],
    pub shares: Vec<EphemeralKey>,
    pub ticket: Option<(EarlySecret, Session)>,
    pub experimental: experimental::client::Offer,
    pub known_chain: Option<KnownChain>,
    /// The extensions of the latest hello.
    pub offered: Offered,
}

/// What differs between a first hello and a second.
pub enum Attempt<'a> {
    First { early_data: bool },
    Second { transcript: &'a Transcript, cookie: Option<&'a [u8]> },
}

impl Offer {
    fn new(config: &ClientConfig, name: ServerName<'static>, now: SystemTime) -> Result<Self> {
        let (store, server) = (config.side().sessions.as_deref(), Session::key(&name));
        let session = take_session(config, &server, now);
        let known_chain = store.and_then(|store| store.recall_chain(&server));
        let experimental = experimental::client::Offer::new(config, session.as_ref())?;
        let groups = groups_to_share(config, session.as_ref(), experimental.ticket_is_enough());
        let shares =
            groups.into_iter().flatten().map(|group| Ok(group.generate()?)).collect::<Result<_>>()?;
        // One call fills both, since each call to the generator has a fixed cost.
        let mut randoms = [[0; 32]; 2];
        random::fill(randoms.as_flattened_mut())?;
        Ok(Self {
            config: config.clone(),
            name,
            random: randoms[0],
            session_id: randoms[1],
            shares,
            ticket: session.map(|session| (session.state.early_secret(), session)),
            experimental,
            known_chain: known_chain.filter(|known| known.is_usable(config.common().digest, now)),
            offered: Offered::default(),
        })
    }

    /// An IP address is not sent (RFC 6066, section 3), and a server that is known by a URI has no host name.
    pub fn server_name(&self) -> Option<String> {
        let by_uri = self.config.side().trust.as_ref().is_some_and(|trust| trust.server_uri().is_some());
        (matches!(self.name, ServerName::DnsName(_)) && !by_uri).then(|| Session::key(&self.name))
    }

    /// How much early data the ticket allows, if this hello could lead to its acceptance.
    pub fn early_data_room(&self) -> Option<usize> {
        let (common, state) = (self.config.common(), &self.ticket.as_ref()?.1.state);
        let is_possible = state.max_early_data > 0
            && self.config.check_early_data().is_ok()
            && experimental::client::allows_early_data(common)
            && !self.shares.is_empty()
            && common.suites.contains(&state.origin.suite)
            && state.origin.alpn.as_ref().is_none_or(|alpn| common.alpn.contains(alpn));
        is_possible.then_some(state.max_early_data as usize)
    }

    pub fn encode(&mut self, attempt: Attempt<'_>, now: SystemTime) -> Vec<u8> {
        let (mut hello, mut offered) = (Vec::with_capacity(2048), Offered::default());
        let suites = self.config.common().suites.iter().map(|suite| suite.code());
        let signal = self.config.side().is_probe.then_some(PROBE_SIGNAL);
        HandshakeType::CLIENT_HELLO.encode(&mut hello, |out| {
            ClientHello::encode(out, &self.random, &self.session_id, suites.chain(signal), |out| {
                self.encode_extensions(out, &mut offered);
                match attempt {
                    Attempt::First { early_data: true } => offered.encode(Extension::EarlyData, out, |_| {}),
                    Attempt::Second { cookie: Some(cookie), .. } => {
                        offered.encode(Extension::Cookie, out, |out| out.opaque::<2>(cookie));
                    }
                    _ => {}
                }
                if let Some((_, session)) = &self.ticket {
                    let binder = &[0; 64][..session.state.hash().output_len()];
                    let obfuscated_age = session.state.obfuscated_age(now);
                    let ticket = OfferedTicket { ticket: &session.ticket, obfuscated_age, binder };
                    offered.encode(Extension::PreSharedKey, out, |out| ticket.encode(out));
                }
            });
        });
        self.offered = offered;
        if let Some((early, session)) = &self.ticket {
            let hash = session.state.hash();
            let mut transcript = match attempt {
                Attempt::First { .. } => Transcript::new(hash),
                Attempt::Second { transcript, .. } => transcript.clone(),
            };
            // The binder's own length and its list's come before it, and it covers neither.
            let binder_start = hello.len() - hash.output_len();
            transcript.add(&hello[..binder_start - 3]);
            hello[binder_start..].copy_from_slice(early.binder(&transcript.hash()).expose());
        }
        hello
    }

    fn encode_extensions(&self, out: &mut Vec<u8>, offered: &mut Offered) {
        let (common, side) = (self.config.common(), self.config.side());
        if let Some(host) = self.server_name() {
            offered.encode(Extension::ServerName, out, |out| encode_server_name(out, &host));
        }
        offered.encode(Extension::SupportedVersions, out, |out| out.codes::<1>([TLS_1_3]));
        offered.encode(Extension::SupportedGroups, out, |out| {
            out.codes::<2>(common.groups.iter().map(|group| group.code()));
        });
        let accepted = common.server_authentication();
        encode_verifiable(out, offered, common, accepted, side.trust.as_ref(), AUTHORITIES_LEN);
        self.known_chain.iter().for_each(|known| known.offer(out, offered));
        self.experimental.authentication.iter().for_each(|offer| offer.encode(out, offered));
        if side.requests_ocsp {
            offered.encode(Extension::StatusRequest, out, encode_ocsp_request);
        }
        if !common.alpn.is_empty() {
            offered.encode(Extension::Alpn, out, |out| Protocols::encode(out, &common.alpn));
        }
        if side.sessions.is_some() {
            offered.encode(Extension::PskKeyExchangeModes, out, |out| out.opaque::<1>(&[PSK_DHE_KE]));
        }
        offered.encode(Extension::KeyShare, out, |out| {
            out.vector::<2>(|out| self.shares.iter().for_each(|key| Share::of(key).encode(out)));
        });
        self.experimental.encode(common, out, offered);
    }
}

fn groups_to_share(
    config: &ClientConfig,
    session: Option<&Session>,
    ticket_is_enough: bool,
) -> [Option<Group>; 2] {
    let (groups, side) = (&config.common().groups, config.side());
    let first = groups.first().copied();
    let classical = groups.iter().copied().find(|group| !group.is_quantum_safe());
    if ticket_is_enough && !side.resume_with_kem && classical.is_some() {
        return [classical, None];
    }
    if side.small_hello {
        // With a classical share, some servers would settle for it and never ask for the hybrid.
        return [None, None];
    }
    // A server that chose another group last time would ask for it again, which would cost the early data.
    // One that took a classical share only because of the ticket needs no such help.
    let last = session.filter(|_| !ticket_is_enough).map(|session| session.group);
    [first, last.filter(|last| Some(*last) != first && groups.contains(last))]
}
