//! The addresses of servers and backends.

use std::net::{Ipv6Addr, SocketAddr, SocketAddrV6, ToSocketAddrs};
use std::path::PathBuf;
use std::str::FromStr;
use std::{fmt, io};

use kemward_tls::ServerName;

/// A `HOST:PORT`. A name is looked up at each connection, and so is the zone in `[fe80::1%eth0]:443`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Target {
    host: String,
    zone: Option<String>,
    port: u16,
}

/// The text is not a `HOST:PORT`.
#[derive(Debug, thiserror::Error)]
#[error("expected HOST:PORT, such as localhost:8443, 127.0.0.1:8443 or [::1]:8443")]
#[non_exhaustive]
pub struct InvalidTarget;

impl Target {
    /// The DNS name or IP address, without brackets or zone.
    pub fn host(&self) -> &str {
        &self.host
    }

    /// The name or number of an IPv6 address's interface (RFC 4007, section 11).
    pub fn zone(&self) -> Option<&str> {
        self.zone.as_deref()
    }

    /// The addresses that it has now. This blocks for as long as the system's resolver does.
    pub(crate) fn resolve(&self) -> io::Result<Vec<SocketAddr>> {
        match (&self.zone, self.host.parse()) {
            (Some(zone), Ok(address)) => {
                Ok(vec![SocketAddrV6::new(address, self.port, 0, index_of(zone)?).into()])
            }
            _ => (self.host(), self.port).to_socket_addrs().map(Vec::from_iter),
        }
    }

    /// The port.
    pub fn port(&self) -> u16 {
        self.port
    }
}

fn index_of(zone: &str) -> io::Result<u32> {
    // glibc takes an interface's name only after a link-local address.
    let by_name = || match (format!("fe80::1%{zone}"), 0).to_socket_addrs().ok()?.next()? {
        SocketAddr::V6(address) if address.scope_id() != 0 => Some(address.scope_id()),
        _ => None,
    };
    let unknown = || io::Error::other(format!("this machine has no interface {zone}"));
    zone.parse().ok().or_else(by_name).ok_or_else(unknown)
}

fn is_zone(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_graphic() && !b"%/[]".contains(&byte))
}

impl FromStr for Target {
    type Err = InvalidTarget;

    fn from_str(text: &str) -> Result<Self, InvalidTarget> {
        let (host, port) = text.trim().rsplit_once(':').ok_or(InvalidTarget)?;
        let bracketed = host.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let (address, zone) = bracketed.and_then(|inside| inside.split_once('%')).unzip();
        let host = match address.or(bracketed) {
            Some(address) if address.parse::<Ipv6Addr>().is_ok() && zone.is_none_or(is_zone) => address,
            None if !host.contains(':') && ServerName::try_from(host).is_ok() => host,
            _ => return Err(InvalidTarget),
        };
        Ok(Self {
            host: host.into(),
            zone: zone.map(Into::into),
            port: port.parse().map_err(|_| InvalidTarget)?,
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, zone, port } = self;
        match zone {
            Some(zone) => write!(f, "[{host}%{zone}]:{port}"),
            None if host.contains(':') => write!(f, "[{host}]:{port}"),
            None => write!(f, "{host}:{port}"),
        }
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
    fn only_an_ipv6_address_has_a_zone_and_it_is_no_part_of_the_host() {
        let target: Target = "[fe80::1%7]:443".parse().unwrap();
        assert_eq!((target.host(), target.to_string()), ("fe80::1", "[fe80::1%7]:443".into()));
        assert_eq!(target.resolve().unwrap(), ["[fe80::1%7]:443".parse::<SocketAddr>().unwrap()]);
        for text in ["[::1%]:1", "[::1%a%b]:1", "[::1%a\nb]:1", "[127.0.0.1%lo]:1", "db%lo:1", "::1%lo:1"] {
            assert!(text.parse::<Target>().is_err(), "{text}");
        }
    }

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
