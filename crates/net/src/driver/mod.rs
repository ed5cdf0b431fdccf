//! Moves bytes between the engine and a transport. Both kinds of stream are thin fronts for this.

mod keying;
mod tasks;

use std::io::{self, ErrorKind};
use std::mem;
use std::sync::Arc;
use std::task::{Poll, Wake, Waker, ready};
use std::time::SystemTime;

use kemward_tls::{
    Answer, ClientConfig, Connection, EarlyData, Error, Event, Protection, Request, ServerConfig, ServerName,
};

pub(crate) use self::keying::Job;
use self::keying::Keying;
pub(crate) use self::tasks::Half;
use self::tasks::Tasks;
use crate::buffer::{Input, Output};
use crate::error;

/// The most that one write accepts. On a new or flushed stream, a write accepts that much without waiting.
pub const MAX_WRITE: usize = 128 * 1024;

/// Room for a write and the longest handshake message. Only replies to a peer that never reads pile up further.
const MAX_OUTPUT: usize = 4 * MAX_WRITE;

/// A blocking transport is `Pending` where it would say `WouldBlock`.
pub(crate) trait Transport {
    fn read(&mut self, buffer: &mut [u8]) -> Poll<io::Result<usize>>;
    fn write(&mut self, bytes: &[u8]) -> Poll<io::Result<usize>>;
    fn flush(&mut self) -> Poll<io::Result<()>>;
    /// Waits for a job in the way that it waits for the peer.
    fn wait(&mut self, job: &mut Job) -> Poll<Answer>;
    /// Who is woken after `Pending`.
    fn waker(&self) -> Option<&Waker>;
}

/// Why nothing more will be read. The reader learns it after the last authenticated byte.
enum End {
    Closed,
    Truncated,
    Failed(Box<Error>),
}

/// How far [`Driver::handshake`] goes. Each goal is also reached when the handshake is complete.
#[derive(Clone, Copy)]
pub(crate) enum Until {
    /// A server has accepted early data, or a client has authenticated the server implicitly.
    Writable,
    EarlyDataReadable,
    Complete,
}

pub(crate) struct Driver {
    connection: Connection,
    input: Input,
    output: Output,
    /// 0-RTT data that has not been read. The engine holds it to the ticket's limit.
    early: Vec<u8>,
    end: Option<End>,
    keying: Option<Box<Keying>>,
    is_client: bool,
    is_complete: bool,
    has_written: bool,
    /// The transport may be holding bytes back.
    needs_flush: bool,
    /// Made once either half may take the other's wake-up: under QKD, or when a write has had to wait.
    tasks: Option<Arc<Tasks>>,
    sent_close: bool,
}

impl Driver {
    pub(crate) fn client(config: &ClientConfig, name: &str, early: &[u8]) -> io::Result<Self> {
        if early.len() > MAX_WRITE {
            return Err(io::Error::new(ErrorKind::InvalidInput, "early data is limited to 128 KiB"));
        }
        let name = ServerName::try_from(name.to_owned()).map_err(|_| {
            io::Error::new(ErrorKind::InvalidInput, format!("{name:?} is not a DNS name or IP address"))
        })?;
        let mut output = Output::default();
        let connection = output.append(|out| match early {
            [] => Connection::client(config, name, SystemTime::now(), out),
            _ => Connection::client_with_early_data(config, name, early, SystemTime::now(), out),
        });
        Ok(Self { is_client: true, ..Self::new(connection.map_err(error::from_engine)?, output) })
    }

    pub(crate) fn server(config: &ServerConfig) -> Self {
        Self::new(Connection::server(config), Output::default())
    }

    fn new(connection: Connection, output: Output) -> Self {
        let input = Input::default();
        Self {
            connection,
            input,
            output,
            early: Vec::new(),
            end: None,
            keying: None,
            is_client: false,
            is_complete: false,
            has_written: false,
            needs_flush: false,
            tasks: None,
            sent_close: false,
        }
    }

    pub(crate) fn connection(&self) -> &Connection {
        &self.connection
    }

    pub(crate) fn peer(&self) -> kemward_tls::Peer {
        self.connection.peer().expect("a stream is made only once policy has passed")
    }

    pub(crate) fn forget_peer_certificates(&mut self) {
        self.connection.forget_peer_certificates();
    }

    pub(crate) fn protection(&self) -> &Protection {
        self.connection.protection().expect("a stream is made only once policy has passed")
    }

    /// Runs the handshake to `goal`, or to a request whose result must go to [`Self::answer`].
    pub(crate) fn handshake(
        &mut self,
        transport: &mut impl Transport,
        goal: Until,
    ) -> Poll<io::Result<Option<Request>>> {
        self.advance(transport, goal).map_err(|error| match self.connection.rests_on_remembered_key() {
            true => error::with_remembered_key(error),
            false => error,
        })
    }

    fn advance(&mut self, transport: &mut impl Transport, goal: Until) -> Poll<io::Result<Option<Request>>> {
        while !self.is_complete {
            match &self.end {
                None => {}
                Some(End::Closed | End::Truncated) => return Poll::Ready(Err(error::closed_in_handshake())),
                Some(End::Failed(cause)) => {
                    let cause = Error::clone(cause);
                    // The cause matters more than whether its alert got through.
                    let _ = ready!(self.send(transport));
                    return Poll::Ready(Err(error::from_engine(cause)));
                }
            }
            match self.next_event() {
                Some(Event::Request(request)) => return Poll::Ready(Ok(Some(request))),
                Some(Event::Established) => self.begin_data(transport),
                // Writing only here puts a whole flight into one call. Reading goes on while a write
                // waits, since the peer may be writing too.
                Some(Event::NeedInput) => {
                    match self.send(transport) {
                        // A server that turned the client down has said why, and that is still to be read.
                        Poll::Ready(Err(_)) if self.is_client && self.has_written => {}
                        sent => drop(sent?),
                    }
                    match goal {
                        Until::Writable if self.may_write_unconfirmed() => break,
                        Until::EarlyDataReadable if !self.early.is_empty() => break,
                        _ => ready!(self.receive(transport))?,
                    }
                }
                _ => {}
            }
        }
        Poll::Ready(Ok(None))
    }

    fn begin_data(&mut self, transport: &mut impl Transport) {
        if self.connection.qkd_status().is_some() {
            self.keying = Some(Box::default());
            self.tasks.get_or_insert_default();
        }
        let can_wait = match self.is_client {
            // Its Finished shares a write with its first data, unless that may need a pad first.
            true => self.keying.is_none(),
            // Tickets alone wait for the first write. If they reached a client that only writes and closes,
            // its kernel would reset the connection and drop its unsent data.
            false => self.output.unsent().len() <= self.connection.tickets_len(),
        };
        if can_wait && !self.has_written {
            self.output.defer()
        } else {
            self.send_unasked(transport)
        }
        self.is_complete = true;
    }

    /// The waker to use in place of a task's own.
    pub(crate) fn shared_waker(&self, half: Half, own: &Waker) -> Option<Waker> {
        self.tasks.as_ref().map(|tasks| tasks.join(half, own))
    }

    pub(crate) fn is_complete(&self) -> bool {
        self.is_complete
    }

    /// Only a complete handshake says whether a client's rejected early data may be sent again.
    fn may_write_unconfirmed(&self) -> bool {
        self.connection.may_send() && !(self.is_client && self.protection().early_data == EarlyData::Rejected)
    }

    pub(crate) fn early_data(&self) -> &[u8] {
        &self.early
    }

    pub(crate) fn consume_early_data(&mut self, amount: usize) {
        self.early.drain(..amount.min(self.early.len()));
    }

    /// The client has proved that it is live, so its unread early data is as good as any other.
    pub(crate) fn promote_early_data(&mut self) {
        debug_assert!(self.is_complete);
        if !self.early.is_empty() {
            self.input.prepend(mem::take(&mut self.early));
        }
    }

    /// Starts to send the part of a client's `early` data that the server did not take, if it may be sent.
    ///
    /// Gives what has to wait for a one-time pad.
    pub(crate) fn send_remainder<'a>(
        &mut self,
        transport: &mut impl Transport,
        early: &'a [u8],
    ) -> io::Result<&'a [u8]> {
        let taken = match self.is_complete {
            true => self.connection.early_data_accepted().map_err(error::from_engine)?,
            false => 0,
        };
        let (now, later) = early[taken..].split_at(self.connection.send_room().min(early.len() - taken));
        if !now.is_empty() {
            self.output.append(|out| self.connection.send(now, out)).map_err(error::from_engine)?;
            self.has_written = true;
            self.send_unasked(transport);
        }
        Ok(later)
    }

    pub(crate) fn holds_tickets(&self) -> bool {
        self.output.is_deferring()
    }

    /// Resumes the handshake. [`Self::handshake`] reports a failure, once the alert is out.
    pub(crate) fn answer(&mut self, answer: Answer) {
        if let Err(cause) = self.output.append(|out| self.connection.answer(answer, SystemTime::now(), out)) {
            self.end = Some(End::Failed(cause.into()));
        }
    }

    /// Waits for plaintext, which is empty after `close_notify`.
    pub(crate) fn fill(&mut self, transport: &mut impl Transport) -> Poll<io::Result<&[u8]>> {
        ready!(self.wait_for_plaintext(transport))?;
        while self.decrypt_record() {}
        Poll::Ready(Ok(self.input.plaintext()))
    }

    pub(crate) fn consume(&mut self, amount: usize) {
        let was_crowded = self.input.is_crowded();
        self.input.consume(amount);
        // A writer that waits for the exchange can read on again.
        if was_crowded && !self.input.is_crowded() && self.keying.is_some() {
            self.wake_tasks();
        }
    }

    fn wake_tasks(&self) {
        self.tasks.iter().for_each(Wake::wake_by_ref);
    }

    /// Hands up to `room` bytes to `deliver`, a record at a time, and returns how many.
    pub(crate) fn read(
        &mut self,
        transport: &mut impl Transport,
        room: usize,
        mut deliver: impl FnMut(usize, &[u8]),
    ) -> Poll<io::Result<usize>> {
        if room > 0 {
            ready!(self.wait_for_plaintext(transport))?;
        }
        let mut delivered = 0;
        while delivered < room && (!self.input.plaintext().is_empty() || self.decrypt_record()) {
            let amount = self.input.plaintext().len().min(room - delivered);
            deliver(delivered, &self.input.plaintext()[..amount]);
            self.consume(amount);
            delivered += amount;
        }
        Poll::Ready(Ok(delivered))
    }

    /// Accepts data only when all earlier data has gone, which bounds what is held.
    pub(crate) fn write(&mut self, transport: &mut impl Transport, data: &[u8]) -> Poll<io::Result<usize>> {
        if self.sent_close {
            return Poll::Ready(Err(io::Error::new(
                ErrorKind::BrokenPipe,
                "the stream is closed for writing",
            )));
        }
        ready!(self.send_for_writer(transport))?;
        self.has_written = true;
        let room = match self.connection.send_room() {
            0 => ready!(self.room(transport))?,
            room => room.min(MAX_WRITE),
        };
        let data = &data[..data.len().min(room)];
        self.output.append(|out| self.connection.send(data, out)).map_err(error::from_engine)?;
        let _ = self.send(transport)?;
        self.maintain(transport);
        Poll::Ready(Ok(data.len()))
    }

    pub(crate) fn flush(&mut self, transport: &mut impl Transport) -> Poll<io::Result<()>> {
        self.output.stop_deferring();
        self.maintain(transport);
        self.send_for_writer(transport)
    }

    /// Sends `close_notify`, once.
    pub(crate) fn close(&mut self, transport: &mut impl Transport) -> Poll<io::Result<()>> {
        if !self.sent_close {
            self.sent_close = true;
            self.output.append(|out| self.connection.close(out));
        }
        if self.keying.is_some() {
            ready!(self.exchange_until(transport, |connection| !connection.is_closing()))?;
        }
        self.flush(transport)
    }

    /// Queues a KeyUpdate for the next flush.
    pub(crate) fn update_keys(&mut self) -> io::Result<()> {
        self.output.append(|out| self.connection.update_keys(out)).map_err(error::from_engine)
    }

    fn wait_for_plaintext(&mut self, transport: &mut impl Transport) -> Poll<io::Result<()>> {
        loop {
            let has_plaintext = !self.input.plaintext().is_empty() || self.decrypt_record();
            self.maintain(transport);
            if has_plaintext {
                return Poll::Ready(Ok(()));
            }
            self.send_unasked(transport);
            match &self.end {
                None => ready!(self.receive(transport))?,
                Some(end) => {
                    self.input = Input::default();
                    return Poll::Ready(match end {
                        End::Closed => Ok(()),
                        End::Truncated => Err(error::truncated()),
                        End::Failed(cause) => Err(error::from_engine(Error::clone(cause))),
                    });
                }
            }
        }
    }

    /// Adds the next record's data to the plaintext, if it has arrived.
    fn decrypt_record(&mut self) -> bool {
        while self.end.is_none() && !self.input.records().is_empty() {
            match self.next_event() {
                Some(Event::Data(data)) if !data.is_empty() => return true,
                Some(Event::NeedInput) => break,
                _ => {}
            }
        }
        false
    }

    /// Gives `None` if the engine failed.
    fn next_event(&mut self) -> Option<Event> {
        let now = SystemTime::now();
        let received = self.output.append(|out| self.connection.receive(self.input.records(), now, out));
        let (taken, event) = received.map_err(|cause| self.end = Some(End::Failed(cause.into()))).ok()?;
        match &event {
            Event::Closed => self.end = Some(End::Closed),
            Event::EarlyData(data) => self.early.extend_from_slice(&self.input.records()[data.clone()]),
            _ => {}
        }
        self.input.advance(taken, if let Event::Data(data) = &event { data.clone() } else { 0..0 });
        Some(event)
    }

    fn receive(&mut self, transport: &mut impl Transport) -> Poll<io::Result<()>> {
        if self.output.len() > MAX_OUTPUT {
            return Poll::Ready(Err(io::Error::other("the peer asks for replies and reads none")));
        }
        let received = transport.read(self.input.space());
        match received {
            Poll::Ready(Ok(0)) => self.end = Some(End::Truncated),
            Poll::Ready(Ok(amount)) => self.input.filled(amount),
            Poll::Ready(Err(_)) | Poll::Pending => self.input.shrink(),
        }
        received.map_ok(drop)
    }

    fn send(&mut self, transport: &mut impl Transport) -> Poll<io::Result<()>> {
        while !self.output.unsent().is_empty() {
            match ready!(transport.write(self.output.unsent()))? {
                0 => return Poll::Ready(Err(ErrorKind::WriteZero.into())),
                sent => self.output.advance(sent),
            }
            self.needs_flush = true;
        }
        if self.needs_flush {
            ready!(transport.flush())?;
            self.needs_flush = false;
        }
        Poll::Ready(Ok(()))
    }

    fn send_for_writer(&mut self, transport: &mut impl Transport) -> Poll<io::Result<()>> {
        let sent = self.send(transport);
        // A read goes on sending if this call is given up, and must not take its wake-up if it is not.
        if let (Poll::Pending, None, Some(waker)) = (&sent, &self.tasks, transport.waker()) {
            self.tasks.insert(Arc::default()).join(Half::Write, waker);
        }
        sent
    }

    /// Sends what it can for a caller who is not writing. A peer that has stopped reading may still have
    /// data for us, so a failure is left for the next write to meet.
    fn send_unasked(&mut self, transport: &mut impl Transport) {
        let _ = self.send(transport);
    }
}

/// The methods that both kinds of stream have, given the fields `driver` and `transport`.
macro_rules! shared_methods {
    () => {
        impl<T> TlsStream<T> {
            /// What protects this connection.
            pub fn protection(&self) -> &crate::Protection {
                self.driver.protection()
            }

            /// The peer's validated chain, leaf first. It is empty after resumption, or if a client sent none.
            pub fn peer_certificates(&self) -> &[crate::CertificateDer<'static>] {
                self.driver.connection().peer_certificates()
            }

            /// Frees the [peer's chain](Self::peer_certificates), which can be most of an idle stream's memory.
            pub fn forget_peer_certificates(&mut self) {
                self.driver.forget_peer_certificates();
            }

            /// What later settings need to judge the peer by, also after resumption.
            pub fn peer(&self) -> crate::tls::Peer {
                self.driver.peer()
            }

            /// Fills `secret` with keying material that the peer can derive too (RFC 8446, section 7.5).
            pub fn export(&self, label: &[u8], context: &[u8], secret: &mut [u8]) -> std::io::Result<()> {
                self.driver.connection().export(label, context, secret).map_err(crate::error::from_engine)
            }

            /// Whether a server's tickets still wait for its first write, flush or close.
            pub fn holds_tickets(&self) -> bool {
                self.driver.holds_tickets()
            }

            /// Where QKD keying stands, if both sides use it.
            pub fn qkd_status(&self) -> Option<&crate::tls::qkd::Status> {
                self.driver.connection().qkd_status()
            }

            /// When to call [`Self::expire`]: to erase an HQRT key whose tickets never came, or for a QKD rekey.
            pub fn deadline(&self) -> Option<std::time::SystemTime> {
                self.driver.connection().deadline()
            }

            /// Starts what the [`Self::deadline`] was for. Every read does so too, and a read must follow under QKD.
            pub fn expire(&mut self) {
                self.driver.expire();
            }

            /// The transport.
            pub fn get_ref(&self) -> &T {
                &self.transport
            }

            /// The transport. Reading or writing it breaks the stream.
            pub fn get_mut(&mut self) -> &mut T {
                &mut self.transport
            }

            /// Gives up the transport, and drops whatever is buffered.
            pub fn into_inner(self) -> T {
                self.transport
            }
        }

        impl<T: std::fmt::Debug> std::fmt::Debug for TlsStream<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct("TlsStream")
                    .field("transport", &self.transport)
                    .field("protection", self.protection())
                    .finish_non_exhaustive()
            }
        }
    };
}
pub(crate) use shared_methods;
