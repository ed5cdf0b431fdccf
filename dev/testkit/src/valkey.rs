//! A real Valkey server on loopback, which a test can kill, restart and freeze.

use std::net::{Ipv4Addr, SocketAddr, TcpStream};
use std::path::PathBuf;
use std::process::Command;

use socket2::{Domain, Socket, Type};
use tempfile::TempDir;

use crate::{Process, eventually, peers, run, succeed};

/// A `valkey-server` with a folder and ports of its own, killed when this is dropped.
pub struct Valkey {
    /// Its TCP port, which a restart keeps.
    pub port: u16,
    /// A second port, which `SPARE_PORT` in the arguments stands for.
    pub spare_port: u16,
    process: Option<Process>,
    command: Command,
    folder: TempDir,
    _reservations: [Socket; 2],
}

impl Valkey {
    /// Starts a server with `arguments`, split at spaces. It saves a snapshot only when told to.
    pub fn start(arguments: &str) -> Option<Self> {
        let mut command = peers::valkey_server()?;
        let folder = TempDir::new().expect("there is a temporary folder");
        let [(port, first), (spare_port, second)] = [Self::reserve_port(), Self::reserve_port()];
        command
            .current_dir(folder.path())
            .args(["--bind", "127.0.0.1", "--port", &port.to_string(), "--save", ""])
            .args(["--unixsocket", "socket", "--repl-diskless-sync-delay", "0"])
            .args(arguments.replace("SPARE_PORT", &spare_port.to_string()).split_whitespace());
        let mut server =
            Self { port, spare_port, process: None, command, folder, _reservations: [first, second] };
        server.restart();
        Some(server)
    }

    /// A port for a server. The socket does not listen: it keeps other tests off, and lets Valkey share it.
    pub fn reserve_port() -> (u16, Socket) {
        let reserve = || {
            let socket = Socket::new(Domain::IPV4, Type::STREAM, None).ok()?;
            socket.bind(&SocketAddr::from((Ipv4Addr::LOCALHOST, 0)).into()).ok()?;
            socket.set_reuse_address(true).ok()?;
            Some((socket.local_addr().ok()?.as_socket()?.port(), socket))
        };
        reserve().expect("loopback has a free port")
    }

    /// Its `valkey://` URL.
    pub fn url(&self) -> String {
        format!("valkey://127.0.0.1:{}", self.port)
    }

    /// The path of its Unix socket.
    pub fn socket(&self) -> PathBuf {
        self.folder.path().join("socket")
    }

    /// Runs `valkey-cli` with `words`, split at spaces, and returns what it prints.
    pub fn ask(&self, words: &str) -> String {
        let mut client = Command::new(peers::conda_programs().join("valkey-cli"));
        client.args(["-h", "127.0.0.1", "-p", &self.port.to_string()]).args(words.split_whitespace());
        run(&mut client, b"").stdout.trim().into()
    }

    /// Runs a command that must answer OK.
    #[track_caller]
    pub fn order(&self, words: &str) {
        assert_eq!(self.ask(words), "OK", "{words}");
    }

    /// Repeats a command until its answer contains `text`.
    #[track_caller]
    pub fn wait_for(&self, words: &str, text: &str) {
        let found = eventually(|| self.ask(words).contains(text).then_some(()));
        assert!(found.is_some(), "no {text:?} from {words}: {}", self.ask(words));
    }

    /// Ends the process with no chance to save.
    pub fn kill(&mut self) {
        self.process = None;
    }

    /// Kills the process and starts another, which loads the snapshot if there is one.
    pub fn restart(&mut self) {
        self.kill();
        self.process.insert(Process::spawn(&mut self.command)).wait_for_line("Ready to accept connections");
        TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).expect("the server listens");
    }

    /// Stops the process where it is, with its connections open.
    pub fn freeze(&self) {
        self.signal("STOP");
    }

    /// Lets a frozen process go on.
    pub fn thaw(&self) {
        self.signal("CONT");
    }

    fn signal(&self, name: &str) {
        let id = self.process.as_ref().expect("the server runs").id();
        succeed(Command::new("sh").arg("-c").arg(format!("kill -{name} {id}")));
    }
}
