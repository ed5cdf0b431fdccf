//! Handshakes in memory, for their bytes and their cost with no network.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant, SystemTime};

use kemward_tls::{
    Builder, ClientConfig, ClientSide, Connection, Event, Protection, ServerConfig, ServerSide,
};

use crate::Result;
use crate::mode::{Flow, SERVER_NAME, Site};
use crate::workload::REQUEST_LEN;

/// Mutual KEMTLS has six flights.
const MAX_FLIGHTS: usize = 8;

pub struct Pair {
    client: ClientConfig,
    server: ServerConfig,
    sends_early_data: bool,
}

pub struct Handshake {
    pub report: Protection,
    /// The client's first, and then each side's in turn.
    pub flights: Vec<Vec<u8>>,
    /// The client's and the server's.
    pub times: [Duration; 2],
    pub client: Connection,
}

impl Pair {
    /// After one handshake, which leaves the ticket or the chain that a mode may need.
    pub fn warmed_up(site: &Site, client: Builder<ClientSide>, server: Builder<ServerSide>) -> Result<Self> {
        let pair = Self {
            client: client.build()?,
            server: server.build()?,
            sends_early_data: site.mode.flow == Flow::ZeroRtt,
        };
        pair.handshake().map(|_| pair)
    }

    pub fn handshake(&self) -> Result<Handshake> {
        self.partial_handshake(MAX_FLIGHTS)
    }

    /// Delivers only the first `count` flights.
    pub fn partial_handshake(&self, count: usize) -> Result<Handshake> {
        let (name, now, mut flight, start) =
            (SERVER_NAME.try_into()?, SystemTime::now(), Vec::new(), Instant::now());
        let client = match self.sends_early_data {
            true => {
                Connection::client_with_early_data(&self.client, name, &[0; REQUEST_LEN], now, &mut flight)
            }
            false => Connection::client(&self.client, name, now, &mut flight),
        };
        let mut sides = [client?, Connection::server(&self.server)];
        flight.extend(deliver(&mut sides[0], &mut [])?);
        let (mut times, mut flights) = ([start.elapsed(), Duration::ZERO], Vec::new());
        while !flight.is_empty() && flights.len() < count {
            flights.push(flight.clone());
            let (side, start) = (flights.len() % 2, Instant::now());
            flight = deliver(&mut sides[side], &mut flight)?;
            times[side] += start.elapsed();
        }
        let [client, _] = sides;
        let report = client
            .protection()
            .filter(|_| client.is_established())
            .ok_or("a handshake in memory did not end")?
            .clone();
        Ok(Handshake { report, flights, times, client })
    }
}

fn deliver(side: &mut Connection, mut input: &mut [u8]) -> Result<Vec<u8>> {
    let (mut output, now) = (Vec::new(), SystemTime::now());
    loop {
        let (consumed, event) = side.receive(input, now, &mut output)?;
        input = &mut input[consumed..];
        match event {
            Event::NeedInput | Event::Closed => return Ok(output),
            Event::Request(request) => {
                match pin!(request.perform()).poll(&mut Context::from_waker(Waker::noop())) {
                    Poll::Ready(answer) => side.answer(answer, now, &mut output)?,
                    Poll::Pending => return Err("a handshake in memory had to wait".into()),
                }
            }
            _ => {}
        }
    }
}
