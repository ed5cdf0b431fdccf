//! Where to connect.

use std::net::{Ipv6Addr, SocketAddr};
use std::str::FromStr;
use std::{fmt, io};

use kemward_tls::ServerName;
use tokio::net::TcpStream;

use crate::socket::Socket;

/// A `HOST:PORT`. A name is looked up at each connection.
#[derive(Clone, Debug)]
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

    /// Tries each of the host's addresses in turn, and tells which one answered.
    pub(crate) async fn connect(&self) -> io::Result<(Socket, SocketAddr)> {
        let mut failure = io::Error::other("the name has no address");
        for address in tokio::net::lookup_host((self.host(), self.port)).await? {
            match TcpStream::connect(address).await {
                Ok(stream) => {
                    // If the peer is gone already, the first read or write says so.
                    let _ = stream.set_nodelay(true);
                    return Ok((Socket::new(stream), address));
                }
                Err(error) => failure = error,
            }
        }
        Err(failure)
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

#[cfg(test)]
mod tests {
    use super::Target;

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
