//! How throughput grows from one worker to two, in elapsed time.
//!
//! A whole client costs more than the server, so on a small machine it would set the pace. These clients
//! repeat one hello, and leave once the server's signed flight has come.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Instant;

use rustls::ClientConnection;

use super::load::{prepare, side_by_side};
use super::server::{Server, kemward_serve};
use crate::Result;
use crate::rows::Workload;
use crate::setup::{NAME, Setup, Side};

const CLIENTS: usize = 16;

pub fn first_flights(setup: &Setup, side: Side) -> Result<Workload> {
    let server = Server::run(setup, kemward_serve(if side == Side::Kemward { 2 } else { 1 })?, 0)?;
    let mut hello = Vec::new();
    ClientConnection::new(setup.rustls_client()?, NAME.try_into()?)?.write_tls(&mut hello)?;
    // A flight that outgrows the chain by this much has reached the signature.
    let flight_len = setup.credential.chain().iter().map(|each| each.len()).sum::<usize>() + 4000;
    Ok(Box::new(move |count| {
        let start = Instant::now();
        server.explain(side_by_side(CLIENTS, count, || {
            let mut stream = prepare(TcpStream::connect(server.address)?)?;
            stream.write_all(&hello)?;
            Ok(stream.read_exact(&mut vec![0; flight_len])?)
        }))?;
        Ok(start.elapsed())
    }))
}
