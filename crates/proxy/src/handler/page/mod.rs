//! The page that `serve` shows when it has no backend: the visitor's own protection report.

mod view;

use std::io;
use std::net::SocketAddr;

use hyper::{Request, StatusCode, body::Incoming, header::ACCEPT};
use kemward_net::tokio::TlsStream;
use tokio::io::{AsyncRead, AsyncWrite};

use super::http::{self, TEXT, response};
use crate::telemetry::event::Event;
use view::View;

/// Answers one request, and sends `close_notify`.
pub(crate) async fn serve<T>(tls: &mut TlsStream<T>, peer: SocketAddr) -> io::Result<()>
where
    T: AsyncRead + AsyncWrite + Unpin,
{
    let protection = tls.protection().clone();
    let page = |request: &Request<Incoming>| {
        if accepts(request, "application/json") {
            let json = Event::handshake(Some(peer), Ok(&protection)).json();
            response(StatusCode::OK, "application/json", String::from_utf8_lossy(&json))
        } else if accepts(request, "text/html") {
            response(StatusCode::OK, "text/html; charset=utf-8", View::of(&protection).html())
        } else {
            response(StatusCode::OK, TEXT, View::of(&protection).text())
        }
    };
    http::answer_one(tls, page).await.map_err(io::Error::other)?;
    tls.close().await
}

fn accepts(request: &Request<Incoming>, media_type: &str) -> bool {
    (request.headers().get_all(ACCEPT).iter())
        .flat_map(|value| value.as_bytes().split(|byte| b",;".contains(byte)))
        .any(|item| item.trim_ascii().eq_ignore_ascii_case(media_type.as_bytes()))
}
