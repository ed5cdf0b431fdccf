//! A listening address, and what is served on it.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::sync::{Arc, PoisonError, RwLock};

use socket2::{Domain, Socket, Type};

use crate::{Limits, Service};

const BACKLOG: i32 = 4096;

/// What a listener's new connections get. Clones share it.
#[derive(Clone)]
pub struct Current(Arc<RwLock<(Service, Limits)>>);

impl Current {
    /// Starts with these.
    pub fn new(service: Service, limits: Limits) -> Self {
        Self(Arc::new(RwLock::new((service, limits))))
    }

    /// Open connections go on as they were.
    pub fn replace(&self, service: Service, limits: Limits) {
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = (service, limits);
    }

    pub(crate) fn get(&self) -> (Service, Limits) {
        self.0.read().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

/// A bound address, with a socket for each worker.
pub struct Listener {
    pub(crate) address: SocketAddr,
    pub(crate) current: Current,
    pub(crate) sockets: Vec<TcpListener>,
}

impl Listener {
    /// Binds `address`. Connections queue up until [`Running::start`](crate::Running::start).
    ///
    /// An IPv6 address leaves IPv4 alone if one of the process's `neighbours` has the same port for that.
    pub fn bind(
        address: SocketAddr,
        neighbours: &[SocketAddr],
        workers: NonZeroUsize,
        current: Current,
    ) -> io::Result<Self> {
        let is_twin = |other: &SocketAddr| other.is_ipv4() && other.port() == address.port();
        let only_v6 = address.is_ipv6() && address.port() != 0 && neighbours.iter().any(is_twin);
        // Linux spreads connections over sockets that share a port, and wakes one worker for each.
        let share_port = cfg!(target_os = "linux") && workers.get() > 1;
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
        let mut sockets = (1..workers.get()).map(another).collect::<io::Result<Vec<_>>>()?;
        sockets.push(first);
        Ok(Self { address, current, sockets })
    }

    /// The address, with the port that the system chose for port 0.
    pub fn address(&self) -> SocketAddr {
        self.address
    }
}

fn new_socket(address: SocketAddr, only_v6: bool) -> io::Result<Socket> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if only_v6 {
        socket.set_only_v6(true)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    // Accepted sockets inherit this, which saves each a system call.
    socket.set_tcp_nodelay(true)?;
    Ok(socket)
}
