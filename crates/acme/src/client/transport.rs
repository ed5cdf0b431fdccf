//! HTTPS to the CA, for instant-acme and for the two requests that it cannot make.

use std::pin::Pin;
use std::time::{Duration, SystemTime};

use http::header::{HeaderValue, RETRY_AFTER};
use http::{Method, Request, Response, StatusCode, Uri};
use http_body_util::{BodyExt, Full};
use hyper::body::Bytes;
use instant_acme::{BodyWrapper, BytesResponse, HttpClient, Problem};
use kemward_pki::Trust;
use serde::Deserialize;

use super::error::{Error, Result, unexpected};
use crate::http::{self as web, Client};

/// A longer Retry-After ends the attempt, and sets the time of the next.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
const MAX_PAUSES: u32 = 3;
const MAX_RETRY_AFTER: Duration = Duration::from_secs(24 * 3600);

/// RFC 8555, section 7.1.1.
#[derive(Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Directory {
    pub new_nonce: String,
    pub new_account: String,
    pub renewal_info: Option<String>,
    #[serde(default)]
    pub meta: Meta,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Meta {
    pub terms_of_service: Option<String>,
}

/// A CA whose directory has been read.
#[derive(Clone)]
pub(super) struct Ca {
    client: Client,
    pub url: String,
    pub directory: Directory,
    /// instant-acme is handed these bytes, since it panics at a malformed URL in a directory that was not checked.
    checked: Bytes,
}

/// RFC 8555, section 6.1, allows no plain HTTP.
pub(super) fn https_url(text: &str) -> std::result::Result<Uri, String> {
    let url = text.parse().ok().filter(|url: &Uri| url.scheme_str() == Some("https"));
    let url = url.ok_or_else(|| format!("{text:?} is not an https:// URL"))?;
    web::check_url(&url).map(|()| url).map_err(|error| error.to_string())
}

impl Ca {
    pub async fn discover(url: &str, roots: Option<Trust>) -> Result<Self> {
        let (directory, checked) = Default::default();
        let mut ca = Self { client: Client::new(roots), url: url.into(), directory, checked };
        let response = ca.send(request(Method::GET, url, Bytes::new())?).await?;
        ca.directory = serde_json::from_slice(response.body()).map_err(|_| {
            Error::new(format_args!("{url} is not an ACME directory (HTTP {})", response.status()))
                .with_hint("give the directory's whole URL, such as https://ca.example:8443/directory")
        })?;
        https_url(&ca.directory.new_nonce).map_err(unexpected)?;
        Ok(Self { checked: response.into_body(), ..ca })
    }

    /// A CA that is busy or broken gives an error. Any other status is left to the caller.
    pub async fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>> {
        let url = https_url(&request.uri().to_string()).map_err(unexpected)?;
        let mut pauses = 0;
        loop {
            let sent = self.client.send(request.clone().map(Full::new)).await;
            let mut response = sent.map_err(|error| unreachable_at(&url, &error))?;
            let (status, wait) = (response.status(), retry_after(&response));
            if status != StatusCode::TOO_MANY_REQUESTS && !status.is_server_error() {
                // instant-acme adds the header to the clock, which a large number would overflow.
                response.headers_mut().remove(RETRY_AFTER);
                response.headers_mut().extend(wait.map(|wait| (RETRY_AFTER, wait.as_secs().into())));
                return Ok(response);
            }
            match wait {
                // If the CA has used up the nonce, it says so next, and the caller signs again.
                Some(wait) if wait <= LONGEST_PAUSE && pauses < MAX_PAUSES => tokio::time::sleep(wait).await,
                Some(wait) => return Err(refusal(&response).retry_at(SystemTime::now() + wait)),
                None => return Err(refusal(&response)),
            }
            pauses += 1;
        }
    }
}

impl HttpClient for Ca {
    fn request(
        &self,
        request: Request<BodyWrapper<Bytes>>,
    ) -> Pin<Box<dyn Future<Output = std::result::Result<BytesResponse, instant_acme::Error>> + Send>> {
        let ca = self.clone();
        Box::pin(async move {
            let (head, body) = request.into_parts();
            let Ok(body) = body.collect().await;
            // The directory is all that instant-acme fetches with GET here.
            let response = match head.method {
                Method::GET => Ok(Response::new(ca.checked)),
                _ => ca.send(Request::from_parts(head, body.to_bytes())).await,
            };
            let response = response.map_err(|error| instant_acme::Error::Other(error.into()))?;
            Ok(response.map(Full::new).into())
        })
    }
}

pub(super) fn request(method: Method, url: &str, body: Bytes) -> Result<Request<Bytes>> {
    let mut request = Request::builder().method(method).uri(url).body(body).map_err(unexpected)?;
    if request.method() == Method::POST {
        request.headers_mut().insert("content-type", HeaderValue::from_static("application/jose+json"));
    }
    Ok(request)
}

/// The error that a response stands for.
pub(super) fn refusal(response: &Response<Bytes>) -> Error {
    match serde_json::from_slice::<Problem>(response.body()) {
        Ok(problem) if problem.r#type.is_some() => problem.into(),
        _ => Error::new(format_args!("the CA answered with HTTP {}", response.status())),
    }
}

/// RFC 9110, section 10.2.3: seconds, or a date.
pub(super) fn retry_after(response: &Response<Bytes>) -> Option<Duration> {
    let text = response.headers().get(RETRY_AFTER)?.to_str().ok()?.trim();
    let wait = match text.parse() {
        Ok(seconds) => Duration::from_secs(seconds),
        Err(_) => httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).unwrap_or_default(),
    };
    Some(wait.min(MAX_RETRY_AFTER))
}

fn unreachable_at(url: &Uri, cause: &web::Error) -> Error {
    let host = url.authority().map_or("", |authority| authority.as_str());
    let error = Error::new(format_args!("the CA at {host}: {cause}"));
    match cause {
        web::Error::Tls(_) | web::Error::Roots(_) => error.with_hint(
            "a private CA needs its root.pem as --ca of `kemward cert enroll`, and a name in the URL that its certificate holds",
        ),
        _ => error,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn retry_after_is_seconds_or_a_date_and_at_most_a_day() {
        let wait = |text: &str| {
            let response = Response::builder().header(RETRY_AFTER, text).body(Bytes::new()).unwrap();
            retry_after(&response).map(|wait| wait.as_secs())
        };
        assert_eq!(wait("120"), Some(120));
        assert_eq!(wait("18446744073709551615"), Some(86_400));
        assert_eq!(wait("Fri, 31 Dec 9999 23:59:59 GMT"), Some(86_400));
        assert_eq!(wait("Fri, 31 Dec 1999 23:59:59 GMT"), Some(0));
        assert_eq!(wait("soon"), None);
    }
}
