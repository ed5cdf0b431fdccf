use std::time::Duration;

use kemward_crypto::{EphemeralKey, Group, Secret};

use super::{Settings, ticket_psk};
use crate::erasable::ErasableKey;
use crate::error::Result;
use crate::schedule::ResumptionSecret;
use crate::ticket::Strength;
use crate::wire::extension::{Extension, Extensions, Offered};
use crate::wire::hello::Share;
use crate::wire::{Reader, Write};
use crate::{Error, Preference, limits};

/// A client's part in HQRT, up to the ServerHello.
pub struct Offer {
    preference: Preference,
    key: Option<EphemeralKey>,
    has_hqrt_ticket: bool,
}

impl Offer {
    pub fn new(settings: &Settings, ticket: Option<Strength>, small_hello: bool) -> Result<Self> {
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
    ) -> Result<Option<(Secret, TicketKey)>> {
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
        Ok(Some((secret, TicketKey { kem: key.group(), key: ErasableKey::new(key), tickets })))
    }
}

/// The decapsulation key, kept after the handshake until the announced tickets have come.
pub struct TicketKey {
    kem: Group,
    pub(crate) key: ErasableKey,
    pub tickets: u8,
}

impl TicketKey {
    /// The longest that it is kept.
    pub const LIFETIME: Duration = Duration::from_secs(10);

    pub fn kem(&self) -> Group {
        self.kem
    }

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
