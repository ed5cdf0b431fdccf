//! The engines alone. The other end is off the clock, and is rustls wherever it can be.

pub mod early_data;
mod endpoint;
pub mod kemtls;

use std::mem;

use rustls::{ClientConnection, Connection, ServerConnection};

use self::endpoint::{Endpoint, Kemward};
use crate::Result;
use crate::algorithms::repeat;
use crate::clock::Stopwatch;
use crate::rows::Workload;
use crate::setup::{GROUP, MIB, NAME, Setup, Side, rustls_server};

const RECORD: [u8; 16 * 1024] = [7; _];
/// As long as what a CertificateVerify signs under SHA-384.
const SIGNED: &[u8] = &[7; 146];
/// Enough to make reading the clock negligible, and few enough to stay in the cache.
const RECORDS_PER_BATCH: usize = 16;
const BATCH_LEN: usize = RECORDS_PER_BATCH * RECORD.len();

/// Makes a connection's end.
type Maker<E> = Box<dyn Fn() -> Result<E>>;

pub fn server_handshakes(setup: &Setup, side: Side) -> Result<Workload> {
    handshakes(setup, servers(setup, side)?, rustls_clients(setup)?)
}

/// The peer is a server's public-key work alone: an encapsulation and, unless it resumes, a signature.
pub fn beside_floor(setup: &Setup, side: Side) -> Result<Workload> {
    if side == Side::Kemward {
        return server_handshakes(setup, side);
    }
    let share = GROUP.generate()?;
    let key = (!setup.resumes()).then(|| setup.credential.private_key().unwrap().clone());
    repeat(move || {
        let signature = key.as_ref().map(|key| key.sign(key.default_scheme(), SIGNED)).transpose()?;
        Ok((GROUP.encapsulate(share.public_key())?, signature))
    })
}

pub fn client_handshakes(setup: &Setup, side: Side) -> Result<Workload> {
    handshakes(setup, clients(setup, side)?, rustls_servers(setup)?)
}

pub fn seal(setup: &Setup, side: Side) -> Result<Workload> {
    records(setup, side, |pair, watch| {
        watch.time(|| send_batch(&mut *pair.measured, &mut pair.wire))?;
        pair.witness.receive(&pair.wire)
    })
}

pub fn open(setup: &Setup, side: Side) -> Result<Workload> {
    records(setup, side, |pair, watch| {
        send_batch(&mut pair.witness, &mut pair.wire)?;
        watch.time(|| pair.measured.receive(&pair.wire))
    })
}

fn handshakes(
    setup: &Setup,
    measured: Maker<Box<dyn Endpoint>>,
    witness: Maker<Connection>,
) -> Result<Workload> {
    let mut first = Pair { measured: measured()?, witness: witness()?, wire: Vec::new() };
    first.shake_hands(&setup.first(), &mut Stopwatch::default())?;
    let (setup, mut wire) = (setup.clone(), first.wire);
    Ok(Box::new(move |count| {
        let mut watch = Stopwatch::default();
        for _ in 0..count {
            let mut pair =
                Pair { measured: watch.time(&measured)?, witness: witness()?, wire: mem::take(&mut wire) };
            pair.shake_hands(&setup, &mut watch)?;
            // Freeing a connection and wiping its secrets are part of its cost.
            watch.time(|| {
                drop(pair.measured);
                Ok(())
            })?;
            wire = pair.wire;
        }
        Ok(watch.total())
    }))
}

/// `batch` moves one batch of records, and returns how many bytes came out at the other end.
fn records(
    setup: &Setup,
    side: Side,
    batch: fn(&mut Pair, &mut Stopwatch) -> Result<usize>,
) -> Result<Workload> {
    let mut pair =
        Pair { measured: servers(setup, side)?()?, witness: rustls_clients(setup)?()?, wire: Vec::new() };
    pair.shake_hands(setup, &mut Stopwatch::default())?;
    Ok(Box::new(move |mebibytes| {
        let mut watch = Stopwatch::default();
        for _ in 0..mebibytes * MIB / BATCH_LEN {
            pair.wire.clear();
            if batch(&mut pair, &mut watch)? != BATCH_LEN {
                return Err("records were lost".into());
            }
        }
        Ok(watch.total())
    }))
}

fn send_batch(sender: &mut dyn Endpoint, wire: &mut Vec<u8>) -> Result {
    (0..RECORDS_PER_BATCH).try_for_each(|_| sender.send(&RECORD).and_then(|()| sender.flush(wire)))
}

struct Pair {
    measured: Box<dyn Endpoint>,
    witness: Connection,
    wire: Vec<u8>,
}

impl Pair {
    /// Passes flights until the witness has finished and has nothing more to say.
    fn shake_hands(&mut self, setup: &Setup, watch: &mut Stopwatch) -> Result {
        // The third round lets a client read its tickets.
        for _ in 0..3 {
            let mut flight = Vec::new();
            self.witness.flush(&mut flight)?;
            self.wire.clear();
            watch
                .time(|| self.measured.receive(&flight).and_then(|_| self.measured.flush(&mut self.wire)))?;
            self.witness.receive(&self.wire)?;
            if !self.witness.is_handshaking() && !self.witness.wants_write() {
                break;
            }
        }
        setup.check(&self.witness)
    }
}

fn servers(setup: &Setup, side: Side) -> Result<Maker<Box<dyn Endpoint>>> {
    let config = setup.kemward_server()?;
    Ok(match side {
        Side::Kemward => boxed(move || Ok(Kemward::server(&config))),
        _ => boxed(rustls_servers(setup)?),
    })
}

fn clients(setup: &Setup, side: Side) -> Result<Maker<Box<dyn Endpoint>>> {
    let config = setup.kemward_client()?;
    Ok(match side {
        Side::Kemward => boxed(move || Kemward::client(&config)),
        _ => boxed(rustls_clients(setup)?),
    })
}

fn rustls_servers(setup: &Setup) -> Result<Maker<Connection>> {
    let config = rustls_server(&setup.credential)?;
    Ok(Box::new(move || Ok(ServerConnection::new(config.clone())?.into())))
}

fn rustls_clients(setup: &Setup) -> Result<Maker<Connection>> {
    let config = setup.rustls_client()?;
    Ok(Box::new(move || Ok(ClientConnection::new(config.clone(), NAME.try_into()?)?.into())))
}

fn boxed<E: Endpoint + 'static>(make: impl Fn() -> Result<E> + 'static) -> Maker<Box<dyn Endpoint>> {
    Box::new(move || Ok(Box::new(make()?)))
}
