//! Enough of HTTP/1.1 to answer one GET or HEAD on a connection.

use std::io;

use httparse::{EMPTY_HEADER, Request, Status};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

const MAX_HEAD: usize = 32 * 1024;
const MAX_HEADERS: usize = 100;
pub(crate) const TEXT: &str = "text/plain; charset=utf-8";
pub(crate) const OK: &str = "200 OK";

/// The status, the content type and the body.
pub(crate) type Response = (&'static str, &'static str, Vec<u8>);

pub(crate) async fn answer_one(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    page: impl Fn(&Request<'_, '_>) -> Response,
) -> io::Result<()> {
    let mut head = Vec::with_capacity(1024);
    while stream.read_buf(&mut head).await? > 0 {
        if let Some(response) = respond(&head, &page) {
            return stream.write_all(&response).await;
        }
    }
    Ok(())
}

/// Gives `None` while the request's head is incomplete.
fn respond(head: &[u8], page: impl Fn(&Request<'_, '_>) -> Response) -> Option<Vec<u8>> {
    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
    let mut request = Request::new(&mut headers);
    let parsed = request.parse(head);
    let refusal = |status, text: &str| (status, TEXT, text.into());
    let (status, content_type, body) = match (parsed, request.method) {
        (Ok(Status::Partial), _) if head.len() < MAX_HEAD => return None,
        (Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders), _) => {
            refusal("431 Request Header Fields Too Large", "The request's head is too large.\n")
        }
        (Err(_), _) => refusal("400 Bad Request", "This server speaks HTTP/1.1. Try: GET / HTTP/1.1\n"),
        (_, Some("GET" | "HEAD")) => page(&request),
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
