//! The value of `--name`.

use std::fmt;
use std::str::FromStr;

use super::HostName;

/// What a server's certificate must hold.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum ServerIdentity {
    /// A DNS name, which is also sent as SNI, or an IP address.
    Host(HostName),
    /// A SPIFFE ID, which must equal a URI SAN. No SNI is sent.
    Spiffe(String),
}

impl FromStr for ServerIdentity {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let text = text.trim();
        let Some(rest) = text.strip_prefix("spiffe://") else {
            return (text.parse().map(Self::Host)).map_err(
                |_| "expected a DNS name, an IP address, or a SPIFFE ID such as spiffe://example.org/db",
            );
        };
        if rest.contains('*') {
            Err("a server's SPIFFE ID is matched exactly, so it takes no wildcard")
        } else if rest.split('/').any(str::is_empty) || !rest.bytes().all(|byte| byte.is_ascii_graphic()) {
            Err("expected a SPIFFE ID such as spiffe://example.org/db, with no space and no slash at its end")
        } else {
            Ok(Self::Spiffe(text.into()))
        }
    }
}

impl fmt::Display for ServerIdentity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(name) => name.fmt(f),
            Self::Spiffe(id) => id.fmt(f),
        }
    }
}
