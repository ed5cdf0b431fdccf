//! One handshake by the engine, which accepts any chain in order to look at it.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use kemward_pki::VerifiedChain;
use kemward_tls::{Answer, CertificateDer, ClientConfig, Connection, Event, Protection, Request, ServerName};

use super::socket::{Link, Miss};

/// Long enough for the first piece to be read alone.
const SPLIT_PAUSE: Duration = Duration::from_millis(100);
const TICKET_WAIT: Duration = Duration::from_secs(1);
const CHANGE_CIPHER_SPEC_LEN: usize = 6;
const EARLY_DATA: &[u8] = b"\r\n";

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    Plain,
    SplitHello,
    WaitsForTickets,
    SendsEarlyData,
}

/// A handshake that got as far as the server's certificate, which shows that its key exchange worked.
pub struct Shaken {
    pub chain: Vec<CertificateDer<'static>>,
    pub end: Result<Protection, Miss>,
    pub first_flight: usize,
}

struct Run {
    link: Link,
    engine: Connection,
    input: Vec<u8>,
    output: Vec<u8>,
    chain: Vec<CertificateDer<'static>>,
    flight: usize,
    first_flight: Option<usize>,
}

pub fn shake(
    link: Link,
    config: &ClientConfig,
    name: ServerName<'static>,
    manner: Manner,
) -> Result<Shaken, Miss> {
    let (now, mut output) = (SystemTime::now(), Vec::new());
    let engine = match manner {
        Manner::SendsEarlyData => {
            Connection::client_with_early_data(config, name, EARLY_DATA, now, &mut output)
        }
        _ => Connection::client(config, name, now, &mut output),
    };
    let mut run = Run {
        link,
        engine: engine?,
        input: Vec::new(),
        output,
        chain: Vec::new(),
        flight: 0,
        first_flight: None,
    };
    if manner == Manner::SplitHello {
        let second = run.output.split_off(run.output.len() / 2);
        run.flush()?;
        thread::sleep(SPLIT_PAUSE);
        run.output = second;
    }
    let end = run
        .until(|event| matches!(event, Event::Established))
        .and_then(|()| run.engine.protection().cloned().ok_or(Miss::HungUp));
    let first_flight = run.first_flight.unwrap_or(run.flight);
    if end.is_ok() && manner == Manner::WaitsForTickets {
        run.link.deadline = Instant::now() + TICKET_WAIT;
        let _ = run.until(|event| matches!(event, Event::Closed));
        // OpenSSL forgets the tickets of a connection that ends without close_notify.
        run.link.deadline = Instant::now() + TICKET_WAIT;
    }
    run.engine.close(&mut run.output);
    let _ = run.flush();
    match end {
        Err(miss) if run.chain.is_empty() => Err(miss),
        end => Ok(Shaken { chain: run.chain, end, first_flight }),
    }
}

impl Run {
    fn flush(&mut self) -> Result<(), Miss> {
        self.link.send(&std::mem::take(&mut self.output))
    }

    fn until(&mut self, is_goal: fn(&Event) -> bool) -> Result<(), Miss> {
        loop {
            let (consumed, event) =
                self.engine.receive(&mut self.input, SystemTime::now(), &mut self.output)?;
            self.input.drain(..consumed);
            self.flight += consumed;
            match event {
                event if is_goal(&event) => return Ok(()),
                Event::Request(request) => {
                    let answer = self.answer(request)?;
                    self.engine.answer(answer, SystemTime::now(), &mut self.output)?;
                }
                Event::NeedInput => {
                    // What came before a second hello was a retry, and what comes after a KEMTLS reply is a second flight.
                    match (self.output.len() <= CHANGE_CIPHER_SPEC_LEN, self.chain.is_empty()) {
                        (true, _) => {}
                        (false, true) => self.flight = 0,
                        (false, false) => self.first_flight = self.first_flight.or(Some(self.flight)),
                    }
                    self.flush()?;
                    self.link.receive(&mut self.input)?;
                }
                _ => {}
            }
        }
    }

    fn answer(&mut self, request: Request) -> Result<Answer, Miss> {
        if let Request::CheckChain(request) = request {
            self.chain = request.chain().to_vec();
            return Ok(request.answer(VerifiedChain::vouch_for(self.chain.clone())));
        }
        match pin!(request.perform()).poll(&mut Context::from_waker(Waker::noop())) {
            Poll::Ready(answer) => Ok(answer),
            Poll::Pending => {
                Err(Miss::Unclear("the engine asked for something that the probe does not have".into()))
            }
        }
    }
}
