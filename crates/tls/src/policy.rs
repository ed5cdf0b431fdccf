//! What a side demands of a connection, judged from its protection report.

use std::fmt;
use std::str::FromStr;

use crate::auth::Identities;
use crate::error::Result;
use crate::{Alert, ConfigError, Credential, Error, NamePattern, Profile, Protection, QuantumSafe};

/// How much of a connection must be quantum-safe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Require {
    /// Nothing: connections are reported and not refused.
    None,
    /// Confidentiality, that of early data included.
    KeyExchange,
    /// Confidentiality, and every authentication that takes place.
    All,
}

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
                Err(ConfigError::Invalid(format!("{text:?} is not one of {}", $known)))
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

/// A connection that policy turned away.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Refusal {
    /// What was known of the connection by then.
    pub protection: Protection,
    /// What it lacked.
    pub cause: Shortfall,
    /// More about the cause, if there is any.
    pub detail: Option<String>,
}

/// What a refused connection lacked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Shortfall {
    /// Quantum-safe confidentiality.
    KeyExchange,
    /// A quantum-safe server chain.
    ServerAuthentication,
    /// A quantum-safe client chain.
    ClientAuthentication,
    /// A client name on the list of those allowed.
    NotAllowed,
    /// A QKD key.
    QkdKey,
}

impl Shortfall {
    pub(crate) fn alert(self) -> Alert {
        match self {
            Self::NotAllowed => Alert::ACCESS_DENIED,
            _ => Alert::INSUFFICIENT_SECURITY,
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Protection { group, peer_names, .. } = &self.protection;
        match self.cause {
            Shortfall::KeyExchange => write!(f, "the key exchange, {group}, is not quantum-safe"),
            Shortfall::ServerAuthentication => {
                f.write_str("the server's certificate chain is not quantum-safe")
            }
            Shortfall::ClientAuthentication => {
                f.write_str("the client's certificate chain is not quantum-safe")
            }
            Shortfall::QkdKey => {
                write!(f, "there is no QKD key: {}", self.detail.as_deref().unwrap_or_default())
            }
            Shortfall::NotAllowed => match peer_names.first() {
                Some(name) => write!(f, "the client {name:?} is not among those allowed"),
                None => {
                    f.write_str("the client's certificate holds no name, so it is not among those allowed")
                }
            },
        }
    }
}

impl Require {
    /// What `verdicts` lack to meet this level.
    pub fn shortfall(self, verdicts: &QuantumSafe) -> Option<Shortfall> {
        let failed = |verdict| self == Self::All && verdict == Some(false);
        if self != Self::None && (!verdicts.confidentiality || verdicts.early_data == Some(false)) {
            Some(Shortfall::KeyExchange)
        } else if failed(verdicts.server_authentication) {
            Some(Shortfall::ServerAuthentication)
        } else if failed(verdicts.client_authentication) {
            Some(Shortfall::ClientAuthentication)
        } else {
            None
        }
    }
}

pub(crate) struct Policy {
    pub require: Require,
    /// Empty means that every authenticated peer is.
    pub allowed: Vec<NamePattern>,
}

impl Policy {
    /// Judges a connection whose peer is not authenticated yet, so that a doomed one ends early.
    pub fn admit_so_far(&self, protection: Protection) -> Result<()> {
        judge(self.require.shortfall(&protection.quantum_safe), protection).map(drop)
    }

    /// Judges a connection that is about to carry data.
    pub fn admit(&self, protection: Protection) -> Result<Protection> {
        judge(self.shortfall(&protection.quantum_safe, &protection.peer_names), protection)
    }

    /// Whether a connection would be admitted that rests only on these identities and one earlier secret.
    pub fn admits(&self, identities: &Identities, confidentiality: bool) -> bool {
        let verdicts = QuantumSafe {
            confidentiality,
            forward_secrecy: false,
            server_authentication: Some(identities.server_is_quantum_safe),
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

fn judge(shortfall: Option<Shortfall>, protection: Protection) -> Result<Protection> {
    match shortfall {
        Some(cause) => Err(Error::Refused(Box::new(Refusal { protection, cause, detail: None }))),
        None => Ok(protection),
    }
}
