//! `--admin`: health, readiness and metrics, over plain HTTP.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use hyper::{Request, Response, StatusCode};
use prometheus_client::encoding::prometheus_text::CONTENT_TYPE;
use tokio::net::TcpListener;
use tokio::sync::watch;
use tokio::time::{Instant, sleep};

use super::Listener;
use super::http::{self, TEXT, response};
use crate::accept::Capacity;
use crate::accept::pending::Pending;
use crate::telemetry::log::Log;
use crate::upstream::backends::Health;
use crate::upstream::socket::Socket;

const MAX_CONNECTIONS: usize = 64;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(5);
const BACK_OFF: Duration = Duration::from_millis(100);
const RETRY_PERIOD: Duration = Duration::from_secs(1);
/// `/readyz` waits this long for a backend that nobody has tried yet. Kubernetes gives a probe one second.
const FIRST_CHECK_WAIT: Duration = Duration::from_millis(800);
const FIRST_CHECK_PERIOD: Duration = Duration::from_millis(2);

/// The state of the whole process.
pub(crate) struct Admin {
    pub(crate) log: Arc<Log>,
    pub(crate) capacity: Arc<Capacity>,
    pub(crate) listeners: Vec<Arc<Listener>>,
    pub(crate) is_stopping: AtomicBool,
}

impl Admin {
    /// Accepts until `closing` changes. Each request holds that receiver until it is answered.
    pub(crate) async fn serve(self: Arc<Self>, listener: TcpListener, mut closing: watch::Receiver<bool>) {
        let requests = Pending::new(MAX_CONNECTIONS);
        loop {
            let accepted = tokio::select! {
                biased;
                _ = closing.changed() => return,
                accepted = listener.accept() => accepted,
            };
            let Ok((stream, _)) = accepted else {
                sleep(BACK_OFF).await;
                continue;
            };
            let (mut slot, admin, unanswered) = (requests.admit().await, self.clone(), closing.clone());
            tokio::spawn(async move {
                slot.run(REQUEST_TIMEOUT, Box::pin(admin.answer(Socket::new(stream), unanswered))).await
            });
        }
    }

    /// Tries the backends of each listener whose backends are all down, until one is back.
    pub(crate) async fn retry_backends(self: Arc<Self>) {
        loop {
            sleep(RETRY_PERIOD).await;
            self.listeners_with(Health::Down).for_each(|listener| listener.check_backends(Health::Down));
        }
    }

    fn listeners_with(&self, health: Health) -> impl Iterator<Item = &Arc<Listener>> {
        self.listeners.iter().filter(move |listener| listener.backend_health() == health)
    }

    async fn answer(&self, mut socket: Socket, _unanswered: watch::Receiver<bool>) {
        let page = |request: &Request<_>| self.page(request.uri().path().to_owned());
        if http::answer_one_later(&mut socket, page).await.is_ok() {
            socket.linger().await;
        }
    }

    async fn readiness(&self) -> Response<String> {
        if self.is_stopping.load(Ordering::Relaxed) {
            return response(StatusCode::SERVICE_UNAVAILABLE, TEXT, "draining\n");
        }
        let deadline = Instant::now() + FIRST_CHECK_WAIT;
        // A reload may come meanwhile, and its backends are untried again.
        while self.listeners_with(Health::Untried).next().is_some() && Instant::now() < deadline {
            self.listeners_with(Health::Untried)
                .for_each(|listener| listener.check_backends(Health::Untried));
            sleep(FIRST_CHECK_PERIOD).await;
        }
        match String::from_iter(self.listeners.iter().filter_map(|listener| listener.unreadiness())) {
            reasons if reasons.is_empty() => response(StatusCode::OK, TEXT, "ok\n"),
            reasons => response(StatusCode::SERVICE_UNAVAILABLE, TEXT, reasons),
        }
    }

    async fn page(&self, path: String) -> Response<String> {
        match (&*path, &self.log.metrics) {
            ("/readyz" | "/ready", _) => self.readiness().await,
            ("/healthz" | "/health", _) => response(StatusCode::OK, TEXT, "ok\n"),
            ("/metrics", Some(metrics)) => response(
                StatusCode::OK,
                CONTENT_TYPE,
                metrics.render(self.capacity.placed(), self.log.dropped()),
            ),
            _ => response(StatusCode::NOT_FOUND, TEXT, "There are /healthz, /readyz and /metrics.\n"),
        }
    }
}
