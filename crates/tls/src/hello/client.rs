//! A client from its first hello to the server's EncryptedExtensions (RFC 8446, sections 4.1 to 4.3.1).

use kemward_crypto::{CipherSuite, Group, Secret};
use kemward_pki::ServerName;

use super::Negotiated;
use super::offer::{Attempt, Offer};
use crate::auth::{ClientHandshake, Keys, SecretLog, certificate, pdk, psk};
use crate::cache::{self, KnownChain};
use crate::error::Result;
use crate::limits::{COOKIE_LEN, check_size};
use crate::qkd::{self, extension::Agreement};
use crate::schedule::Transcript;
use crate::state::{Link, Next, State, expect};
use crate::ticket::{Provenance, Session};
use crate::wire::extension::{Extension, Extensions, Offered, Place};
use crate::wire::hello::{Protocols, ServerHello, Share};
use crate::wire::{Kind, Message, Reader};
use crate::{ClientConfig, EarlyData, Error, Protection, hqrt};

pub fn start(
    config: &ClientConfig,
    name: ServerName<'static>,
    early_data: Option<&[u8]>,
    link: &mut Link<'_>,
) -> Result<Next> {
    let (session, known_chain) =
        (Session::take_usable(config, &name, link.now), KnownChain::recall(config, &name, link.now));
    let offer =
        Box::new(Offer { known_chain: known_chain.clone(), ..Offer::new(config, name.clone(), session)? });
    if offer.ticket.is_some() {
        let tickets_on_trial = pdk::OnTrial::tickets(config, &name);
        *link.rests_on_remembered_key = tickets_on_trial.is_some();
        return send_hello(Offer { tickets_on_trial, ..*offer }, early_data, link);
    }
    pdk::prepare(config, &name, known_chain.as_ref(), link, |stored_key, link| {
        send_hello(Offer { stored_key, ..*offer }, None, link)
    })
}

fn send_hello(mut offer: Offer, early_data: Option<&[u8]>, link: &mut Link<'_>) -> Result<Next> {
    let early_data =
        early_data.zip(offer.early_data_room()).map(|(data, room)| &data[..room.min(data.len())]);
    let hello = offer.encode(Attempt::First { early_data: early_data.is_some() }, link.now);
    link.outbound.first_hello(&hello, link.out);

    let (common, mut sent) = (offer.config.common(), None);
    let log = SecretLog::new(common, offer.random);
    if let Some(stored_key) = &offer.stored_key {
        stored_key.send_certificate(common.suites[0], &hello, &log, link)?;
    }
    if let (Some(data), Some((session, early))) = (early_data, &offer.ticket) {
        let ticket = &session.state.provenance;
        let traffic = early.traffic(ticket.suite, &ticket.suite.hash().digest(&hello));
        log.early(&traffic);
        link.outbound.change_cipher_spec(link.out)?;
        link.outbound.set_key(&traffic, link.out)?;
        link.outbound.data(data, link.out)?;
        sent = Some(SentEarly { len: data.len(), ticket: ticket.clone() });
    }
    expect(ExpectServerHello { offer, sent, history: History::FirstHello(hello) })
}

/// Early data that is on its way.
struct SentEarly {
    len: usize,
    ticket: Provenance,
}

enum History {
    /// The hash to use is not known yet.
    FirstHello(Vec<u8>),
    Retried(CipherSuite, Transcript),
}

struct ExpectServerHello {
    offer: Offer,
    sent: Option<SentEarly>,
    history: History,
}

impl State for ExpectServerHello {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::SERVER_HELLO]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut offer, sent, history } = *self;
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
                retry(&mut offer, hello.extensions, suite, &mut transcript, link)?;
                return expect(Self { offer, sent, history: History::Retried(suite, transcript) });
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
        let stored_key = offer
            .stored_key
            .take()
            .map(|key| key.conclude(&extensions, is_first_choice))
            .transpose()?
            .flatten();

        stored_key.iter().for_each(|key| transcript.add(key.early_certificate()));
        transcript.add(message.bytes);

        let (group, secret) = key_exchange(&offer, &extensions)?;
        let ticket = match extensions.get(Extension::PreSharedKey, Reader::u16)? {
            None => None,
            Some(0) => offer.ticket.take(),
            Some(_) => return Err(Error::Illegal("it chose a ticket that was not offered")),
        };
        if ticket.as_ref().is_some_and(|(session, _)| session.state.hash() != suite.hash()) {
            return Err(Error::Illegal("its cipher suite does not fit the ticket"));
        }
        offer.tickets_on_trial.take_if(|_| ticket.is_some()).into_iter().for_each(pdk::OnTrial::acquit);
        *link.rests_on_remembered_key &= stored_key.is_some() || offer.tickets_on_trial.is_some();
        let server_name = offer.server_name();
        let Offer { config, name, random, hqrt, offered, known_chain, .. } = offer;
        let hqrt = hqrt.conclude(&extensions, group, ticket.is_some()).inspect_err(|error| {
            if *error == Error::TicketDowngrade {
                Session::forget_all(&config, &name);
            }
        })?;

        let (session, early) = ticket.unzip();
        let early = early.or(stored_key.as_ref().map(|key| key.early_secret(suite)));
        let (hqrt_secret, ticket_key) = hqrt.unzip();
        let log = SecretLog::new(config.common(), random);
        let keys = Keys::new(suite, transcript, early.as_ref(), (secret, hqrt_secret), log);
        link.inbound.expect_handshake(&keys.traffic.server)?;
        let ticket = session.map(|session| session.state.provenance);
        let so_far = Negotiated {
            suite,
            group,
            retry,
            server_name,
            alpn: None,
            hqrt: ticket_key.is_some(),
            ticket: ticket.as_ref().map(|ticket| ticket.strength),
            cached_certificate: false,
            qkd: Agreement::Off,
            early_data: if sent.is_some() { EarlyData::Rejected } else { EarlyData::None },
            sent_classical_early_data: sent
                .as_ref()
                .is_some_and(|sent| !sent.ticket.strength.confidentiality),
        };
        if !keeps_early_key(&so_far) {
            link.outbound.set_key(&keys.traffic.client, link.out)?;
        }
        let arm = match (ticket, stored_key) {
            (Some(ticket), _) => Arm::Ticket(Box::new(ticket)),
            (None, Some(stored_key)) => Arm::StoredKey(Box::new(stored_key)),
            (None, None) => Arm::Certificate(known_chain),
        };
        expect(ExpectEncryptedExtensions { config, name, offered, keys, so_far, arm, ticket_key, sent })
    }
}

/// Early data that the server may yet accept keeps its key, for EndOfEarlyData.
fn keeps_early_key(so_far: &Negotiated) -> bool {
    so_far.early_data != EarlyData::None && so_far.ticket.is_some() && !so_far.retry
}

/// Answers a HelloRetryRequest (section 4.1.4).
fn retry(
    offer: &mut Offer,
    extensions: Extensions<'_>,
    suite: CipherSuite,
    transcript: &mut Transcript,
    link: &mut Link<'_>,
) -> Result<()> {
    link.outbound.clear_key();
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
    let asked_for_kem = offer.hqrt.retry(&offer.config.common().hqrt, &extensions)?;
    if cookie.is_none() && group.is_none() && !asked_for_kem {
        return Err(Error::Illegal("its HelloRetryRequest asks for nothing"));
    }
    offer.ticket.take_if(|(session, _)| session.state.hash() != suite.hash());
    let hello = offer.encode(Attempt::Second { transcript, cookie }, link.now);
    transcript.add(&hello);
    link.outbound.flight().extend_from_slice(&hello);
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
enum Arm {
    Ticket(Box<Provenance>),
    StoredKey(Box<pdk::Offer>),
    /// With the chain that the client said it has.
    Certificate(Option<KnownChain>),
}

struct ExpectEncryptedExtensions {
    config: ClientConfig,
    name: ServerName<'static>,
    offered: Offered,
    keys: Keys,
    /// All but the protocol and the fate of early data.
    so_far: Negotiated,
    arm: Arm,
    ticket_key: Option<hqrt::TicketKey>,
    sent: Option<SentEarly>,
}

impl State for ExpectEncryptedExtensions {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::ENCRYPTED_EXTENSIONS]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { config, name, offered, mut keys, so_far, arm, ticket_key, sent } = *self;
        keys.transcript.add(message.bytes);
        let extensions = Extensions::split(message.body().all(Reader::vector::<2>)?)?;
        let accepted = extensions.flag(Extension::EarlyData)?;
        if keeps_early_key(&so_far) && !accepted {
            link.outbound.set_key(&keys.traffic.client, link.out)?;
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
        let cached_certificate = cache::is_acknowledged(&extensions)?;
        let qkd = qkd::extension::conclude(config.common(), &extensions)?;
        let negotiated = Negotiated { alpn, early_data, cached_certificate, qkd, ..so_far };
        qkd.admit(config.common(), || Protection::new(&negotiated, None))?;
        // A KEM that authenticates the server would add a secret that is not known of yet.
        if !config.common().kemtls.accepted().kems {
            config.common().policy.admit_so_far(Protection::new(&negotiated, None))?;
        }
        let handshake =
            Box::new(ClientHandshake { config, name, keys, negotiated, ticket_key, early_data_accepted });
        match arm {
            Arm::Certificate(_) if handshake.config.side().requires_server_key => Err(Error::StaleServerKey),
            Arm::Certificate(known) => {
                certificate::client::start(handshake, known.filter(|_| cached_certificate))
            }
            _ if cached_certificate => {
                Err(Error::Illegal("it acknowledges a cached certificate and sends none"))
            }
            Arm::Ticket(ticket) => psk::client::start(handshake, &ticket),
            Arm::StoredKey(stored_key) => pdk::client::start(handshake, *stored_key),
        }
    }
}

fn chosen_protocol(body: &mut Reader<'_>, config: &ClientConfig) -> Result<Vec<u8>> {
    let mut protocols = Protocols::parse(body)?.iter();
    let (Some(protocol), None) = (protocols.next(), protocols.next()) else { return Err(body.malformed()) };
    let offered = config.common().alpn.iter().find(|offered| *offered == protocol);
    offered.cloned().ok_or(Error::Illegal("it chose a protocol that was not offered"))
}
