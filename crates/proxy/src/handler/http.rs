//! Answers one HTTP GET or HEAD on a connection.

use std::convert::Infallible;
use std::future::{poll_fn, ready};

use hyper::body::Incoming;
use hyper::header::{
    ALLOW, CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, HeaderValue, X_CONTENT_TYPE_OPTIONS,
};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};

const MAX_HEAD: usize = 32 * 1024;
const MAX_HEADERS: usize = 100;
pub(super) const TEXT: &str = "text/plain; charset=utf-8";

pub(super) fn response(
    status: StatusCode,
    content_type: &'static str,
    body: impl Into<String>,
) -> Response<String> {
    let mut response = Response::new(body.into());
    *response.status_mut() = status;
    let headers = [
        (CONTENT_TYPE, content_type),
        (ALLOW, "GET, HEAD"),
        (CACHE_CONTROL, "no-store"),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CONTENT_SECURITY_POLICY, "default-src 'none'; style-src 'unsafe-inline'; img-src data:"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

/// The caller must bound the wait, and close `stream`.
pub(super) async fn answer_one(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    page: impl Fn(&Request<Incoming>) -> Response<String> + Unpin,
) -> hyper::Result<()> {
    answer_one_later(stream, move |request| ready(page(request))).await
}

/// Like [`answer_one`], for a page that takes time to make.
pub(super) async fn answer_one_later<F: Future<Output = Response<String>>>(
    stream: &mut (impl AsyncRead + AsyncWrite + Unpin),
    page: impl Fn(&Request<Incoming>) -> F + Unpin,
) -> hyper::Result<()> {
    let service = service_fn(move |request| {
        let page = matches!(*request.method(), Method::GET | Method::HEAD).then(|| page(&request));
        Box::pin(async move {
            Ok::<_, Infallible>(match page {
                Some(page) => page.await,
                None => response(StatusCode::METHOD_NOT_ALLOWED, TEXT, "This server answers GET and HEAD.\n"),
            })
        })
    });
    let mut server = http1::Builder::new();
    server.keep_alive(false).half_close(true).title_case_headers(true);
    server.max_buf_size(MAX_HEAD).max_header_size(MAX_HEAD).max_headers(MAX_HEADERS);
    let mut connection = server.serve_connection(TokioIo::new(stream), service);
    match poll_fn(move |cx| connection.poll_without_shutdown(cx)).await {
        // hyper has answered a bad request with 400 or 431, which only a clean close is sure to deliver.
        Err(error) if error.is_parse() || error.is_incomplete_message() => Ok(()),
        outcome => outcome,
    }
}
