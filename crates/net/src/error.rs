//! How TLS failures travel inside an `io::Error`.

use std::io::{self, ErrorKind};

use kemward_tls::Error;

/// The transport ended without the peer's `close_notify`, so the data may be incomplete.
///
/// It comes inside an [`io::Error`] of the kind [`ErrorKind::UnexpectedEof`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the connection ended without close_notify, so the data may be truncated")]
#[non_exhaustive]
pub struct Truncated;

/// The engine's error inside `error`, if TLS was the cause.
pub fn tls_error(error: &io::Error) -> Option<&Error> {
    error.get_ref()?.downcast_ref()
}

pub(crate) fn from_engine(error: Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}

pub(crate) fn truncated() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, Truncated)
}

pub(crate) fn closed_in_handshake() -> io::Error {
    io::Error::new(ErrorKind::UnexpectedEof, "the peer closed the connection during the handshake")
}
