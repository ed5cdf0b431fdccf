//! How a new process gets the admin port from one that drains.
//!
//! The old one answers health checks and scrapes for as long as it can. It listens on an abstract Unix socket that is
//! named for the port, and a connection there asks for the port. Such a name, like a port, belongs to one network
//! namespace and leaves no file. Anyone may ask, but only during a drain, when the port is about to close anyway.

use std::io;

use socket2::{Domain, SockAddr, Socket, Type};

pub(super) struct Offer(Socket);

impl Offer {
    /// `None` if no successor could ask, as on systems other than Linux. The port must then be given up at once.
    pub(super) fn new(port: u16) -> Option<Self> {
        let (socket, name) = socket_and_name(port).ok()?;
        socket.bind(&name).and_then(|()| socket.listen(1)).ok().map(|()| Self(socket))
    }

    pub(super) fn is_requested(&self) -> bool {
        !self.0.accept().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

/// Asks for `port`, if a draining process offers it.
pub(super) fn request(port: u16) {
    let _ = socket_and_name(port).and_then(|(socket, name)| socket.connect(&name));
}

fn socket_and_name(port: u16) -> io::Result<(Socket, SockAddr)> {
    if !cfg!(target_os = "linux") {
        return Err(io::ErrorKind::Unsupported.into());
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.set_nonblocking(true)?;
    Ok((socket, SockAddr::unix(format!("\0kemward/admin/{port}"))?))
}
