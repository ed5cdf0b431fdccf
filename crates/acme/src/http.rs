//! A small HTTP/1.1 client for `http` and `https` URLs, with limits on size and time.
//!
//! Each request has a connection of its own. No redirect is followed, and no proxy is used.

use std::error::Error as StdError;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use http::header::{CONNECTION, HOST, HeaderValue, USER_AGENT};
use http::{Request, Response, Uri};
use http_body_util::{BodyExt, LengthLimitError, Limited};
use hyper::body::{Body, Bytes};
use hyper_util::rt::TokioIo;
use kemward_pki::Trust;
use kemward_tls::{ClientConfig, Require};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpStream, lookup_host};
use tokio::time::timeout;

/// A name's next address is tried after this long, which allows for one lost SYN.
const ADDRESS_TIMEOUT: Duration = Duration::from_secs(2);
const MAX_HEAD: usize = 64 << 10;
/// RFC 8555, section 6.1, requires it of ACME clients.
const AGENT: &str = concat!("kemward/", env!("CARGO_PKG_VERSION"));

/// Why a request got no response. The message leaves the URL to the caller.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The URL cannot be used.
    #[error("the URL {0}")]
    Url(&'static str),
    /// The system's roots could not be loaded, or TLS could not be set up with the roots.
    #[error("{0}")]
    Roots(String),
    /// The name did not resolve, or no address of it answered.
    #[error("cannot connect: {0}")]
    Connect(io::Error),
    /// The TLS handshake failed. The inner error is that of [`kemward_net::tokio::connect`].
    #[error("the TLS handshake failed: {0}")]
    Tls(io::Error),
    /// The response was malformed or cut short.
    #[error("the HTTP exchange failed: {0}")]
    Http(String),
    /// The body has more than this many bytes.
    #[error("the response is larger than the limit of {0} bytes")]
    TooLarge(usize),
    /// The whole request took longer than this.
    #[error("there was no complete response within {} seconds", .0.as_secs_f64())]
    TimedOut(Duration),
}

/// Sends requests, by default within 30 seconds and for a body of up to 1 MiB. Cloning is cheap.
#[derive(Clone)]
pub struct Client {
    roots: Option<Trust>,
    /// Made at the first `https` request, so that `http` needs no roots.
    tls: Arc<OnceLock<ClientConfig>>,
    max_body: usize,
    timeout: Duration,
}

impl Client {
    /// Verifies `https` servers against `roots`, or else against the system's.
    ///
    /// It offers hybrid key exchange and also takes a classical one, as many public servers have no other.
    pub fn new(roots: Option<Trust>) -> Self {
        Self { roots, tls: Arc::default(), max_body: 1 << 20, timeout: Duration::from_secs(30) }
    }

    /// Uses `config` for `https`, as to require quantum-safe TLS.
    pub fn with_tls(config: ClientConfig) -> Self {
        Self { tls: Arc::new(config.into()), ..Self::new(None) }
    }

    /// Limits a response's body to this many bytes.
    #[must_use]
    pub fn max_body(self, max_body: usize) -> Self {
        Self { max_body, ..self }
    }

    /// Limits a request's time, from the DNS look-up to the body's last byte.
    #[must_use]
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Sends `request`, whose URI is a whole URL, and reads the response, whatever its status.
    pub async fn send<B>(&self, request: Request<B>) -> Result<Response<Bytes>, Error>
    where
        B: Body<Data: Send, Error: Into<Box<dyn StdError + Send + Sync>>> + Send + 'static,
    {
        timeout(self.timeout, self.send_unbounded(request))
            .await
            .map_err(|_| Error::TimedOut(self.timeout))?
    }

    async fn send_unbounded<B>(&self, mut request: Request<B>) -> Result<Response<Bytes>, Error>
    where
        B: Body<Data: Send, Error: Into<Box<dyn StdError + Send + Sync>>> + Send + 'static,
    {
        let url = request.uri().clone();
        let Origin { is_https, host, port, authority } = Origin::of(&url)?;
        let tls = is_https.then(|| self.tls()).transpose()?;
        let target =
            format!("{}{}", url.path(), url.query().map(|query| format!("?{query}")).unwrap_or_default());
        *request.uri_mut() = target.parse().map_err(|_| Error::Url("has a malformed path"))?;
        let headers = request.headers_mut();
        headers.insert(HOST, authority.parse().map_err(|_| Error::Url("has a malformed host"))?);
        headers.insert(CONNECTION, HeaderValue::from_static("close"));
        headers.entry(USER_AGENT).or_insert(HeaderValue::from_static(AGENT));

        let socket = connect(host, port).await.map_err(Error::Connect)?;
        match tls {
            Some(config) => {
                let stream = kemward_net::tokio::connect(config, host, socket).await.map_err(Error::Tls)?;
                self.exchange(stream, request).await
            }
            None => self.exchange(socket, request).await,
        }
    }

    fn tls(&self) -> Result<&ClientConfig, Error> {
        if let Some(config) = self.tls.get() {
            return Ok(config);
        }
        let roots = self.roots.clone().map_or_else(Trust::system, Ok);
        let builder = ClientConfig::builder(roots.map_err(|error| Error::Roots(error.to_string()))?);
        let config = builder.require(Require::None).alpn(["http/1.1"]).build();
        let config = config.map_err(|error| Error::Roots(error.to_string()))?;
        Ok(self.tls.get_or_init(|| config))
    }

    async fn exchange<B>(
        &self,
        stream: impl AsyncRead + AsyncWrite + Unpin,
        request: Request<B>,
    ) -> Result<Response<Bytes>, Error>
    where
        B: Body<Data: Send, Error: Into<Box<dyn StdError + Send + Sync>>> + Send + 'static,
    {
        let (mut sender, connection) = hyper::client::conn::http1::Builder::new()
            .max_buf_size(MAX_HEAD)
            .handshake(TokioIo::new(stream))
            .await
            .map_err(|error| failed(&error))?;
        let mut response = pin!(async {
            let (head, body) =
                sender.send_request(request).await.map_err(|error| failed(&error))?.into_parts();
            if body.size_hint().lower() > self.max_body as u64 {
                return Err(Error::TooLarge(self.max_body));
            }
            match Limited::new(body, self.max_body).collect().await {
                Ok(body) => Ok(Response::from_parts(head, body.to_bytes())),
                Err(error) if error.is::<LengthLimitError>() => Err(Error::TooLarge(self.max_body)),
                Err(error) => Err(failed(&*error)),
            }
        });
        // The connection is no task of its own, so a timeout closes it. Its errors also reach the response.
        tokio::select! {
            outcome = &mut response => return outcome,
            _ = connection => {}
        }
        response.await
    }
}

/// Fails unless `url` is one that [`Client::send`] can use.
pub fn check_url(url: &Uri) -> Result<(), Error> {
    Origin::of(url).map(drop)
}

struct Origin<'a> {
    is_https: bool,
    /// An IPv6 address has no brackets here.
    host: &'a str,
    port: u16,
    authority: &'a str,
}

impl<'a> Origin<'a> {
    fn of(url: &'a Uri) -> Result<Self, Error> {
        let (is_https, default_port) = match url.scheme_str() {
            Some("https") => (true, 443),
            Some("http") => (false, 80),
            _ => return Err(Error::Url("must start with http:// or https://")),
        };
        let authority =
            url.authority().filter(|it| !it.host().is_empty()).ok_or(Error::Url("has no host"))?;
        if authority.as_str().contains('@') {
            return Err(Error::Url("holds a user name or password, which is not supported"));
        }
        let port = match &authority.as_str()[authority.host().len()..] {
            "" | ":" => default_port,
            _ => authority.port_u16().ok_or(Error::Url("has a port that is not a number up to 65535"))?,
        };
        Ok(Self {
            is_https,
            host: authority.host().trim_matches(['[', ']']),
            port,
            authority: authority.as_str(),
        })
    }
}

async fn connect(host: &str, port: u16) -> io::Result<TcpStream> {
    let addresses: Vec<SocketAddr> = lookup_host((host, port)).await?.collect();
    let (last, others) = addresses.split_last().ok_or_else(|| io::Error::other("the name has no address"))?;
    let socket = 'found: {
        for address in others {
            if let Ok(Ok(socket)) = timeout(ADDRESS_TIMEOUT, TcpStream::connect(address)).await {
                break 'found socket;
            }
        }
        TcpStream::connect(last).await?
    };
    socket.set_nodelay(true)?;
    Ok(socket)
}

/// hyper's messages leave the cause to their sources.
fn failed(error: &(dyn StdError + 'static)) -> Error {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    Error::Http(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
}

#[cfg(test)]
mod tests {
    use http_body_util::Empty;
    use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    /// What `client` makes of a server that sends `reply`, and then hangs up or stalls.
    async fn get(client: Client, reply: &str, hangs_up: bool) -> Result<Response<Bytes>, Error> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap();
        let server = async {
            let (mut socket, mut head) = (BufReader::new(listener.accept().await.unwrap().0), String::new());
            while socket.read_line(&mut head).await.unwrap() > 2 {}
            assert!(
                head.starts_with("GET /?q HTTP/1.1\r\n") && head.contains(&format!("host: {address}\r\n"))
            );
            socket.write_all(reply.as_bytes()).await.unwrap();
            if hangs_up {
                socket.shutdown().await.unwrap();
            }
            std::future::pending().await
        };
        let request = Request::get(format!("http://{address}?q")).body(Empty::<Bytes>::new()).unwrap();
        tokio::select! { outcome = client.send(request) => outcome, never = server => never }
    }

    #[tokio::test]
    async fn a_response_is_whole_and_within_the_limits_or_it_is_an_error() {
        let client = || Client::new(None).max_body(4);
        let ok = |rest: &str| format!("HTTP/1.1 200 OK\r\n{rest}");
        for rest in ["content-length: 4\r\n\r\nbody", "\r\nbody"] {
            assert_eq!(get(client(), &ok(rest), true).await.unwrap().body(), "body");
        }
        for rest in
            ["content-length: 5\r\n\r\n", "\r\nbody!", "transfer-encoding: chunked\r\n\r\n5\r\nbody!\r\n"]
        {
            assert!(matches!(get(client(), &ok(rest), false).await, Err(Error::TooLarge(4))), "{rest}");
        }
        let half = ok("content-length: 4\r\n\r\nbo");
        assert!(matches!(get(client(), &half, true).await, Err(Error::Http(_))));
        let hasty = client().timeout(Duration::from_millis(100));
        assert!(matches!(get(hasty, &half, false).await, Err(Error::TimedOut(_))));
    }

    #[test]
    fn a_url_gives_its_host_and_port_or_is_refused() {
        let origin = |url: &str| {
            Origin::of(&url.parse().unwrap()).map(|origin| format!("{} {}", origin.host, origin.port)).ok()
        };
        assert_eq!(origin("HTTPS://[::1]/crl").unwrap(), "::1 443");
        assert_eq!(origin("http://ca.example:81").unwrap(), "ca.example 81");
        for bad in ["ftp://ca.example/", "/crl", "http://me:secret@ca.example/", "http://ca.example:65536/"] {
            assert_eq!(origin(bad), None, "{bad}");
        }
    }
}
