//! The private parsers as fuzz targets. Each panics on a fault, and returns whether it took the input.

use std::io::{self, Cursor};
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use tokio::io::{Join, Sink, join, sink};

use crate::etsi::url::Url;
use crate::etsi::wire;
use crate::http::Reader;

fn stream(input: &[u8]) -> Join<Cursor<&[u8]>, Sink> {
    join(Cursor::new(input), sink())
}

fn at_once<T>(reading: impl Future<Output = io::Result<T>>) -> Option<T> {
    match pin!(reading).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(result) => result.ok(),
        Poll::Pending => panic!("the reader waits on a stream that has ended"),
    }
}

/// One message, read as a request and as each kind of reply.
pub fn http(input: &[u8]) -> bool {
    let request = at_once(Reader::new(&mut stream(input)).request());
    let Some(reply) = at_once(Reader::new(&mut stream(input)).response()) else { return request.is_some() };
    assert!(reply.body.len() <= input.len());
    assert!(!wire::refusal(reply.status, &reply.body).contains(char::is_control));
    for (id, _) in wire::keys(&reply.body).iter().flatten() {
        assert_eq!(wire::parse_id(&wire::format_id(id)), Some(*id));
    }
    wire::keys(&reply.body).is_ok() || wire::status(&reply.body).is_ok()
}

/// A key manager's URL, which must never be able to break a request's first line.
pub fn url(input: &[u8]) -> bool {
    let Ok(url) = Url::parse(&String::from_utf8_lossy(input)) else { return false };
    assert!(url.path("a b", "status").bytes().all(|byte| byte.is_ascii_graphic()));
    true
}
