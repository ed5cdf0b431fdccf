//! Streams that may be written before the peer's Finished: a server's after early data, and a KEMTLS client's.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use kemward_tls::Peer;
use tokio::io::{AsyncRead, AsyncWrite};

use super::{EarlyStream, ImplicitStream, TlsStream};
use crate::driver::stream::Stage;

impl<T: AsyncRead + AsyncWrite + Unpin> EarlyStream<T> {
    /// What later settings need to judge the client by.
    pub fn peer(&self) -> Peer {
        self.0.peer()
    }

    /// The transport.
    pub fn get_ref(&self) -> &T {
        self.0.get_ref()
    }

    /// Reads 0-RTT data. Gives 0 once all is read and the handshake is complete. It is safe to cancel.
    pub async fn read_early_data(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        poll_fn(|cx| self.0.poll_handshake(cx, Stage::EarlyDataReadable)).await?;
        self.0.inner.take_early_data(buffer)
    }

    /// Takes in what the client has sent, and is ready once the handshake is complete.
    pub fn poll_handshake(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_handshake(cx, Stage::Complete)
    }

    /// The 0-RTT data that has been taken in and not consumed.
    pub fn early_data(&self) -> &[u8] {
        &self.0.inner.early
    }

    /// Drops the first `amount` bytes of [`Self::early_data`].
    pub fn consume_early_data(&mut self, amount: usize) {
        self.0.inner.consume_early_data(amount);
    }

    /// Completes the handshake. Early data that was not read becomes the start of the stream's data.
    pub async fn finish(mut self) -> io::Result<TlsStream<T>> {
        poll_fn(|cx| self.poll_handshake(cx)).await?;
        self.0.inner.promote_early_data();
        Ok(self.0)
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncWrite for EarlyStream<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    /// Waits for the end of the handshake first, so that the client still gets its tickets.
    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_handshake(cx))?;
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> ImplicitStream<T> {
    /// What later settings need to judge the server by. Its names are left out.
    pub fn peer(&self) -> Peer {
        self.0.peer()
    }

    /// Takes in what the server has sent, and is ready once [`Self::confirm`] would not wait.
    pub fn poll_handshake(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.0.poll_handshake(cx, Stage::Complete)
    }

    /// Waits for the server's Finished. If that fails, the server may or may not have read what was written.
    ///
    /// As after any write, bytes may still be buffered.
    pub async fn confirm(mut self) -> io::Result<TlsStream<T>> {
        poll_fn(|cx| self.poll_handshake(cx)).await?;
        Ok(self.0)
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncWrite for ImplicitStream<T> {
    fn poll_write(mut self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.0).poll_write(cx, data)
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_flush(cx)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.0).poll_shutdown(cx)
    }
}
