//! The addresses of servers and backends.

use std::fmt;
use std::net::Ipv6Addr;
use std::path::PathBuf;
use std::str::FromStr;

use kemward_tls::ServerName;

/// A `HOST:PORT`. A name is looked up at each connection.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    host: String,
    port: u16,
}

/// The text is not a `HOST:PORT`.
#[derive(Debug, thiserror::Error)]
#[error("expected HOST:PORT, such as localhost:8443, 127.0.0.1:8443 or [::1]:8443")]
#[non_exhaustive]
pub struct InvalidTarget;

impl Target {
    /// The DNS name or IP address, without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }
}

impl FromStr for Target {
    type Err = InvalidTarget;

    fn from_str(text: &str) -> Result<Self, InvalidTarget> {
        let (host, port) = text.trim().rsplit_once(':').ok_or(InvalidTarget)?;
        let host = match host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')) {
            Some(address) if address.parse::<Ipv6Addr>().is_ok() => address,
            None if !host.contains(':') && ServerName::try_from(host).is_ok() => host,
            _ => return Err(InvalidTarget),
        };
        Ok(Self { host: host.into(), port: port.parse().map_err(|_| InvalidTarget)? })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

/// A `HOST:PORT`, or `unix:PATH`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Backend {
    /// A TCP server.
    Tcp(Target),
    /// A Unix socket.
    Unix(PathBuf),
}

impl FromStr for Backend {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.trim().strip_prefix("unix:"), text.parse()) {
            (_, Ok(target)) => Ok(Self::Tcp(target)),
            (Some(path), _) if !path.is_empty() => Ok(Self::Unix(path.into())),
            _ => Err(
                "expected HOST:PORT or unix:PATH, such as localhost:8080, [::1]:8080 or unix:/run/app.sock",
            ),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(target) => target.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_names_and_addresses_with_a_port() {
        for text in ["db.example:5432", "127.0.0.1:1", "[::1]:8443"] {
            assert_eq!(text.parse::<Target>().unwrap().to_string(), text);
        }
        for text in
            ["db.example", "8443", ":8443", "::1:8443", "[db]:1", "db:65536", "https://db:443", "a b:1"]
        {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }
}
