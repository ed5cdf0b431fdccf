//! Where a key manager is.

use std::fmt;

pub const API: &str = "/api/v1/keys";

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
        let rest = match text.trim().split_once("://") {
            Some((scheme, rest)) if scheme.eq_ignore_ascii_case("https") => rest,
            _ => return Err("the url must start with https://, since keys never travel in clear"),
        };
        if !rest.bytes().all(|byte| byte.is_ascii_graphic() && !b"@?#".contains(&byte)) {
            return Err(SHAPE);
        }
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = match authority.rsplit_once(':').filter(|_| !authority.ends_with(']')) {
            Some((host, port)) => (host, port.parse().ok().filter(|&port| port != 0).ok_or(SHAPE)?),
            None => (authority, 443),
        };
        let host = match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
            Some(address) => address,
            None if host.is_empty() || host.contains(':') => return Err(SHAPE),
            None => host,
        };
        let path = path.trim_end_matches('/');
        let prefix = path.strip_suffix(API).or(path.strip_suffix("/api/v1")).unwrap_or(path);
        Ok(Self { host: host.into(), port, authority: authority.into(), prefix: prefix.into() })
    }

    pub fn path(&self, sae: &str, route: &str) -> String {
        let encode = |byte: u8| match byte {
            b'-' | b'.' | b'_' | b'~' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' => {
                char::from(byte).to_string()
            }
            _ => format!("%{byte:02X}"),
        };
        format!("{}{API}/{}/{route}", self.prefix, sae.bytes().map(encode).collect::<String>())
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "https://{}{}", self.authority, self.prefix)
    }
}
