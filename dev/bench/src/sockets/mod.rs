//! A terminator's process, between a rustls client and a plain backend, over loopback.

mod load;
pub mod qkd;
mod terminator;

use std::env;
use std::path::PathBuf;
use std::process::Command;

use kemward_testkit::Process;
use tempfile::TempDir;

use self::load::{CLIENTS, Load, start_backend};
pub use self::terminator::Terminator;
use crate::rows::Workload;
use crate::setup::{GROUP, MIB, SUITE, Setup, Side};
use crate::{Result, clock};

pub fn short_connections(setup: &Setup, side: Side) -> Result<Workload> {
    workload(setup, side, &[], |connections| Load { connections, request: 100, reply: 1000 })
}

pub fn download(setup: &Setup, side: Side) -> Result<Workload> {
    workload(setup, side, &["--bulk"], |mebibytes| Load {
        connections: 1,
        request: 0,
        reply: mebibytes * MIB,
    })
}

pub fn upload(setup: &Setup, side: Side) -> Result<Workload> {
    workload(setup, side, &["--bulk"], |mebibytes| Load {
        connections: 1,
        request: mebibytes * MIB,
        reply: 1,
    })
}

/// `tuning` goes to the peer alone: `kemward serve` runs every row with the same flags.
fn workload(setup: &Setup, side: Side, tuning: &[&str], load: fn(usize) -> Load) -> Result<Workload> {
    let (folder, backend) = (TempDir::new()?, start_backend()?);
    let (chain, key) = (folder.path().join("chain.pem"), folder.path().join("key.pem"));
    setup.credential.save(&chain, &key, false)?;

    let mut command = match side {
        Side::Kemward => kemward_serve()?,
        _ => {
            let mut command = Command::new(env::current_exe()?);
            command.arg("terminator").args(tuning);
            command
        }
    };
    command.arg("--cert").arg(chain).arg("--key").arg(key).args(["--to", &backend.to_string()]);
    let server = Process::spawn(&mut command);
    let address = server.wait_for_address("listening on ");

    let (setup, client) = (setup.clone(), setup.rustls_client()?);
    if setup.resumes() {
        // A ticket for each of the clients that run at once.
        load(1).drive(&setup.first(), &client, address)?;
        (1..CLIENTS).try_for_each(|_| load(1).drive(&setup, &client, address))?;
    }
    Ok(Box::new(move |units| {
        let _in_use = &folder;
        let before = clock::of_process(server.id())?;
        load(units)
            .drive(&setup, &client, address)
            .map_err(|error| format!("{error}\n{}", server.stderr()))?;
        Ok(clock::of_process(server.id())? - before)
    }))
}

pub fn kemward_program() -> Result<PathBuf> {
    let program = env::current_exe()?.with_file_name("kemward");
    if !program.is_file() {
        return Err(format!("{} is missing; scripts/bench builds it", program.display()).into());
    }
    Ok(program)
}

fn kemward_serve() -> Result<Command> {
    let mut command = Command::new(kemward_program()?);
    command.args(["serve", "--listen", "127.0.0.1:0", "--workers", "1", "--quiet"]);
    command.args(["--groups", GROUP.name(), "--cipher-suites", SUITE.name()]);
    Ok(command)
}
