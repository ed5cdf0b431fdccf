//! Gives the engine its clock, answers its requests and meets its deadlines, for both streams and the C ABI.

mod erasure;
pub(crate) mod stream;

use std::pin::{Pin, pin};
use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Context, Poll, Wake, Waker, ready};
use std::thread::{self, Thread};
use std::time::SystemTime;

use kemward_tls::{Answer, Connection, Error, Event, Request};

pub(crate) type PendingAnswer = Pin<Box<dyn Future<Output = Result<Answer, Error>> + Send>>;

/// A connection whose caller only moves bytes. Methods append what must be sent to `out`.
pub struct Driver {
    /// The engine, for calls that need neither a clock nor an answer.
    pub connection: Connection,
    /// The request under way, which outlives a cancelled call. The mutex only keeps the driver `Sync`.
    pending: Mutex<Option<PendingAnswer>>,
}

impl Driver {
    /// Takes over a connection whose handshake is not complete.
    pub fn new(connection: Connection) -> Self {
        Self { connection, pending: Mutex::default() }
    }

    /// As [`Connection::receive`]. A key that waits for tickets is erased at its deadline with no further call.
    pub fn receive(&mut self, input: &mut [u8], out: &mut Vec<u8>) -> Result<(usize, Event), Error> {
        let (consumed, event) = self.connection.receive(input, SystemTime::now(), out)?;
        if let Event::Established = event
            && let Some((deadline, eraser)) = self.connection.eraser()
        {
            erasure::schedule(deadline, eraser);
        }
        Ok((consumed, event))
    }

    /// Performs a request on this thread, and gives the engine the answer.
    pub fn perform(&mut self, request: Request, out: &mut Vec<u8>) -> Result<(), Error> {
        self.connection.answer(block_on(request.perform()), SystemTime::now(), out)
    }

    fn pending(&mut self) -> &mut Option<PendingAnswer> {
        self.pending.get_mut().unwrap_or_else(PoisonError::into_inner)
    }

    /// Gives the engine the answer to the request under way, if there is one. Without a waker, this blocks.
    fn poll_answer(&mut self, waker: Option<&Waker>, out: &mut Vec<u8>) -> Poll<Result<(), Error>> {
        let answer = match (self.pending(), waker) {
            (None, _) => return Poll::Ready(Ok(())),
            (Some(pending), None) => block_on(pending),
            (Some(pending), Some(waker)) => ready!(pending.as_mut().poll(&mut Context::from_waker(waker))),
        };
        *self.pending() = None;
        Poll::Ready(self.connection.answer(answer?, SystemTime::now(), out))
    }

    /// Tells the engine the time, and starts any request that this makes due.
    fn expire(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        if let Some(request) = self.connection.maintain(SystemTime::now(), out)? {
            *self.pending() = Some(in_place(request));
        }
        Ok(())
    }

    /// Does all that is due on an established connection, as far as it can without waiting for `waker`.
    fn maintain(&mut self, waker: Option<&Waker>, out: &mut Vec<u8>) -> Result<(), Error> {
        self.expire(out)?;
        while self.pending().is_some() && self.poll_answer(waker, out)?.is_ready() {
            self.expire(out)?;
        }
        Ok(())
    }
}

/// Performs a request on whichever thread waits for its answer.
pub(crate) fn in_place(request: Request) -> PendingAnswer {
    Box::pin(async { Ok(request.perform().await) })
}

fn block_on<F: Future>(future: F) -> F::Output {
    struct Unpark(Thread);

    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }

    // Most requests are ready at once, and then no waker is allocated.
    let (mut future, mut waker) = (pin!(future), None);
    loop {
        match future.as_mut().poll(&mut Context::from_waker(waker.as_ref().unwrap_or(Waker::noop()))) {
            Poll::Ready(output) => return output,
            Poll::Pending if waker.is_none() => waker = Some(Arc::new(Unpark(thread::current())).into()),
            Poll::Pending => thread::park(),
        }
    }
}
