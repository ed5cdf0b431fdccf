//! A terminator's process, between a rustls client and a plain backend, over loopback.

mod load;
pub mod qkd;
mod server;
mod terminator;
pub mod workers;

use std::env;
use std::path::PathBuf;

use self::load::{CLIENTS, Load};
use self::server::Server;
pub use self::terminator::Terminator;
use crate::rows::Workload;
use crate::setup::{MIB, Setup, Side};
use crate::{Result, clock};

const SHORT: Load = Load { clients: CLIENTS, connections: 1, request: 100, reply: 1000 };
/// Enough clients to keep a queue in front of one worker.
const CROWD: usize = 32;

pub fn short_connections(setup: &Setup, side: Side) -> Result<Workload> {
    cpu_time(setup, side, &[], |connections| Load { connections, ..SHORT })
}

pub fn download(setup: &Setup, side: Side) -> Result<Workload> {
    cpu_time(setup, side, &["--bulk"], |mebibytes| Load { request: 0, reply: mebibytes * MIB, ..SHORT })
}

pub fn upload(setup: &Setup, side: Side) -> Result<Workload> {
    cpu_time(setup, side, &["--bulk"], |mebibytes| Load { request: mebibytes * MIB, reply: 1, ..SHORT })
}

/// Charges each connection the elapsed time that 99% of its turn kept within.
pub fn tail_latency(setup: &Setup, side: Side) -> Result<Workload> {
    let server = Server::start(setup, side, &[], CROWD)?;
    let (setup, client) = (setup.clone(), setup.rustls_client()?);
    Ok(Box::new(move |connections| {
        let load = Load { clients: CROWD, connections, ..SHORT };
        let mut times = server.explain(load.drive(&setup, &client, server.address))?;
        times.sort();
        Ok(times[connections * 99 / 100] * u32::try_from(connections)?)
    }))
}

fn cpu_time(setup: &Setup, side: Side, tuning: &[&str], load: fn(usize) -> Load) -> Result<Workload> {
    let server = Server::start(setup, side, tuning, CLIENTS)?;
    let (setup, client) = (setup.clone(), setup.rustls_client()?);
    if setup.resumes() {
        // A ticket for each of the clients that run at once.
        load(1).drive(&setup.first(), &client, server.address)?;
        (1..CLIENTS).try_for_each(|_| load(1).drive(&setup, &client, server.address).map(drop))?;
    }
    Ok(Box::new(move |units| {
        let before = clock::of_process(server.process.id())?;
        server.explain(load(units).drive(&setup, &client, server.address))?;
        Ok(clock::of_process(server.process.id())? - before)
    }))
}

pub fn kemward_program() -> Result<PathBuf> {
    let program = env::current_exe()?.with_file_name("kemward");
    if !program.is_file() {
        return Err(format!("{} is missing; scripts/bench builds it", program.display()).into());
    }
    Ok(program)
}
