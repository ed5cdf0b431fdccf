//! A server's stream between accepting early data and the client's Finished.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};
use std::{fmt, io};

use kemward_tls::{Answer, Peer, Protection};
use tokio::io::{AsyncRead, AsyncWrite};

use super::{Polled, TlsStream, perform};
use crate::driver::Until;

/// A server's connection before the client has proved that it is live.
///
/// Its data may be a replay, so it is not an [`AsyncRead`]. Writing starts the reply. `shutdown` first waits
/// for the end of the handshake, so that the client still gets its tickets.
pub struct EarlyStream<T> {
    stream: TlsStream<T>,
    /// Kept here, so that a cancelled read loses nothing.
    request: Option<Pin<Box<dyn Future<Output = io::Result<Answer>> + Send>>>,
}

impl<T: AsyncRead + AsyncWrite + Unpin> EarlyStream<T> {
    pub(super) fn new(stream: TlsStream<T>) -> Self {
        Self { stream, request: None }
    }

    /// What protects this connection. Policy has been applied.
    pub fn protection(&self) -> &Protection {
        self.stream.protection()
    }

    /// What later settings need to judge the client by.
    pub fn peer(&self) -> Peer {
        self.stream.peer()
    }

    /// The transport.
    pub fn get_ref(&self) -> &T {
        self.stream.get_ref()
    }

    /// Reads 0-RTT data. Gives 0 once all is read and the handshake is complete. It is safe to cancel.
    pub async fn read_early_data(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        poll_fn(|cx| self.poll_until(cx, Until::EarlyDataReadable)).await?;
        let amount = io::Read::read(&mut self.early_data(), buffer)?;
        self.consume_early_data(amount);
        Ok(amount)
    }

    /// Takes in what the client has sent, and is ready once the handshake is complete.
    pub fn poll_handshake(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.poll_until(cx, Until::Complete)
    }

    /// The 0-RTT data that has been taken in and not consumed.
    pub fn early_data(&self) -> &[u8] {
        self.stream.driver.early_data()
    }

    /// Drops the first `amount` bytes of [`Self::early_data`].
    pub fn consume_early_data(&mut self, amount: usize) {
        self.stream.driver.consume_early_data(amount);
    }

    /// Completes the handshake. Early data that was not read becomes the start of the stream's data.
    pub async fn finish(mut self) -> io::Result<TlsStream<T>> {
        poll_fn(|cx| self.poll_handshake(cx)).await?;
        self.stream.driver.promote_early_data();
        Ok(self.stream)
    }

    fn poll_until(&mut self, cx: &mut Context<'_>, goal: Until) -> Poll<io::Result<()>> {
        let TlsStream { driver, transport } = &mut self.stream;
        loop {
            if let Some(request) = &mut self.request {
                let answer = ready!(request.as_mut().poll(cx));
                self.request = None;
                driver.answer(answer?);
            }
            match ready!(driver.handshake(&mut Polled(transport, cx), goal))? {
                Some(request) => self.request = Some(Box::pin(perform(request))),
                None => return Poll::Ready(Ok(())),
            }
        }
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncWrite for EarlyStream<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.stream).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_handshake(cx))?;
        Pin::new(&mut self.stream).poll_shutdown(cx)
    }
}

impl<T: fmt::Debug> fmt::Debug for EarlyStream<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("EarlyStream").field(&self.stream).finish()
    }
}
