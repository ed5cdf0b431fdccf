//! Listening sockets, the accept loop, and the limits on new connections.

pub(crate) mod listener;
pub(crate) mod pending;
pub(crate) mod proxy_protocol;
pub(crate) mod unix;

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep};

use self::pending::{Pending, Slot};
use self::unix::Listening;
use crate::config::Address;
use crate::telemetry::error::ConnectionError;
use crate::telemetry::event::Event;
use crate::telemetry::log::Log;
use crate::upstream::socket::Socket;

const FIRST_BACK_OFF: Duration = Duration::from_millis(10);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(500);
const WARNING_PERIOD: Duration = Duration::from_secs(10);

/// The limits on connections, which all of a process's listeners share.
pub(crate) struct Capacity {
    pub(crate) handshakes: Arc<Pending>,
    /// Each open connection holds one of the `total` permits.
    pub(crate) permits: Arc<Semaphore>,
    pub(crate) total: usize,
}

impl Capacity {
    pub(crate) fn connections(&self) -> usize {
        self.total - self.permits.available_permits()
    }
}

/// A new connection, with its slot among the pending handshakes.
pub(crate) struct Incoming {
    pub(crate) socket: Socket,
    pub(crate) peer: SocketAddr,
    pub(crate) slot: Slot,
}

/// One worker's loop for one address. `handle` must keep the permit for as long as the connection is open.
pub(crate) struct AcceptLoop<H> {
    pub(crate) address: Address,
    pub(crate) log: Arc<Log>,
    pub(crate) capacity: Arc<Capacity>,
    pub(crate) handle: H,
}

impl<H: Fn(Incoming, Option<OwnedSemaphorePermit>)> AcceptLoop<H> {
    /// Accepts until `closing` changes. Dropping that receiver tells the process that this loop is over.
    pub(crate) async fn run(self, listener: Listening, is_passed: bool, mut closing: watch::Receiver<bool>) {
        let mut quiet_until = Instant::now();
        let mut closing = std::pin::pin!(closing.changed());
        let mut queued = Vec::new();
        loop {
            let accepted = tokio::select! {
                biased;
                _ = &mut closing => break,
                accepted = self.accept(&listener) => accepted,
            };
            if self.capacity.permits.available_permits() == 0 && quiet_until <= Instant::now() {
                self.report(ConnectionError::connection_limit());
                quiet_until = Instant::now() + WARNING_PERIOD;
            }
            tokio::select! {
                biased;
                permit = self.permit() => self.start(accepted, permit).await,
                _ = &mut closing => break queued.push(accepted),
            }
        }
        // Closing the socket would reset the clients that the kernel has already let in. A passed socket stays open
        // in the service manager, and its queue is for the next process.
        let accept = || poll_fn(|cx| Poll::Ready(listener.poll_accept(cx)));
        while !is_passed && let Poll::Ready(Ok(accepted)) = tokio::task::unconstrained(accept()).await {
            queued.push(accepted);
        }
        drop(listener);
        for accepted in queued {
            self.start(accepted, self.permit().await).await;
        }
    }

    async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        let mut permit = std::pin::pin!(self.capacity.permits.clone().acquire_owned());
        tokio::select! {
            biased;
            permit = &mut permit => permit.ok(),
            // Peers who stall their handshakes must not keep the process full.
            () = self.capacity.handshakes.evict_when_over(self.capacity.total.div_ceil(2)) => permit.await.ok(),
        }
    }

    async fn start(&self, (stream, peer): (TcpStream, SocketAddr), permit: Option<OwnedSemaphorePermit>) {
        let socket = Socket::new(stream);
        (self.handle)(Incoming { socket, peer, slot: self.capacity.handshakes.admit().await }, permit);
    }

    async fn accept(&self, listener: &Listening) -> (TcpStream, SocketAddr) {
        let mut pause = FIRST_BACK_OFF;
        loop {
            match listener.accept().await {
                Ok(accepted) => return accepted,
                Err(error) if concerns_one_connection(&error) => {}
                Err(error) => {
                    if pause == FIRST_BACK_OFF {
                        self.report(ConnectionError::accept(&error));
                    }
                    sleep(pause).await;
                    pause = LONGEST_BACK_OFF.min(pause * 2);
                }
            }
        }
    }

    fn report(&self, error: ConnectionError) {
        self.log.record(&Event::accept(error).at(self.address));
    }
}

fn concerns_one_connection(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset | ErrorKind::Interrupted)
}
