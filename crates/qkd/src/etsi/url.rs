//! Where a key manager is.

use std::fmt;

use http::uri::{Scheme, Uri};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub const API: &str = "/api/v1/keys";
/// Every character but the unreserved ones of RFC 3986, section 2.3.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Debug)]
pub struct Url {
    pub host: String,
    pub port: u16,
    pub authority: String,
    prefix: String,
}

impl Url {
    /// Takes the URL with or without the standard's own part of the path.
    pub fn parse(text: &str) -> Result<Self, &'static str> {
        const SHAPE: &str = "the url must look like \"https://HOST:PORT\", with no user, query or fragment";
        let uri: Uri = text.trim().parse().map_err(|_| SHAPE)?;
        let (Some(authority), true) = (uri.authority(), uri.scheme() == Some(&Scheme::HTTPS)) else {
            return Err("the url must start with https://, since keys never travel in clear");
        };
        let host = authority.host().trim_matches(['[', ']']);
        if host.is_empty() || !text.is_ascii() || text.contains(['@', '?', '#']) {
            return Err(SHAPE);
        }
        // The library reports a port that is out of range as no port.
        let port = if authority == authority.host() { Some(443) } else { authority.port_u16() };
        let port = port.filter(|&port| port != 0).ok_or(SHAPE)?;
        let path = uri.path().trim_end_matches('/');
        let prefix = path.strip_suffix(API).or(path.strip_suffix("/api/v1")).unwrap_or(path);
        Ok(Self { host: host.into(), port, authority: authority.to_string(), prefix: prefix.into() })
    }

    pub fn path(&self, sae: &str, route: &str) -> String {
        format!("{}{API}/{}/{route}", self.prefix, utf8_percent_encode(sae, ESCAPED))
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}{}", self.authority, self.prefix)
    }
}
