//! Kept-alive connections to a key manager. No request is ever sent twice.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Endpoint;
use crate::http::{self, Reader, Response};
use crate::text::printable;
use crate::worker::lock;

const MAX_CONNECTIONS: usize = 32;
/// After this, a firewall may have forgotten the connection without telling either end.
const MAX_IDLE: Duration = Duration::from_secs(30);

type Stream = TlsStream<TcpStream>;

pub struct Connections {
    idle: Mutex<Vec<(Stream, Instant)>>,
    permits: Semaphore,
}

impl Connections {
    pub fn new() -> Self {
        Self { idle: Mutex::default(), permits: Semaphore::new(MAX_CONNECTIONS) }
    }

    /// A POST if there is a body, else a GET. The error completes "the key manager ...".
    pub async fn call(&self, to: &Endpoint, path: &str, body: Option<&str>) -> Result<Response, String> {
        let _permit = self.permits.acquire().await;
        let mut stream = match self.reusable() {
            Some(stream) => stream,
            None => connect(to).await?,
        };
        let (method, content) = match body {
            Some(body) => {
                ("POST", format!("Content-Type: application/json\r\nContent-Length: {}\r\n", body.len()))
            }
            None => ("GET", String::new()),
        };
        let host = &to.url.authority;
        let head =
            format!("{method} {path} HTTP/1.1\r\nHost: {host}\r\nAccept: application/json\r\n{content}\r\n");
        let exchange = async {
            http::send(&mut stream, &head, body.unwrap_or_default().as_bytes()).await?;
            Reader::new(&mut stream).response().await
        };
        let response = exchange.await.map_err(|error| {
            // After a restart of the key manager, the others are dead too.
            lock(&self.idle).clear();
            format!("gave no usable reply: {}", describe(&error))
        })?;
        if response.keeps_alive {
            lock(&self.idle).push((stream, Instant::now()));
        }
        Ok(response)
    }

    fn reusable(&self) -> Option<Stream> {
        let mut idle = lock(&self.idle);
        idle.retain(|(_, since)| since.elapsed() < MAX_IDLE);
        std::iter::from_fn(|| idle.pop()).map(|(stream, _)| stream).find(is_quiet)
    }
}

/// Asks the kernel, since the runtime may not have heard of a close yet.
fn is_quiet(stream: &Stream) -> bool {
    let peeked = SockRef::from(stream.get_ref().0).peek(&mut [MaybeUninit::uninit()]);
    peeked.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
}

async fn connect(to: &Endpoint) -> Result<Stream, String> {
    let socket = (TcpStream::connect((to.url.host.as_str(), to.url.port)).await)
        .map_err(|error| format!("cannot be reached: {}", describe(&error)))?;
    let _ = socket.set_nodelay(true);
    (TlsConnector::from(to.tls.clone()).connect(to.server_name.clone(), socket).await)
        .map_err(|error| format!("failed the TLS handshake: {}", describe(&error)))
}

fn describe(error: &io::Error) -> String {
    match error.kind() {
        ErrorKind::UnexpectedEof => "it closed the connection".into(),
        _ => printable(&error.to_string()),
    }
}
