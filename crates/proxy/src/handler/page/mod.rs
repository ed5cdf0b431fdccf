//! The page that `serve` shows when it has no backend: the visitor's own protection report.

mod view;

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;

use hyper::{Request, StatusCode, body::Incoming, header::ACCEPT};

use super::client_stream::ClientStream;
use super::http::{self, TEXT, response};
use super::relay::TlsSide;
use crate::telemetry::event::Event;
use view::View;

/// Answers one request, and sends `close_notify`.
pub(super) async fn serve(tls: &mut ClientStream<'_>, peer: SocketAddr) -> io::Result<()> {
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
    poll_fn(|cx| tls.poll_close(cx)).await
}

fn accepts(request: &Request<Incoming>, media_type: &str) -> bool {
    (request.headers().get_all(ACCEPT).iter())
        .flat_map(|value| value.as_bytes().split(|byte| b",;".contains(byte)))
        .any(|item| item.trim_ascii().eq_ignore_ascii_case(media_type.as_bytes()))
}
