//! The private parsers as fuzz targets. Each panics on a fault, and returns whether it took the input.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use crate::etsi::url::Url;
use crate::etsi::{reply, wire};

/// A key manager's reply, read as each kind of body.
pub fn http(input: &[u8]) -> bool {
    let reply = match pin!(reply::read(&mut &*input)).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(Ok(reply)) => reply,
        Poll::Ready(Err(_)) => return false,
        Poll::Pending => panic!("the reader waits on a stream that has ended"),
    };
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
