//! HelloRetryRequest, ServerHello and EncryptedExtensions at a client (RFC 8446, sections 4.1.3 to 4.3.1).

use kemward_crypto::{CipherSuite, Group, Secret};
use kemward_pki::ServerName;

use super::ClientHandshake;
use super::certificate::expect_certificate;
use super::client_hello::{Attempt, Offer};
use super::finished::expect_finished;
use crate::error::Result;
use crate::handshake::certificate::ClientCertificate;
use crate::handshake::{Authenticated, Context, Keys, Negotiated, Next, SecretLog, expect};
use crate::limits::{COOKIE_LEN, check_size};
use crate::schedule::Transcript;
use crate::ticket::{KnownChain, TicketOrigin, cached_info};
use crate::wire::extension::{Extension, Extensions, Offered, Place};
use crate::wire::hello::{Protocols, ServerHello, Share};
use crate::wire::{HandshakeType, Message, Reader};
use crate::{ClientConfig, EarlyData, Error, Protection, experimental};

/// Early data that is on its way.
pub struct SentEarly {
    pub len: usize,
    pub ticket: TicketOrigin,
}

pub enum History {
    /// The hash to use is not known yet.
    FirstHello(Vec<u8>),
    Retried(CipherSuite, Transcript),
}

pub fn expect_server_hello(mut offer: Offer, sent: Option<SentEarly>, history: History) -> Result<Next> {
    expect(&[HandshakeType::SERVER_HELLO], move |message, cx| {
        let hello = ServerHello::parse(message)?;
        if hello.session_id != offer.session_id {
            return Err(Error::Illegal("it did not echo the session ID"));
        }
        let suite = offer.config.common().suites.iter().find(|suite| suite.code() == hello.suite);
        let suite = *suite.ok_or(Error::Illegal("it chose a cipher suite that was not offered"))?;

        let (retry, mut transcript) = match history {
            History::FirstHello(first) if hello.is_retry => {
                let mut transcript = Transcript::after_retry(suite.hash(), &first);
                transcript.add(message.bytes);
                send_second_hello(&mut offer, hello.extensions, suite, &mut transcript, cx)?;
                return expect_server_hello(offer, sent, History::Retried(suite, transcript));
            }
            History::FirstHello(first) => {
                let mut transcript = Transcript::new(suite.hash());
                transcript.add(&first);
                (false, transcript)
            }
            History::Retried(..) if hello.is_retry => {
                return Err(Error::Unexpected("second HelloRetryRequest"));
            }
            History::Retried(first, _) if first != suite => {
                return Err(Error::Illegal("it changed its cipher suite after HelloRetryRequest"));
            }
            History::Retried(_, transcript) => (true, transcript),
        };

        let extensions = hello.extensions.reply(Place::ServerHello, offer.offered)?;
        let is_first_choice = !retry && suite == offer.config.common().suites[0];
        if let Some(own) = offer.experimental.authentication.take() {
            offer.experimental.authentication =
                own.conclude(&extensions, is_first_choice, &mut transcript)?;
        }
        transcript.add(message.bytes);

        let (group, secret) = key_exchange(&offer, &extensions)?;
        let ticket = match extensions.get(Extension::PreSharedKey, Reader::u16)? {
            None => None,
            Some(0) => offer.ticket.take(),
            Some(_) => return Err(Error::Illegal("it chose a ticket that was not offered")),
        };
        if ticket.as_ref().is_some_and(|(_, session)| session.state.hash() != suite.hash()) {
            return Err(Error::Illegal("its cipher suite does not fit the ticket"));
        }
        let server_name = offer.server_name();
        let Offer { config, name, random, experimental, offered, known_chain, .. } = offer;
        let answer = experimental.conclude(&config, &name, &extensions, group, ticket.is_some(), cx)?;

        let (early, session) = ticket.unzip();
        let early = early.or(answer.authentication.as_ref().map(|offer| offer.early_secret(suite)));
        let log = SecretLog::new(config.common(), random);
        let keys = Keys::new(suite, transcript, early.as_ref(), log, |hellos| {
            experimental::add_secret(suite, hellos, secret, answer.secret)
        });
        cx.inbound.expect_handshake(&keys.traffic.server)?;
        let ticket = session.map(|session| session.state.origin);
        let so_far = Negotiated {
            suite,
            group,
            retry,
            server_name,
            alpn: None,
            ticket: ticket.as_ref().map(|ticket| ticket.strength),
            cached_certificate: false,
            experimental: answer.agreed,
            early_data: if sent.is_some() { EarlyData::Rejected } else { EarlyData::None },
            early_ticket: sent.as_ref().map(|sent| sent.ticket.strength.confidentiality),
        };
        if !keeps_early_key(&so_far) {
            cx.outbound.set_key(&keys.traffic.client, cx.out)?;
        }
        let auth = match (ticket, answer.authentication) {
            (Some(ticket), _) => ServerAuth::Ticket(Box::new(ticket)),
            (None, Some(offer)) => ServerAuth::Experimental(Box::new(offer)),
            (None, None) => ServerAuth::Certificate(known_chain),
        };
        let ticket_key = answer.ticket_key;
        let state = AfterServerHello { config, name, offered, keys, so_far, auth, ticket_key, sent };
        expect(&[HandshakeType::ENCRYPTED_EXTENSIONS], |message, cx| {
            state.read_encrypted_extensions(message, cx)
        })
    })
}

/// Early data that the server may yet accept keeps its key, for EndOfEarlyData.
fn keeps_early_key(so_far: &Negotiated) -> bool {
    so_far.early_data != EarlyData::None && so_far.ticket.is_some() && !so_far.retry
}

/// Answers a HelloRetryRequest (section 4.1.4).
fn send_second_hello(
    offer: &mut Offer,
    extensions: Extensions<'_>,
    suite: CipherSuite,
    transcript: &mut Transcript,
    cx: &mut Context<'_>,
) -> Result<()> {
    cx.outbound.clear_key();
    offer.offered.permit(Extension::Cookie);
    let extensions = extensions.reply(Place::HelloRetryRequest, offer.offered)?;
    let cookie = extensions.get(Extension::Cookie, |body| Ok(body.filled::<2>()?.bytes()))?;
    check_size("cookie", cookie.map_or(0, <[u8]>::len), COOKIE_LEN)?;
    let group = extensions.get(Extension::KeyShare, Reader::u16)?;
    if let Some(code) = group {
        let is_new =
            |group: &&Group| group.code() == code && offer.shares.iter().all(|key| key.group() != **group);
        let group = offer.config.common().groups.iter().find(is_new);
        let group =
            group.ok_or(Error::Illegal("it asked for a share that was already sent or not offered"))?;
        offer.shares = vec![group.generate()?];
    }
    let asked_for_more = offer.experimental.retry(offer.config.common(), &extensions)?;
    if cookie.is_none() && group.is_none() && !asked_for_more {
        return Err(Error::Illegal("its HelloRetryRequest asks for nothing"));
    }
    offer.ticket.take_if(|(_, session)| session.state.hash() != suite.hash());
    let hello = offer.encode(Attempt::Second { transcript, cookie }, cx.now);
    transcript.add(&hello);
    cx.outbound.flight().extend_from_slice(&hello);
    Ok(())
}

fn key_exchange(offer: &Offer, extensions: &Extensions<'_>) -> Result<(Group, Secret)> {
    let share = extensions.need(Extension::KeyShare, Share::parse)?;
    let key = share.and_then(|share| offer.shares.iter().find(|key| key.group() == share.group));
    let (share, key) =
        share.zip(key).ok_or(Error::Illegal("it chose a group for which no share was sent"))?;
    Ok((share.group, key.decapsulate(share.bytes).map_err(Error::from_kem)?))
}

/// How the server has chosen to prove who it is.
enum ServerAuth {
    Ticket(Box<TicketOrigin>),
    Experimental(Box<experimental::client::Authentication>),
    /// With the chain that the client said it has.
    Certificate(Option<KnownChain>),
}

struct AfterServerHello {
    config: ClientConfig,
    name: ServerName<'static>,
    offered: Offered,
    keys: Keys,
    /// All but the protocol and the fate of early data.
    so_far: Negotiated,
    auth: ServerAuth,
    ticket_key: Option<experimental::TicketDecapsulator>,
    sent: Option<SentEarly>,
}

impl AfterServerHello {
    fn read_encrypted_extensions(self, message: Message<'_>, cx: &mut Context<'_>) -> Result<Next> {
        let Self { config, name, offered, mut keys, so_far, auth, ticket_key, sent } = self;
        keys.transcript.add(message.bytes);
        let extensions = Extensions::split(message.body().all(Reader::vector::<2>)?)?;
        let accepted = extensions.flag(Extension::EarlyData)?;
        if keeps_early_key(&so_far) && !accepted {
            cx.outbound.set_key(&keys.traffic.client, cx.out)?;
        }
        let extensions = extensions.reply(Place::EncryptedExtensions, offered)?;
        extensions.flag(Extension::ServerName)?;
        let alpn = extensions.get(Extension::Alpn, |body| chosen_protocol(body, &config))?;

        let (early_data, early_data_accepted) = match sent {
            Some(sent) if accepted => {
                if so_far.ticket.is_none() || sent.ticket.suite != so_far.suite || sent.ticket.alpn != alpn {
                    return Err(Error::Illegal("it accepted early data without the terms of its ticket"));
                }
                (EarlyData::Accepted, Some(sent.len))
            }
            Some(sent) => (EarlyData::Rejected, (sent.ticket.alpn == alpn).then_some(0)),
            None => (EarlyData::None, Some(0)),
        };
        let cached_certificate = cached_info::is_acknowledged(&extensions)?;
        let mut negotiated = Negotiated { alpn, early_data, cached_certificate, ..so_far };
        experimental::client::read_encrypted_extensions(config.common(), &extensions, &mut negotiated)?;
        // A KEM that authenticates the server would add a secret later, so policy has to wait.
        if !config.common().server_authentication().kems {
            config.common().policy.admit_so_far(Protection::new(&negotiated, None))?;
        }
        let handshake =
            Box::new(ClientHandshake { config, name, keys, negotiated, ticket_key, early_data_accepted });
        match auth {
            ServerAuth::Certificate(_) if handshake.config.side().requires_server_key => {
                Err(Error::StaleServerKey)
            }
            ServerAuth::Certificate(known) => {
                expect_certificate(handshake, known.filter(|_| cached_certificate), None)
            }
            _ if cached_certificate => {
                Err(Error::Illegal("it acknowledges a cached certificate and sends none"))
            }
            ServerAuth::Ticket(ticket) => {
                let server = Authenticated::by_ticket(&ticket);
                expect_finished(handshake, server, ClientCertificate::NotAsked)
            }
            ServerAuth::Experimental(offer) => offer.authenticate(handshake),
        }
    }
}

fn chosen_protocol(body: &mut Reader<'_>, config: &ClientConfig) -> Result<Vec<u8>> {
    let mut protocols = Protocols::parse(body)?.iter();
    let (Some(protocol), None) = (protocols.next(), protocols.next()) else { return Err(body.malformed()) };
    let offered = config.common().alpn.iter().find(|offered| *offered == protocol);
    offered.cloned().ok_or(Error::Illegal("it chose a protocol that was not offered"))
}
