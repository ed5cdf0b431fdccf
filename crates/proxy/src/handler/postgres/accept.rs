//! What a client of `serve` sends before TLS.

use std::io::{self, ErrorKind};

use tokio::io::{AsyncReadExt, AsyncWriteExt};

use super::{CancelRequest, GSSENC_REQUEST, SSL_REQUEST, fatal_error, has_sent_more};
use crate::telemetry::cause::Cause;
use crate::telemetry::error::ConnectionError;
use crate::upstream::socket::Socket;

/// The type of a TLS handshake record. As the first byte of a length, it would mean over 350 MB.
const TLS_HANDSHAKE: u8 = 22;
/// Clients with `sslmode=allow` try again with TLS when they get this code, as after a refusal by `pg_hba.conf`.
const INVALID_AUTHORIZATION: &str = "28000";
const PROTOCOL_VIOLATION: &str = "08P01";

/// How a client began.
pub(crate) enum Opening {
    /// Its SSLRequest has been granted, and its hello is next.
    Requested,
    /// Its hello comes first, and must offer the ALPN protocol `postgresql`.
    Direct,
    Cancel(CancelRequest),
}

/// Reads up to the client's hello, and no byte of it. A client that is refused is told why.
pub(crate) async fn accept(socket: &mut Socket) -> Result<Opening, ConnectionError> {
    if socket.peek().await == Some(TLS_HANDSHAKE) {
        return Ok(Opening::Direct);
    }
    let mut head = [0; 8];
    socket.read_exact(&mut head).await.map_err(closed)?;
    // libpq asks for GSSAPI encryption first if its user holds a Kerberos ticket.
    if head == GSSENC_REQUEST {
        answer(socket, b"N").await?;
        socket.read_exact(&mut head).await.map_err(closed)?;
    }
    if head == SSL_REQUEST {
        return answer(socket, b"S").await.map(|()| Opening::Requested);
    }
    if let Some(request) = CancelRequest::read(head, socket).await.map_err(closed)? {
        return Ok(Opening::Cancel(request));
    }
    let hint = "connect with sslmode=verify-full, or through `kemward tunnel --starttls postgres`";
    let text = "this server requires TLS (SSL), and the client did not ask for it";
    let _ = socket.write_all(&fatal_error(INVALID_AUTHORIZATION, text, Some(hint))).await;
    Err(ConnectionError::hinted("the client did not ask for TLS with PostgreSQL's SSLRequest", hint)
        .because(Cause::NotTls))
}

async fn answer(socket: &mut Socket, answer: &[u8]) -> Result<(), ConnectionError> {
    if !has_sent_more(socket).await {
        return socket.write_all(answer).await.map_err(closed);
    }
    let text = "unencrypted data came behind the client's request for encryption";
    let _ = socket.write_all(&fatal_error(PROTOCOL_VIOLATION, text, None)).await;
    Err(ConnectionError::hinted(text, "either the client is faulty, or someone on the path added it")
        .because(Cause::Protocol))
}

fn closed(error: io::Error) -> ConnectionError {
    match error.kind() {
        ErrorKind::UnexpectedEof => {
            ConnectionError::new("the client closed the connection before it asked for TLS")
        }
        _ => ConnectionError::new(error),
    }
    .because(Cause::Closed)
}

/// Without ALPN, a direct client may be one of another protocol that was led here, and PostgreSQL refuses it too.
pub(crate) fn missing_alpn() -> ConnectionError {
    ConnectionError::hinted(
        "the client began with TLS, but did not offer the ALPN protocol postgresql",
        "a client must offer it, or send an SSLRequest first; give a tunnel --starttls postgres",
    )
    .because(Cause::NoCommonAlpn)
}
