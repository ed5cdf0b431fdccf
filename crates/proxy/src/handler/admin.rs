//! `--admin`: health, readiness and metrics, over plain HTTP.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::sleep;

use crate::Log;
use crate::accept::pending::Pending;
use crate::handler::http::{self, OK, Response, TEXT};
use crate::upstream::socket::Socket;

const MAX_VISITORS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(5);
const BACK_OFF: Duration = Duration::from_millis(100);
const PROMETHEUS: &str = "text/plain; version=0.0.4; charset=utf-8";

pub(crate) struct Admin {
    pub(crate) log: Arc<Log>,
    /// The permits for connections, and how many there are in all.
    room: (Arc<Semaphore>, usize),
    is_draining: AtomicBool,
}

impl Admin {
    pub(crate) fn new(log: Arc<Log>, room: (Arc<Semaphore>, usize)) -> Self {
        Self { log, room, is_draining: AtomicBool::new(false) }
    }

    pub(crate) fn connections(&self) -> usize {
        self.room.1 - self.room.0.available_permits()
    }

    pub(crate) fn start_draining(&self) {
        self.is_draining.store(true, Ordering::Relaxed);
    }

    pub(crate) fn spawn(self: Arc<Self>, socket: std::net::TcpListener) -> io::Result<()> {
        socket.set_nonblocking(true)?;
        let (listener, visitors) = (TcpListener::from_std(socket)?, Arc::new(Pending::new(MAX_VISITORS)));
        tokio::spawn(async move {
            loop {
                let Ok((stream, _)) = listener.accept().await else {
                    sleep(BACK_OFF).await;
                    continue;
                };
                let (mut place, visitors, admin) = (visitors.admit().await, visitors.clone(), self.clone());
                tokio::spawn(async move {
                    let _ = place.run(PATIENCE, Box::pin(admin.answer(Socket::new(stream)))).await;
                    visitors.release(place);
                });
            }
        });
        Ok(())
    }

    async fn answer(&self, mut socket: Socket) {
        if http::answer_one(&mut socket, |request| self.page(request.path.unwrap_or_default())).await.is_ok()
        {
            socket.linger().await;
        }
    }

    fn page(&self, path: &str) -> Response {
        match path.split('?').next().unwrap_or_default() {
            "/readyz" | "/ready" if self.is_draining.load(Ordering::Relaxed) => {
                ("503 Service Unavailable", TEXT, "draining\n".into())
            }
            "/healthz" | "/health" | "/readyz" | "/ready" => (OK, TEXT, "ok\n".into()),
            "/metrics" => {
                (OK, PROMETHEUS, self.log.metrics().render(self.connections(), self.log.dropped()).into())
            }
            _ => ("404 Not Found", TEXT, "There are /healthz, /readyz and /metrics.\n".into()),
        }
    }
}
