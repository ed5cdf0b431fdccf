//! One thread's accept loop, and what its connections share.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::time::sleep;

use crate::chores::QUIET;
use crate::event::Event;
use crate::fault::{Fault, Role};
use crate::pending::Pending;
use crate::relay::Break;
use crate::socket::Socket;
use crate::{Limits, Log, Service, tunnel};

const FIRST_BACK_OFF: Duration = Duration::from_millis(10);
const LONGEST_BACK_OFF: Duration = Duration::from_millis(500);

pub(crate) struct Worker {
    pub(crate) service: Arc<Service>,
    pub(crate) limits: Limits,
    pub(crate) log: Arc<Log>,
    pub(crate) pending: Pending,
}

impl Worker {
    pub(crate) async fn accept_from(self, listener: TcpListener) {
        tokio::spawn(keep_a_timer_near());
        let worker = Arc::new(self);
        loop {
            let (socket, peer) = worker.accept(&listener).await;
            let (place, worker) = (worker.pending.admit().await, worker.clone());
            tokio::spawn(async move {
                match &*worker.service {
                    Service::Serve(server) => server.handle(&worker, socket, peer, place).await,
                    Service::Tunnel(client) => tunnel::handle(client, &worker, socket, peer, place).await,
                }
            });
        }
    }

    async fn accept(&self, listener: &TcpListener) -> (Socket, SocketAddr) {
        let mut pause = FIRST_BACK_OFF;
        loop {
            match listener.accept().await {
                Ok((stream, peer)) => return (Socket::new(stream), peer),
                Err(error) if concerns_one_connection(&error) => {}
                Err(error) => {
                    if pause == FIRST_BACK_OFF {
                        self.log.record(&Event::accept(Fault::accept(&error)));
                    }
                    sleep(pause).await;
                    pause = LONGEST_BACK_OFF.min(pause * 2);
                }
            }
        }
    }

    /// Passes the end of a relay on to both of its sides. `peer` is the side that speaks TLS.
    pub(crate) async fn finish(
        &self,
        end: Result<(), Break>,
        sides: [Socket; 2],
        peer: SocketAddr,
        role: Role,
    ) {
        let Err(cause) = end else { return sides.into_iter().for_each(Socket::close) };
        self.log.record(&Event::abort(peer, Fault::broken(&cause, role)));
        if !matches!(cause, Break::Idle(_)) {
            let [one, other] = sides.map(|side| Box::pin(side.abort(self.limits.idle_timeout)));
            tokio::join!(one, other);
        }
    }
}

fn concerns_one_connection(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::ConnectionAborted | ErrorKind::ConnectionReset | ErrorKind::Interrupted)
}

/// Tokio wakes its own thread, at two system calls, whenever a new timer is the earliest. With this one
/// ahead of them, a connection's timers never are.
async fn keep_a_timer_near() {
    loop {
        sleep(QUIET / 2).await;
    }
}
