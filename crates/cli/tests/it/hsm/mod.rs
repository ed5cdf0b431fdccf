//! Keys in SoftHSM and kryoptic, with OpenSSL as the peer that checks their signatures.

mod authority;
mod faults;
mod keys;

use std::fs;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;

use kemward_testkit::{Finished, Process, peers, run, succeed};

use crate::support::backend::Backend;
use crate::support::chains::Chain;
use crate::support::desk::Desk;
use crate::support::{Listener, Scene};

const PIN: &str = "s3cret&pin";
const ENCODED_PIN: &str = "s3cret%26pin";
const P256: &str = "ec -pkeyopt group:P-256";

/// A scene with a token of its own, named `my token`.
struct Hsm {
    desk: Desk,
    module: PathBuf,
    backend: Backend,
}

impl Hsm {
    fn empty(module: PathBuf) -> Option<Self> {
        let hsm = Self { desk: Desk::new()?, module, backend: Backend::echo() };
        fs::create_dir(hsm.path("tokens")).unwrap();
        hsm.write("softhsm2.conf", format!("directories.tokendir = {}\n", hsm.path("tokens").display()));
        let database = hsm.path("tokens/kryoptic.sql");
        hsm.write(
            "kryoptic.conf",
            format!("[[slots]]\nslot = 0\ndbtype = \"sqlite\"\ndbargs = {database:?}\n"),
        );
        hsm.write("pin", format!("\u{feff}{PIN}\r\n"));
        Some(hsm)
    }

    fn softhsm() -> Option<Self> {
        Self::empty(peers::softhsm()?).inspect(|hsm| hsm.add_token("my token"))
    }

    /// SoftHSM behind `faulty.c`.
    fn faulty() -> Option<Self> {
        let mut hsm = Self::softhsm()?;
        let mut compiler = hsm.command(Command::new("cc"), "-shared -fPIC -o faulty.so");
        succeed(compiler.arg(format!("-DREAL_MODULE={:?}", hsm.module)).arg(source("faulty.c")));
        hsm.module = hsm.path("faulty.so");
        Some(hsm)
    }

    fn with_token(&self, program: Command, arguments: &str) -> Command {
        let mut program = self.command(program, arguments);
        program
            .env("SOFTHSM2_CONF", self.path("softhsm2.conf"))
            .env("KRYOPTIC_CONF", self.path("kryoptic.conf"));
        program
    }

    fn add_token(&self, label: &str) {
        let arguments = format!("--init-token --free --pin {PIN} --so-pin 12345678 --label");
        succeed(self.with_token(Command::new("softhsm2-util"), &arguments).arg(label));
    }

    /// Moves the private key in `file` into the token, with no public key beside it.
    fn import(&self, file: &str, label: &str) {
        self.desk.openssl(&format!("pkcs8 -topk8 -nocrypt -in {file} -out import.key"));
        let id = String::from_iter(label.bytes().map(|byte| format!("{byte:02x}")));
        let arguments =
            format!("--import import.key --no-public-key --label {label} --id {id} --pin {PIN} --token");
        succeed(self.with_token(Command::new("softhsm2-util"), &arguments).arg("my token"));
        fs::remove_file(self.path(file)).unwrap();
    }

    /// A chain whose key is in the token only.
    fn chain_in_token(&self, new_key: &str, label: &str) -> Chain {
        let mut chain = self.openssl_chain(new_key, "").unwrap();
        self.import(&chain.key, label);
        chain.key = self.uri(&format!("object={label}"));
        chain
    }

    fn uri(&self, key: &str) -> String {
        format!("pkcs11:token=my%20token;{key}?module-path={}", self.module.display())
    }

    fn kemward(&self, arguments: &str) -> Command {
        let mut kemward = self.with_token(self.desk.kemward(arguments), "");
        kemward.env("KEMWARD_PASSPHRASE", PIN);
        kemward
    }

    fn run(&self, arguments: &str) -> Finished {
        run(&mut self.kemward(arguments), b"")
    }

    #[track_caller]
    fn ok(&self, arguments: &str) -> String {
        succeed(&mut self.kemward(arguments))
    }

    #[track_caller]
    fn listen(&self, arguments: &str) -> Listener {
        let log = self.fresh_name("log");
        let process =
            Process::spawn(&mut self.kemward(&format!("{arguments} --listen 127.0.0.1:0 --log {log}")));
        Listener { address: process.wait_for_address("listening on "), process, log: self.path(&log) }
    }

    #[track_caller]
    fn serve(&self, arguments: &str) -> Listener {
        self.listen(&format!("serve --to {} {arguments}", self.backend.address))
    }

    /// How often `faulty.c` has seen this call.
    fn calls(&self, name: &str) -> usize {
        fs::read_to_string(self.path("calls")).unwrap_or_default().matches(name).count()
    }
}

impl Deref for Hsm {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.desk
    }
}

fn source(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/it/hsm").join(name)
}
