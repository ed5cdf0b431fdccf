//! Answers http-01 challenges (RFC 8555, section 8.3) while an order is validated.

use std::collections::{HashMap, VecDeque};
use std::convert::Infallible;
use std::future::ready;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::{Duration, Instant};

use http::{Request, Response, StatusCode};
use http_body_util::Full;
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::{Mutex, MutexGuard};
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::error::{Error, Result};

/// A newcomer beyond this closes the oldest connection, so that idle ones cannot keep the CA out.
const MAX_CONNECTIONS: usize = 128;
const MAX_REQUEST_LEN: usize = 16 << 10;
/// Another process may be answering its own challenges on the port.
const BIND_TIMEOUT: Duration = Duration::from_secs(10);
const PAUSE: Duration = Duration::from_millis(100);

/// The certificates of one process share port 80, and so take turns.
static TURN: Mutex<()> = Mutex::const_new(());

pub(super) struct Responder {
    listener: TcpListener,
    _turn: MutexGuard<'static, ()>,
}

impl Responder {
    pub async fn bind(address: SocketAddr) -> Result<Self> {
        let _turn = TURN.lock().await;
        let deadline = Instant::now() + BIND_TIMEOUT;
        loop {
            match TcpListener::bind(address).await {
                Ok(listener) => return Ok(Self { listener, _turn }),
                Err(error) if error.kind() == ErrorKind::AddrInUse && Instant::now() < deadline => {
                    sleep(PAUSE).await
                }
                Err(error) => {
                    return Err(Error::new(format_args!("cannot listen on {address} for http-01: {error}")).with_hint(
                        "port 80 takes root or CAP_NET_BIND_SERVICE; if a web server has it, let that pass \
                         /.well-known/acme-challenge/ to another --http-listen",
                    ));
                }
            }
        }
    }

    /// Serves each token's key authorization until the future is dropped.
    pub async fn serve(self, answers: HashMap<String, Bytes>) -> Infallible {
        let (answers, mut tasks, mut newest) = (Arc::new(answers), JoinSet::new(), VecDeque::new());
        loop {
            let Ok((socket, _)) = self.listener.accept().await else {
                sleep(PAUSE).await;
                continue;
            };
            let answers = answers.clone();
            let service = service_fn(move |request| ready(Ok::<_, Infallible>(answer(&answers, &request))));
            let mut http = http1::Builder::new();
            http.keep_alive(false).max_buf_size(MAX_REQUEST_LEN);
            newest.push_back(tasks.spawn(http.serve_connection(TokioIo::new(socket), service)));
            while tasks.try_join_next().is_some() {}
            newest.retain(|task| !task.is_finished());
            newest.drain(..newest.len().saturating_sub(MAX_CONNECTIONS)).for_each(|task| task.abort());
        }
    }
}

fn answer(answers: &HashMap<String, Bytes>, request: &Request<Incoming>) -> Response<Full<Bytes>> {
    let token = request.uri().path().strip_prefix("/.well-known/acme-challenge/");
    let found = token.and_then(|token| answers.get(token));
    let mut response = Response::new(Full::new(found.cloned().unwrap_or_default()));
    *response.status_mut() = if found.is_some() { StatusCode::OK } else { StatusCode::NOT_FOUND };
    let bytes_only = http::HeaderValue::from_static("application/octet-stream");
    response.headers_mut().insert(http::header::CONTENT_TYPE, bytes_only);
    response
}
