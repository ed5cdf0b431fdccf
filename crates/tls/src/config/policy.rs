//! What a side demands of a connection, judged from its protection report.

use std::fmt;
use std::str::FromStr;

use crate::error::Result;
use crate::identity::Identities;
use crate::{
    ConfigError, Credential, EarlyData, Error, NamePattern, Profile, Protection, QuantumSafe, Require,
    Shortfall,
};

/// Whether an optional protocol is used.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Preference {
    /// Never.
    Off,
    /// When the peer has it.
    Prefer,
    /// Always: a peer without it is turned away.
    Require,
}

macro_rules! named {
    ($type:ident, $known:literal; $($variant:ident = $name:literal),+) => {
        impl FromStr for $type {
            type Err = ConfigError;

            fn from_str(text: &str) -> std::result::Result<Self, ConfigError> {
                $(if text.eq_ignore_ascii_case($name) {
                    return Ok(Self::$variant);
                })+
                Err(ConfigError::UnknownName { text: text.into(), known: $known })
            }
        }

        impl fmt::Display for $type {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(match self { $(Self::$variant => $name),+ })
            }
        }
    };
}

named!(Require, "none, key-exchange and all"; None = "none", KeyExchange = "key-exchange", All = "all");
named!(Profile, "the profiles: cnsa2"; Cnsa2 = "cnsa2");
named!(Preference, "off, prefer and require"; Off = "off", Prefer = "prefer", Require = "require");

pub(crate) struct Policy {
    pub require: Require,
    /// Empty means that every authenticated peer is.
    pub allowed: Vec<NamePattern>,
}

impl Policy {
    /// Judges a connection whose peer is not authenticated yet, so that a doomed one ends early.
    pub fn admit_so_far(&self, protection: Protection) -> Result<()> {
        judge(self.require.shortfall(&avoidable(&protection)), protection)
            .map(drop)
            .map_err(Error::before_finished)
    }

    /// Judges a connection that is about to carry data.
    pub fn admit(&self, protection: Protection) -> Result<Protection> {
        judge(self.shortfall(&avoidable(&protection), &protection.peer_names), protection)
    }

    /// As [`Self::admit`], for a peer that has said who it is and whose Finished is still to come.
    pub fn admit_unconfirmed(&self, protection: Protection) -> Result<Protection> {
        self.admit(protection).map_err(Error::before_finished)
    }

    /// Whether a connection would be admitted that rests only on these identities and one earlier secret.
    pub fn admits(&self, identities: &Identities, confidentiality: bool) -> bool {
        let verdicts = QuantumSafe {
            confidentiality,
            forward_secrecy: false,
            server_authentication: identities.server_is_quantum_safe,
            client_authentication: identities.client_is_quantum_safe,
            early_data: None,
        };
        self.shortfall(&verdicts, &identities.peer_names).is_none()
    }

    /// Whether this side may present `credential`.
    pub fn admits_own(&self, credential: &Credential) -> bool {
        self.require != Require::All || credential.is_quantum_safe()
    }

    pub fn allows(&self, peer_names: &[String]) -> bool {
        self.allowed.is_empty()
            || peer_names.iter().any(|name| self.allowed.iter().any(|rule| rule.matches(name)))
    }

    fn shortfall(&self, verdicts: &QuantumSafe, peer_names: &[String]) -> Option<Shortfall> {
        self.require.shortfall(verdicts).or((!self.allows(peer_names)).then_some(Shortfall::NotAllowed))
    }
}

/// Rejected 0-RTT data has been on the wire already, so turning its connection away would protect nothing.
fn avoidable(protection: &Protection) -> QuantumSafe {
    let early_data =
        protection.quantum_safe.early_data.filter(|_| protection.early_data == EarlyData::Accepted);
    QuantumSafe { early_data, ..protection.quantum_safe }
}

fn judge(shortfall: Option<Shortfall>, protection: Protection) -> Result<Protection> {
    match shortfall {
        Some(cause) => Err(Error::refused(protection, cause)),
        None => Ok(protection),
    }
}
