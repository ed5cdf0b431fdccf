//! An accept loop in which each handshake is a task of its own.

use std::collections::VecDeque;
use std::fmt;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::time::Duration;

use kemward_tls::ServerConfig;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::{AbortHandle, Id, JoinSet};
use tokio::time::{Instant, sleep_until, timeout};

use super::{HANDSHAKE_TIMEOUT, TlsStream, accept};
use crate::StreamError;

/// Half of the usual limit of 1,024 descriptors.
const MAX_PENDING: usize = 512;
/// A younger handshake never gives way, so that a burst of clients waits in the backlog and is then served.
const GRACE: Duration = Duration::from_secs(1);
/// Accepting fails again at once while the process is out of descriptors.
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

type ErrorHandler = dyn Fn(Option<SocketAddr>, &io::Error) + Send + Sync;

/// Accepts TCP connections, and gives each one once its handshake is complete and has passed policy.
///
/// Handshakes run side by side, so a slow one holds up no other. Dropping the listener ends those that are pending.
pub struct Listener {
    socket: TcpListener,
    config: ServerConfig,
    handshake_timeout: Duration,
    max_pending: usize,
    on_error: Box<ErrorHandler>,
    handshakes: JoinSet<io::Result<TlsStream<TcpStream>>>,
    /// The oldest comes first.
    pending: VecDeque<Pending>,
    paused_until: Option<Instant>,
}

struct Pending {
    task: AbortHandle,
    address: SocketAddr,
    started: Instant,
}

impl Listener {
    /// Serves `config` on `socket`. The runtime needs its time driver.
    pub fn new(config: ServerConfig, socket: TcpListener) -> Self {
        Self {
            socket,
            config,
            handshake_timeout: HANDSHAKE_TIMEOUT,
            max_pending: MAX_PENDING,
            on_error: Box::new(|_, _| {}),
            handshakes: JoinSet::new(),
            pending: VecDeque::new(),
            paused_until: None,
        }
    }

    /// Limits each handshake's time. The default is 10 seconds.
    #[must_use]
    pub fn handshake_timeout(self, handshake_timeout: Duration) -> Self {
        Self { handshake_timeout, ..self }
    }

    /// Limits how many handshakes are pending, to at least 1. The default is 512.
    ///
    /// At the limit, the oldest gives way to a new client once it has had a second.
    #[must_use]
    pub fn max_pending(self, max_pending: usize) -> Self {
        Self { max_pending: max_pending.max(1), ..self }
    }

    /// Shows `handler` each failed handshake with the client's address, and each failure to accept with none.
    #[must_use]
    pub fn on_error(self, handler: impl Fn(Option<SocketAddr>, &io::Error) + Send + Sync + 'static) -> Self {
        Self { on_error: Box::new(handler), ..self }
    }

    /// The address that the socket is bound to.
    pub fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }

    /// Waits for the next established connection, which has `TCP_NODELAY`. It is safe to cancel and repeat.
    pub async fn accept(&mut self) -> (TlsStream<TcpStream>, SocketAddr) {
        loop {
            let oldest_gives_way = self.oldest_if_full().map(|oldest| oldest.started + GRACE);
            let not_before = self.paused_until.max(oldest_gives_way);
            let next_client = async {
                if let Some(instant) = not_before {
                    sleep_until(instant).await;
                }
                self.socket.accept().await
            };
            tokio::select! {
                // A handshake that has ended frees its place before another has to give way.
                biased;
                Some(joined) = self.handshakes.join_next_with_id() => {
                    let (task, outcome) = joined.unwrap_or_else(|error| (error.id(), Err(error.into())));
                    if let Some(established) = self.finish(task, outcome) {
                        return established;
                    }
                }
                accepted = next_client => match accepted {
                    Ok((socket, address)) => self.start(socket, address),
                    Err(error) => self.pause_after(&error),
                },
            }
        }
    }

    fn oldest_if_full(&self) -> Option<&Pending> {
        self.pending.front().filter(|_| self.pending.len() >= self.max_pending)
    }

    fn start(&mut self, socket: TcpStream, address: SocketAddr) {
        if let Some(oldest) = self.oldest_if_full() {
            oldest.task.abort();
            (self.on_error)(Some(oldest.address), &StreamError::TooManyHandshakes(self.max_pending).into());
            self.pending.pop_front();
        }
        let (config, limit) = (self.config.clone(), self.handshake_timeout);
        let task = self.handshakes.spawn(async move {
            socket.set_nodelay(true)?;
            timeout(limit, accept(&config, socket))
                .await
                .map_err(|_| StreamError::HandshakeTimedOut(limit))?
        });
        self.pending.push_back(Pending { task, address, started: Instant::now() });
    }

    /// A handshake that gave way is no longer pending, and has been reported.
    fn finish<S>(&mut self, task: Id, outcome: io::Result<S>) -> Option<(S, SocketAddr)> {
        let place = self.pending.iter().position(|pending| pending.task.id() == task)?;
        let address = self.pending.remove(place)?.address;
        let stream = outcome.inspect_err(|error| (self.on_error)(Some(address), error)).ok()?;
        Some((stream, address))
    }

    fn pause_after(&mut self, error: &io::Error) {
        (self.on_error)(None, error);
        // These concern one client, which left while it was in the backlog.
        if !matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset) {
            self.paused_until = Some(Instant::now() + ACCEPT_PAUSE);
        }
    }
}

impl fmt::Debug for Listener {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Listener")
            .field("socket", &self.socket)
            .field("pending", &self.pending.len())
            .finish_non_exhaustive()
    }
}
