//! A connector for hyper-util's client, which puts the [`Protection`](crate::Protection) report in each response.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use http::Uri;
use http::uri::Scheme;
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::TokioIo;
use tokio::net::TcpStream;
use tokio::time::timeout;
use tower_service::Service;

use crate::tokio::{HANDSHAKE_TIMEOUT, TlsStream, connect};
use crate::{ClientConfig, StreamError, should_reconnect};

/// Connects to `https` URLs, and refuses any other, so that no request leaves in the clear.
///
/// The client speaks HTTP/2 where ALPN chose `h2`, so give the configuration [`HTTP_ALPN`](crate::HTTP_ALPN).
/// After an error that [`should_reconnect`], it connects once more.
#[derive(Clone, Debug)]
pub struct Connector {
    config: ClientConfig,
    tcp: HttpConnector,
    handshake_timeout: Duration,
}

impl Connector {
    /// Connects with `TCP_NODELAY`, and gives TCP 10 seconds for all of a name's addresses.
    pub fn new(config: ClientConfig) -> Self {
        let mut tcp = HttpConnector::new();
        tcp.set_nodelay(true);
        tcp.set_connect_timeout(Some(HANDSHAKE_TIMEOUT));
        Self::over(config, tcp)
    }

    /// Connects with the settings of `tcp`, such as its timeout, keepalive and local address.
    pub fn over(config: ClientConfig, mut tcp: HttpConnector) -> Self {
        tcp.enforce_http(false);
        Self { config, tcp, handshake_timeout: HANDSHAKE_TIMEOUT }
    }

    /// Limits each handshake's time, from when TCP has connected. The default is 10 seconds.
    #[must_use]
    pub fn handshake_timeout(self, handshake_timeout: Duration) -> Self {
        Self { handshake_timeout, ..self }
    }

    async fn connect(&mut self, url: &Uri) -> io::Result<TlsStream<TcpStream>> {
        let host =
            url.host().filter(|_| url.scheme() == Some(&Scheme::HTTPS)).ok_or(StreamError::NotHttps)?;
        poll_fn(|cx| self.tcp.poll_ready(cx)).await.map_err(io::Error::other)?;
        let socket = self.tcp.call(url.clone()).await.map_err(io::Error::other)?.into_inner();
        // A URL has an IPv6 address in brackets.
        let handshake = connect(&self.config, host.trim_matches(['[', ']']), socket);
        let limit = self.handshake_timeout;
        timeout(limit, handshake).await.map_err(|_| StreamError::HandshakeTimedOut(limit))?
    }
}

impl Service<Uri> for Connector {
    type Response = TokioIo<TlsStream<TcpStream>>;
    type Error = io::Error;
    type Future = Pin<Box<dyn Future<Output = io::Result<Self::Response>> + Send>>;

    fn poll_ready(&mut self, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn call(&mut self, url: Uri) -> Self::Future {
        let mut connector = self.clone();
        Box::pin(async move {
            match connector.connect(&url).await {
                Err(error) if should_reconnect(&error) => connector.connect(&url).await,
                outcome => outcome,
            }
            .map(TokioIo::new)
        })
    }
}

impl<T: Connection> Connection for TlsStream<T> {
    fn connected(&self) -> Connected {
        let connected = self.get_ref().connected().extra(self.protection().clone());
        match self.protection().alpn.as_deref() {
            Some(b"h2") => connected.negotiated_h2(),
            _ => connected,
        }
    }
}
