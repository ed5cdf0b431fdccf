//! Notices to systemd (sd_notify).

use std::env;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use socket2::{Domain, SockAddr, Socket, Type};

/// With no service manager, or one that does not listen, there is nobody to tell.
pub fn notify(state: &str) {
    let Some(path) = env::var_os("NOTIFY_SOCKET") else { return };
    let path = match path.as_bytes() {
        [b'@', name @ ..] => [&[0], name].concat(),
        path => path.to_vec(),
    };
    let _ = Socket::new(Domain::UNIX, Type::DGRAM, None).and_then(|socket| {
        socket.set_nonblocking(true)?;
        socket.send_to(state.as_bytes(), &SockAddr::unix(OsStr::from_bytes(&path))?)
    });
}
