//! `--admin`: health, readiness and metrics, over plain HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::{Response, StatusCode};
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::net::TcpListener;
use tokio::time::sleep;

use super::http::{self, TEXT, response};
use crate::accept::Capacity;
use crate::accept::pending::Pending;
use crate::telemetry::log::Log;
use crate::upstream::socket::Socket;

const MAX_CONNECTIONS: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const BACK_OFF: Duration = Duration::from_millis(100);

/// The state of the whole process.
pub(crate) struct Admin {
    pub(crate) log: Arc<Log>,
    pub(crate) capacity: Arc<Capacity>,
    pub(crate) is_draining: AtomicBool,
}

impl Admin {
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener) {
        let requests = Pending::new(MAX_CONNECTIONS);
        loop {
            let Ok((stream, _)) = listener.accept().await else {
                sleep(BACK_OFF).await;
                continue;
            };
            let (mut slot, admin) = (requests.admit().await, self.clone());
            tokio::spawn(async move {
                slot.run(REQUEST_TIMEOUT, Box::pin(admin.answer(Socket::new(stream)))).await
            });
        }
    }

    async fn answer(&self, mut socket: Socket) {
        if http::answer_one(&mut socket, |request| self.page(request.uri().path())).await.is_ok() {
            socket.linger().await;
        }
    }

    fn page(&self, path: &str) -> Response<String> {
        match (path, &self.log.metrics) {
            ("/readyz" | "/ready", _) if self.is_draining.load(Ordering::Relaxed) => {
                response(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n")
            }
            ("/healthz" | "/health" | "/readyz" | "/ready", _) => response(StatusCode::OK, TEXT, "ok\n"),
            ("/metrics", Some(metrics)) => response(
                StatusCode::OK,
                CONTENT_TYPE,
                metrics.render(self.capacity.connections(), self.log.dropped()),
            ),
            _ => response(StatusCode::NOT_FOUND, TEXT, "There are /healthz, /readyz and /metrics.\n"),
        }
    }
}
