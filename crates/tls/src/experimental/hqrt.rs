//! HQRT: an ML-KEM secret of its own in the first handshake and in each of its tickets.
//!
//! docs/experimental/hqrt.md gives the wire format and the key schedule.

use std::time::Duration;

use kemward_crypto::{CipherSuite, Digest, EphemeralKey, Group, Hash, HmacKey, Secret};

use crate::config::Hqrt as Settings;
use crate::error::Result;
use crate::handshake::ErasableKey;
use crate::schedule::ResumptionSecret;
use crate::ticket::Strength;
use crate::wire::extension::{Extension, Extensions, Offered};
use crate::wire::hello::Share;
use crate::wire::{Codes, Reader, Write};
use crate::{ClientConfig, Error, Preference, limits};

/// The input of the handshake secret: HIKM if there is an HQRT secret, and otherwise the group's secret.
pub fn add_secret(
    suite: CipherSuite,
    hellos: &Digest,
    group_secret: Secret,
    extra: Option<Secret>,
) -> Secret {
    let Some(extra) = extra else { return group_secret };
    extract(suite.hash(), [b"HQRT-v1", hellos], [&group_secret, &extra])
}

/// One ticket's key, through its HRMS.
fn ticket_psk(resumption: &ResumptionSecret, nonce: &[u8], kem_secret: &Secret) -> Secret {
    let hash = resumption.hash;
    let secret = extract(hash, [nonce, b"HRMS"], [&resumption.secret, kem_secret]);
    ResumptionSecret { hash, secret }.psk(nonce)
}

fn extract(hash: Hash, salt: [&[u8]; 2], input: [&Secret; 2]) -> Secret {
    let input = Secret::from(input.map(Secret::expose).concat());
    HmacKey::new(hash, &salt.concat()).mac(input.expose())
}

/// A client's part in HQRT, up to the ServerHello.
pub struct Offer {
    preference: Preference,
    key: Option<EphemeralKey>,
    has_hqrt_ticket: bool,
}

impl Offer {
    pub fn new(config: &ClientConfig, ticket: Option<Strength>) -> Result<Self> {
        let (settings, small_hello) = (&config.common().hqrt, config.side().small_hello);
        let has_hqrt_ticket = ticket.is_some_and(|ticket| ticket.hqrt);
        let sends_share = settings.preference != Preference::Off && !has_hqrt_ticket && !small_hello;
        let key = settings.kems.first().filter(|_| sends_share).map(|kem| kem.generate()).transpose()?;
        Ok(Self { preference: settings.preference, key, has_hqrt_ticket })
    }

    /// Whether the hello leaves post-quantum confidentiality to its ticket.
    pub fn rests_on_ticket(&self) -> bool {
        self.has_hqrt_ticket && self.preference != Preference::Off
    }

    pub fn encode(&self, settings: &Settings, out: &mut Vec<u8>, offered: &mut Offered) {
        if self.preference != Preference::Off {
            offered.encode(Extension::Hqrt, out, |out| {
                out.codes::<1>(settings.kems.iter().map(|kem| kem.code()));
                out.vector::<2>(|out| self.key.iter().for_each(|key| Share::of(key).encode(out)));
            });
        }
    }

    /// Makes the share that a HelloRetryRequest asks for, and says whether it asked.
    pub fn retry(&mut self, settings: &Settings, extensions: &Extensions<'_>) -> Result<bool> {
        let Some(code) = extensions.get(Extension::Hqrt, Reader::u16)? else { return Ok(false) };
        let sent = self.key.as_ref().map(EphemeralKey::group);
        let kem = settings.kems.iter().find(|kem| kem.code() == code && sent != Some(**kem));
        let kem =
            kem.ok_or(Error::Illegal("it asked for an HQRT share that was already sent or not offered"))?;
        self.key = Some(kem.generate()?);
        Ok(true)
    }

    /// Reads the ServerHello. Gives the KEM's secret, and the key that opens this connection's tickets.
    pub fn conclude(
        self,
        extensions: &Extensions<'_>,
        group: Group,
        resumed: bool,
    ) -> Result<Option<(Secret, TicketDecapsulator)>> {
        let answer = extensions
            .get(Extension::Hqrt, |body| Ok((body.u16()?, body.u8()?, body.filled::<2>()?.bytes())))?;
        let Some((code, tickets, ciphertext)) = answer else {
            return match resumed {
                false if self.preference == Preference::Require => Err(Extension::Hqrt.missing()),
                false if self.has_hqrt_ticket && !group.is_quantum_safe() => Err(Error::TicketDowngrade),
                _ => Ok(None),
            };
        };
        let key = self.key.filter(|key| key.group().code() == code && !resumed && tickets <= limits::TICKETS);
        let key = key.ok_or(Error::Illegal("its HQRT answer does not fit the offer"))?;
        let secret = key.decapsulate(ciphertext).map_err(Error::from_kem)?;
        Ok(Some((secret, TicketDecapsulator { kem: key.group(), key: ErasableKey::new(key), tickets })))
    }
}

/// The decapsulation key, kept after the handshake until the announced tickets have come.
pub struct TicketDecapsulator {
    pub kem: Group,
    pub key: ErasableKey,
    pub tickets: u8,
}

impl TicketDecapsulator {
    /// The longest that it is kept.
    pub const LIFETIME: Duration = Duration::from_secs(10);

    /// The key of a ticket with these extensions. `None` for one without HQRT, which is of no use.
    pub fn psk(
        &self,
        resumption: &ResumptionSecret,
        nonce: &[u8],
        extensions: &Extensions<'_>,
    ) -> Result<Option<Secret>> {
        let Some(ciphertext) = extensions.get(Extension::Hqrt, Reader::filled::<2>)? else { return Ok(None) };
        let secret = self.key.lock().as_ref().map(|key| key.decapsulate(ciphertext.bytes()));
        Ok(secret.transpose().map_err(Error::from_kem)?.map(|secret| ticket_psk(resumption, nonce, &secret)))
    }
}

/// What a server does about a ClientHello's offer.
#[derive(Clone, Copy)]
pub enum Plan<'a> {
    Off,
    Ask(Group),
    Answer(Share<'a>),
}

impl<'a> Plan<'a> {
    /// For a second hello, `retry` holds the KEM that the HelloRetryRequest asked for, if any.
    pub fn new(
        settings: &Settings,
        extensions: &Extensions<'a>,
        resumed: bool,
        retry: Option<Option<Group>>,
    ) -> Result<Self> {
        if settings.preference == Preference::Off {
            return Ok(Self::Off);
        }
        let (kems, share) = extensions.get(Extension::Hqrt, parse_offer)?.unzip();
        let share = share.flatten().filter(|share| settings.kems.contains(&share.group));
        if retry.flatten().is_some_and(|asked| share.is_none_or(|share| share.group != asked)) {
            return Err(Error::Illegal("its second hello lacks the HQRT share that was asked for"));
        }
        let common = settings.kems.iter().find(|kem| kems.is_some_and(|kems| kems.contains(kem.code())));
        match (share, common) {
            _ if resumed => Ok(Self::Off),
            (Some(share), _) => Ok(Self::Answer(share)),
            (None, Some(kem)) if retry.is_none() => Ok(Self::Ask(*kem)),
            _ if settings.preference == Preference::Require => Err(Extension::Hqrt.missing()),
            _ => Ok(Self::Off),
        }
    }

    /// Encapsulates for the handshake, and announces `tickets` more encapsulations.
    pub fn answer(self, tickets: u8) -> Result<Option<Answer>> {
        let Self::Answer(share) = self else { return Ok(None) };
        let key = TicketEncapsulator { kem: share.group, public_key: share.bytes.to_vec() };
        let (ciphertext, secret) = key.encapsulate()?;
        Ok(Some(Answer { key, tickets, ciphertext, secret }))
    }
}

fn parse_offer<'a>(body: &mut Reader<'a>) -> Result<(Codes<'a>, Option<Share<'a>>)> {
    let (kems, shares) = (body.codes::<1>()?, body.vector::<2>()?);
    let share = if shares.is_empty() { None } else { shares.all(Share::parse)? };
    if share.is_some_and(|share| !kems.contains(share.group.code())) {
        return Err(Error::Illegal("its HQRT share is for a KEM that it does not list"));
    }
    Ok((kems, share))
}

/// The extension in a ServerHello, with its secret.
pub struct Answer {
    pub key: TicketEncapsulator,
    tickets: u8,
    ciphertext: Vec<u8>,
    pub secret: Secret,
}

impl Answer {
    pub fn encode(&self, out: &mut Vec<u8>) {
        Extension::Hqrt.encode(out, |out| {
            out.put_u16(self.key.kem.code());
            out.push(self.tickets);
            out.opaque::<2>(&self.ciphertext);
        });
    }
}

/// The client's encapsulation key.
pub struct TicketEncapsulator {
    pub kem: Group,
    public_key: Vec<u8>,
}

impl TicketEncapsulator {
    fn encapsulate(&self) -> Result<(Vec<u8>, Secret)> {
        self.kem.encapsulate(&self.public_key).map_err(Error::from_kem)
    }

    /// Makes one ticket's key, and appends the extension that gives it to the client.
    pub fn psk(
        &self,
        resumption: &ResumptionSecret,
        nonce: &[u8],
        extensions: &mut Vec<u8>,
    ) -> Result<Secret> {
        let (ciphertext, secret) = self.encapsulate()?;
        Extension::Hqrt.encode(extensions, |out| out.opaque::<2>(&ciphertext));
        Ok(ticket_psk(resumption, nonce, &secret))
    }
}
