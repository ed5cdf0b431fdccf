use kemward_crypto::{Group, Secret};

use super::{Settings, ticket_psk};
use crate::error::Result;
use crate::schedule::ResumptionSecret;
use crate::wire::extension::{Extension, Extensions};
use crate::wire::hello::Share;
use crate::wire::{Codes, Reader, Write};
use crate::{Error, Preference};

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

    pub fn is_on(self) -> bool {
        !matches!(self, Self::Off)
    }

    pub fn asks_for(self) -> Option<Group> {
        if let Self::Ask(kem) = self { Some(kem) } else { None }
    }

    pub fn encode_retry(self, out: &mut Vec<u8>) {
        if let Self::Ask(kem) = self {
            Extension::Hqrt.encode(out, |out| out.put_u16(kem.code()));
        }
    }

    /// Encapsulates for the handshake, and announces `tickets` more encapsulations.
    pub fn answer(self, tickets: u8) -> Result<Option<Answer>> {
        let Self::Answer(share) = self else { return Ok(None) };
        let key = ClientKey { kem: share.group, public_key: share.bytes.to_vec() };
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
    key: ClientKey,
    tickets: u8,
    ciphertext: Vec<u8>,
    secret: Secret,
}

impl Answer {
    pub fn encode(&self, out: &mut Vec<u8>) {
        Extension::Hqrt.encode(out, |out| {
            out.put_u16(self.key.kem.code());
            out.push(self.tickets);
            out.opaque::<2>(&self.ciphertext);
        });
    }

    pub fn into_parts(self) -> (Secret, ClientKey) {
        (self.secret, self.key)
    }
}

/// The client's encapsulation key.
pub struct ClientKey {
    kem: Group,
    public_key: Vec<u8>,
}

impl ClientKey {
    pub fn kem(&self) -> Group {
        self.kem
    }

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
