//! A connection's backend, which early data reaches while the handshake is still going on.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use kemward_net::tokio::EarlyStream;
use tokio::io::AsyncWrite;

use crate::handler::relay::seal_available;
use crate::telemetry::error::ConnectionError;
use crate::upstream::socket::Socket;

type Dial<'a> = Pin<Box<dyn Future<Output = Result<Socket, ConnectionError>> + Send + 'a>>;
type Early<'a> = EarlyStream<&'a mut Socket>;

/// The connection to the backend is not made until its future is polled.
pub(crate) enum Upstream<'a> {
    Dialling(Dial<'a>),
    Dialled(Result<Socket, ConnectionError>),
}

impl Upstream<'_> {
    /// The backend's connection, if it was made.
    pub(crate) fn into_socket(self) -> Option<Socket> {
        if let Self::Dialled(Ok(backend)) = self { Some(backend) } else { None }
    }

    /// Passes early data on and the reply back, until the handshake ends.
    ///
    /// The handshake never waits for the backend, and only its own failure is reported here. A direction that
    /// ends or fails just stops: the relay reads the same end or error, after the client has had its tickets.
    pub(crate) async fn exchange_until_finished(&mut self, tls: &mut Early<'_>) -> io::Result<()> {
        let (mut sends, mut replies) = (true, true);
        poll_fn(|cx| {
            if tls.poll_handshake(cx)?.is_ready() {
                return Poll::Ready(Ok(()));
            }
            if let Self::Dialling(dial) = self {
                *self = Self::Dialled(ready!(dial.as_mut().poll(cx)));
            }
            if let Self::Dialled(Ok(backend)) = self {
                sends = sends && pass_request(tls, backend, cx).is_pending();
                replies = replies && seal_available(backend, tls, cx)?.is_pending();
            }
            Poll::Pending
        })
        .await
    }
}

/// Ready when the backend takes no more.
fn pass_request(tls: &mut Early<'_>, backend: &mut Socket, cx: &mut Context<'_>) -> Poll<()> {
    while !tls.early_data().is_empty() {
        match ready!(Pin::new(&mut *backend).poll_write(cx, tls.early_data())) {
            Ok(0) | Err(_) => return Poll::Ready(()),
            Ok(taken) => tls.consume_early_data(taken),
        }
    }
    Poll::Pending
}
