//! Socket activation: the listening sockets that a service manager passes in `LISTEN_FDS` (sd_listen_fds).

use std::io;
use std::os::fd::OwnedFd;

use listenfd::ListenFd;

/// Call it before any thread starts or file is opened, since it changes the environment and goes by descriptors' numbers.
pub fn passed_sockets() -> io::Result<Vec<OwnedFd>> {
    let mut passed = ListenFd::from_env();
    let mut sockets = Vec::new();
    for index in 0..passed.len() {
        let socket = (passed.take_tcp_listener(index).map(|socket| socket.map(OwnedFd::from)))
            .or_else(|_| passed.take_unix_listener(index).map(|socket| socket.map(OwnedFd::from)));
        sockets.extend(socket.map_err(|_| {
            io::Error::other(format!(
                "socket {} of LISTEN_FDS is not a stream socket; a socket unit must use ListenStream",
                index + 1
            ))
        })?);
    }
    Ok(sockets)
}
