//! Binds a listener's sockets.

use std::io::{self, ErrorKind};
use std::net::{SocketAddr, TcpListener};
use std::thread;
use std::time::{Duration, Instant};

use socket2::{Domain, Socket, Type};

use crate::upstream::socket::KEEP_ALIVE;

const BACKLOG: i32 = 4096;
/// A process that was signalled just before this one started has this long to close its ports.
const RELEASE_WAIT: Duration = Duration::from_secs(1);
const RELEASE_CHECK: Duration = Duration::from_millis(10);

/// Returns a socket for each worker, and the address with the port that the system chose for port 0.
///
/// An IPv6 address does not take IPv4 as well if one of the process's `neighbours` has the same port for that.
pub(crate) fn bind(
    address: SocketAddr,
    neighbours: &[SocketAddr],
    workers: usize,
) -> io::Result<(Vec<TcpListener>, SocketAddr)> {
    let is_twin = |other: &SocketAddr| other.is_ipv4() && other.port() == address.port();
    let only_v6 = address.is_ipv6() && address.port() != 0 && neighbours.iter().any(is_twin);
    // Linux spreads connections over sockets that share a port, and wakes one worker for each.
    let share_port = cfg!(target_os = "linux") && workers > 1;
    let first = new_socket(address, only_v6)?;
    // Sharing starts after this bind, so that a port which another process holds is still an error.
    first.bind(&address.into())?;
    first.set_reuse_port(share_port)?;
    first.listen(BACKLOG)?;
    let first = TcpListener::from(first);
    let address = first.local_addr()?;

    let another = |_| {
        if !share_port {
            return first.try_clone();
        }
        let socket = new_socket(address, only_v6)?;
        socket.set_reuse_port(true)?;
        socket.bind(&address.into())?;
        socket.listen(BACKLOG)?;
        Ok(socket.into())
    };
    let mut sockets = (1..workers).map(another).collect::<io::Result<Vec<_>>>()?;
    sockets.push(first);
    Ok((sockets, address))
}

/// Tries `bind` again for a moment while its address is in use.
pub(crate) fn once_released<T>(bind: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let deadline = Instant::now() + RELEASE_WAIT;
    loop {
        match bind() {
            Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                thread::sleep(RELEASE_CHECK);
            }
            outcome => return outcome,
        }
    }
}

fn new_socket(address: SocketAddr, only_v6: bool) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if only_v6 {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    prepare(&socket).map(|()| socket)
}

/// Sets what every listening socket needs, whether it is bound here or passed in.
pub(crate) fn prepare(socket: &Socket) -> io::Result<()> {
    socket.set_nonblocking(true)?;
    // Accepted sockets inherit these, which saves each the system calls.
    socket.set_tcp_nodelay(true)?;
    socket.set_tcp_keepalive(&KEEP_ALIVE)
}
