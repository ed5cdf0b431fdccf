//! Subject alternative names: reading, matching and checking what a user typed.

use std::net::IpAddr;

use rustls_pki_types::{DnsName, ServerName};

use super::tlv::Values;
use crate::Error;

// GeneralName tags (RFC 5280, section 4.2.1.6).
pub(crate) const OTHER: u8 = 0xa0;
pub(crate) const EMAIL: u8 = 0x81;
pub(crate) const DNS: u8 = 0x82;
pub(crate) const DIRECTORY: u8 = 0xa4;
pub(crate) const URI: u8 = 0x86;
pub(crate) const IP: u8 = 0x87;

/// The well-formed DNS, IP and URI names in the contents of a GeneralNames, as text.
///
/// Access rules compare this text, and name constraints apply to one kind each. So a name is left
/// out unless its text can only be read as the kind that it was certified as.
pub(crate) fn presented(general_names: &[u8]) -> Vec<String> {
    Values(general_names)
        .filter_map(|name| {
            let text = || str::from_utf8(name.contents).ok();
            match name.tag {
                DNS => text().filter(|text| is_dns(text)).map(str::to_ascii_lowercase),
                URI => text().filter(|text| is_uri(text)).map(str::to_owned),
                IP => address(name.contents).map(|address| address.to_string()),
                _ => None,
            }
        })
        .collect()
}

pub(crate) fn address(octets: &[u8]) -> Option<IpAddr> {
    let long = || <[u8; 16]>::try_from(octets).map(IpAddr::from).ok();
    <[u8; 4]>::try_from(octets).map(IpAddr::from).ok().or_else(long)
}

/// Whether one of the names that [`presented`] returns is `wanted`, itself or through a wildcard.
pub(crate) fn any_matches(presented: &[String], wanted: &ServerName<'_>) -> bool {
    presented.iter().any(|name| !is_uri(name) && Host::parse(name).is_ok_and(|host| host.matches(wanted)))
}

/// A wildcard is a whole first label with at least two labels after it.
pub(crate) fn is_dns(name: &str) -> bool {
    let host = name.strip_prefix("*.").filter(|parent| parent.contains('.')).unwrap_or(name);
    name.len() <= 253 && !host.ends_with('.') && DnsName::try_from(host).is_ok()
}

pub(crate) fn is_uri(name: &str) -> bool {
    name.contains(':') && name.bytes().all(|byte| byte.is_ascii_graphic()) && name.parse::<IpAddr>().is_err()
}

/// An alternative name, as a user may type it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Name {
    Host(Host),
    Uri(String),
}

impl Name {
    /// `host:port` has the form of a URI too, so one needs `://` unless it is a URN.
    pub fn parse(typed: &str) -> Result<Self, Error> {
        let name = typed.trim();
        let urn = || name.split_once(':').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("urn"));
        let Some((scheme, rest)) = name.split_once("://").or_else(urn) else {
            return Host::parse(typed).map(Self::Host);
        };
        // RFC 3986, sections 2 and 3.1.
        let is_scheme = scheme.starts_with(|first: char| first.is_ascii_alphabetic())
            && scheme.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+-.".contains(&byte));
        let is_plain = |byte: u8| byte.is_ascii_graphic() && !b"\"<>\\^`{|}".contains(&byte);
        let reason = match scheme.to_ascii_lowercase().as_str() {
            "http" | "https" if !rest.trim_end_matches('/').contains(['/', '#']) => {
                "give the host alone, with no scheme, user, port or path"
            }
            _ if !is_scheme || rest.is_empty() => "a URI looks like spiffe://example.org/service",
            _ if !rest.bytes().all(is_plain) => "percent-encode the special characters in a URI",
            _ if name.len() > 253 => "a URI may have 253 characters at most",
            _ => return Ok(Self::Uri(name.into())),
        };
        Err(Error::Name { name: typed.into(), reason })
    }

    /// Reads one of the names that [`presented`] returns.
    pub fn from_presented(text: String) -> Self {
        match Host::parse(&text) {
            Ok(host) if !is_uri(&text) => Self::Host(host),
            _ => Self::Uri(text),
        }
    }

    /// Whether a certificate that presents these names holds this one, itself or through a wildcard.
    pub fn is_among(&self, presented: &[String]) -> bool {
        let text = self.to_string();
        let through_wildcard = |wanted: ServerName<'_>| any_matches(presented, &wanted);
        presented.contains(&text) || ServerName::try_from(text.as_str()).is_ok_and(through_wildcard)
    }
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Host(host) => host.fmt(f),
            Self::Uri(uri) => uri.fmt(f),
        }
    }
}

/// A name that a server can be reached by.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Host {
    /// In lower case; may start with `*.`.
    Dns(String),
    Ip(IpAddr),
}

impl Host {
    pub fn parse(typed: &str) -> Result<Self, Error> {
        let name = typed.trim();
        let unbracketed = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
        if let Ok(address) = unbracketed.unwrap_or(name).parse() {
            return Ok(Self::Ip(address));
        }
        let name = name.strip_suffix('.').unwrap_or(name);
        if is_dns(name) {
            return Ok(Self::Dns(name.to_ascii_lowercase()));
        }
        let reason = match name {
            "" => "it is empty",
            _ if !name.is_ascii() => "write an international name in its xn-- form",
            _ if name.contains([',', ' ']) => "give each name separately, with no spaces or commas",
            _ if name.contains([':', '/', '@', '%']) => {
                "give the host alone, with no scheme, user, port or path"
            }
            _ if name.contains('*') => {
                "a wildcard is a whole first label before two more, as in *.example.com"
            }
            _ if name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'.')) => {
                "an IPv4 address is four numbers from 0 to 255"
            }
            _ => "use letters, digits and inner hyphens, at most 63 between dots and 253 in all",
        };
        Err(Error::Name { name: typed.into(), reason })
    }

    pub fn matches(&self, wanted: &ServerName<'_>) -> bool {
        match (self, wanted) {
            (Self::Ip(address), ServerName::IpAddress(wanted)) => *address == IpAddr::from(*wanted),
            (Self::Dns(name), ServerName::DnsName(wanted)) => {
                let wanted = wanted.as_ref();
                let wanted = wanted.strip_suffix('.').unwrap_or(wanted);
                match name.strip_prefix("*.") {
                    Some(parent) => {
                        wanted.split_once('.').is_some_and(|(_, rest)| rest.eq_ignore_ascii_case(parent))
                    }
                    None => wanted.eq_ignore_ascii_case(name),
                }
            }
            _ => false,
        }
    }
}

impl std::fmt::Display for Host {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Dns(name) => name.fmt(f),
            Self::Ip(address) => address.fmt(f),
        }
    }
}
