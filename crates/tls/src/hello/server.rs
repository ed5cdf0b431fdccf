//! A server reads a ClientHello, and asks for another or chooses how to authenticate (RFC 8446, section 4.1).

use kemward_crypto::{CipherSuite, Group};

use super::reply::{Exchange, Reply};
use super::select::ExpectFirstHello;
use super::{Negotiated, choose};
use crate::auth::certificate::{self, Choice};
use crate::auth::{Identities, pdk, psk};
use crate::error::Result;
use crate::limits::EARLY_DATA_SKIPPED;
use crate::schedule::Transcript;
use crate::state::{Link, Next, State, expect};
use crate::ticket::{self, Redeemed};
use crate::wire::certificate::{Verifiable, asks_for_ocsp};
use crate::wire::extension::Extension;
use crate::wire::hello::{ClientHello, RETRY_RANDOM, ServerHello, Share, parse_server_name};
use crate::wire::{Kind, Message, Reader, Write};
use crate::{EarlyData, Error, Protection, ServerConfig, cache, hqrt, qkd};

pub fn start(config: &ServerConfig) -> Box<dyn State> {
    match &config.side().selector {
        Some(selector) => Box::new(ExpectFirstHello(selector.clone())),
        None => Box::new(ExpectClientHello { config: config.clone(), retry: None }),
    }
}

struct ExpectClientHello {
    config: ServerConfig,
    retry: Option<Box<Retry>>,
}

/// What a HelloRetryRequest bound the second hello to.
struct Retry {
    first: Negotiated,
    transcript: Transcript,
    kem: Option<Group>,
}

/// How the server will prove who it is.
enum Arm {
    Ticket(Box<Redeemed>),
    StoredKey(pdk::server::Acceptance),
    Certificate(Choice),
}

/// The answer to one ClientHello, before anything is sent.
struct Plan<'a> {
    negotiated: Negotiated,
    arm: Arm,
    /// `None` if the client must be asked for it.
    share: Option<Share<'a>>,
    hqrt: hqrt::Plan<'a>,
    tickets: u8,
    /// The bound on the early records that follow this hello, should they not be read.
    bytes_to_skip: Option<usize>,
}

impl State for ExpectClientHello {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::CLIENT_HELLO]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        link.inbound.saw_client_hello();
        let hello = ClientHello::parse(message)?;
        // The first hello is the one that chose this configuration.
        if self.retry.is_none() {
            let protocols = hello.extensions.get(Extension::Alpn, Reader::vector::<2>)?;
            *link.offered_protocols = protocols.map(|list| list.bytes().into());
        }
        let server_name = hello.extensions.get(Extension::ServerName, parse_server_name)?.flatten();
        let suite = match pdk::server::early_suite(&self.config, &hello) {
            Some(suite) => suite,
            None => choose::suite(self.config.common(), &hello)?,
        };
        let mut transcript = match &self.retry {
            Some(retry) if retry.first.suite == suite => retry.transcript.clone(),
            Some(_) => return Err(Error::Illegal("its second hello changes the cipher suite")),
            None => Transcript::new(suite.hash()),
        };
        let ticket = ticket::redeem(
            &self.config,
            (&hello, message),
            (suite, server_name.as_deref()),
            &mut transcript,
            link.now,
        )?;
        let plan = self.plan(&hello, (suite, server_name), ticket, link)?;
        match (plan.share, plan.hqrt.asks_for()) {
            (Some(share), None) => accept(self.config, (&hello, transcript), plan, share, link),
            _ if self.retry.is_some() => {
                Err(Error::Illegal("its second hello lacks the share that was asked for"))
            }
            _ => ask_again(self.config, &hello, message, plan, link),
        }
    }
}

impl ExpectClientHello {
    fn plan<'a>(
        &self,
        hello: &ClientHello<'a>,
        (suite, server_name): (CipherSuite, Option<String>),
        ticket: Option<Box<Redeemed>>,
        link: &Link<'_>,
    ) -> Result<Plan<'a>> {
        let (common, extensions, retry) = (self.config.common(), &hello.extensions, self.retry.as_deref());
        let offers_early_data = extensions.flag(Extension::EarlyData)?;
        if retry.is_some_and(|retry| offers_early_data || retry.first.server_name != server_name) {
            return Err(Error::Illegal("its second hello offers early data or changes the server name"));
        }
        // Section 4.1.2 lets a client drop only the tickets that do not fit the suite.
        if retry.is_some_and(|retry| retry.first.ticket.is_some()) && !extensions.has(Extension::PreSharedKey)
        {
            return Err(Extension::PreSharedKey.missing());
        }
        // The ticket may be from a server that took more than this one does.
        let promised = self
            .config
            .side()
            .max_early_data
            .max(ticket.as_ref().map_or(0, |ticket| ticket.state.max_early_data));
        let early_data_len = offers_early_data.then_some(EARLY_DATA_SKIPPED.max(promised as usize));

        let strength = ticket.as_ref().map(|ticket| ticket.state.provenance.strength);
        let hqrt =
            hqrt::Plan::new(&common.hqrt, extensions, strength.is_some(), retry.map(|retry| retry.kem))?;
        let shares = extensions.need(Extension::KeyShare, Share::parse_list)?;
        let is_covered = hqrt.is_on() || strength.is_some_and(|ticket| ticket.confidentiality);
        let group = match retry {
            Some(retry) => retry.first.group,
            None => choose::group(common, hello, &shares, is_covered)?,
        };
        let arm = match (pdk::server::Acceptance::new(&self.config, hello, retry.is_some())?, ticket) {
            (_, Some(ticket)) => Arm::Ticket(ticket),
            (Some(stored_key), _) => Arm::StoredKey(stored_key),
            (None, None) => {
                let verifiable = Verifiable::from_extensions(extensions)?;
                let mut own = Choice::for_server(common, &verifiable, server_name.as_deref())?;
                if asks_for_ocsp(extensions)? {
                    own.presenter.use_staple(link.now);
                }
                Arm::Certificate(own)
            }
        };
        let (identities, cached_certificate) = match &arm {
            Arm::Ticket(ticket) => (ticket.state.provenance.inherited_identities(), false),
            Arm::StoredKey(stored_key) => (stored_key.identities(link.now), false),
            Arm::Certificate(own) => (
                Identities::of_server(own.method, own.is_quantum_safe(), link.now),
                cache::client_has(extensions, &own.presenter.fingerprint)?,
            ),
        };
        let negotiated = Negotiated {
            suite,
            group,
            retry: retry.is_some(),
            server_name,
            alpn: choose::protocol(common, hello)?,
            hqrt: hqrt.is_on(),
            ticket: strength,
            cached_certificate,
            qkd: qkd::extension::select(common, extensions)?,
            early_data: match retry {
                Some(retry) => retry.first.early_data,
                None if offers_early_data => EarlyData::Rejected,
                None => EarlyData::None,
            },
            sent_classical_early_data: false,
        };
        let so_far = || Protection::new(&negotiated, Some(&identities));
        common.policy.admit_so_far(so_far())?;
        negotiated.qkd.admit(common, so_far)?;
        Ok(Plan {
            negotiated,
            arm,
            share: shares.into_iter().find(|share| share.group == group),
            hqrt,
            tickets: if ticket::client_resumes(extensions)? { self.config.side().tickets } else { 0 },
            bytes_to_skip: early_data_len
                .or(pdk::server::bytes_to_skip(extensions))
                .filter(|_| retry.is_none()),
        })
    }
}

/// Sends a HelloRetryRequest (section 4.1.4).
fn ask_again(
    config: ServerConfig,
    hello: &ClientHello<'_>,
    message: Message<'_>,
    plan: Plan<'_>,
    link: &mut Link<'_>,
) -> Result<Next> {
    let (first, mut request) = (plan.negotiated, Vec::new());
    Kind::SERVER_HELLO.encode(&mut request, |out| {
        ServerHello::encode(out, (&RETRY_RANDOM, hello.session_id), first.suite, |out| {
            if plan.share.is_none() {
                Extension::KeyShare.encode(out, |out| out.put_u16(first.group.code()));
            }
            plan.hqrt.encode_retry(out);
        });
    });
    let mut transcript = Transcript::after_retry(first.suite.hash(), message.bytes);
    transcript.add(&request);
    link.outbound.server_hello(&request, true, link.out);
    plan.bytes_to_skip.into_iter().for_each(|limit| link.inbound.skip_early_data(limit));
    let retry = Retry { first, transcript, kem: plan.hqrt.asks_for() };
    expect(ExpectClientHello { config, retry: Some(Box::new(retry)) })
}

fn accept(
    config: ServerConfig,
    hello: (&ClientHello<'_>, Transcript),
    plan: Plan<'_>,
    share: Share<'_>,
    link: &mut Link<'_>,
) -> Result<Next> {
    let Plan { negotiated, arm, hqrt, tickets, bytes_to_skip, .. } = plan;
    let mut reply =
        Reply::new(config, hello, (negotiated, Exchange { share, hqrt, tickets }), |out| match &arm {
            Arm::Ticket(ticket) => Extension::PreSharedKey.encode(out, |out| out.put_u16(ticket.index)),
            Arm::StoredKey(stored_key) => stored_key.encode(out),
            Arm::Certificate(_) => {}
        })?;
    reply.bytes_to_skip = bytes_to_skip;
    match arm {
        Arm::Ticket(ticket) => psk::server::start(reply, ticket, link),
        Arm::StoredKey(stored_key) => pdk::server::start(reply, stored_key, link),
        Arm::Certificate(own) => certificate::server::start(reply.send(None, false, link)?, own, link),
    }
}
