//! How TLS failures travel inside an `io::Error`.

use std::io::{self, ErrorKind};
use std::time::Duration;

use kemward_tls::Error;

/// The transport ended without the peer's `close_notify`, so the data may be incomplete.
///
/// It comes inside an [`io::Error`] of the kind [`ErrorKind::UnexpectedEof`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the connection ended without close_notify, so the data may be truncated")]
#[non_exhaustive]
pub struct Truncated;

/// Why a stream failed, where neither TLS nor the transport is the cause. It comes inside an [`io::Error`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum StreamError {
    /// The server's name is malformed.
    #[error("{0:?} is not a DNS name or IP address")]
    InvalidName(String),
    /// The early data is longer than one write may be.
    #[error("early data is limited to 128 KiB")]
    EarlyDataTooLong,
    /// The transport ended before the handshake did.
    #[error("the peer closed the connection during the handshake")]
    ClosedInHandshake,
    /// A write followed `close_notify`.
    #[error("the stream is closed for writing")]
    ClosedForWriting,
    /// Replies to the peer's own messages have filled the output buffer.
    #[error("the peer asks for replies and reads none")]
    PeerNotReading,
    /// A listener's or a connector's handshake took longer than this.
    #[error("the handshake did not end within {0:?}")]
    HandshakeTimedOut(Duration),
    /// A listener had this many handshakes pending, and ended the oldest for a new client.
    #[error("the handshake gave way to a new one, as the limit of {0} pending handshakes was reached")]
    TooManyHandshakes(usize),
    /// A connector was given a URL that it cannot protect.
    #[error("the URL does not start with https://")]
    NotHttps,
}

impl From<StreamError> for io::Error {
    fn from(error: StreamError) -> Self {
        let kind = match error {
            StreamError::InvalidName(_) | StreamError::EarlyDataTooLong | StreamError::NotHttps => {
                ErrorKind::InvalidInput
            }
            StreamError::HandshakeTimedOut(_) => ErrorKind::TimedOut,
            StreamError::ClosedInHandshake => ErrorKind::UnexpectedEof,
            StreamError::ClosedForWriting => ErrorKind::BrokenPipe,
            StreamError::PeerNotReading | StreamError::TooManyHandshakes(_) => ErrorKind::Other,
        };
        Self::new(kind, error)
    }
}

/// The transport ended while the handshake rested on a server key that the client only remembered.
#[derive(Debug, thiserror::Error)]
#[error("{0}, with a remembered server key")]
struct ClosedWithRememberedKey(io::Error);

/// Whether a client's handshake failed over something that it had kept, and has now dropped.
///
/// That is a ticket or a remembered server key. Connect once more, on a new transport, and no more than once.
pub fn should_reconnect(error: &io::Error) -> bool {
    matches!(tls_error(error), Some(Error::TicketDowngrade | Error::RememberedKeyFailed(_)))
        || error.get_ref().is_some_and(|inner| inner.is::<ClosedWithRememberedKey>())
}

/// The engine's error inside `error`, if TLS was the cause.
pub fn tls_error(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

pub(crate) fn from_engine(error: Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}

pub(crate) fn with_remembered_key(error: io::Error) -> io::Error {
    use ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset, UnexpectedEof};

    match error.kind() {
        kind @ (BrokenPipe | ConnectionAborted | ConnectionReset | UnexpectedEof) => {
            io::Error::new(kind, ClosedWithRememberedKey(error))
        }
        _ => error,
    }
}
