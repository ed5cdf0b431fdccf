//! How `tunnel` and `connect` ask a PostgreSQL server for TLS. They never go on without it.

use std::io;

use kemward_net::Protection;
use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{SSL_REQUEST, has_sent_more};
use crate::telemetry::cause::Cause;
use crate::telemetry::error::ConnectionError;
use crate::upstream::socket::Socket;

const CHECK_PORT: &str =
    "check that this is the port of PostgreSQL, or of `kemward serve --starttls postgres`";

/// Sends an SSLRequest, and succeeds if the hello may follow.
pub(crate) async fn request_tls(socket: &mut Socket) -> Result<(), ConnectionError> {
    let closed = |error: io::Error| {
        let reason = format_args!("the server did not answer PostgreSQL's SSLRequest: {error}");
        ConnectionError::hinted(reason, CHECK_PORT).because(Cause::Closed)
    };
    socket.write_all(&SSL_REQUEST).await.map_err(closed)?;
    let (reason, hint, cause) = match socket.read_u8().await.map_err(closed)? {
        b'S' if !has_sent_more(socket).await => return Ok(()),
        b'S' => (
            "unencrypted data came behind the server's answer to the SSLRequest",
            "either this is no PostgreSQL server, or someone on the path added it",
            Cause::Protocol,
        ),
        b'N' => (
            "the PostgreSQL server declined TLS",
            "set `ssl = on` there, or put `kemward serve --starttls postgres` in front of it",
            Cause::NotTls,
        ),
        // Anyone on the path could have written its text (CVE-2024-10977).
        b'E' => (
            "the server answered the SSLRequest with an error, which is not shown since it is not authenticated",
            "the server's log should say why; it may be unable to start a process",
            Cause::NotTls,
        ),
        _ => ("the answer to the SSLRequest is not PostgreSQL's", CHECK_PORT, Cause::NotTls),
    };
    Err(ConnectionError::hinted(reason, hint).because(cause))
}

/// With no SSLRequest, only ALPN shows that the server is PostgreSQL, and not another service with the same name.
pub(crate) fn check_direct(protection: &Protection) -> Result<(), ConnectionError> {
    match protection.alpn {
        Some(_) => Ok(()),
        None => {
            Err(ConnectionError::hinted("the server did not choose the ALPN protocol postgresql", CHECK_PORT)
                .because(Cause::NoCommonAlpn))
        }
    }
}
