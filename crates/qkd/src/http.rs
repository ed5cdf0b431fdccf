//! HTTP/1.1 framing (RFC 9112) for the client and the simulator.
//!
//! A general HTTP client would leave keys in its buffers, and may send a request again by itself.

use std::io::{self, ErrorKind};

use httparse::{EMPTY_HEADER, Header, Status};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use zeroize::Zeroizing;

const MAX_HEADERS: usize = 64;
const MAX_HEAD: usize = 16 << 10;
/// Of a whole message, with its framing.
const MAX_MESSAGE: usize = 2 << 20;
const READ_SIZE: usize = 4096;

pub(crate) type Bytes = Zeroizing<Vec<u8>>;

pub(crate) struct Response {
    pub status: u16,
    pub body: Bytes,
    pub keeps_alive: bool,
}

pub(crate) struct Request {
    pub method: String,
    pub target: String,
    pub body: Bytes,
    pub keeps_alive: bool,
}

enum Framing {
    Length(usize),
    Chunked,
    Unstated,
}

fn malformed(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, what)
}

fn values<'a>(headers: &'a [Header<'a>], name: &'a str) -> impl Iterator<Item = &'a [u8]> {
    (headers.iter().filter(move |header| header.name.eq_ignore_ascii_case(name)))
        .flat_map(|header| header.value.split(|&byte| byte == b',').map(<[u8]>::trim_ascii))
}

fn has(headers: &[Header<'_>], name: &str, token: &str) -> bool {
    values(headers, name).any(|value| value.eq_ignore_ascii_case(token.as_bytes()))
}

fn framing(headers: &[Header<'_>]) -> io::Result<Framing> {
    if has(headers, "transfer-encoding", "chunked") {
        return Ok(Framing::Chunked);
    }
    let mut lengths = values(headers, "content-length");
    let Some(first) = lengths.next() else { return Ok(Framing::Unstated) };
    match str::from_utf8(first).ok().and_then(|digits| digits.parse().ok()) {
        Some(length) if lengths.all(|other| other == first) => Ok(Framing::Length(length)),
        _ => Err(malformed("the Content-Length is malformed")),
    }
}

fn keeps_alive(version: Option<u8>, headers: &[Header<'_>]) -> bool {
    version == Some(1) && !has(headers, "connection", "close")
}

/// Grows a buffer without leaving a copy behind.
pub(crate) fn make_room(buffer: &mut Bytes, more: usize) {
    if buffer.capacity() - buffer.len() < more {
        let mut larger = Vec::with_capacity(2 * buffer.len() + more);
        larger.extend_from_slice(buffer);
        *buffer = Zeroizing::new(larger);
    }
}

pub(crate) async fn send(stream: &mut (impl AsyncWrite + Unpin), head: &str, body: &[u8]) -> io::Result<()> {
    stream.write_all(&Zeroizing::new([head.as_bytes(), body].concat())).await?;
    stream.flush().await
}

/// Reads one message. If more follows it unasked, the connection is not kept alive.
pub(crate) struct Reader<'a, S> {
    stream: &'a mut S,
    buffer: Bytes,
    position: usize,
}

impl<'a, S: AsyncRead + AsyncWrite + Unpin> Reader<'a, S> {
    pub fn new(stream: &'a mut S) -> Self {
        Self { stream, buffer: Bytes::default(), position: 0 }
    }

    pub async fn response(mut self) -> io::Result<Response> {
        loop {
            let (status, framing, keeps_alive) = self
                .head(|bytes| {
                    let mut headers = [EMPTY_HEADER; MAX_HEADERS];
                    let mut head = httparse::Response::new(&mut headers);
                    let parsed = head.parse(bytes).map_err(|_| malformed("the reply is not HTTP"))?;
                    let Status::Complete(length) = parsed else { return Ok(None) };
                    let keeps_alive = keeps_alive(head.version, head.headers);
                    Ok(Some((length, (head.code.unwrap_or_default(), framing(head.headers)?, keeps_alive))))
                })
                .await?;
            let body = match framing {
                _ if status < 200 => continue,
                _ if matches!(status, 204 | 304) => Bytes::default(),
                Framing::Length(length) => self.take(length).await?.to_vec().into(),
                Framing::Chunked => self.chunks().await?,
                Framing::Unstated => {
                    return Ok(Response { status, body: self.rest().await?, keeps_alive: false });
                }
            };
            return Ok(Response { status, body, keeps_alive: keeps_alive && self.is_drained() });
        }
    }

    pub async fn request(mut self) -> io::Result<Request> {
        let (mut request, framing, waits) = self
            .head(|bytes| {
                let mut headers = [EMPTY_HEADER; MAX_HEADERS];
                let mut head = httparse::Request::new(&mut headers);
                let parsed = head.parse(bytes).map_err(|_| malformed("the request is not HTTP"))?;
                let Status::Complete(length) = parsed else { return Ok(None) };
                let request = Request {
                    method: head.method.unwrap_or_default().into(),
                    target: head.path.unwrap_or_default().into(),
                    body: Bytes::default(),
                    keeps_alive: keeps_alive(head.version, head.headers),
                };
                let waits = has(head.headers, "expect", "100-continue");
                Ok(Some((length, (request, framing(head.headers)?, waits))))
            })
            .await?;
        if waits {
            send(self.stream, "HTTP/1.1 100 Continue\r\n\r\n", b"").await?;
        }
        match framing {
            Framing::Length(length) => request.body = self.take(length).await?.to_vec().into(),
            Framing::Chunked => request.body = self.chunks().await?,
            Framing::Unstated => {}
        }
        request.keeps_alive &= self.is_drained();
        Ok(request)
    }

    /// Reads until `parse` gives the length of a complete head, and what it says.
    async fn head<T>(&mut self, parse: impl Fn(&[u8]) -> io::Result<Option<(usize, T)>>) -> io::Result<T> {
        loop {
            let unread = &self.buffer[self.position..];
            if let Some((length, head)) = parse(unread)? {
                self.position += length;
                return Ok(head);
            }
            if unread.len() > MAX_HEAD {
                return Err(malformed("the header is longer than 16 KiB"));
            }
            self.fill().await?;
        }
    }

    async fn chunks(&mut self) -> io::Result<Bytes> {
        let bad_chunk = || malformed("a chunk is malformed");
        let mut body = Bytes::default();
        loop {
            let size = self
                .head(|bytes| match httparse::parse_chunk_size(bytes).map_err(|_| bad_chunk())? {
                    Status::Complete(found) => Ok(Some(found)),
                    Status::Partial => Ok(None),
                })
                .await?;
            if size == 0 {
                break;
            }
            let chunk = self.take(usize::try_from(size).unwrap_or(usize::MAX)).await?;
            make_room(&mut body, chunk.len());
            body.extend_from_slice(chunk);
            if self.take(2).await? != b"\r\n" {
                return Err(bad_chunk());
            }
        }
        let trailer = |bytes: &[u8]| match httparse::parse_headers(bytes, &mut [EMPTY_HEADER; MAX_HEADERS]) {
            Ok(Status::Complete((length, _))) => Ok(Some((length, ()))),
            Ok(Status::Partial) => Ok(None),
            Err(_) => Err(bad_chunk()),
        };
        self.head(trailer).await?;
        Ok(body)
    }

    /// Many servers close without close_notify. JSON that was cut short does not parse.
    async fn rest(&mut self) -> io::Result<Bytes> {
        loop {
            match self.fill().await {
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => {
                    return Ok(self.buffer[self.position..].to_vec().into());
                }
                other => other?,
            }
        }
    }

    async fn take(&mut self, length: usize) -> io::Result<&[u8]> {
        check_size(length)?;
        while self.buffer.len() - self.position < length {
            self.fill().await?;
        }
        self.position += length;
        Ok(&self.buffer[self.position - length..self.position])
    }

    async fn fill(&mut self) -> io::Result<()> {
        make_room(&mut self.buffer, READ_SIZE);
        match self.stream.read_buf(&mut *self.buffer).await? {
            0 => Err(ErrorKind::UnexpectedEof.into()),
            _ => check_size(self.buffer.len()),
        }
    }

    fn is_drained(&self) -> bool {
        self.position == self.buffer.len()
    }
}

fn check_size(size: usize) -> io::Result<()> {
    if size > MAX_MESSAGE { Err(malformed("the message is longer than 2 MiB")) } else { Ok(()) }
}
