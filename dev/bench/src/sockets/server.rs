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
            Side::Haproxy => return Self::on_openssl(setup, clients, haproxy),
            Side::Nginx => return Self::on_openssl(setup, clients, nginx),
            Side::Kemward => kemward_serve(1)?,
            Side::Observed => {
                let mut command = kemward_serve(1)?;
                command.args(["--log", "log.json", "--admin", "127.0.0.1:0"]);
                command
            }
            _ => {
                let mut command = Command::new(env::current_exe()?);
                command.arg("terminator").args(tuning).args((side == Side::Lockstep).then_some("--lockstep"));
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

    /// `configure` takes the folder, the address to listen on and the backend's.
    fn on_openssl(
        setup: &Setup,
        clients: usize,
        configure: fn(&Path, SocketAddr, SocketAddr) -> Result<Command>,
    ) -> Result<Self> {
        peers::openssl().ok_or("it needs OpenSSL 3.6")?;
        let (folder, address) = (save_credential(setup)?, TcpListener::bind("127.0.0.1:0")?.local_addr()?);
        let mut command = configure(folder.path(), address, start_backend(clients)?)?;
        command.env("LD_LIBRARY_PATH", peers::conda_programs().with_file_name("lib"));
        let process = Process::spawn(command.current_dir(&folder));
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

fn haproxy(folder: &Path, address: SocketAddr, backend: SocketAddr) -> Result<Command> {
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
    fs::write(folder.join("haproxy.cfg"), config)?;
    let mut command = peers::haproxy().ok_or("it needs HAProxy")?;
    command.args(["-db", "-f", "haproxy.cfg"]);
    Ok(command)
}

fn nginx(folder: &Path, address: SocketAddr, backend: SocketAddr) -> Result<Command> {
    let (mut command, module) = peers::system_nginx_stream().ok_or("it needs nginx and its stream module")?;
    let (group, suite) = (GROUP.name(), SUITE.name());
    let config = format!(
        "load_module {module};
        daemon off;
        master_process off;
        pid nginx.pid;
        events {{}}
        stream {{
            server {{
                listen {address} ssl;
                ssl_certificate chain.pem;
                ssl_certificate_key chain.pem.key;
                ssl_protocols TLSv1.3;
                ssl_ecdh_curve {group};
                ssl_conf_command Ciphersuites {suite};
                proxy_pass {backend};
            }}
        }}\n"
    );
    fs::write(folder.join("nginx.conf"), config)?;
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(folder);
    Ok(command)
}
