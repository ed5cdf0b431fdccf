//! The plain side of `tunnel` and `connect`, where a PostgreSQL client must find a server that has no TLS.

use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::time::timeout;

use super::sasl::OfferFilter;
use super::{GSSENC_REQUEST, SSL_REQUEST, fatal_error};
use crate::config::StartTls;
use crate::telemetry::error::ConnectionError;
use crate::upstream::socket::Socket;

/// With this code libpq tries its next host, and `pg_isready` does not take the server for ready.
const CANNOT_CONNECT_NOW: &str = "57P03";
/// A client sends its first messages at once, and one that waits for an error is not worth more time.
const STARTUP_WAIT: Duration = Duration::from_secs(2);

/// Declines the caller's own requests for encryption, and hides channel binding from it. All else passes.
pub(crate) struct Caller<'a, P> {
    plain: &'a mut P,
    /// It is `None` with no `--starttls`, and once there is nothing left to change.
    startup: Option<Box<Startup>>,
    declined: u8,
}

#[derive(Default)]
struct Startup {
    /// The caller's first bytes, which may be a request.
    head: Vec<u8>,
    is_past_requests: bool,
    offer: Option<OfferFilter>,
    /// What the caller has yet to be sent.
    unsent: Vec<u8>,
}

impl<'a, P: AsyncRead + AsyncWrite + Unpin> Caller<'a, P> {
    pub(crate) fn new(plain: &'a mut P, starttls: Option<StartTls>) -> Self {
        let startup = || Box::new(Startup { offer: Some(OfferFilter::default()), ..Startup::default() });
        Self { plain, startup: starttls.map(|_| startup()), declined: 0 }
    }

    /// How many requests it has declined, with one byte each.
    pub(crate) fn declined(&self) -> u8 {
        self.declined
    }

    fn poll_unsent(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Some(startup) = &mut self.startup else { return Poll::Ready(Ok(())) };
        while !startup.unsent.is_empty() {
            match ready!(Pin::new(&mut *self.plain).poll_write(cx, &startup.unsent))? {
                0 => return Poll::Ready(Err(io::ErrorKind::WriteZero.into())),
                taken => drop(startup.unsent.drain(..taken)),
            }
        }
        if startup.is_past_requests && startup.head.is_empty() && startup.offer.is_none() {
            self.startup = None;
        }
        Poll::Ready(Ok(()))
    }

    /// Ready when the caller has sent something that is no request, or has ended.
    fn poll_requests(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.startup.as_ref().is_some_and(|startup| !startup.is_past_requests) {
            ready!(Pin::new(&mut *self).poll_flush(cx))?;
            let Some(Startup { head, is_past_requests, unsent, .. }) = self.startup.as_deref_mut() else {
                break;
            };
            let mut bytes = [0; SSL_REQUEST.len()];
            let mut buffer = ReadBuf::new(&mut bytes[head.len()..]);
            ready!(Pin::new(&mut *self.plain).poll_read(cx, &mut buffer))?;
            head.extend(buffer.filled());
            // A client makes each of the two requests at most once.
            let may_be_request = self.declined < 2
                && [SSL_REQUEST, GSSENC_REQUEST].iter().any(|request| request.starts_with(head));
            *is_past_requests = !may_be_request || buffer.filled().is_empty();
            if may_be_request && head.len() == SSL_REQUEST.len() {
                head.clear();
                unsent.push(b'N');
                self.declined += 1;
            }
        }
        Poll::Ready(Ok(()))
    }
}

impl<P: AsyncRead + AsyncWrite + Unpin> AsyncRead for Caller<'_, P> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        ready!(self.poll_requests(cx))?;
        match self.startup.as_deref_mut() {
            Some(Startup { head, .. }) if !head.is_empty() => {
                let len = head.len().min(buffer.remaining());
                buffer.put_slice(head.drain(..len).as_slice());
                Poll::Ready(Ok(()))
            }
            _ => Pin::new(&mut *self.plain).poll_read(cx, buffer),
        }
    }
}

impl<P: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Caller<'_, P> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_unsent(cx))?;
        let Some(Startup { offer: offer @ Some(_), unsent, .. }) = self.startup.as_deref_mut() else {
            return Pin::new(&mut *self.plain).poll_write(cx, bytes);
        };
        offer.take_if(|filter| filter.push(bytes, unsent));
        Poll::Ready(Ok(bytes.len()))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_unsent(cx))?;
        Pin::new(&mut *self.plain).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if let Some(Startup { offer: Some(filter), unsent, .. }) = self.startup.as_deref_mut() {
            filter.finish(unsent);
        }
        ready!(self.poll_unsent(cx))?;
        Pin::new(&mut *self.plain).poll_shutdown(cx)
    }
}

/// Tells a tunnel's caller why its server cannot be reached, as an error that its driver will show.
pub(crate) async fn explain_failure(mut socket: Socket, error: &ConnectionError) {
    let tell = async {
        // libpq shows no error that comes in answer to an SSLRequest.
        Caller::new(&mut socket, Some(StartTls::Postgres)).read_u8().await?;
        socket.write_all(&fatal_error(CANNOT_CONNECT_NOW, &error.reason, error.hint)).await
    };
    if let Ok(Ok(())) = timeout(STARTUP_WAIT, tell).await {
        socket.linger().await;
    }
}
