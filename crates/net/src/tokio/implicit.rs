//! A KEMTLS client's stream between its own Finished and the server's.

use std::future::poll_fn;
use std::io;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncWrite};

use super::{Polled, TlsStream};
use crate::driver::Until;

/// A client's connection to a server that is only implicitly authenticated.
///
/// None but the holder of the certificate's key can read what is written, but that holder has not shown that
/// it is there. So there is nothing to read, no identity and no exporter until [`Self::confirm`].
#[derive(Debug)]
pub struct ImplicitStream<T>(TlsStream<T>);

impl<T: AsyncRead + AsyncWrite + Unpin> ImplicitStream<T> {
    pub(super) fn new(stream: TlsStream<T>) -> Self {
        Self(stream)
    }

    /// What later settings need to judge the server by. Its names are left out.
    pub fn peer(&self) -> kemward_tls::Peer {
        self.0.peer()
    }

    /// Takes in what the server has sent, and is ready once [`Self::confirm`] would not wait.
    pub fn poll_handshake(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let TlsStream { driver, transport } = &mut self.0;
        Poll::Ready(match ready!(driver.handshake(&mut Polled(transport, cx), Until::Complete))? {
            None => Ok(()),
            Some(_) => Err(io::Error::other("the handshake made a request after the client's Finished")),
        })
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
