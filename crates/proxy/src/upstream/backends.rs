//! A route's backends, and failover among them.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{fmt, mem};

use socket2::{Domain, SockAddr, Type};
use tokio::io::AsyncWriteExt;
use tokio::time::{Instant, sleep, timeout};

use crate::telemetry::error::is_out_of_descriptors;
use crate::upstream::socket::{Opening, Socket};
use crate::{Fault, Target};

/// A backend that failed is tried last for this long, so that not every client waits for its timeout.
const PENALTY: Duration = Duration::from_secs(5);
const FULL_QUEUE_PAUSE: Duration = Duration::from_millis(10);

/// A `HOST:PORT`, or `unix:PATH`.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Backend {
    /// A TCP server.
    Tcp(Target),
    /// A Unix socket.
    Unix(PathBuf),
}

impl Backend {
    async fn connect(&self, opening: Opening) -> io::Result<Socket> {
        match self {
            Self::Tcp(target) => Ok(target.connect(opening).await?.0),
            Self::Unix(path) => connect_unix(path).await,
        }
    }
}

/// Nothing is awaited once the backend has the connection, so giving up cannot show it an empty stream.
async fn connect_unix(path: &Path) -> io::Result<Socket> {
    loop {
        let socket = socket2::Socket::new(Domain::UNIX, Type::STREAM, None)?;
        socket.set_nonblocking(true)?;
        match socket.connect(&SockAddr::unix(path)?) {
            // Where TCP would send its SYN again, a Unix socket says that its queue is full.
            Err(error) if error.kind() == ErrorKind::WouldBlock => drop(socket),
            connected => return connected.and_then(|()| Socket::from_unix(socket.into())),
        }
        sleep(FULL_QUEUE_PAUSE).await;
    }
}

impl FromStr for Backend {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match (text.trim().strip_prefix("unix:"), text.parse()) {
            (_, Ok(target)) => Ok(Self::Tcp(target)),
            (Some(path), _) if !path.is_empty() => Ok(Self::Unix(path.into())),
            _ => Err(
                "expected HOST:PORT or unix:PATH, such as localhost:8080, [::1]:8080 or unix:/run/app.sock",
            ),
        }
    }
}

impl fmt::Display for Backend {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(target) => target.fmt(f),
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
        }
    }
}

pub(crate) struct Backends {
    /// Each with the end of its penalty.
    members: Vec<(Backend, Mutex<Option<Instant>>)>,
    pub(crate) connect_timeout: Duration,
    /// Counts connections, if they take turns.
    pub(crate) turns: Option<AtomicUsize>,
}

fn lock(penalty: &Mutex<Option<Instant>>) -> MutexGuard<'_, Option<Instant>> {
    penalty.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Backends {
    pub(crate) fn new(members: Vec<Backend>) -> Self {
        let members = members.into_iter().map(|member| (member, Mutex::default())).collect();
        Self { members, connect_timeout: Duration::from_secs(5), turns: None }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.members.is_empty()
    }

    /// Connects to the first that answers, and sends it `header`. `passed_over` hears of each that fails outside a penalty.
    pub(crate) async fn reach(
        &self,
        header: &[u8],
        opening: Opening,
        passed_over: impl Fn(Fault),
    ) -> Result<Socket, Fault> {
        let (mut order, now): (Vec<_>, _) = (self.members.iter().collect(), Instant::now());
        if let Some(turns) = &self.turns {
            order.rotate_left(
                turns.fetch_add(1, Ordering::Relaxed).checked_rem(self.members.len()).unwrap_or(0),
            );
        }
        order.sort_by_cached_key(|(_, penalty)| lock(penalty).is_some_and(|end| now < end));
        let mut failure = (Fault::new("the route has no backend"), false);
        for (backend, penalty) in order {
            if mem::take(&mut failure.1) {
                passed_over(failure.0.clone());
            }
            // When a penalty has ended, this client alone finds out whether the backend is back.
            let ended = lock(penalty)
                .as_mut()
                .filter(|end| **end <= now)
                .map(|end| *end = now + self.connect_timeout + PENALTY);
            let attempt = async {
                let mut socket = backend.connect(opening).await?;
                socket.write_all(header).await.map(|()| socket)
            };
            match timeout(self.connect_timeout, attempt)
                .await
                .unwrap_or_else(|_| Err(ErrorKind::TimedOut.into()))
            {
                Ok(socket) => {
                    *lock(penalty) = None;
                    return Ok(socket);
                }
                Err(error) if is_out_of_descriptors(&error) => return Err(Fault::backend(backend, &error)),
                Err(error) => {
                    let is_new = lock(penalty).replace(Instant::now() + PENALTY).is_none() || ended.is_some();
                    failure = (Fault::backend(backend, &error), is_new);
                }
            }
        }
        Err(failure.0)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::net::TcpListener;

    use super::*;

    #[cfg(target_os = "linux")]
    #[tokio::test]
    async fn one_client_tries_a_silent_backend_again_and_its_failure_is_told() {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let addresses = listeners.each_ref().map(|listener| listener.local_addr().unwrap());
        // With its queue full, a listener drops each SYN.
        socket2::SockRef::from(&listeners[0]).listen(0).unwrap();
        let _queued = std::net::TcpStream::connect(addresses[0]).unwrap();
        let mut backends = Backends::new(addresses.map(|at| at.to_string().parse().unwrap()).into());
        backends.connect_timeout = Duration::from_secs(2);
        *lock(&backends.members[0].1) = Some(Instant::now());

        let failures = Cell::new(0);
        let reach = async || {
            backends.reach(&[], Opening::Unknown, |_| failures.set(failures.get() + 1)).await.ok().unwrap();
            failures.get()
        };
        assert_eq!(tokio::join!(biased; reach(), reach()), (1, 0));
    }
}
