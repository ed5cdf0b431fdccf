//! Errors as a client gets them (RFC 8555, section 6.7).

use std::fmt::Display;
use std::time::Duration;

use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderName, Response, StatusCode};
use hyper::body::Bytes;
use serde_json::{Value, json};

use super::Error;

/// A detail may quote a client's text, so it is cut here.
const MAX_DETAIL: usize = 600;

pub(super) type Reply = Response<Bytes>;
pub(super) type Result<T = Reply> = std::result::Result<T, Problem>;

#[derive(Debug)]
pub(super) struct Problem {
    status: StatusCode,
    pub kind: &'static str,
    pub detail: String,
    /// What the log says of a fault on this side. It may name files, so no client sees it.
    pub cause: Option<String>,
    header: Option<Box<(HeaderName, String)>>,
}

impl Problem {
    /// A problem with status 400.
    pub fn new(kind: &'static str, detail: impl Display) -> Self {
        let detail = detail.to_string().chars().take(MAX_DETAIL).collect();
        Self { status: StatusCode::BAD_REQUEST, kind, detail, cause: None, header: None }
    }

    pub fn malformed(detail: impl Display) -> Self {
        Self::new("malformed", detail)
    }

    pub fn unauthorized(detail: impl Display) -> Self {
        Self::new("unauthorized", detail).status(StatusCode::FORBIDDEN)
    }

    pub fn not_found(what: &str) -> Self {
        Self::malformed(format_args!("there is no such {what}")).status(StatusCode::NOT_FOUND)
    }

    pub fn rate_limited(detail: &str, wait: Duration) -> Self {
        Self::new("rateLimited", detail)
            .status(StatusCode::TOO_MANY_REQUESTS)
            .header(RETRY_AFTER, (wait.as_secs() + 1).to_string())
    }

    pub fn internal(cause: impl Display) -> Self {
        let problem = Self::new("serverInternal", "the CA cannot do that now; its log says why");
        Self { cause: Some(cause.to_string()), ..problem.status(StatusCode::INTERNAL_SERVER_ERROR) }
    }

    pub fn status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn header(self, name: HeaderName, value: String) -> Self {
        Self { header: Some(Box::new((name, value))), ..self }
    }

    pub fn reply(self) -> Reply {
        let kind = format!("urn:ietf:params:acme:error:{}", self.kind);
        let mut body = json!({ "type": kind, "detail": self.detail, "status": self.status.as_u16() });
        if self.kind == "badSignatureAlgorithm" {
            body["algorithms"] = super::jws::ALGORITHMS.iter().map(|(name, _)| *name).collect();
        }
        let reply = reply(self.status, "application/problem+json", body.to_string());
        self.header.into_iter().fold(reply, |reply, header| with(reply, header.0, &header.1))
    }
}

impl<E: Into<Error>> From<E> for Problem {
    fn from(error: E) -> Self {
        Self::internal(error.into())
    }
}

pub(super) fn reply(status: StatusCode, content_type: &str, body: impl Into<Bytes>) -> Reply {
    with(bare(status).map(|_| body.into()), CONTENT_TYPE, content_type)
}

pub(super) fn bare(status: StatusCode) -> Reply {
    let mut reply = Reply::default();
    *reply.status_mut() = status;
    reply
}

pub(super) fn json_reply(status: StatusCode, body: &Value) -> Reply {
    reply(status, "application/json", body.to_string())
}

pub(super) fn with(mut reply: Reply, name: HeaderName, value: &str) -> Reply {
    reply.headers_mut().extend(value.parse::<http::HeaderValue>().ok().map(|value| (name, value)));
    reply
}
