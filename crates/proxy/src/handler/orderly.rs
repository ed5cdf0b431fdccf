//! Clients that close without `close_notify` once they have their answer, as Python's `ssl` and Chromium do.
//!
//! TLS cannot tell that from a truncation, so the backend still gets a reset. But it is no fault to log or count.

use std::io::ErrorKind;

use kemward_net::{Protection, tls_error};

use super::relay::RelayError;
use crate::upstream::socket::Traffic;

/// After the last response, an HTTP/2 client may still send a SETTINGS acknowledgement, WINDOW_UPDATE or GOAWAY.
const HTTP2_CONTROL_LEN: u16 = 128;

pub(super) fn is_http2(protection: &Protection) -> bool {
    protection.alpn.as_deref() == Some(b"h2")
}

/// Whether a relay ended only because its client closed while nothing was under way.
pub(super) fn is_orderly(
    end: &Result<(), RelayError>,
    client: Traffic,
    backend: Traffic,
    is_http2: bool,
) -> bool {
    let Err(RelayError::Tls(error)) = end else { return false };
    let has_closed = match error.kind() {
        _ if tls_error(error).is_some() => false,
        ErrorKind::UnexpectedEof => true,
        // Closing with our own `close_notify` unread makes the client's kernel send a reset.
        _ => client.half_closed,
    };
    // An upload that is cut leaves the last word with the client, if only part of a record.
    let is_answered = !backend.sent
        || (backend.received && (backend.peer_spoke_last || client.half_closed) && !client.peer_spoke_last)
        || (is_http2 && backend.received && backend.unanswered_len <= HTTP2_CONTROL_LEN);
    has_closed && is_answered && !client.write_failed && !backend.write_failed
}
