//! What an invitation allows its account.

use std::net::IpAddr;
use std::time::Duration;

use kemward_pki::ca::Leaf;
use serde::{Deserialize, Serialize};

/// What an account's certificates are for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Role {
    /// A TLS server.
    Server,
    /// A TLS client.
    Client,
}

impl Role {
    /// The word for it in records and lists.
    pub fn name(self) -> &'static str {
        match self {
            Self::Server => "server",
            Self::Client => "client",
        }
    }

    pub(super) fn leaf(self, names: &[String]) -> Leaf {
        match self {
            Self::Server => Leaf::server(names),
            Self::Client => Leaf::client(names),
        }
    }
}

/// The names, the role and the lifetime of an account's certificates.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Grant {
    /// DNS names, wildcards, IP addresses and URIs. A certificate may have any of them.
    pub names: Vec<String>,
    /// What the certificates are for.
    pub role: Role,
    /// How many seconds each lasts from its issuance.
    pub seconds: u64,
}

impl Grant {
    /// Grants certificates that last 7 days.
    pub fn new(names: Vec<String>, role: Role) -> Self {
        Self { names, role, seconds: 7 * super::DAY.as_secs() }
    }

    pub(super) fn lifetime(&self) -> Duration {
        Duration::from_secs(self.seconds)
    }

    /// A wildcard grants what a certificate for it would be valid for: itself, and one label in the star's place.
    pub(super) fn covers(&self, canonical: &str) -> bool {
        self.names.iter().any(|granted| is_valid_for(granted, canonical))
    }

    /// The one of the CA's `own` names that a certificate for `names` could serve, unless the grant spells it out.
    pub(super) fn poses_as<'a>(&self, names: &[String], own: &'a [String]) -> Option<&'a String> {
        let is_served =
            |own: &str| self.role == Role::Server && names.iter().any(|name| is_valid_for(name, own));
        own.iter().find(|own| is_served(own) && !self.names.contains(own))
    }
}

fn is_valid_for(name: &str, canonical: &str) -> bool {
    let is_dns = !is_uri(canonical) && canonical.parse::<IpAddr>().is_err();
    let parent = canonical.split_once('.').map(|(_, parent)| parent).filter(|_| is_dns);
    name == canonical || (parent.is_some() && name.strip_prefix("*.") == parent)
}

pub(super) fn is_uri(canonical: &str) -> bool {
    canonical.contains(':') && canonical.parse::<IpAddr>().is_err()
}
