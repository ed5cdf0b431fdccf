//! Gives each listener its sockets: those that were passed to the process for its address, or else new ones.

use std::net::{SocketAddr, TcpListener};
use std::os::fd::OwnedFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::{fs, io};

use socket2::{Socket, Type};

use super::handover;
use crate::accept::listener::{self, once_released};
use crate::accept::unix::{self, SocketFile};
use crate::config::plan::ListenerId;
use crate::config::{Address, Error, Result, SocketMode};

/// One listener's sockets.
pub(super) struct Listening {
    /// With the port that the system chose for port 0.
    pub(super) address: Address,
    pub(super) by_worker: Vec<Vec<TcpListener>>,
    /// Whether they were passed in, so that they outlive this process.
    pub(super) is_passed: bool,
    /// The file of a Unix socket, if this process made it.
    pub(super) file: Option<SocketFile>,
}

impl Listening {
    fn bound(sockets: Vec<TcpListener>, address: impl Into<Address>, file: Option<SocketFile>) -> Self {
        let by_worker = sockets.into_iter().map(|socket| vec![socket]).collect();
        Self { address: address.into(), by_worker, is_passed: false, file }
    }
}

/// The sockets that were passed in and are not yet taken.
pub(super) struct Passed(Vec<PassedSocket>);

struct PassedSocket {
    socket: TcpListener,
    address: Address,
    /// The configured address that it serves.
    owner: Address,
}

impl Passed {
    /// Fails for a socket that suits none of the `configured` addresses, since its clients would wait for ever.
    pub(super) fn new(sockets: Vec<OwnedFd>, configured: &[Address]) -> Result<Self> {
        let tcp: Vec<_> = configured.iter().filter_map(|address| address.tcp()).collect();
        let assign = |socket: OwnedFd| {
            let socket = Socket::from(socket);
            let address = listening_address(&socket)?;
            let owner = match address {
                Address::Tcp(address) => {
                    listener::prepare(&socket).map_err(Error::system)?;
                    owner(address, &tcp).map(Address::Tcp)
                }
                Address::Unix(path) => {
                    socket.set_nonblocking(true).map_err(Error::system)?;
                    configured
                        .iter()
                        .copied()
                        .find(|own| matches!(own, Address::Unix(own) if is_same_file(own, path)))
                }
            };
            let owner = owner.ok_or_else(|| {
                let configured = Vec::from_iter(configured.iter().map(ToString::to_string)).join(", ");
                Error::usage(format_args!(
                    "a socket on {address} was passed in, but --listen and --admin have only {configured}"
                ))
                .with_hint("write the same address in `listen` and in the socket unit's ListenStream")
            })?;
            Ok(PassedSocket { socket: socket.into(), address, owner })
        };
        sockets.into_iter().map(assign).collect::<Result<_>>().map(Self)
    }

    /// `neighbours` are the addresses of all TCP listeners.
    pub(super) fn listen(
        &mut self,
        id: ListenerId,
        neighbours: &[SocketAddr],
        workers: usize,
    ) -> Result<Listening> {
        match (self.take(id.address, workers)?, id.address) {
            (Some(passed), Address::Tcp(_)) => Ok(passed),
            (Some(passed), Address::Unix(path)) => check_mode(path, id.socket_mode).map(|()| passed),
            (None, Address::Tcp(address)) => once_released(|| listener::bind(address, neighbours, workers))
                .map(|(sockets, address)| Listening::bound(sockets, address, None))
                .map_err(|error| cannot_listen("--listen", address, &error)),
            (None, Address::Unix(path)) => unix::bind(path, id.socket_mode, workers)
                .map(|(sockets, file)| Listening::bound(sockets, id.address, Some(file))),
        }
    }

    pub(super) fn listen_for_admin(&mut self, address: SocketAddr) -> Result<Listening> {
        let bind = || {
            let socket = TcpListener::bind(address).inspect_err(|_| handover::request(address.port()))?;
            socket.set_nonblocking(true)?;
            socket.local_addr().map(|address| Listening::bound(vec![socket], address, None))
        };
        match self.take(address.into(), 1)? {
            Some(passed) => Ok(passed),
            None => once_released(bind).map_err(|error| cannot_listen("--admin", address, &error)),
        }
    }

    fn take(&mut self, configured: Address, workers: usize) -> Result<Option<Listening>> {
        let own: Vec<_> = self.0.extract_if(.., |passed| passed.owner == configured).collect();
        let addresses = own.iter().map(|passed| passed.address);
        let Some(address) = addresses.min_by_key(|address| *address != configured) else { return Ok(None) };
        if address != configured && address.tcp().is_some_and(|address| address.ip().is_unspecified()) {
            tracing::warn!("{configured} is served on the socket that was passed in, {address}");
        }
        let copies = |_| own.iter().map(|passed| passed.socket.try_clone()).collect();
        let by_worker = (0..workers).map(copies).collect::<io::Result<_>>().map_err(Error::system)?;
        Ok(Some(Listening { address, by_worker, is_passed: true, file: None }))
    }
}

fn listening_address(socket: &Socket) -> Result<Address> {
    let is_stream = socket.r#type().is_ok_and(|kind| kind == Type::STREAM);
    let address = socket.local_addr().ok().filter(|_| is_stream).and_then(|address| {
        address.as_socket().map(Address::Tcp).or_else(|| address.as_pathname().map(Address::unix))
    });
    match address {
        Some(address) if socket.peer_addr().is_err() => Ok(address),
        Some(_) => Err(Error::usage("a socket that was passed in is a connection, and does not listen")
            .with_hint("set Accept=no in the socket unit")),
        None => Err(Error::usage(
            "a socket that was passed in is neither TCP nor a Unix stream socket with a path",
        )
        .with_hint("write the same address in `listen` and in the socket unit's ListenStream")),
    }
}

fn is_same_file(one: &Path, other: &Path) -> bool {
    let [one, other] = [one, other].map(|path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino())));
    one.is_some() && one == other
}

/// The file's mode is all that keeps callers out, and systemd's default lets everyone in. Connecting takes write permission.
fn check_mode(path: &Path, allowed: SocketMode) -> Result {
    let mode = fs::metadata(path).map_err(Error::system)?.mode() & 0o777;
    if mode & !allowed.0 & 0o222 == 0 {
        return Ok(());
    }
    Err(Error::unguarded(format_args!(
        "the socket {} that was passed in has mode {mode:o}, which lets in more callers than --socket-mode {:o}",
        path.display(),
        allowed.0
    ))
    .with_hint("give SocketMode in the socket unit and --socket-mode the same value"))
}

/// The same address comes first. Failing that, `0.0.0.0` and `[::]` stand for each other: both mean every address, and
/// systemd binds the second for a bare port. No other listener gets a wildcard, which would show it to more networks.
fn owner(socket: SocketAddr, configured: &[SocketAddr]) -> Option<SocketAddr> {
    let key = |address: SocketAddr| match address {
        SocketAddr::V6(v6) if v6.ip().is_unicast_link_local() => (address.ip(), v6.scope_id()),
        _ => (address.ip().to_canonical(), 0),
    };
    let is_wildcard = |address: SocketAddr| address.ip().to_canonical().is_unspecified();
    let on_the_port = || configured.iter().copied().filter(|address| address.port() == socket.port());
    on_the_port()
        .find(|address| key(*address) == key(socket))
        .or_else(|| on_the_port().find(|address| is_wildcard(*address) && is_wildcard(socket)))
}

/// Explains why `address`, which `flag` gave, could not be bound.
fn cannot_listen(flag: &str, address: SocketAddr, error: &io::Error) -> Error {
    Error::system(format_args!("cannot listen on {address}: {error}")).with_hint(match error.kind() {
        io::ErrorKind::AddrInUse => {
            format!("stop the program that has this port, or choose another with {flag}")
        }
        io::ErrorKind::PermissionDenied => {
            format!("a port below 1024 needs privileges: choose another with {flag}")
        }
        _ => format!("{flag} needs an address of this machine, such as 127.0.0.1:8443 or 0.0.0.0:8443"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_passed_socket_goes_to_its_own_address_and_a_wildcard_only_to_a_wildcard() {
        for (socket, configured, expected) in [
            ("127.0.0.1:443", "127.0.0.1:80 0.0.0.0:443 127.0.0.1:443", Some("127.0.0.1:443")),
            ("[::ffff:127.0.0.1]:443", "127.0.0.1:443", Some("127.0.0.1:443")),
            ("[::]:443", "0.0.0.0:443", Some("0.0.0.0:443")),
            ("0.0.0.0:443", "[::]:443", Some("[::]:443")),
            ("[::]:443", "0.0.0.0:443 [::]:443", Some("[::]:443")),
            ("0.0.0.0:443", "[::]:443 0.0.0.0:443", Some("0.0.0.0:443")),
            ("[fe80::1%2]:443", "[fe80::1%1]:443 [fe80::1%2]:443", Some("[fe80::1%2]:443")),
            ("[::]:443", "127.0.0.1:443 [::1]:443 [::]:80", None),
            ("127.0.0.1:443", "0.0.0.0:443 127.0.0.1:0 [::1]:443", None),
        ] {
            let configured = Vec::from_iter(configured.split(' ').map(|address| address.parse().unwrap()));
            let expected = expected.map(|address| address.parse().unwrap());
            assert_eq!(owner(socket.parse().unwrap(), &configured), expected, "{socket} in {configured:?}");
        }
    }
}
