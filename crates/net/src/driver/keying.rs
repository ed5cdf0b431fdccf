//! Keeps a QKD exchange going beside the data: the call to the key manager, and writers that wait for its result.

use std::io::{self, ErrorKind};
use std::pin::Pin;
use std::sync::{Mutex, PoisonError};
use std::task::{Poll, ready};
use std::time::SystemTime;

use kemward_tls::{Answer, Connection, Error};

use super::{Driver, End, Transport};
use crate::error;

pub(crate) type Job = Pin<Box<dyn Future<Output = Answer> + Send>>;

#[derive(Default)]
pub(super) struct Keying {
    /// The lock is never taken. It only keeps the stream `Sync`.
    job: Mutex<Option<Job>>,
    /// What a writer waits for.
    awaited: Option<fn(&Connection) -> bool>,
}

impl Keying {
    fn job(&mut self) -> &mut Option<Job> {
        self.job.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Driver {
    /// Shows the engine the time. A call to the key manager that this starts goes on at the next read or write.
    pub(crate) fn expire(&mut self) {
        match self.output.append(|out| self.connection.maintain(SystemTime::now(), out)) {
            Ok(None) => {}
            Ok(Some(request)) => {
                *self.keying.get_or_insert_default().job() = Some(Box::pin(request.perform()))
            }
            Err(cause) => self.end = Some(End::Failed(cause.into())),
        }
    }

    /// Does what is due.
    pub(super) fn maintain(&mut self, transport: &mut impl Transport) {
        if self.keying.is_none() && self.connection.deadline().is_none() {
            return;
        }
        self.expire();
        while let Some(slot) = self.keying.as_mut().map(|keying| keying.job())
            && let Some(Poll::Ready(answer)) = slot.as_mut().map(|job| transport.wait(job))
        {
            *slot = None;
            self.answer(answer);
            self.expire();
        }
        if let Some(keying) = &mut self.keying
            && keying.awaited.take_if(|is_done| is_done(&self.connection)).is_some()
        {
            self.wake_tasks();
        }
        self.send_unasked(transport);
    }

    /// Waits until a write would be taken at once, and says how much of one.
    pub(crate) fn room(&mut self, transport: &mut impl Transport) -> Poll<io::Result<usize>> {
        if self.keying.is_some() {
            ready!(self.exchange_until(transport, |connection| connection.send_room() > 0))?;
            ready!(self.send_for_writer(transport))?;
        }
        Poll::Ready(Ok(self.connection.send_room().min(super::MAX_WRITE)))
    }

    /// Reads for a writer whose progress depends on the peer's next message.
    pub(super) fn exchange_until(
        &mut self,
        transport: &mut impl Transport,
        is_done: fn(&Connection) -> bool,
    ) -> Poll<io::Result<()>> {
        loop {
            self.await_exchange(None);
            self.maintain(transport);
            if is_done(&self.connection) && self.end.is_none() {
                return Poll::Ready(Ok(()));
            }
            while self.decrypt_record() {}
            self.maintain(transport);
            match &self.end {
                Some(End::Failed(cause)) => return Poll::Ready(Err(error::from_engine(Error::clone(cause)))),
                _ if is_done(&self.connection) => return Poll::Ready(Ok(())),
                Some(_) => return Poll::Ready(Err(ErrorKind::BrokenPipe.into())),
                None => self.await_exchange(Some(is_done)),
            }
            // The message is behind data that the reader has yet to take.
            if self.input.is_crowded() {
                return Poll::Pending;
            }
            ready!(self.receive(transport))?;
        }
    }

    fn await_exchange(&mut self, awaited: Option<fn(&Connection) -> bool>) {
        self.keying.iter_mut().for_each(|keying| keying.awaited = awaited);
    }
}
