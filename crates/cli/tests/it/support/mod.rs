//! What the tests of the `kemward` command share.

pub mod backend;
pub mod chains;
pub mod database;
pub mod desk;
pub mod hello;
pub mod nginx;
pub mod openssl;
pub mod resumption;
pub mod rustls_client;

use std::cell::Cell;
use std::fs;
use std::net::SocketAddr;
use std::ops::Deref;
use std::path::PathBuf;
use std::process::Command;

use kemward_testkit::{Finished, Process, eventually, run};
use serde_json::Value;
use tempfile::TempDir;

use self::backend::Backend;
use self::chains::Chain;

/// What a test sends when any bytes will do.
pub const MESSAGE: &str = "a message\n";

/// One test's folder. Commands run inside it and take their arguments as one line, split at spaces.
pub struct Scene {
    folder: TempDir,
    names_given: Cell<u32>,
}

impl Scene {
    pub fn new() -> Self {
        Self { folder: TempDir::new().unwrap(), names_given: Cell::new(0) }
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.path(name), contents).unwrap();
    }

    /// A file name that this scene has not used.
    pub fn fresh_name(&self, stem: &str) -> String {
        format!("{stem}-{}", self.names_given.replace(self.names_given.get() + 1))
    }

    pub fn command(&self, mut program: Command, arguments: &str) -> Command {
        program.current_dir(self.folder.path()).args(arguments.split_whitespace());
        program
    }

    pub fn kemward(&self, arguments: &str) -> Command {
        let mut kemward = self.command(Command::new(env!("CARGO_BIN_EXE_kemward")), arguments);
        kemward.env("KEMWARD_HOME", self.path("home")).env_remove("SSLKEYLOGFILE");
        kemward
    }

    /// Runs `kemward` to its end, with no input.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Finished {
        run(&mut self.kemward(arguments), b"")
    }

    #[track_caller]
    pub fn serve(&self, arguments: &str) -> Listener {
        self.listen("serve", arguments)
    }

    /// Starts `serve` with `chain`, in front of a backend that echoes.
    #[track_caller]
    pub fn serve_echo(&self, chain: &Chain, arguments: &str) -> EchoServer {
        let backend = Backend::echo();
        let listener = self.serve(&format!("--to {} {} {arguments}", backend.address, chain.present()));
        EchoServer { listener, backend }
    }

    #[track_caller]
    pub fn tunnel(&self, to: SocketAddr, arguments: &str) -> Listener {
        self.listen("tunnel", &format!("--to {to} {arguments}"))
    }

    #[track_caller]
    fn listen(&self, verb: &str, arguments: &str) -> Listener {
        let log = self.fresh_name("log");
        let process = Process::spawn(
            &mut self.kemward(&format!("{verb} --listen 127.0.0.1:0 --log {log} {arguments}")),
        );
        Listener { address: process.wait_for_address("listening on "), process, log: self.path(&log) }
    }

    /// Runs `kemward connect` with [`MESSAGE`] as input. The report is `Null` if none was written.
    #[track_caller]
    pub fn connect(&self, to: SocketAddr, arguments: &str) -> (Finished, Value) {
        let file = self.fresh_name("report");
        let finished =
            run(&mut self.kemward(&format!("connect {to} --report {file} {arguments}")), MESSAGE.as_bytes());
        let report = fs::read(self.path(&file)).unwrap_or_default();
        (finished, if report.is_empty() { Value::Null } else { serde_json::from_slice(&report).unwrap() })
    }

    /// Checks that `kemward connect` gets [`MESSAGE`] back, and returns its report.
    #[track_caller]
    pub fn echo(&self, to: SocketAddr, arguments: &str) -> Value {
        let (finished, report) = self.connect(to, arguments);
        assert_echoed(&finished);
        report
    }
}

/// A running `serve` or `tunnel`.
pub struct Listener {
    pub process: Process,
    pub address: SocketAddr,
    pub log: PathBuf,
}

impl Listener {
    /// The whole lines of the log so far.
    pub fn log(&self) -> Vec<Value> {
        let text = fs::read_to_string(&self.log).unwrap_or_default();
        let whole_lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
        whole_lines.map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// Waits for the report of the handshake that ends `index`th, counting from zero.
    #[track_caller]
    pub fn handshake(&self, index: usize) -> Value {
        let found =
            eventually(|| self.log().into_iter().filter(|line| line["event"] == "handshake").nth(index));
        found.unwrap_or_else(|| panic!("no handshake {index} in the log: {:#?}", self.log()))
    }

    /// Waits for a log line about the connection from `peer`, and returns all that there are.
    #[track_caller]
    pub fn lines_about(&self, peer: SocketAddr) -> Vec<Value> {
        let found = eventually(|| {
            let lines: Vec<_> =
                self.log().into_iter().filter(|line| line["peer_address"] == peer.to_string()).collect();
            (!lines.is_empty()).then_some(lines)
        });
        found.unwrap_or_else(|| panic!("nothing about {peer} in the log: {:#?}", self.log()))
    }
}

/// A running `serve` and its backend.
pub struct EchoServer {
    listener: Listener,
    pub backend: Backend,
}

impl Deref for EchoServer {
    type Target = Listener;

    fn deref(&self) -> &Listener {
        &self.listener
    }
}

#[track_caller]
pub fn assert_echoed(client: &Finished) {
    assert!(client.status.success() && client.stdout == MESSAGE, "no echo: {client:#?}");
}

/// Checks that `text` has each of `parts`, in any letter case.
#[track_caller]
pub fn assert_mentions(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.to_lowercase().contains(&part.to_lowercase()), "{part:?} is not in:\n{text}");
    }
}

/// Checks for exit status 1, no result, and a message with each of `parts`.
#[track_caller]
pub fn assert_fails_saying(finished: &Finished, parts: &[&str]) {
    assert_eq!((finished.status.code(), finished.stdout.as_str()), (Some(1), ""), "{finished:#?}");
    assert_mentions(&finished.stderr, parts);
}

/// Checks that `report` has the fields of `expected`, at any depth. It may have more.
#[track_caller]
pub fn assert_report(report: &Value, expected: Value) {
    fn has(actual: &Value, expected: &Value) -> bool {
        let Some(fields) = expected.as_object() else { return actual == expected };
        fields.iter().all(|(name, expected)| actual.get(name).is_some_and(|actual| has(actual, expected)))
    }
    assert!(has(report, &expected), "expected {expected}\nin {report:#}");
}

/// Checks a report's outcome, and that its reason has each of `parts`.
#[track_caller]
pub fn assert_outcome(report: &Value, outcome: &str, parts: &[&str]) {
    assert_eq!(report["outcome"], outcome, "{report:#}");
    assert_mentions(report["reason"].as_str().unwrap_or_default(), parts);
}
