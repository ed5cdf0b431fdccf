//! A tunnel's process, between plain callers and a rustls server that it has met. The server gives no tickets.

use std::io::{self, Read, Write};
use std::net::{Shutdown, SocketAddr, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::{env, fs, thread};

use clap::Args;
use kemward_pki::files::read_certificates;
use kemward_testkit::Process;
use rustls::{ServerConfig, ServerConnection, StreamOwned};
use tempfile::TempDir;
use tokio::io::copy_bidirectional;
use tokio_rustls::TlsConnector;

use super::load::{prepare, side_by_side};
use super::{SHORT, kemward_program};
use crate::rows::Workload;
use crate::setup::{GROUP, NAME, SUITE, Setup, Side, rustls_client, rustls_server};
use crate::{Result, clock};

pub fn connections<const CALLERS: usize>(setup: &Setup, side: Side) -> Result<Workload> {
    let (folder, server) = (TempDir::new()?, start_server(setup, CALLERS)?.to_string());
    fs::write(folder.path().join("root.der"), &setup.root)?;
    let mut command =
        Command::new(if side == Side::Kemward { kemward_program()? } else { env::current_exe()? });
    command.current_dir(&folder).args(["tunnel", "--ca", "root.der", "--to", &server]);
    if side == Side::Kemward {
        command.args(["--listen", "127.0.0.1:0", "--workers", "1", "--quiet", "--name", NAME]);
        command.args(["--groups", GROUP.name(), "--cipher-suites", SUITE.name()]);
    }
    let process = Process::spawn(&mut command);
    let address = process.wait_for_address("listening on ");
    Ok(Box::new(move |count| {
        let _kept = &folder;
        let before = clock::of_process(process.id())?;
        side_by_side(CALLERS, count, || call(address))
            .map_err(|error| format!("{error}\n{}", process.stderr()))?;
        Ok(clock::of_process(process.id())? - before)
    }))
}

fn call(tunnel: SocketAddr) -> Result {
    let mut stream = prepare(TcpStream::connect(tunnel)?)?;
    stream.write_all(&[7; SHORT.request])?;
    stream.read_exact(&mut [0; SHORT.reply])?;
    stream.shutdown(Shutdown::Write)?;
    match stream.read(&mut [0])? {
        0 => Ok(()),
        _ => Err("the reply was too long".into()),
    }
}

/// Its threads end with the process.
fn start_server(setup: &Setup, threads: usize) -> Result<SocketAddr> {
    let mut config = Arc::unwrap_or_clone(rustls_server(&setup.credential)?);
    config.send_tls13_tickets = 0;
    let (config, listener) = (Arc::new(config), Arc::new(TcpListener::bind("127.0.0.1:0")?));
    for _ in 0..threads {
        let (setup, config, listener) = (setup.clone(), config.clone(), listener.clone());
        thread::spawn(move || {
            let outcomes = listener.incoming().flatten().map(|stream| answer(&setup, &config, stream));
            outcomes.filter_map(Result::err).for_each(|error| eprintln!("the tunnel's server: {error}"));
        });
    }
    Ok(listener.local_addr()?)
}

/// A handshake of another kind gets no reply, which ends the run.
fn answer(setup: &Setup, config: &Arc<ServerConfig>, stream: TcpStream) -> Result {
    let (mut connection, mut socket) = (ServerConnection::new(config.clone())?, prepare(stream)?);
    connection.complete_io(&mut socket)?;
    let connection = connection.into();
    setup.check(&connection)?;
    let rustls::Connection::Server(connection) = connection else { unreachable!() };
    let mut stream = StreamOwned::new(connection, socket);
    stream.read_exact(&mut [0; SHORT.request])?;
    stream.write_all(&[7; SHORT.reply])?;
    io::copy(&mut stream, &mut io::sink())?;
    stream.conn.send_close_notify();
    Ok(stream.flush()?)
}

/// The peer of `kemward tunnel`: a bare tokio-rustls tunnel, with no timers, limits or log.
#[derive(Args)]
pub struct Tunnel {
    #[arg(long)]
    ca: PathBuf,
    #[arg(long)]
    to: SocketAddr,
}

impl Tunnel {
    /// One worker, on the scheduler that costs least.
    #[tokio::main(flavor = "current_thread")]
    pub async fn run(self) -> Result {
        let connector = TlsConnector::from(rustls_client(read_certificates(&self.ca)?.remove(0), false)?);
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
        eprintln!("listening on {}", listener.local_addr()?);
        loop {
            tokio::spawn(carry(connector.clone(), listener.accept().await?.0, self.to));
        }
    }
}

async fn carry(
    connector: TlsConnector,
    mut caller: tokio::net::TcpStream,
    to: SocketAddr,
) -> Result<(u64, u64)> {
    caller.set_nodelay(true)?;
    let mut server = connector.connect(NAME.try_into()?, super::terminator::dial(to).await?).await?;
    Ok(copy_bidirectional(&mut caller, &mut server).await?)
}
