//! A listening address, and what is served on it.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::num::NonZeroUsize;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use socket2::{Domain, Socket, Type};

use crate::handler::aborted::Withheld;
use crate::handler::admission::Admitted;
use crate::{Limits, Service};

const BACKLOG: i32 = 4096;

/// A listener's settings of the moment. Clones share them.
#[derive(Clone)]
pub struct Current(Arc<Shared>);

struct Shared {
    settings: RwLock<Settings>,
    admitted: Admitted,
    withheld: Withheld,
}

#[derive(Clone)]
pub(crate) struct Settings {
    pub(crate) service: Service,
    pub(crate) limits: Limits,
    /// How many times the settings have been replaced.
    pub(crate) generation: u64,
}

impl Current {
    /// Starts with these.
    pub fn new(service: Service, limits: Limits) -> Self {
        let settings = RwLock::new(Settings { service, limits, generation: 0 });
        Self(Arc::new(Shared { settings, admitted: Admitted::default(), withheld: Withheld::new() }))
    }

    /// Gives new connections these, and resets each open one whose peer `service` shuts out.
    ///
    /// That is a peer that is revoked, no longer under the roots or no longer allowed, an anonymous client on a route
    /// that now asks for certificates, or a client whose route asked for them and is gone. The others go on as they were.
    pub fn replace(&self, service: Service, limits: Limits) {
        let mut settings = self.0.settings.write().unwrap_or_else(PoisonError::into_inner);
        *settings = Settings { service: service.clone(), limits, generation: settings.generation + 1 };
        drop(settings);
        self.0.admitted.review(&service);
    }

    fn settings(&self) -> RwLockReadGuard<'_, Settings> {
        self.0.settings.read().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get(&self) -> Settings {
        self.settings().clone()
    }

    pub(crate) fn replaced_since(&self, generation: u64) -> Option<Service> {
        let settings = self.settings();
        (settings.generation != generation).then(|| settings.service.clone())
    }

    pub(crate) fn admitted(&self) -> &Admitted {
        &self.0.admitted
    }

    pub(crate) fn withheld(&self) -> &Withheld {
        &self.0.withheld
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
