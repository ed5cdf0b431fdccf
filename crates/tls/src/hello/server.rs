//! A server from the first ClientHello to its EncryptedExtensions (RFC 8446, sections 4.1 to 4.3.1).

use kemward_crypto::{CipherSuite, Group, random};

use super::{Negotiated, choose};
use crate::auth::signature::Choice;
use crate::auth::{self, Identities, Keys, SecretLog, ServerHandshake};
use crate::error::Result;
use crate::limits::EARLY_DATA_SKIPPED;
use crate::schedule::{TrafficSecret, Transcript};
use crate::state::{Link, Next, State, expect};
use crate::ticket::{self, Redeemed};
use crate::wire::certificate::Verifiable;
use crate::wire::extension::Extension;
use crate::wire::hello::{ClientHello, Protocols, RETRY_RANDOM, ServerHello, Share, parse_server_name};
use crate::wire::{Kind, Message, Write};
use crate::{EarlyData, Error, Protection, ServerConfig, hqrt, request};

pub fn start(config: &ServerConfig) -> Box<dyn State> {
    Box::new(ExpectClientHello { config: config.clone(), retry: None })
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
    Signature(Choice),
}

/// The answer to one ClientHello, before anything is sent.
struct Plan<'a> {
    negotiated: Negotiated,
    arm: Arm,
    /// `None` if the client must be asked for it.
    share: Option<Share<'a>>,
    hqrt: hqrt::Plan<'a>,
    tickets: u8,
}

impl State for ExpectClientHello {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::CLIENT_HELLO]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        link.inbound.saw_client_hello();
        let hello = ClientHello::parse(message)?;
        let suite = choose::suite(self.config.common(), &hello)?;
        let mut transcript = match &self.retry {
            Some(retry) if retry.first.suite == suite => retry.transcript.clone(),
            Some(_) => return Err(Error::Illegal("its second hello changes the cipher suite")),
            None => Transcript::new(suite.hash()),
        };
        let ticket = ticket::redeem(&self.config, &hello, message, suite, &mut transcript, link.now)?;
        let plan = self.plan(&hello, suite, ticket, link)?;
        match (plan.share, plan.hqrt.asks_for()) {
            (Some(share), None) => accept(self.config, &hello, plan, share, transcript, link),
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
        suite: CipherSuite,
        ticket: Option<Box<Redeemed>>,
        link: &Link<'_>,
    ) -> Result<Plan<'a>> {
        let (common, extensions, retry) = (self.config.common(), &hello.extensions, self.retry.as_deref());
        let server_name = extensions.get(Extension::ServerName, parse_server_name)?.flatten();
        let offers_early_data = extensions.flag(Extension::EarlyData)?;
        if retry.is_some_and(|retry| offers_early_data || retry.first.server_name != server_name) {
            return Err(Error::Illegal("its second hello offers early data or changes the server name"));
        }
        // Section 4.1.2 lets a client drop only the tickets that do not fit the suite.
        if retry.is_some_and(|retry| retry.first.ticket.is_some()) && !extensions.has(Extension::PreSharedKey)
        {
            return Err(Extension::PreSharedKey.missing());
        }
        let ticket = ticket.filter(|ticket| ticket.state.provenance.server_name == server_name);
        let strength = ticket.as_ref().map(|ticket| ticket.state.provenance.strength);
        let hqrt =
            hqrt::Plan::new(&common.hqrt, extensions, strength.is_some(), retry.map(|retry| retry.kem))?;

        let shares = extensions.need(Extension::KeyShare, Share::parse_list)?;
        let is_covered = hqrt.is_on() || strength.is_some_and(|ticket| ticket.confidentiality);
        let group = match retry {
            Some(retry) => retry.first.group,
            None => choose::group(common, hello, &shares, is_covered)?,
        };
        let arm = match ticket {
            Some(ticket) => Arm::Ticket(ticket),
            None => {
                let verifiable = Verifiable::from_extensions(extensions)?;
                Arm::Signature(Choice::for_server(common, &verifiable, server_name.as_deref())?)
            }
        };
        let negotiated = Negotiated {
            suite,
            group,
            retry: retry.is_some(),
            server_name,
            alpn: choose::protocol(common, hello)?,
            hqrt: hqrt.is_on(),
            ticket: strength,
            early_data: match retry {
                Some(retry) => retry.first.early_data,
                None if offers_early_data => EarlyData::Rejected,
                None => EarlyData::None,
            },
            sent_classical_early_data: false,
        };
        let identities = match &arm {
            Arm::Ticket(ticket) => ticket.state.provenance.inherited_identities(),
            Arm::Signature(choice) => Identities::of_own_server(choice, link.now),
        };
        common.policy.admit_so_far(Protection::new(&negotiated, Some(&identities)))?;
        let tickets = if ticket::client_resumes(extensions)? { self.config.side().tickets } else { 0 };
        Ok(Plan {
            negotiated,
            arm,
            share: shares.into_iter().find(|share| share.group == group),
            hqrt,
            tickets,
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
    let first = plan.negotiated;
    let mut transcript = Transcript::after_retry(first.suite.hash(), message.bytes);
    transcript.add(Kind::SERVER_HELLO.encode(link.outbound.flight(), |out| {
        ServerHello::encode(out, (&RETRY_RANDOM, hello.session_id), first.suite, |out| {
            if plan.share.is_none() {
                Extension::KeyShare.encode(out, |out| out.put_u16(first.group.code()));
            }
            plan.hqrt.encode_retry(out);
        });
    }));
    link.outbound.change_cipher_spec(link.out)?;
    if first.early_data == EarlyData::Rejected {
        skip_early_data(&config, link);
    }
    let retry = Retry { first, transcript, kem: plan.hqrt.asks_for() };
    expect(ExpectClientHello { config, retry: Some(Box::new(retry)) })
}

/// Sends the ServerHello and changes to the handshake keys.
fn accept(
    config: ServerConfig,
    hello: &ClientHello<'_>,
    plan: Plan<'_>,
    share: Share<'_>,
    mut transcript: Transcript,
    link: &mut Link<'_>,
) -> Result<Next> {
    let Plan { negotiated, arm, hqrt, tickets, .. } = plan;
    let suite = negotiated.suite;
    let ticket = if let Arm::Ticket(ticket) = &arm { Some(&**ticket) } else { None };
    let claim = ticket.and_then(|ticket| {
        let id = ticket.early_data_id(&config, &negotiated, link.now)?;
        Some((id, ticket.early.traffic(suite, &transcript.hash())))
    });

    let (ciphertext, secret) = share.group.encapsulate(share.bytes).map_err(Error::from_kem)?;
    let hqrt = hqrt.answer(tickets)?;
    let random = random::array()?;
    transcript.add(Kind::SERVER_HELLO.encode(link.outbound.flight(), |out| {
        ServerHello::encode(out, (&random, hello.session_id), suite, |out| {
            Extension::KeyShare
                .encode(out, |out| Share { group: share.group, bytes: &ciphertext }.encode(out));
            if let Some(ticket) = ticket {
                Extension::PreSharedKey.encode(out, |out| out.put_u16(ticket.index));
            }
            hqrt.iter().for_each(|answer| answer.encode(out));
        });
    }));
    if !negotiated.retry {
        link.outbound.change_cipher_spec(link.out)?;
    }

    let (hqrt_secret, client_kem) = hqrt.map(hqrt::Answer::into_parts).unzip();
    let log = SecretLog::new(config.common(), hello.random);
    let keys = Keys::new(suite, transcript, ticket.map(|ticket| &ticket.early), (secret, hqrt_secret), log);
    link.outbound.set_key(&keys.traffic.server, link.out)?;
    let store = config.side().early_data_store.clone();
    let handshake = Box::new(ServerHandshake { config, keys, negotiated, tickets, client_kem });
    match claim {
        Some((id, traffic)) => {
            request::claim(store, id, move |won, link| conclude(handshake, arm, won.then_some(traffic), link))
        }
        None => conclude(handshake, arm, None, link),
    }
}

/// Sends EncryptedExtensions. `early` is the key of early data whose one use this connection has won.
fn conclude(
    mut handshake: Box<ServerHandshake>,
    arm: Arm,
    early: Option<TrafficSecret>,
    link: &mut Link<'_>,
) -> Result<Next> {
    let ServerHandshake { config, keys, negotiated, .. } = &mut *handshake;
    if early.is_some() {
        negotiated.early_data = EarlyData::Accepted;
    } else {
        link.inbound.expect_handshake(&keys.traffic.client)?;
        if negotiated.early_data == EarlyData::Rejected && !negotiated.retry {
            skip_early_data(config, link);
        }
    }
    keys.send(Kind::ENCRYPTED_EXTENSIONS, link, |out| {
        out.vector::<2>(|out| {
            // RFC 6066, section 3: the name is acknowledged, except on resumption.
            if negotiated.server_name.is_some() && negotiated.ticket.is_none() {
                Extension::ServerName.encode(out, |_| {});
            }
            if let Some(protocol) = &negotiated.alpn {
                Extension::Alpn.encode(out, |out| Protocols::encode(out, &[protocol]));
            }
            if early.is_some() {
                Extension::EarlyData.encode(out, |_| {});
            }
        });
    });
    match arm {
        Arm::Ticket(ticket) => auth::psk::server::start(handshake, &ticket, early, link),
        Arm::Signature(choice) => auth::signature::server::start(handshake, choice, link),
    }
}

fn skip_early_data(config: &ServerConfig, link: &mut Link<'_>) {
    link.inbound.skip_early_data(EARLY_DATA_SKIPPED.max(config.side().max_early_data as usize));
}
