//! age's native keys: X25519, and ML-KEM-768 with X25519.

// The crate deprecates classical recipients. We take them, and the caller can warn.
#![allow(deprecated)]

use std::fmt;

use age::secrecy::ExposeSecret;
use age::{pq, x25519};
use kemward_crypto::Group;
use zeroize::Zeroizing;

use crate::Error;

#[derive(Clone)]
pub enum Identity {
    Classical(x25519::Identity),
    Hybrid(Box<pq::Identity>),
}

#[derive(Clone, PartialEq, Eq)]
pub enum Recipient {
    Classical(x25519::Recipient),
    Hybrid(Box<pq::Recipient>),
}

const MISTYPED: &str = "a character is wrong or missing";

impl Identity {
    pub fn generate() -> Result<Self, Error> {
        super::refuse_in_fips_build()?;
        Ok(Self::Hybrid(pq::Identity::generate().into()))
    }

    /// An error never quotes the text.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = Zeroizing::new(text.to_ascii_uppercase());
        let parsed = match text.rsplit_once('1').map(|(prefix, _)| prefix) {
            Some("AGE-SECRET-KEY-") => text.parse().map(Self::Classical),
            Some("AGE-SECRET-KEY-PQ-") => text.parse().map(|key| Self::Hybrid(Box::new(key))),
            _ if text.starts_with("AGE-PLUGIN-") => return Err("age plugins are not supported".into()),
            _ => Err(""),
        };
        parsed.map_err(|_| format!("it is not an age identity: {MISTYPED}"))
    }

    pub fn recipient(&self) -> Recipient {
        match self {
            Self::Classical(key) => Recipient::Classical(key.to_public()),
            Self::Hybrid(key) => Recipient::Hybrid(key.to_public().into()),
        }
    }

    /// A file in the manner of `age-keygen`.
    pub fn to_text(&self) -> Zeroizing<String> {
        let secret = match self {
            Self::Classical(key) => key.to_string(),
            Self::Hybrid(key) => key.to_string(),
        };
        ["# public key: ", &self.recipient().to_string(), "\n", secret.expose_secret(), "\n"].concat().into()
    }

    pub fn as_dyn(&self) -> &dyn age::Identity {
        match self {
            Self::Classical(key) => key,
            Self::Hybrid(key) => &**key,
        }
    }
}

impl Recipient {
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.to_ascii_lowercase();
        let parsed = match text.rsplit_once('1').map(|(prefix, _)| prefix) {
            // The crate panics when it encrypts to a point of low order.
            Some("age") if is_of_low_order(&text) => return Err("it is not a usable X25519 key".into()),
            Some("age") => text.parse().map(Self::Classical),
            Some("age1pq") => text.parse().map(|key| Self::Hybrid(Box::new(key))),
            _ if text.starts_with("ssh-") => return Err("SSH recipients are not supported".into()),
            _ if bech32::decode(&text).is_ok() || text.starts_with("age1tagpq1") => {
                return Err("recipients for age plugins and hardware keys are not supported".into());
            }
            _ => Err(""),
        };
        parsed.map_err(|_| format!("it is not an age recipient: {MISTYPED}"))
    }

    pub fn as_dyn(&self) -> &dyn age::Recipient {
        match self {
            Self::Classical(key) => key,
            Self::Hybrid(key) => &**key,
        }
    }
}

fn is_of_low_order(text: &str) -> bool {
    bech32::decode(text).is_ok_and(|(_, point)| Group::X25519.encapsulate(&point).is_err())
}

impl fmt::Display for Recipient {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Classical(key) => key.fmt(f),
            Self::Hybrid(key) => key.fmt(f),
        }
    }
}
