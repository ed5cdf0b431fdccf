//! A server reads a ClientHello, and asks for another or chooses how to authenticate (RFC 8446, section 4.1).

use kemward_crypto::{CipherSuite, Group};

use super::certificate;
use super::server_hello::accept;
use super::ticket::{self, Redeemed, Tickets};
use crate::config::Common;
use crate::error::Result;
use crate::handshake::certificate::Choice;
use crate::handshake::{Context, Handler, Negotiated, Next, State, expect, request};
use crate::identity::Identities;
use crate::limits::EARLY_DATA_SKIPPED;
use crate::schedule::Transcript;
use crate::ticket::cached_info;
use crate::wire::certificate::{Verifiable, asks_for_ocsp};
use crate::wire::extension::Extension;
use crate::wire::hello::{ClientHello, Protocols, RETRY_RANDOM, ServerHello, Share, parse_server_name};
use crate::wire::ticket::OfferedTickets;
use crate::wire::{HandshakeType, Message, Reader, Write};
use crate::{
    ConfigureRequest, EarlyData, Error, Incompatible, PeerOffer, Protection, ServerConfig, experimental,
};

pub fn start(config: ServerConfig) -> State {
    let takes_tls12 = config.side().takes_tls12;
    let handle: Box<dyn Handler> = Box::new(move |message, cx| match read_first_hello(config, message, cx) {
        Err(Error::Incompatible(Incompatible::Version))
            if takes_tls12 && ClientHello::parse_tls12(message)?.is_some() =>
        {
            Err(Error::Tls12Hello(message.bytes.into()))
        }
        next => next,
    });
    State { expects: &[HandshakeType::CLIENT_HELLO], handle }
}

/// Under [`ServerConfig::selecting`], the first hello chooses the configuration that then reads it.
fn read_first_hello(config: ServerConfig, message: Message<'_>, cx: &mut Context<'_>) -> Result<Next> {
    cx.progress.is_probe = ClientHello::is_from_probe(message)?;
    cx.outbound.limit_fragments(config.common().max_fragment_len);
    let Some(selector) = config.side().selector.clone() else { return read_hello(config, None, message, cx) };
    let offer = Box::new(peer_offer(&ClientHello::parse(message)?)?);
    let (kind, bytes) = (message.kind, message.bytes.to_vec());
    request::configure(ConfigureRequest { offer, selector }, move |config, cx| {
        read_first_hello(config, Message { kind, bytes: &bytes }, cx)
    })
}

/// What a HelloRetryRequest bound the second hello to.
struct Retry {
    first: Negotiated,
    transcript: Transcript,
    experimental: experimental::server::Retry,
}

/// How the server will prove who it is.
pub enum ServerAuth {
    Ticket(Box<Redeemed>),
    Experimental(experimental::server::Authentication),
    Certificate(Choice),
}

/// The answer to one ClientHello, before anything is sent.
pub struct Plan<'a> {
    pub negotiated: Negotiated,
    pub auth: ServerAuth,
    /// `None` if the client must be asked for it.
    share: Option<Share<'a>>,
    pub experimental: experimental::server::Plan<'a>,
    pub tickets: u8,
    /// The bound on the early records that follow this hello, should they not be read.
    pub bytes_to_skip: Option<usize>,
}

fn read_hello(
    config: ServerConfig,
    retry: Option<&Retry>,
    message: Message<'_>,
    cx: &mut Context<'_>,
) -> Result<Next> {
    cx.inbound.saw_client_hello();
    let hello = ClientHello::parse(message)?;
    // The first hello is the one that chose this configuration.
    if retry.is_none() {
        let protocols = hello.extensions.get(Extension::Alpn, Reader::vector::<2>)?;
        cx.progress.offered_protocols = protocols.map(|list| list.bytes().into());
    }
    let server_name = hello.extensions.get(Extension::ServerName, parse_server_name)?.flatten();
    // Every choice follows the server's order of preference.
    let mut suites = config.common().suites.iter().copied();
    let suite = experimental::server::cipher_suite(&config, &hello)
        .or_else(|| suites.find(|suite| hello.suites.contains(suite.code())))
        .ok_or(Incompatible::CipherSuite)?;
    let mut transcript = match retry {
        Some(retry) if retry.first.suite == suite => retry.transcript.clone(),
        Some(_) => return Err(Error::Illegal("its second hello changes the cipher suite")),
        None => Transcript::new(suite.hash()),
    };
    let name = server_name.as_deref();
    let tickets = ticket::redeem(&config, &hello, suite, name, &mut transcript, cx.now)?;
    let plan = plan(&config, retry, &hello, suite, server_name, tickets, cx)?;
    match plan.share {
        Some(share) if !plan.experimental.needs_retry() => {
            accept(config, &hello, transcript, plan, share, cx)
        }
        _ if retry.is_some() => Err(Error::Illegal("its second hello lacks the share that was asked for")),
        _ => send_hello_retry_request(config, &hello, plan, cx),
    }
}

fn plan<'a>(
    config: &ServerConfig,
    retry: Option<&Retry>,
    hello: &ClientHello<'a>,
    suite: CipherSuite,
    server_name: Option<String>,
    Tickets { redeemed: ticket, first_is_quantum_safe }: Tickets,
    cx: &Context<'_>,
) -> Result<Plan<'a>> {
    let (common, extensions) = (config.common(), &hello.extensions);
    let offers_early_data = extensions.flag(Extension::EarlyData)?;
    if retry.is_some_and(|retry| offers_early_data || retry.first.server_name != server_name) {
        return Err(Error::Illegal("its second hello offers early data or changes the server name"));
    }
    // Section 4.1.2 lets a client drop only the tickets that do not fit the suite.
    if retry.is_some_and(|retry| retry.first.ticket.is_some()) && !extensions.has(Extension::PreSharedKey) {
        return Err(Extension::PreSharedKey.missing());
    }
    // The ticket may be from a server that took more than this one does.
    let promised = ticket.as_ref().map_or(0, |ticket| ticket.state.max_early_data);
    let promised = promised.max(config.side().max_early_data);
    let early_data_len = offers_early_data.then_some(EARLY_DATA_SKIPPED.max(promised as usize));

    let strength = ticket.as_ref().map(|ticket| ticket.state.origin.strength);
    let asked = retry.map(|retry| retry.experimental);
    let experimental = experimental::server::Plan::new(common, extensions, ticket.is_some(), asked)?;
    let shares = extensions.need(Extension::KeyShare, Share::parse_list)?;
    let is_covered = experimental.adds_secret() || strength.is_some_and(|ticket| ticket.confidentiality);
    let group = match retry {
        Some(retry) => retry.first.group,
        None => choose_group(common, hello, &shares, is_covered)?,
    };
    let auth = match (experimental::server::Authentication::new(config, hello, retry.is_some())?, ticket) {
        (_, Some(ticket)) => ServerAuth::Ticket(ticket),
        (Some(other), _) => ServerAuth::Experimental(other),
        (None, None) => {
            let mut own = certificate::choose(config, extensions, server_name.as_deref())?;
            if asks_for_ocsp(extensions)? {
                own.certified.use_staple(cx.now);
            }
            ServerAuth::Certificate(own)
        }
    };
    let (identities, cached_certificate) = match &auth {
        ServerAuth::Ticket(ticket) => (ticket.state.origin.inherited_identities(), false),
        ServerAuth::Experimental(other) => (other.identities(cx.now), false),
        ServerAuth::Certificate(own) => (
            Identities::of_server(own.method, own.is_quantum_safe(), cx.now),
            cached_info::client_has(extensions, &own.certified.fingerprint)?,
        ),
    };
    let negotiated = Negotiated {
        suite,
        group,
        retry: retry.is_some(),
        server_name,
        alpn: choose_protocol(common, hello)?,
        ticket: strength,
        cached_certificate,
        experimental: experimental.agreed,
        early_data: match retry {
            Some(retry) => retry.first.early_data,
            None if offers_early_data => EarlyData::Rejected,
            None => EarlyData::None,
        },
        early_ticket: match retry {
            Some(retry) => retry.first.early_ticket,
            None => first_is_quantum_safe.filter(|_| offers_early_data),
        },
    };
    let so_far = || Protection::new(&negotiated, Some(&identities));
    common.policy.admit_so_far(so_far())?;
    experimental::admit(common, &negotiated, so_far)?;
    let bytes_to_skip = early_data_len.or(experimental::server::bytes_to_skip(extensions));
    Ok(Plan {
        negotiated,
        auth,
        share: shares.into_iter().find(|share| share.group == group),
        experimental,
        tickets: if ticket::client_resumes(extensions)? { config.side().tickets } else { 0 },
        bytes_to_skip: bytes_to_skip.filter(|_| retry.is_none()),
    })
}

/// Sends a HelloRetryRequest (section 4.1.4).
fn send_hello_retry_request(
    config: ServerConfig,
    hello: &ClientHello<'_>,
    plan: Plan<'_>,
    cx: &mut Context<'_>,
) -> Result<Next> {
    let (first, mut request) = (plan.negotiated, Vec::new());
    HandshakeType::SERVER_HELLO.encode(&mut request, |out| {
        ServerHello::encode(out, &RETRY_RANDOM, hello.session_id, first.suite, |out| {
            if plan.share.is_none() {
                Extension::KeyShare.encode(out, |out| out.put_u16(first.group.code()));
            }
            plan.experimental.encode_retry(out);
        });
    });
    let mut transcript = Transcript::after_retry(first.suite.hash(), hello.bytes);
    transcript.add(&request);
    cx.outbound.server_hello(&request, true, cx.out);
    plan.bytes_to_skip.into_iter().for_each(|limit| cx.inbound.skip_early_data(limit));
    let retry = Retry { first, transcript, experimental: plan.experimental.retry() };
    expect(&[HandshakeType::CLIENT_HELLO], move |message, cx| read_hello(config, Some(&retry), message, cx))
}

/// A post-quantum group is worth a HelloRetryRequest, unless confidentiality `is_covered` by another secret.
fn choose_group(
    config: &Common,
    hello: &ClientHello<'_>,
    shares: &[Share<'_>],
    is_covered: bool,
) -> Result<Group> {
    let listed = hello.extensions.need(Extension::SupportedGroups, Reader::codes::<2>)?;
    let weakness = |group: &Group| {
        let (is_classical, needs_retry) =
            (!group.is_quantum_safe(), shares.iter().all(|share| share.group != *group));
        if is_covered { (needs_retry, is_classical) } else { (is_classical, needs_retry) }
    };
    let common = config.groups.iter().copied().filter(|group| listed.contains(group.code()));
    Ok(common.min_by_key(weakness).ok_or(Incompatible::Group)?)
}

/// A side that names no protocol takes no part in ALPN (RFC 7301, section 3.2).
pub fn choose_protocol(config: &Common, hello: &ClientHello<'_>) -> Result<Option<Vec<u8>>> {
    match hello.extensions.get(Extension::Alpn, Protocols::parse)? {
        Some(offered) if !config.alpn.is_empty() => {
            let protocol = config.alpn.iter().find(|protocol| offered.contains(protocol));
            Ok(Some(protocol.ok_or(Incompatible::Alpn)?.clone()))
        }
        _ => Ok(None),
    }
}

fn peer_offer(ClientHello { extensions, .. }: &ClientHello<'_>) -> Result<PeerOffer> {
    // A client that only resumes may list no schemes.
    let verifiable =
        extensions.has(Extension::SignatureAlgorithms).then(|| Verifiable::from_extensions(extensions));
    let protocols = extensions.get(Extension::Alpn, Protocols::parse)?;
    let tickets = OfferedTickets::from_extensions(extensions)?;
    Ok(PeerOffer {
        server_name: extensions.get(Extension::ServerName, parse_server_name)?.flatten(),
        alpn: protocols.iter().flat_map(|names| names.iter()).map(Vec::from).collect(),
        ticket: tickets.and_then(|offered| Some(offered.tickets.first()?.ticket.into())),
        ..verifiable.transpose()?.as_ref().map(PeerOffer::of).unwrap_or_default()
    })
}
