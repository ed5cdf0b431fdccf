//! The two engines behind one interface.
//!
//! Each copies bytes once from the wire and once to it, in place of the copies that a socket makes.

use std::hint::black_box;
use std::io::{BufRead, ErrorKind, Write};
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use kemward_tls::{ClientConfig, Connection, Event, MAX_RECORD_LEN, ServerConfig};

use crate::Result;
use crate::setup::NAME;

pub trait Endpoint {
    /// Takes all that is on the wire, and returns how many bytes of application data it held.
    fn receive(&mut self, wire: &[u8]) -> Result<usize>;

    fn send(&mut self, data: &[u8]) -> Result;

    /// Moves what is waiting for the peer onto the wire.
    fn flush(&mut self, wire: &mut Vec<u8>) -> Result;
}

pub struct Kemward {
    pub connection: Connection,
    input: Vec<u8>,
    output: Vec<u8>,
}

impl Kemward {
    pub fn client(config: &ClientConfig) -> Result<Self> {
        let mut output = Vec::new();
        let now = SystemTime::now();
        let connection = Connection::client(config, NAME.try_into()?, now, &mut output)?;
        let mut client = Self { connection, input: Vec::new(), output };
        // The hello may wait for a request about a remembered chain.
        client.process_input(now)?;
        Ok(client)
    }

    pub fn client_with_early_data(config: &ClientConfig, data: &[u8]) -> Result<Self> {
        let (mut output, now) = (Vec::new(), SystemTime::now());
        let connection =
            Connection::client_with_early_data(config, NAME.try_into()?, data, now, &mut output)?;
        Ok(Self { connection, input: Vec::new(), output })
    }

    pub fn server(config: &ServerConfig) -> Self {
        Self { connection: Connection::server(config), input: Vec::new(), output: Vec::new() }
    }

    fn process_input(&mut self, now: SystemTime) -> Result<usize> {
        let (mut start, mut received) = (0, 0);
        loop {
            let input = &mut self.input[start..];
            let (consumed, event) = self.connection.receive(input, now, &mut self.output)?;
            start += consumed;
            match event {
                Event::NeedInput => break,
                Event::Data(range) | Event::EarlyData(range) => received += black_box(&input[range]).len(),
                Event::Request(request) => {
                    match pin!(request.perform()).poll(&mut Context::from_waker(Waker::noop())) {
                        Poll::Ready(answer) => self.connection.answer(answer, now, &mut self.output)?,
                        Poll::Pending => return Err("a request waited, with nothing to wait for".into()),
                    }
                }
                _ => {}
            }
        }
        self.input.drain(..start);
        Ok(received)
    }
}

impl Endpoint for Kemward {
    fn receive(&mut self, mut wire: &[u8]) -> Result<usize> {
        let (now, mut received) = (SystemTime::now(), 0);
        while !wire.is_empty() {
            let read;
            (read, wire) = wire.split_at(wire.len().min(MAX_RECORD_LEN - self.input.len()));
            self.input.extend_from_slice(read);
            received += self.process_input(now)?;
        }
        Ok(received)
    }

    fn send(&mut self, data: &[u8]) -> Result {
        Ok(self.connection.send(data, &mut self.output)?)
    }

    fn flush(&mut self, wire: &mut Vec<u8>) -> Result {
        wire.append(&mut self.output);
        Ok(())
    }
}

impl Endpoint for rustls::Connection {
    fn receive(&mut self, mut wire: &[u8]) -> Result<usize> {
        let mut received = 0;
        while !wire.is_empty() {
            self.read_tls(&mut wire)?;
            self.process_new_packets()?;
            // Borrowing the plaintext spares rustls the copy that `read` makes.
            let mut reader = self.reader();
            loop {
                let length = match reader.fill_buf() {
                    Ok([]) => return Ok(received),
                    Ok(data) => black_box(data).len(),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => break,
                    Err(error) => return Err(error.into()),
                };
                reader.consume(length);
                received += length;
            }
        }
        Ok(received)
    }

    fn send(&mut self, data: &[u8]) -> Result {
        Ok(self.writer().write_all(data)?)
    }

    fn flush(&mut self, wire: &mut Vec<u8>) -> Result {
        while self.wants_write() {
            self.write_tls(wire)?;
        }
        Ok(())
    }
}
