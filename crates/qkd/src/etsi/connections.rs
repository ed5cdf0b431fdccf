//! Kept-alive connections to a key manager. No request is ever sent twice.

use std::io::{self, ErrorKind};
use std::mem::MaybeUninit;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use socket2::SockRef;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio::sync::Semaphore;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::Endpoint;
use super::reply::{self, Response};
use crate::error::printable;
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

    /// Sends a POST if there is a body, and else a GET. An error is the rest of a sentence that starts "the key manager".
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
            stream.write_all((head + body.unwrap_or_default()).as_bytes()).await?;
            stream.flush().await?;
            reply::read(&mut stream).await
        };
        let response = exchange.await.map_err(|error| {
            // If the key manager has restarted, the idle connections are dead too.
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
        std::iter::from_fn(|| idle.pop()).map(|(stream, _)| stream).find(is_reusable)
    }
}

/// Whether the connection is open with nothing to read. It asks the kernel, since Tokio may not have seen a close yet.
fn is_reusable(stream: &Stream) -> bool {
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
