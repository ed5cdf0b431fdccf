//! TLS over a Tokio `AsyncRead + AsyncWrite` transport.

mod early;
mod implicit;

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::task::{Context, Poll, Waker, ready};

use kemward_tls::{Answer, ClientConfig, EarlyData, Request, ServerConfig};
use tokio::io::{AsyncBufRead, AsyncRead, AsyncWrite, AsyncWriteExt, ReadBuf};
use tokio::runtime::Handle;
use tokio::task::JoinHandle;

pub use self::early::EarlyStream;
pub use self::implicit::ImplicitStream;
use crate::driver::{Driver, Half, Job, Transport, Until, shared_methods};

/// Runs a client's handshake. The server must hold a certificate for `name`, a DNS name or IP address.
pub async fn connect<T>(config: &ClientConfig, name: &str, transport: T) -> io::Result<TlsStream<T>>
where
    T: AsyncRead + AsyncWrite + Unpin,
{
    connect_with_early_data(config, name, &[], transport).await
}

/// As [`connect`], and sends `data`, at most [`MAX_WRITE`](crate::MAX_WRITE) bytes, as 0-RTT data if a ticket allows.
///
/// What the server does not take that way is sent once after the handshake, and the report's `early_data`
/// says which happened. If the server rejects it and chooses another ALPN protocol, the call fails instead.
/// A replay can make the server see `data` twice, so it must be safe to repeat.
pub async fn connect_with_early_data<T>(
    config: &ClientConfig,
    name: &str,
    data: &[u8],
    transport: T,
) -> io::Result<TlsStream<T>>
where
    T: AsyncRead + AsyncWrite + Unpin,
{
    let mut stream = match connect_implicit(config, name, data, transport).await? {
        Connected::Implicit(stream) => stream.confirm().await?,
        Connected::Established(stream) => stream,
    };
    stream.flush().await?;
    Ok(stream)
}

/// As [`connect_with_early_data`], but returns as soon as the client may write. `data` may be empty.
///
/// Under KEMTLS, for a configuration with `write_before_confirmation`, that is a round trip before the
/// server is confirmed.
pub async fn connect_implicit<T>(
    config: &ClientConfig,
    name: &str,
    data: &[u8],
    transport: T,
) -> io::Result<Connected<T>>
where
    T: AsyncRead + AsyncWrite + Unpin,
{
    let mut stream = TlsStream { driver: Driver::client(config, name, data)?, transport };
    stream.handshake(Until::Writable).await?;
    let TlsStream { driver, transport } = &mut stream;
    let rest = poll_fn(|cx| Poll::Ready(driver.send_remainder(&mut Polled(transport, cx), data))).await?;
    stream.write_all(rest).await?;
    if !stream.driver.is_complete() {
        return Ok(Connected::Implicit(ImplicitStream::new(stream)));
    }
    stream.flush().await?;
    Ok(Connected::Established(stream))
}

/// How far [`connect_implicit`] got.
#[derive(Debug)]
pub enum Connected<T> {
    /// The server is implicitly authenticated, and its Finished is still to come.
    Implicit(ImplicitStream<T>),
    /// The server is confirmed, and the handshake is complete.
    Established(TlsStream<T>),
}

/// Runs a server's handshake. Session tickets go out with the first write, flush or close.
///
/// Early data is held until the client's Finished has verified, and is then read as ordinary data.
pub async fn accept<T>(config: &ServerConfig, transport: T) -> io::Result<TlsStream<T>>
where
    T: AsyncRead + AsyncWrite + Unpin,
{
    let mut stream = TlsStream { driver: Driver::server(config), transport };
    stream.handshake(Until::Complete).await?;
    stream.driver.promote_early_data();
    Ok(stream)
}

/// As [`accept`], but returns as soon as early data is accepted, before the client's Finished.
pub async fn accept_early<T>(config: &ServerConfig, transport: T) -> io::Result<Accepted<T>>
where
    T: AsyncRead + AsyncWrite + Unpin,
{
    let mut stream = TlsStream { driver: Driver::server(config), transport };
    stream.handshake(Until::Writable).await?;
    Ok(match stream.protection().early_data {
        EarlyData::Accepted => Accepted::Early(EarlyStream::new(stream)),
        _ => Accepted::Established(stream),
    })
}

/// How far [`accept_early`] got.
#[derive(Debug)]
pub enum Accepted<T> {
    /// Early data was accepted, and the client's Finished may still be on its way.
    Early(EarlyStream<T>),
    /// No early data was offered, or it was rejected. The handshake is complete.
    Established(TlsStream<T>),
}

/// An established connection.
///
/// `shutdown` sends `close_notify` and then shuts down the transport's writing half; reading goes on. To
/// the peer, a stream that is just dropped looks cut short. A write may leave bytes buffered, which the
/// next read, write or flush sends.
pub struct TlsStream<T> {
    driver: Driver,
    transport: T,
}

shared_methods!();

impl<T: AsyncRead + AsyncWrite + Unpin> TlsStream<T> {
    /// Sends `close_notify` as `shutdown` does, but leaves the transport alone. It is safe to cancel and repeat.
    pub async fn close(&mut self) -> io::Result<()> {
        poll_fn(|cx| self.drive(Half::Write, cx, |driver, transport| driver.close(transport))).await
    }

    /// On a flushed stream, gives how much the next write takes at once. Only a one-time pad makes this wait.
    pub fn poll_room(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<usize>> {
        self.drive(Half::Write, cx, |driver, transport| driver.room(transport))
    }

    fn drive<'a, R>(
        &'a mut self,
        half: Half,
        cx: &mut Context<'_>,
        step: impl FnOnce(&'a mut Driver, &mut Polled<'_, '_, T>) -> R,
    ) -> R {
        match self.driver.shared_waker(half, cx.waker()) {
            Some(waker) => {
                step(&mut self.driver, &mut Polled(&mut self.transport, &mut Context::from_waker(&waker)))
            }
            None => step(&mut self.driver, &mut Polled(&mut self.transport, cx)),
        }
    }

    /// Moves to fresh traffic keys. The stream also does so by itself before a key wears out.
    pub async fn update_keys(&mut self) -> io::Result<()> {
        self.flush().await?;
        self.driver.update_keys()?;
        self.flush().await
    }

    async fn handshake(&mut self, goal: Until) -> io::Result<()> {
        while let Some(request) =
            poll_fn(|cx| self.driver.handshake(&mut Polled(&mut self.transport, cx), goal)).await?
        {
            // Boxed, or the task would keep room for it through all of the connection's life.
            self.driver.answer(Box::pin(perform(request)).await?);
        }
        Ok(())
    }
}

async fn perform(request: Request) -> io::Result<Answer> {
    /// Takes the job off the queue if its handshake is given up.
    struct Job(JoinHandle<Answer>);

    impl Drop for Job {
        fn drop(&mut self) {
            self.0.abort();
        }
    }

    if request.is_slow()
        && let Ok(runtime) = Handle::try_current()
    {
        let mut job = Job(runtime.spawn_blocking(|| Handle::current().block_on(request.perform())));
        return (&mut job.0).await.map_err(io::Error::other);
    }
    Ok(request.perform().await)
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncRead for TlsStream<T> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        self.get_mut().drive(Half::Read, cx, |driver, transport| {
            driver.read(transport, buffer.remaining(), |_, data| buffer.put_slice(data)).map_ok(drop)
        })
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncBufRead for TlsStream<T> {
    fn poll_fill_buf(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<&[u8]>> {
        self.get_mut().drive(Half::Read, cx, |driver, transport| driver.fill(transport))
    }

    fn consume(mut self: Pin<&mut Self>, amount: usize) {
        self.driver.consume(amount);
    }
}

impl<T: AsyncRead + AsyncWrite + Unpin> AsyncWrite for TlsStream<T> {
    fn poll_write(self: Pin<&mut Self>, cx: &mut Context<'_>, data: &[u8]) -> Poll<io::Result<usize>> {
        self.get_mut().drive(Half::Write, cx, |driver, transport| driver.write(transport, data))
    }

    fn poll_flush(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        self.get_mut().drive(Half::Write, cx, |driver, transport| driver.flush(transport))
    }

    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let stream = self.get_mut();
        ready!(stream.drive(Half::Write, cx, |driver, transport| driver.close(transport)))?;
        match ready!(Pin::new(&mut stream.transport).poll_shutdown(cx)) {
            // The peer may hang up as soon as it has read close_notify.
            Err(error) if error.kind() == ErrorKind::NotConnected => Poll::Ready(Ok(())),
            result => Poll::Ready(result),
        }
    }
}

struct Polled<'a, 'b, T>(&'a mut T, &'a mut Context<'b>);

impl<T: AsyncRead + AsyncWrite + Unpin> Transport for Polled<'_, '_, T> {
    fn read(&mut self, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        let mut buffer = ReadBuf::new(buffer);
        Pin::new(&mut *self.0).poll_read(self.1, &mut buffer).map_ok(|()| buffer.filled().len())
    }

    fn write(&mut self, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut *self.0).poll_write(self.1, bytes)
    }

    fn flush(&mut self) -> Poll<io::Result<()>> {
        Pin::new(&mut *self.0).poll_flush(self.1)
    }

    fn wait(&mut self, job: &mut Job) -> Poll<Answer> {
        job.as_mut().poll(self.1)
    }

    fn waker(&self) -> Option<&Waker> {
        Some(self.1.waker())
    }
}
