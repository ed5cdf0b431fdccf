//! Starts the terminator of one side, with a backend behind it.

use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::{env, fs};

use kemward_pki::files::IfExists;
use kemward_testkit::{Process, eventually, peers};
use tempfile::TempDir;

use super::kemward_program;
use super::load::start_backend;
use crate::Result;
use crate::setup::{GROUP, SUITE, Setup, Side};

pub struct Server {
    pub process: Process,
    pub address: SocketAddr,
    _folder: TempDir,
}

impl Server {
    /// `tuning` goes to rustls alone: `kemward serve` runs every row with the same flags.
    pub fn start(setup: &Setup, side: Side, tuning: &[&str], clients: usize) -> Result<Self> {
        let command = match side {
            Side::Haproxy => return Self::haproxy(setup, clients),
            Side::Kemward => kemward_serve(1)?,
            _ => {
                let mut command = Command::new(env::current_exe()?);
                command.arg("terminator").args(tuning);
                command
            }
        };
        Self::run(setup, command, clients)
    }

    pub fn run(setup: &Setup, mut command: Command, clients: usize) -> Result<Self> {
        let (folder, backend) = (save_credential(setup)?, start_backend(clients)?.to_string());
        command.current_dir(&folder).args([
            "--cert",
            "chain.pem",
            "--key",
            "chain.pem.key",
            "--to",
            &backend,
        ]);
        let process = Process::spawn(&mut command);
        Ok(Self { address: process.wait_for_address("listening on "), process, _folder: folder })
    }

    fn haproxy(setup: &Setup, clients: usize) -> Result<Self> {
        let mut command = peers::openssl().and(peers::haproxy()).ok_or("it needs HAProxy and OpenSSL 3.6")?;
        let (folder, address) = (save_credential(setup)?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
        configure_haproxy(folder.path(), address, start_backend(clients)?)?;
        command.env("LD_LIBRARY_PATH", peers::conda_programs().with_file_name("lib"));
        let process = Process::spawn(command.current_dir(&folder).args(["-db", "-f", "haproxy.cfg"]));
        eventually(|| TcpStream::connect(address).ok()).ok_or_else(|| process.stderr())?;
        Ok(Self { process, address, _folder: folder })
    }

    /// Adds what the server said to an error.
    pub fn explain<T>(&self, outcome: Result<T>) -> Result<T> {
        Ok(outcome.map_err(|error| format!("{error}\n{}", self.process.stderr()))?)
    }
}

pub fn kemward_serve(workers: u8) -> Result<Command> {
    let mut command = Command::new(kemward_program()?);
    command.args(["serve", "--listen", "127.0.0.1:0", "--workers", &workers.to_string(), "--quiet"]);
    command.args(["--groups", GROUP.name(), "--cipher-suites", SUITE.name()]);
    Ok(command)
}

/// HAProxy finds the key by this name.
fn save_credential(setup: &Setup) -> Result<TempDir> {
    let folder = TempDir::new()?;
    setup.credential.save(
        folder.path().join("chain.pem"),
        folder.path().join("chain.pem.key"),
        IfExists::Fail,
    )?;
    Ok(folder)
}

fn configure_haproxy(folder: &Path, address: SocketAddr, backend: SocketAddr) -> Result {
    let (group, suite) = (GROUP.name(), SUITE.name());
    let config = format!(
        "global
            nbthread 1
            maxconn 1000
        listen terminator
            mode tcp
            timeout client 60s
            timeout server 60s
            timeout connect 60s
            option tcp-smart-accept
            option tcp-smart-connect
            bind {address} ssl crt chain.pem ssl-min-ver TLSv1.3 curves {group} ciphersuites {suite}
            server backend {backend}\n"
    );
    Ok(fs::write(folder.join("haproxy.cfg"), config)?)
}
