//! Listening on a Unix socket, and the care of its file.

use std::fs::{self, File, Permissions};
use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::UnixDatagram;
use std::path::Path;
use std::task::{Context, Poll, ready};
use std::thread;
use std::time::Duration;

use rustix::fs::{FlockOperation, Mode, fchmod, flock};
use rustix::io::Errno;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use tokio::net::{TcpListener, TcpStream, UnixListener};

use super::listener::once_released;
use crate::config::{Error, Result, SocketMode};

const BACKLOG: i32 = 4096;
const LOCK_ATTEMPTS: usize = 100;
const LOCK_PAUSE: Duration = Duration::from_millis(10);

/// Stands for every caller on a Unix socket. No TCP peer has this address.
const CALLER: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

/// A listening socket of either kind. Reading and writing are the same system calls for both.
pub(crate) enum Listening {
    Tcp(TcpListener),
    Unix(UnixListener),
}

impl TryFrom<std::net::TcpListener> for Listening {
    type Error = io::Error;

    fn try_from(socket: std::net::TcpListener) -> io::Result<Self> {
        match SockRef::from(&socket).local_addr()?.is_unix() {
            true => UnixListener::from_std(OwnedFd::from(socket).into()).map(Self::Unix),
            false => socket.try_into().map(Self::Tcp),
        }
    }
}

impl Listening {
    pub(crate) fn poll_accept(&self, cx: &mut Context<'_>) -> Poll<io::Result<(TcpStream, SocketAddr)>> {
        match self {
            Self::Tcp(listener) => listener.poll_accept(cx),
            Self::Unix(listener) => {
                let socket = OwnedFd::from(ready!(listener.poll_accept(cx))?.0.into_std()?);
                Poll::Ready(Ok((TcpStream::from_std(socket.into())?, CALLER)))
            }
        }
    }

    pub(crate) async fn accept(&self) -> io::Result<(TcpStream, SocketAddr)> {
        poll_fn(|cx| self.poll_accept(cx)).await
    }
}

/// The file of a socket that this process has bound. Dropping it after the socket has closed removes the file,
/// unless a successor has bound the path since.
pub(crate) struct SocketFile(&'static Path);

impl Drop for SocketFile {
    fn drop(&mut self) {
        let _turn = lock_folder_of(self.0);
        let _ = remove_if_stale(self.0);
    }
}

/// Returns a handle on the socket for each worker, for [`Listening`] to take.
pub(crate) fn bind(
    path: &'static Path,
    mode: SocketMode,
    workers: usize,
) -> Result<(Vec<std::net::TcpListener>, SocketFile)> {
    let bind = || {
        let (address, socket) = (SockAddr::unix(path)?, Socket::new(Domain::UNIX, Type::STREAM, None)?);
        // Linux gives the file this mode, less the umask.
        let _ = fchmod(&socket, Mode::RUSR | Mode::WUSR);
        let turn = lock_folder_of(path);
        remove_if_stale(path)?;
        socket.bind(&address)?;
        drop(turn);
        // Nobody can connect before `listen`, so no caller gets in under another mode.
        if fs::symlink_metadata(path)?.permissions().mode() & 0o777 != mode.0 {
            fs::set_permissions(path, Permissions::from_mode(mode.0))?;
        }
        socket.set_nonblocking(true)?;
        socket.listen(BACKLOG)?;
        (0..workers).map(|_| socket.try_clone().map(Into::into)).collect::<io::Result<_>>()
    };
    once_released(bind).map(|sockets| (sockets, SocketFile(path))).map_err(|error| explain(path, &error))
}

/// Removes the file of a socket that nobody has open any more. Anything else at `path` is an error.
fn remove_if_stale(path: &Path) -> io::Result<()> {
    match fs::symlink_metadata(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        Err(error) => return Err(error),
        Ok(about) if about.file_type().is_socket() => {}
        Ok(_) => return Err(io::Error::new(ErrorKind::AlreadyExists, "it exists, and is not a socket")),
    }
    // A stream socket that is bound answers a datagram socket with "wrong type", so its owner sees no connection.
    match UnixDatagram::unbound()?.connect(path) {
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => fs::remove_file(path),
        Err(error) if Errno::from_io_error(&error) != Some(Errno::PROTOTYPE) => Err(error),
        _ => Err(Errno::ADDRINUSE.into()),
    }
}

/// Keeps one process from removing what another binds just after the check. Anyone who can read the folder can hold
/// this lock, so the wait for it is short.
fn lock_folder_of(path: &Path) -> Option<File> {
    let folder = File::open(Path::new(".").join(path.parent()?).join(".")).ok()?;
    for _ in 0..LOCK_ATTEMPTS {
        match flock(&folder, FlockOperation::NonBlockingLockExclusive) {
            Err(Errno::WOULDBLOCK) => thread::sleep(LOCK_PAUSE),
            outcome => return outcome.ok().map(|()| folder),
        }
    }
    None
}

fn explain(path: &Path, error: &io::Error) -> Error {
    Error::system(format_args!("cannot listen on unix:{}: {error}", path.display())).with_hint(
        match error.kind() {
            ErrorKind::AddrInUse => {
                "stop the program that has this socket, or choose another path with --listen"
            }
            ErrorKind::NotFound => "create its folder first, as RuntimeDirectory does under systemd",
            ErrorKind::InvalidInput => "a socket's path may have about 100 bytes: choose a shorter one",
            _ => "give --listen an unused path, in a folder to which this user can write",
        },
    )
}
