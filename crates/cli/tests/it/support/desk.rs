//! A scene for the commands that work on files, with OpenSSL 3.6 at hand.

use std::fs;
use std::ops::Deref;
use std::process::{Command, Stdio};

use kemward_testkit::{Finished, Process, peers, skip, succeed};
use serde_json::Value;

use super::{MESSAGE, Scene, assert_mentions};

/// It starts with one file, `message`.
pub struct Desk(Scene);

impl Desk {
    pub fn new() -> Option<Self> {
        peers::openssl().map(|_| Self(Scene::new())).inspect(|desk| desk.write("message", MESSAGE))
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    #[track_caller]
    pub fn openssl(&self, arguments: &str) -> String {
        succeed(&mut self.command(peers::openssl().unwrap(), arguments))
    }

    /// The output of a `kemward` that must succeed.
    #[track_caller]
    pub fn ok(&self, arguments: &str) -> String {
        succeed(&mut self.kemward(arguments))
    }

    #[track_caller]
    pub fn json(&self, arguments: &str) -> Value {
        serde_json::from_str(&self.ok(arguments)).unwrap()
    }

    /// Like [`Desk::ok`], for output that is not text.
    #[track_caller]
    pub fn raw(&self, arguments: &str) -> Vec<u8> {
        let output = self.kemward(arguments).stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Runs `kemward` on a pseudo-terminal, all of whose output arrives as standard output.
    pub fn on_terminal(&self, arguments: &str) -> Option<Process> {
        if !Command::new("script").arg("--version").output().is_ok_and(|output| output.status.success()) {
            return skip("it needs util-linux's `script`");
        }
        let mut script = self.command(Command::new("script"), "--quiet --return /dev/null --command");
        script.arg(format!("\"$KEMWARD\" {arguments}")).env("KEMWARD", env!("CARGO_BIN_EXE_kemward"));
        Some(Process::spawn(
            script.env("SHELL", "/bin/sh").env("TERM", "xterm").env_remove("KEMWARD_PASSPHRASE"),
        ))
    }
}

impl Deref for Desk {
    type Target = Scene;

    fn deref(&self) -> &Scene {
        &self.0
    }
}

/// Checks for exit status 2, and a message with `part`.
#[track_caller]
pub fn assert_misused(finished: &Finished, part: &str) {
    assert_eq!(finished.status.code(), Some(2), "{finished:#?}");
    assert_mentions(&finished.stderr, &[part]);
}
