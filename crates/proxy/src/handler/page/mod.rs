//! The page that `serve` shows when it has no backend: the visitor's own protection report.

mod view;

use std::io;
use std::net::SocketAddr;

use httparse::Request;
use kemward_net::tokio::TlsStream;
use tokio::io::{AsyncRead, AsyncWrite};

use crate::handler::http::{self, OK, TEXT};
use crate::telemetry::event::Event;
use view::View;

/// Answers one request, and sends `close_notify`.
pub(crate) async fn serve<T>(tls: &mut TlsStream<T>, peer: SocketAddr) -> io::Result<()>
where
    T: AsyncRead + AsyncWrite + Unpin,
{
    let protection = tls.protection().clone();
    let page = |request: &Request<'_, '_>| {
        if accepts(request, "application/json") {
            (OK, "application/json", Event::handshake(Some(peer), Ok(&protection)).json())
        } else if accepts(request, "text/html") {
            (OK, "text/html; charset=utf-8", View::of(&protection).html().into())
        } else {
            (OK, TEXT, View::of(&protection).text().into())
        }
    };
    http::answer_one(tls, page).await?;
    tls.close().await
}

fn accepts(request: &Request<'_, '_>, media_type: &str) -> bool {
    (request.headers.iter().filter(|header| header.name.eq_ignore_ascii_case("accept")))
        .flat_map(|header| header.value.split(|byte| b",;".contains(byte)))
        .any(|item| item.trim_ascii().eq_ignore_ascii_case(media_type.as_bytes()))
}
