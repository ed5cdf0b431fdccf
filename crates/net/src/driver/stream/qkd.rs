//! Keeps a QKD exchange going beside the data: its deadlines, and writers that wait for its result.

use std::io::{self, ErrorKind};
use std::task::{Poll, ready};

use kemward_tls::{Connection, Error};

use super::{Driver, ReadEnd, Stream, Transport};
use crate::error;

impl Stream {
    /// Tells the engine the time. A call to the key manager that this starts goes on at the next read or write.
    pub(crate) fn expire(&mut self) {
        self.drive(Driver::expire);
    }

    /// Does what is due, and sets the timer for what will be.
    pub(super) fn maintain(&mut self, transport: &mut impl Transport) {
        if !self.uses_qkd && self.driver.connection.deadline().is_none() {
            return;
        }
        self.drive(|driver, out| driver.maintain(transport.waker(), out));
        // An HQRT key needs no wake-up, since another thread erases it.
        transport.wake_at(self.driver.connection.deadline().filter(|_| self.uses_qkd));
        if self.awaited.take_if(|is_done| is_done(&self.driver.connection)).is_some() {
            self.wake_tasks();
        }
        self.try_send(transport);
    }

    /// Reads for a writer whose progress depends on the peer's next message.
    pub(super) fn exchange_until(
        &mut self,
        transport: &mut impl Transport,
        is_done: fn(&Connection) -> bool,
    ) -> Poll<io::Result<()>> {
        loop {
            self.awaited = None;
            self.maintain(transport);
            if is_done(&self.driver.connection) && self.end.is_none() {
                return Poll::Ready(Ok(()));
            }
            while self.decrypt_record() {}
            self.maintain(transport);
            match &self.end {
                Some(ReadEnd::Failed(cause)) => {
                    return Poll::Ready(Err(error::from_engine(Error::clone(cause))));
                }
                _ if is_done(&self.driver.connection) => return Poll::Ready(Ok(())),
                Some(_) => return Poll::Ready(Err(ErrorKind::BrokenPipe.into())),
                None => self.awaited = Some(is_done),
            }
            // The message is behind data that the reader has yet to take.
            if self.input.is_full() {
                return Poll::Pending;
            }
            ready!(self.receive(transport))?;
        }
    }
}
