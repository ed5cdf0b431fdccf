//! TLS over a blocking `Read + Write` transport.

use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use kemward_tls::{ClientConfig, ServerConfig};

use crate::driver::{Driver, Transport, shared_methods};

/// Runs a client's handshake. The server must hold a certificate for `name`, a DNS name or IP address.
pub fn connect<T: Read + Write>(config: &ClientConfig, name: &str, transport: T) -> io::Result<TlsStream<T>> {
    let mut stream = handshake(Driver::client(config, name)?, transport)?;
    stream.flush()?;
    Ok(stream)
}

/// Runs a server's handshake. Session tickets go out with the first write, flush or close.
pub fn accept<T: Read + Write>(config: &ServerConfig, transport: T) -> io::Result<TlsStream<T>> {
    handshake(Driver::server(config), transport)
}

fn handshake<T: Read + Write>(mut driver: Driver, mut transport: T) -> io::Result<TlsStream<T>> {
    while let Some(request) = finished(driver.handshake(&mut Blocking(&mut transport)))? {
        driver.answer(block_on(request.perform()));
    }
    Ok(TlsStream { driver, transport })
}

/// An established connection.
///
/// Call [`close`](Self::close) when all is written: to the peer, a stream that is just dropped looks cut
/// short. A call that fails with [`ErrorKind::WouldBlock`], as at a socket's timeout, loses nothing and
/// may be repeated.
pub struct TlsStream<T> {
    driver: Driver,
    transport: T,
}

shared_methods!();

impl<T: Read + Write> TlsStream<T> {
    /// Sends `close_notify`, which ends this direction only. Reading goes on.
    pub fn close(&mut self) -> io::Result<()> {
        finished(self.driver.close(&mut Blocking(&mut self.transport)))
    }

    /// Moves to fresh traffic keys. The stream also does so by itself before a key wears out.
    pub fn update_keys(&mut self) -> io::Result<()> {
        self.flush()?;
        self.driver.update_keys()?;
        self.flush()
    }
}

impl<T: Read + Write> Read for TlsStream<T> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        finished(self.driver.read(&mut Blocking(&mut self.transport), buffer.len(), |at, data| {
            buffer[at..at + data.len()].copy_from_slice(data);
        }))
    }
}

impl<T: Read + Write> BufRead for TlsStream<T> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        finished(self.driver.fill(&mut Blocking(&mut self.transport)))
    }

    fn consume(&mut self, amount: usize) {
        self.driver.consume(amount);
    }
}

impl<T: Read + Write> Write for TlsStream<T> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        finished(self.driver.write(&mut Blocking(&mut self.transport), data))
    }

    fn flush(&mut self) -> io::Result<()> {
        finished(self.driver.flush(&mut Blocking(&mut self.transport)))
    }
}

struct Blocking<'a, T>(&'a mut T);

impl<T: Read + Write> Transport for Blocking<'_, T> {
    fn read(&mut self, buffer: &mut [u8]) -> Poll<io::Result<usize>> {
        attempt(|| self.0.read(buffer))
    }

    fn write(&mut self, bytes: &[u8]) -> Poll<io::Result<usize>> {
        attempt(|| self.0.write(bytes))
    }

    fn flush(&mut self) -> Poll<io::Result<()>> {
        attempt(|| self.0.flush())
    }
}

fn attempt<R>(mut call: impl FnMut() -> io::Result<R>) -> Poll<io::Result<R>> {
    loop {
        match call() {
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Poll::Pending,
            result => return Poll::Ready(result),
        }
    }
}

fn finished<R>(poll: Poll<io::Result<R>>) -> io::Result<R> {
    match poll {
        Poll::Ready(result) => result,
        Poll::Pending => Err(ErrorKind::WouldBlock.into()),
    }
}

fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut future = pin!(future);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(output) => return output,
            Poll::Pending => thread::park(),
        }
    }
}
