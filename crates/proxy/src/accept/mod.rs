//! Listening sockets, the accept loop, and the limits on new connections.

mod capacity;
pub(crate) mod listener;
pub(crate) mod pending;
pub(crate) mod proxy_protocol;
mod queue;
mod table;
pub(crate) mod unix;

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::{IpAddr, SocketAddr};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::net::TcpStream;
use tokio::sync::{OwnedSemaphorePermit, watch};
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout_at};

use self::capacity::TICK;
pub(crate) use self::capacity::{Capacity, Permit};
use self::pending::Slot;
pub(crate) use self::queue::Opening;
use self::unix::Listening;
use crate::config::Address;
use crate::telemetry::error::ConnectionError;
use crate::telemetry::event::Event;
use crate::telemetry::log::Log;
use crate::upstream::socket::Socket;

const FIRST_BACK_OFF: Duration = Duration::from_millis(10);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(500);
const WARNING_PERIOD: Duration = Duration::from_secs(10);
/// While the queue is full, newcomers stay in the kernel's for this long, which is enough for a burst to pass.
const BURST: Duration = Duration::from_secs(1);

/// A new connection, with its slot among the pending handshakes.
pub(crate) struct Incoming {
    pub(crate) socket: Socket,
    pub(crate) peer: SocketAddr,
    pub(crate) slot: Slot,
}

/// What a listener does with its connections.
pub(crate) trait Handler: Clone + Send + Sync + 'static {
    /// Serves a connection, and keeps `permit` for as long as that is open.
    fn start(&self, incoming: Incoming, permit: Permit);
    /// `None` if the peer need not speak first.
    fn opening(&self, peer: IpAddr) -> Option<Opening>;
    /// Logs a connection that never got its turn.
    fn turned_away(&self, peer: SocketAddr, has_sent: bool, error: &ConnectionError);
}

/// What an accept loop remembers of an overload.
#[derive(Default)]
struct Overload {
    /// When the queue became full, unless half of it has been free since.
    full_since: Option<Instant>,
    watcher: Option<JoinHandle<()>>,
}

/// One worker's loop for one address.
pub(crate) struct AcceptLoop<H> {
    pub(crate) address: Address,
    pub(crate) log: Arc<Log>,
    pub(crate) capacity: Arc<Capacity>,
    pub(crate) handler: H,
}

impl<H: Handler> AcceptLoop<H> {
    /// Accepts until `closing` changes. The process knows that this loop and its waiters are done when
    /// that receiver and its clones are dropped.
    pub(crate) async fn run(self, listener: Listening, is_passed: bool, mut closing: watch::Receiver<bool>) {
        let (mut overload, unfinished) = (Overload::default(), closing.clone());
        let mut closing = std::pin::pin!(closing.changed());
        let mut queued = Vec::new();
        loop {
            let accepted = tokio::select! {
                biased;
                _ = &mut closing => break,
                accepted = self.accept(&listener) => accepted,
            };
            let Some(accepted) = self.start_at_once(accepted, &mut overload) else { continue };
            tokio::select! {
                biased;
                seat = self.seat(&mut overload) => self.enqueue(accepted, seat, &mut overload, &unfinished),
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
            if let Some(accepted) = self.start_at_once(accepted, &mut overload) {
                let seat = self.capacity.seats.clone().acquire_owned().await.ok();
                self.enqueue(accepted, seat, &mut overload, &unfinished);
            }
        }
    }

    /// Gives the connection back if it must go through the queue.
    fn start_at_once(
        &self,
        (stream, peer): (TcpStream, SocketAddr),
        overload: &mut Overload,
    ) -> Option<(TcpStream, SocketAddr)> {
        if let Some((slot, permit)) = self.capacity.admit(peer.ip()) {
            overload.full_since = None;
            self.handler.start(Incoming { socket: Socket::new(stream), peer, slot }, permit);
            return None;
        }
        if self.capacity.is_warning_due() {
            self.report(ConnectionError::connection_limit());
        }
        Some((stream, peer))
    }

    /// Waits for room in the queue. If that stays full, it turns a waiter away: whoever is next in the kernel's queue
    /// may have an address that holds nothing.
    async fn seat(&self, overload: &mut Overload) -> Option<OwnedSemaphorePermit> {
        let seats = &self.capacity.seats;
        if self.capacity.waiting() <= self.capacity.queue_len / 2 {
            overload.full_since = None;
        }
        if let Ok(seat) = seats.clone().try_acquire_owned() {
            return Some(seat);
        }
        let mut seat = std::pin::pin!(seats.clone().acquire_owned());
        let mut deadline = *overload.full_since.get_or_insert_with(Instant::now) + BURST;
        loop {
            if deadline <= Instant::now() {
                self.capacity.shed();
                deadline = Instant::now() + TICK;
            }
            if let Ok(seat) = timeout_at(deadline, &mut seat).await {
                return seat.ok();
            }
        }
    }

    fn enqueue(
        &self,
        (stream, peer): (TcpStream, SocketAddr),
        seat: Option<OwnedSemaphorePermit>,
        overload: &mut Overload,
        unfinished: &watch::Receiver<bool>,
    ) {
        let wait =
            queue::wait(self.handler.clone(), self.capacity.join(peer.ip()), Socket::new(stream), peer);
        let held = (seat, unfinished.clone());
        tokio::spawn(async move {
            wait.await;
            drop(held);
        });
        if overload.watcher.as_ref().is_none_or(JoinHandle::is_finished) {
            overload.watcher = Some(tokio::spawn(self.capacity.clone().watch_handshakes()));
        }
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
