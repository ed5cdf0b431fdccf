//! The page that `serve` shows when it has no backend: the visitor's own protection report.

mod view;

use std::io;
use std::net::SocketAddr;

use httparse::{EMPTY_HEADER, Request, Status};
use kemward_net::Protection;
use kemward_net::tokio::TlsStream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::event::Event;
use view::View;

const MAX_HEAD: usize = 32 * 1024;
const MAX_HEADERS: usize = 100;
const TEXT: &str = "text/plain; charset=utf-8";

/// Answers one request, and sends `close_notify`.
pub(crate) async fn serve<T>(tls: &mut TlsStream<T>, peer: SocketAddr) -> io::Result<()>
where
    T: AsyncRead + AsyncWrite + Unpin,
{
    let mut head = Vec::with_capacity(1024);
    while tls.read_buf(&mut head).await? > 0 {
        if let Some(response) = respond(&head, tls.protection(), peer) {
            tls.write_all(&response).await?;
            break;
        }
    }
    tls.close().await
}

/// Gives `None` while the request's head is incomplete.
fn respond(head: &[u8], protection: &Protection, peer: SocketAddr) -> Option<Vec<u8>> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = Request::new(&mut headers);
    let parsed = request.parse(head);
    let refusal = |status, text: &str| (status, TEXT, text.into());
    let (status, content_type, body): (_, _, Vec<u8>) = match (parsed, request.method) {
        (Ok(Status::Partial), _) if head.len() < MAX_HEAD => return None,
        (Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders), _) => {
            refusal("431 Request Header Fields Too Large", "The request's head is too large.\n")
        }
        (Err(_), _) => refusal("400 Bad Request", "This server speaks HTTP/1.1. Try: GET / HTTP/1.1\n"),
        (_, Some("GET" | "HEAD")) if accepts(&request, "application/json") => {
            ("200 OK", "application/json", Event::handshake(Some(peer), Ok(protection)).json())
        }
        (_, Some("GET" | "HEAD")) if accepts(&request, "text/html") => {
            ("200 OK", "text/html; charset=utf-8", View::of(protection).html().into())
        }
        (_, Some("GET" | "HEAD")) => ("200 OK", TEXT, View::of(protection).text().into()),
        _ => refusal("405 Method Not Allowed", "This server answers GET and HEAD.\n"),
    };
    let mut response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: {content_type}\r\nContent-Length: {}\r\nConnection: close\r\n\
         Allow: GET, HEAD\r\nCache-Control: no-store\r\nX-Content-Type-Options: nosniff\r\n\
         Content-Security-Policy: default-src 'none'; style-src 'unsafe-inline'; img-src data:\r\n\r\n",
        body.len()
    )
    .into_bytes();
    if request.method != Some("HEAD") {
        response.extend(body);
    }
    Some(response)
}

fn accepts(request: &Request<'_, '_>, media_type: &str) -> bool {
    (request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("accept")))
        .flat_map(|header| header.value.split(|byte| b",;".contains(byte)))
        .any(|item| item.trim_ascii().eq_ignore_ascii_case(media_type.as_bytes()))
}
