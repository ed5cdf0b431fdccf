//! One thread's accept loop for one address, and what its connections share.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, watch};
use tokio::time::{Instant, sleep};

use crate::accept::listener::Settings;
use crate::accept::pending::Pending;
use crate::handler::aborted::Withheld;
use crate::handler::admission::Admission;
use crate::handler::relay::Break;
use crate::telemetry::error::{Fault, Role};
use crate::telemetry::event::Event;
use crate::upstream::socket::Socket;
use crate::{Current, Limits, Log, Service, handler::tunnel};

const FIRST_BACK_OFF: Duration = Duration::from_millis(10);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(500);
const COMPLAINT_PERIOD: Duration = Duration::from_secs(10);

pub(crate) struct Worker {
    pub(crate) address: SocketAddr,
    pub(crate) current: Current,
    pub(crate) log: Arc<Log>,
    pub(crate) pending: Arc<Pending>,
    /// Each of the process's connections holds a permit.
    pub(crate) room: Arc<Semaphore>,
    /// How many permits there are.
    pub(crate) capacity: usize,
}

impl Worker {
    pub(crate) fn record(&self, event: Event<'_>) {
        self.log.record(&event.at(self.address));
    }

    /// Accepts until `closing` changes. Dropping that tells the process that this loop is over.
    pub(crate) async fn accept_from(self, listener: TcpListener, mut closing: watch::Receiver<bool>) {
        let (worker, mut quiet_until) = (Arc::new(self), Instant::now());
        let mut closing = std::pin::pin!(closing.changed());
        let mut queued = Vec::new();
        loop {
            let accepted = tokio::select! {
                biased;
                _ = &mut closing => break,
                accepted = worker.accept(&listener) => accepted,
            };
            if worker.room.available_permits() == 0 && quiet_until <= Instant::now() {
                worker.record(Event::accept(Fault::full()));
                quiet_until = Instant::now() + COMPLAINT_PERIOD;
            }
            tokio::select! {
                biased;
                permit = worker.permit() => worker.start(accepted, permit).await,
                _ = &mut closing => break queued.push(accepted),
            }
        }
        // Closing the socket would reset the clients that the kernel has already let in.
        let accept = || poll_fn(|cx| Poll::Ready(listener.poll_accept(cx)));
        while let Poll::Ready(Ok(accepted)) = tokio::task::unconstrained(accept()).await {
            queued.push(accepted);
        }
        drop(listener);
        for accepted in queued {
            worker.start(accepted, worker.permit().await).await;
        }
    }

    async fn permit(&self) -> Option<OwnedSemaphorePermit> {
        let mut permit = std::pin::pin!(self.room.clone().acquire_owned());
        tokio::select! {
            biased;
            permit = &mut permit => permit.ok(),
            // Peers who stall their handshakes must not keep the process full.
            () = self.pending.thin(self.capacity.div_ceil(2)) => permit.await.ok(),
        }
    }

    async fn start(
        self: &Arc<Self>,
        (stream, peer): (TcpStream, SocketAddr),
        permit: Option<OwnedSemaphorePermit>,
    ) {
        let socket = Socket::new(stream);
        let (place, worker) = (self.pending.admit().await, self.clone());
        let Settings { service, limits, generation } = self.current.get();
        match service {
            Service::Serve(server) => tokio::spawn(async move {
                server.handle(&worker, (limits, generation), (socket, peer), place).await;
                drop(permit);
            }),
            Service::Tunnel(client) => tokio::spawn(async move {
                tunnel::handle(client, &worker, (limits, generation), (socket, peer), place).await;
                drop(permit);
            }),
        };
    }

    async fn accept(&self, listener: &TcpListener) -> (TcpStream, SocketAddr) {
        let mut pause = FIRST_BACK_OFF;
        loop {
            match listener.accept().await {
                Ok(accepted) => return accepted,
                Err(error) if concerns_one_connection(&error) => {}
                Err(error) => {
                    if pause == FIRST_BACK_OFF {
                        self.record(Event::accept(Fault::accept(&error)));
                    }
                    sleep(pause).await;
                    pause = LONGEST_BACK_OFF.min(pause * 2);
                }
            }
        }
    }

    /// Passes the end of a relay on to both of its sides. `describe` makes the log's line for an abort.
    pub(crate) async fn finish(
        &self,
        end: Result<(), Break>,
        [plain, tls]: [Socket; 2],
        (role, describe): (Role, impl FnOnce(Fault) -> Event<'static>),
        (limits, admission): (Limits, &mut Admission<'_>),
    ) {
        let Err(cause) = end else { return [plain, tls].into_iter().for_each(Socket::close) };
        let hold = Withheld::period(&plain, limits).filter(|_| !matches!(cause, Break::Plain(_)));
        self.record(describe(Fault::broken(&cause, role).withheld(hold)));
        let delivers = !matches!(cause, Break::Idle(_) | Break::Withdrawn(_));
        let plain = Box::pin(async {
            match hold {
                Some(period) => self.current.withheld().hold(plain, period).await,
                None if delivers => plain.abort(limits.idle_timeout).await,
                None => drop(plain),
            }
        });
        let tls = Box::pin(async {
            match delivers {
                true => drop(admission.unless_withdrawn(Box::pin(tls.abort(limits.idle_timeout))).await),
                false => drop(tls),
            }
        });
        tokio::join!(plain, tls);
    }
}

fn concerns_one_connection(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset | ErrorKind::Interrupted)
}
