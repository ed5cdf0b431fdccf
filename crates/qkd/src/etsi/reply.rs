//! Reads a key manager's HTTP/1.1 reply (RFC 9112) into memory that is wiped.
//!
//! A general HTTP client would leave keys in its buffers, so httparse parses from ours.

use std::io::{self, ErrorKind};

use httparse::{EMPTY_HEADER, Header, Status};
use tokio::io::{AsyncRead, AsyncReadExt};
use zeroize::Zeroizing;

const MAX_HEADERS: usize = 64;
const MAX_HEAD: usize = 16 << 10;
/// The limit on a whole reply, including its framing.
const MAX_MESSAGE: usize = 2 << 20;
const READ_SIZE: usize = 4096;

type Bytes = Zeroizing<Vec<u8>>;

pub(crate) struct Response {
    pub status: u16,
    pub body: Bytes,
    pub keeps_alive: bool,
}

enum Framing {
    Length(usize),
    Chunked,
    UntilClose,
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
    let Some(first) = lengths.next() else { return Ok(Framing::UntilClose) };
    match str::from_utf8(first).ok().and_then(|digits| digits.parse().ok()) {
        Some(length) if lengths.all(|other| other == first) => Ok(Framing::Length(length)),
        _ => Err(malformed("the Content-Length is malformed")),
    }
}

/// Grows a buffer without leaving a copy behind.
fn make_room(buffer: &mut Bytes, more: usize) {
    if buffer.capacity() - buffer.len() < more {
        let mut larger = Vec::with_capacity(2 * buffer.len() + more);
        larger.extend_from_slice(buffer);
        *buffer = Zeroizing::new(larger);
    }
}

/// Reads one reply. If more bytes follow it, the connection is not kept alive.
pub async fn read(stream: &mut (impl AsyncRead + Unpin)) -> io::Result<Response> {
    let mut reader = Reader { stream, buffer: Bytes::default(), position: 0 };
    loop {
        let (status, framing, keeps_alive) = reader
            .head(|bytes| {
                let mut headers = [EMPTY_HEADER; MAX_HEADERS];
                let mut head = httparse::Response::new(&mut headers);
                let parsed = head.parse(bytes).map_err(|_| malformed("the reply is not HTTP"))?;
                let Status::Complete(length) = parsed else { return Ok(None) };
                let keeps_alive = head.version == Some(1) && !has(head.headers, "connection", "close");
                Ok(Some((length, (head.code.unwrap_or_default(), framing(head.headers)?, keeps_alive))))
            })
            .await?;
        let body = match framing {
            _ if status < 200 => continue,
            _ if matches!(status, 204 | 304) => Bytes::default(),
            Framing::Length(length) => reader.take(length).await?.to_vec().into(),
            Framing::Chunked => reader.chunks().await?,
            Framing::UntilClose => {
                return Ok(Response { status, body: reader.rest().await?, keeps_alive: false });
            }
        };
        return Ok(Response {
            status,
            body,
            keeps_alive: keeps_alive && reader.position == reader.buffer.len(),
        });
    }
}

struct Reader<S> {
    stream: S,
    buffer: Bytes,
    position: usize,
}

impl<S: AsyncRead + Unpin> Reader<S> {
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

    /// Reads to the end, which many servers mark with no close_notify. That is safe, since truncated JSON does not parse.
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
}

fn check_size(size: usize) -> io::Result<()> {
    if size > MAX_MESSAGE { Err(malformed("the message is longer than 2 MiB")) } else { Ok(()) }
}
