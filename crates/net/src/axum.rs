//! Lets `axum::serve` take a [`Listener`], and gives handlers the protection report.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::extract::connect_info::Connected;
use axum::serve::{self, IncomingStream};
use tokio::net::TcpStream;

use crate::Protection;
use crate::tokio::{Listener, TlsStream};

/// A client without `TCP_NODELAY` holds its request until its Finished is acknowledged, which the tickets do.
const TICKET_PAUSE: Duration = Duration::from_millis(1);

/// Who sent a request, and what protects it.
///
/// Serve `router.into_make_service_with_connect_info::<ClientInfo>()`, and extract `ConnectInfo<ClientInfo>`.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ClientInfo {
    /// The client's address.
    pub address: SocketAddr,
    /// The connection's report. Under mTLS, its `peer_names` are those in the client's certificate.
    pub protection: Arc<Protection>,
}

impl Connected<IncomingStream<'_, Listener>> for ClientInfo {
    fn connect_info(stream: IncomingStream<'_, Listener>) -> Self {
        Self { address: *stream.remote_addr(), protection: Arc::new(stream.io().protection().clone()) }
    }
}

impl serve::Listener for Listener {
    type Io = TlsStream<TcpStream>;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (Self::Io, SocketAddr) {
        let (mut stream, address) = Listener::accept(self).await;
        stream.send_tickets_after(TICKET_PAUSE);
        (stream, address)
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        Listener::local_addr(self)
    }
}
