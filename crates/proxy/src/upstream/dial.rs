//! Where to connect.

use std::net::{Ipv6Addr, SocketAddr, ToSocketAddrs};
use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use kemward_tls::ServerName;
use tokio::time::timeout;

use crate::upstream::lookup::Lookup;
use crate::upstream::socket::{Opening, Socket};

/// A silent address gives way to the name's next one after this long, which allows for one lost SYN.
const ADDRESS_PATIENCE: Duration = Duration::from_secs(2);

/// A `HOST:PORT`. A name is looked up at each connection.
#[derive(Clone, Debug)]
pub struct Target {
    host: String,
    port: u16,
    lookup: Lookup,
}

impl PartialEq for Target {
    fn eq(&self, other: &Self) -> bool {
        (&self.host, self.port) == (&other.host, other.port)
    }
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
    pub(crate) async fn connect(&self, opening: Opening) -> io::Result<(Socket, SocketAddr)> {
        if let Ok(address) = self.host.parse() {
            return connect_to_any(std::iter::once(SocketAddr::new(address, self.port)), opening).await;
        }
        let name = (self.host.clone(), self.port);
        let addresses = self.lookup.share(move || name.to_socket_addrs().map(Vec::from_iter)).await?;
        connect_to_any(addresses.into_iter(), opening).await
    }
}

async fn connect_to_any(
    addresses: impl Iterator<Item = SocketAddr>,
    opening: Opening,
) -> io::Result<(Socket, SocketAddr)> {
    let (mut addresses, mut failure) = (addresses.peekable(), io::Error::other("the name has no address"));
    while let Some(address) = addresses.next() {
        let attempt = Socket::connect(address, opening);
        let outcome = match addresses.peek() {
            Some(_) => timeout(ADDRESS_PATIENCE, attempt).await.unwrap_or_else(|late| Err(late.into())),
            None => attempt.await,
        };
        match outcome {
            Ok(socket) => return Ok((socket, address)),
            Err(error) => failure = error,
        }
    }
    Err(failure)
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
        Ok(Self {
            host: host.into(),
            port: port.parse().map_err(|_| InvalidTarget)?,
            lookup: Lookup::default(),
        })
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { host, port, .. } = self;
        if host.contains(':') { write!(f, "[{host}]:{port}") } else { write!(f, "{host}:{port}") }
    }
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn a_silent_address_gives_way_to_the_next() {
        let [silent, live] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = [&silent, &live].map(|listener| listener.local_addr().unwrap());
        // With its queue full, a listener drops each SYN.
        socket2::SockRef::from(&silent).listen(0).unwrap();
        let _queued = TcpStream::connect(addresses[0]).unwrap();
        let attempt = connect_to_any(addresses.into_iter(), Opening::Unknown);
        assert_eq!(timeout(10 * ADDRESS_PATIENCE, attempt).await.unwrap().unwrap().1, addresses[1]);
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
