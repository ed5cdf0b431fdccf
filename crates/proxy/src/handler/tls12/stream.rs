//! Moves a TLS 1.2 connection's records between rustls and the socket.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use kemward_net::{MAX_WRITE, Protection, StreamError};
use kemward_tls::Peer;
use rustls::ServerConnection;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::{MAX_FRAGMENT, failure, translate};
use crate::upstream::socket::Socket;

/// Room under a key's limit for the Finished and for alerts.
const SPARE_RECORDS: u64 = 64;

/// A rustls connection, and what it has put out that the socket has yet to take.
pub(super) struct Records {
    connection: ServerConnection,
    output: Vec<u8>,
    sent: usize,
}

/// The socket as rustls reads it.
struct Source<'a, 'b>(&'a mut Socket, &'a mut Context<'b>);

impl Read for Source<'_, '_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut buffer = ReadBuf::new(buffer);
        match Pin::new(&mut *self.0).poll_read(self.1, &mut buffer) {
            Poll::Ready(read) => read.map(|()| buffer.filled().len()),
            Poll::Pending => Err(ErrorKind::WouldBlock.into()),
        }
    }
}

impl Records {
    pub(super) fn new(mut connection: ServerConnection) -> Self {
        // The stream bounds the output itself, by taking data only when all earlier data has gone.
        connection.set_buffer_limit(None);
        Self { connection, output: Vec::new(), sent: 0 }
    }

    /// Runs until the client's Finished has verified, and leaves the server's own unsent.
    pub(super) fn poll_handshake(
        &mut self,
        socket: &mut Socket,
        cx: &mut Context<'_>,
    ) -> Poll<io::Result<()>> {
        while self.connection.is_handshaking() {
            ready!(self.poll_send(socket, cx))?;
            if ready!(self.poll_receive(socket, cx))? == 0 {
                return Poll::Ready(Err(StreamError::ClosedInHandshake.into()));
            }
            self.process()?;
        }
        Poll::Ready(Ok(()))
    }

    /// Sends all that rustls has put out. An idle connection then holds no output buffer.
    pub(super) fn poll_send(&mut self, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.connection.wants_write() {
            self.connection.write_tls(&mut self.output)?;
        }
        while self.sent < self.output.len() {
            match ready!(Pin::new(&mut *socket).poll_write(cx, &self.output[self.sent..]))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                taken => self.sent += taken,
            }
        }
        (self.output, self.sent) = (Vec::new(), 0);
        Poll::Ready(Ok(()))
    }

    fn poll_receive(&mut self, socket: &mut Socket, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        match self.connection.read_tls(&mut Source(socket, cx)) {
            Err(error) if error.kind() == ErrorKind::WouldBlock => Poll::Pending,
            read => Poll::Ready(read),
        }
    }

    /// After a failure, each call gives the same error.
    fn process(&mut self) -> io::Result<()> {
        self.connection.process_new_packets().map(drop).map_err(|error| failure(translate(error)))
    }

    fn has_plaintext(&mut self) -> bool {
        self.connection.reader().into_first_chunk().is_ok_and(|data| !data.is_empty())
    }
}

/// An established TLS 1.2 connection. It reads, writes and ends as [`kemward_net::tokio::TlsStream`] does.
pub(crate) struct Tls12Stream<'a> {
    records: Records,
    pub(crate) socket: &'a mut Socket,
    pub(crate) protection: Protection,
    pub(crate) peer: Peer,
    /// How many more records the key may seal, or `None` once a write has needed more.
    records_left: Option<u64>,
}

impl<'a> Tls12Stream<'a> {
    pub(super) fn new(records: Records, socket: &'a mut Socket, protection: Protection, peer: Peer) -> Self {
        let records_left = protection.cipher_suite.record_limit().checked_sub(SPARE_RECORDS);
        Self { records, socket, protection, peer, records_left }
    }

    #[cfg(test)]
    pub(super) fn limit_records(&mut self, count: u64) {
        self.records_left = Some(count);
    }

    /// TLS 1.2 cannot change a key. At its limit rustls would send `close_notify`, and so pass a cut off as the end.
    fn check_key(&self) -> io::Result<()> {
        let worn = || io::Error::other("the TLS 1.2 key has sealed as many records as it safely can");
        self.records_left.map(drop).ok_or_else(worn)
    }

    pub(crate) fn poll_fill_buf(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        self.check_key()?;
        while !self.records.has_plaintext() {
            let processed = self.records.process();
            // rustls has an alert to send after a failure, and after a request to renegotiate.
            if self.records.connection.wants_write() {
                let _ = self.records.poll_send(self.socket, cx);
            }
            // Data that came before a bad record is delivered first.
            if self.records.has_plaintext() {
                break;
            }
            processed?;
            if !self.records.connection.wants_read() {
                return Poll::Ready(Ok(&[]));
            }
            if ready!(self.records.poll_receive(self.socket, cx))? == 0 {
                let reason = "the connection ended without close_notify, so the data may be truncated";
                return Poll::Ready(Err(io::Error::new(ErrorKind::UnexpectedEof, reason)));
            }
        }
        Poll::Ready(self.records.connection.reader().into_first_chunk())
    }

    pub(crate) fn consume(&mut self, amount: usize) {
        if amount > 0 {
            self.records.connection.reader().consume(amount);
        }
    }

    /// A flushed stream takes up to [`MAX_WRITE`] bytes at once.
    pub(crate) fn poll_write(&mut self, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        ready!(self.poll_flush(cx))?;
        let data = &data[..data.len().min(MAX_WRITE)];
        let needed = data.len().div_ceil(MAX_FRAGMENT) as u64;
        self.records_left = self.records_left.and_then(|left| left.checked_sub(needed));
        self.check_key()?;
        self.records.connection.writer().write_all(data)?;
        let _ = self.poll_flush(cx)?;
        Poll::Ready(Ok(data.len()))
    }

    pub(crate) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.records.poll_send(self.socket, cx)
    }

    /// Sends `close_notify`, once.
    pub(crate) fn poll_close(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.check_key()?;
        self.records.connection.send_close_notify();
        self.poll_flush(cx)
    }

    pub(crate) fn poll_shutdown(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.poll_close(cx))?;
        Pin::new(&mut *self.socket).poll_shutdown(cx)
    }
}
