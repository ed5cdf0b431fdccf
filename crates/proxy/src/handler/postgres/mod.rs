//! `--starttls postgres`: the few messages of PostgreSQL's protocol that come before TLS, or depend on it.
//!
//! The chapter "Frontend/Backend Protocol" of PostgreSQL's manual defines them.

mod accept;
mod caller;
mod cancel;
mod request;
mod sasl;

use std::future::poll_fn;
use std::pin::Pin;
use std::task::Poll;

use tokio::io::{AsyncRead, ReadBuf};

pub(super) use self::accept::{Opening, accept, missing_alpn};
pub(super) use self::caller::{Caller, explain_failure};
pub(super) use self::cancel::CancelRequest;
pub(super) use self::request::{check_direct, request_tls};
use crate::upstream::socket::Socket;

/// Each is a length of 8, and a code in the place of a protocol version.
const SSL_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];
const GSSENC_REQUEST: [u8; 8] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x30];

/// An ErrorResponse that ends the session. `text` must hold no NUL.
fn fatal_error(sqlstate: &str, text: &str, hint: Option<&str>) -> Vec<u8> {
    let hint = hint.map(|hint| format!("H{hint}\0")).unwrap_or_default();
    message(b'E', format!("SFATAL\0VFATAL\0C{sqlstate}\0Mkemward: {text}\0{hint}\0").as_bytes())
}

/// The length counts itself, but not the type.
fn message(kind: u8, body: &[u8]) -> Vec<u8> {
    [&[kind][..], &(body.len() as u32 + 4).to_be_bytes(), body].concat()
}

/// Whether the peer has sent more, when it should be waiting for an answer. It takes a byte if so.
///
/// Someone on the path may have added those bytes (CVE-2021-23214 and CVE-2021-23222). Any that come later go to the
/// TLS engine, so they cannot pass for protected data either.
async fn has_sent_more(socket: &mut Socket) -> bool {
    poll_fn(|cx| {
        let mut byte = [0];
        let mut buffer = ReadBuf::new(&mut byte);
        // A failure shows again at the next read.
        let _ = Pin::new(&mut *socket).poll_read(cx, &mut buffer);
        Poll::Ready(!buffer.filled().is_empty())
    })
    .await
}
