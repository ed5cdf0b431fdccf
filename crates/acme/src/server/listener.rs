//! Connections: TLS, HTTP/1.1, and the limits on their number, size and time.

use std::convert::Infallible;
use std::io;
use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use http::{Request, StatusCode};
use http_body_util::{BodyExt, Full, LengthLimitError, Limited};
use hyper::body::{Bytes, Incoming};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::{TokioIo, TokioTimer};
use kemward_tls::Incompatible;
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{sleep, timeout};

use super::limits::{Shares, source};
use super::problem::{Problem, Result};
use super::service::Service;

/// Leaves room for the records' files under the usual limit of 1,024 descriptors.
const MAX_CONNECTIONS: usize = 512;
const MAX_CONNECTIONS_PER_ADDRESS: usize = 64;
const MAX_HEADERS: usize = 16 << 10;
/// A CSR is in base64 twice. This holds one with the longest signature, or with 200 of the longest names.
const MAX_BODY: usize = 128 << 10;
/// For a handshake, and for a request's body.
const READ_TIMEOUT: Duration = Duration::from_secs(10);
/// For the next request's headers.
const IDLE_TIMEOUT: Duration = Duration::from_secs(30);
/// A connection is asked to close at this age, and is cut at twice that.
const MAX_AGE: Duration = Duration::from_secs(60);
const RENEWAL_CHECK: Duration = Duration::from_secs(2);
const ACCEPT_PAUSE: Duration = Duration::from_millis(100);

/// Serves until the sender of `stop` is dropped, and then waits for the requests that have begun.
pub(super) async fn run(service: Arc<Service>, socket: TcpListener, mut stop: watch::Receiver<()>) {
    let (mut connections, shares) = (JoinSet::new(), Shares::new(MAX_CONNECTIONS_PER_ADDRESS));
    tokio::spawn(renew_port(service.clone()));
    loop {
        let accepted = tokio::select! {
            _ = stop.changed() => break,
            Some(_) = connections.join_next() => continue,
            accepted = socket.accept(), if connections.len() < MAX_CONNECTIONS => accepted,
        };
        let Ok((stream, peer)) = accepted else {
            sleep(ACCEPT_PAUSE).await;
            continue;
        };
        let peer = peer.ip().to_canonical();
        match shares.take(source(peer)).filter(|_| service.handshakes.take(source(peer)).is_ok()) {
            Some(share) => {
                let served = timeout(2 * MAX_AGE, serve(service.clone(), stream, peer, stop.clone()));
                connections.spawn(async move { drop((served.await, share)) });
            }
            None => service.complain(peer, "too many connections"),
        }
    }
    drop(socket);
    while connections.join_next().await.is_some() {}
}

async fn renew_port(service: Arc<Service>) {
    let mut last_failure = None;
    loop {
        sleep(RENEWAL_CHECK).await;
        let service = service.clone();
        let failure = spawn_blocking(move || service.port.renew().err()).await.ok().flatten();
        let failure = failure.map(|error| error.to_string());
        if let Some(failure) = failure.as_ref().filter(|_| failure != last_failure) {
            tracing::warn!("cannot renew the port's certificate: {failure}");
        }
        last_failure = failure;
    }
}

async fn serve(service: Arc<Service>, stream: TcpStream, peer: IpAddr, mut stop: watch::Receiver<()>) {
    let Some(tls) = service.port.tls() else { return };
    let _ = stream.set_nodelay(true);
    // A health check connects and sends nothing, which is no failure.
    let handshake = async {
        match stream.peek(&mut [0]).await {
            Ok(1..) => Some(kemward_net::tokio::accept(&tls, stream).await),
            _ => None,
        }
    };
    let stream = tokio::select! {
        _ = stop.changed() => return,
        done = timeout(READ_TIMEOUT, handshake) => match done {
            Ok(Some(Ok(stream))) => stream,
            Ok(Some(Err(error))) => return service.complain(peer, handshake_failure(&error)),
            _ => return,
        },
    };
    let answer = service_fn(|request: Request<Incoming>| {
        let service = service.clone();
        async move {
            let (head, body) = request.into_parts();
            let head = Arc::new(head);
            let result = respond(service.clone(), head.clone(), body, peer).await;
            Ok::<_, Infallible>(service.finish(&head, peer, result).map(Full::<Bytes>::new))
        }
    });
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(IDLE_TIMEOUT).max_buf_size(MAX_HEADERS);
    // A request keeps its connection until its work is done, so the limit on connections bounds the work that waits.
    builder.half_close(true);
    let mut connection = pin!(builder.serve_connection(TokioIo::new(stream), answer));
    tokio::select! {
        _ = &mut connection => return,
        _ = timeout(MAX_AGE, stop.changed()) => connection.as_mut().graceful_shutdown(),
    }
    let _ = connection.await;
}

/// The client sees only an alert, so the log has to say what to do.
fn handshake_failure(error: &io::Error) -> String {
    let advice = match error.get_ref().and_then(|cause| cause.downcast_ref()) {
        Some(kemward_tls::Error::Incompatible(Incompatible::SignatureScheme)) => {
            "; for a client without ML-DSA, such as certbot or lego, run `kemward ca init door --algorithm P-256`, \
             serve with `--classical-ca door`, and have the client trust door/root.pem too"
        }
        _ => "",
    };
    format!("the TLS handshake failed: {error}{advice}")
}

async fn respond(
    service: Arc<Service>,
    head: Arc<http::request::Parts>,
    body: Incoming,
    peer: IpAddr,
) -> Result {
    let body = match timeout(READ_TIMEOUT, Limited::new(body, MAX_BODY).collect()).await {
        Ok(Ok(body)) => body.to_bytes(),
        Ok(Err(error)) if error.is::<LengthLimitError>() => {
            let problem = Problem::malformed(format_args!("a request may have {MAX_BODY} bytes at most"));
            return Err(problem.status(StatusCode::PAYLOAD_TOO_LARGE));
        }
        _ => return Err(Problem::malformed("the request's body did not arrive")),
    };
    (service.requests.take(source(peer)))
        .map_err(|wait| Problem::rate_limited("this address makes too many requests", wait))?;
    let turn = service.turns.clone().acquire_owned().await.map_err(Problem::internal)?;
    let work = move || (service.route(&head, &body), turn).0;
    spawn_blocking(work).await.map_err(Problem::internal)?
}
