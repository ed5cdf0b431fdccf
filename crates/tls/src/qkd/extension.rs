//! The extension that turns the exchange on.

use super::Settings;
use crate::config::Common;
use crate::error::Result;
use crate::wire::Reader;
use crate::wire::extension::{Extension, Extensions, Offered};
use crate::{Error, Preference, Protection, Refusal, Shortfall};

const KEYED: u8 = 1;
const ONE_TIME_PAD: u8 = 2;

/// What the hellos settled about the exchange.
#[derive(Clone, Copy, PartialEq)]
pub enum Agreement {
    Off,
    /// This side offered or was offered it, and the two have no mode in common.
    Missed,
    On(u8),
}

impl Agreement {
    pub fn is_on(self) -> bool {
        matches!(self, Self::On(_))
    }

    pub fn encode(self, out: &mut Vec<u8>) {
        if let Self::On(mode) = self {
            Extension::Qkd.encode(out, |out| out.push(mode));
        }
    }

    /// Refuses a peer without the exchange, if it is required.
    pub fn admit(self, config: &Common, protection: impl FnOnce() -> Protection) -> Result<()> {
        match (self, &config.qkd) {
            (Self::Off | Self::Missed, Some((Preference::Require, _))) => {
                Err(refusal(protection(), "the peer does not use QKD, or not in this mode"))
            }
            _ => Ok(()),
        }
    }
}

pub fn refusal(protection: Protection, reason: &str) -> Error {
    Error::Refused(Box::new(Refusal { protection, cause: Shortfall::QkdKey, detail: Some(reason.into()) }))
}

fn mode(settings: &Settings) -> u8 {
    if settings.one_time_pad { ONE_TIME_PAD } else { KEYED }
}

pub fn offer(config: &Common, out: &mut Vec<u8>, offered: &mut Offered) {
    if let Some((_, settings)) = &config.qkd {
        offered.encode(Extension::Qkd, out, |out| out.push(mode(settings)));
    }
}

/// A server reads a ClientHello.
pub fn select(config: &Common, extensions: &Extensions<'_>) -> Result<Agreement> {
    let Some((_, settings)) = &config.qkd else { return Ok(Agreement::Off) };
    Ok(match extensions.get(Extension::Qkd, Reader::u8)? {
        None => Agreement::Off,
        Some(modes) if modes & mode(settings) == 0 => Agreement::Missed,
        Some(_) => Agreement::On(mode(settings)),
    })
}

/// A client reads EncryptedExtensions.
pub fn conclude(config: &Common, extensions: &Extensions<'_>) -> Result<Agreement> {
    let Some((_, settings)) = &config.qkd else { return Ok(Agreement::Off) };
    match extensions.get(Extension::Qkd, Reader::u8)? {
        None => Ok(Agreement::Missed),
        Some(selected) if selected == mode(settings) => Ok(Agreement::On(selected)),
        Some(_) => Err(Error::Illegal("it chose a QKD mode that was not offered")),
    }
}
