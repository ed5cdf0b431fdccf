//! Where a key's passphrase comes from: a file, the environment or the terminal. Never an
//! argument, which other users can see.

use std::cell::OnceCell;
use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::Args;
use kemward_crypto::Secret;
use kemward_pki::files::{self, PASSPHRASE_VARIABLE, PassphraseSource};

use crate::failure::{self, Failure};
use crate::message::word;

#[derive(Args)]
pub struct PassphraseFlags {
    /// A file whose first line is the key's passphrase [default: $KEMWARD_PASSPHRASE, else a prompt]
    #[arg(long, value_name = "FILE")]
    passphrase_file: Option<PathBuf>,
    /// The file may be a pipe, which can be read only once.
    #[arg(skip)]
    first_line: OnceCell<Result<Secret, String>>,
}

impl PassphraseFlags {
    /// Whether `--passphrase-file` was given.
    pub fn has_file(&self) -> bool {
        self.passphrase_file.is_some()
    }

    /// The passphrase for a key that is about to be written to `path`. A person types it twice.
    pub fn choose(&self, path: &Path) -> failure::Result<Secret> {
        let passphrase = self.given().unwrap_or_else(|| {
            let first = ask(&format!("New passphrase for {}: ", word(path)))?;
            if first.expose().is_empty() || ask("Type it again: ")? == first {
                return Ok(first);
            }
            Err("the two passphrases differ".into())
        });
        let passphrase = passphrase.and_then(|passphrase| match passphrase.expose() {
            [] => Err("the passphrase is empty".into()),
            _ => Ok(passphrase),
        });
        passphrase.map_err(|cause| Failure::new(format_args!("cannot protect {}: {cause}", word(path))))
    }

    fn given(&self) -> Option<Result<Secret, String>> {
        match &self.passphrase_file {
            Some(path) => Some(self.first_line.get_or_init(|| files::read_passphrase(path)).clone()),
            None => files::passphrase_in_environment().map(Ok),
        }
    }
}

impl PassphraseSource for PassphraseFlags {
    fn passphrase(&self, path: &Path) -> Result<Secret, String> {
        self.given().unwrap_or_else(|| Terminal.passphrase(path))
    }
}

/// Asks the person at the terminal.
pub struct Terminal;

impl PassphraseSource for Terminal {
    fn passphrase(&self, path: &Path) -> Result<Secret, String> {
        ask(&format!("Passphrase for {}: ", word(path)))
    }
}

fn ask(prompt: &str) -> Result<Secret, String> {
    // A service that was started from a terminal must fail, not wait at a prompt that nobody sees.
    if !std::io::stderr().is_terminal() && !std::io::stdin().is_terminal() {
        return Err(format!(
            "a passphrase is needed; pass --passphrase-file, set {PASSPHRASE_VARIABLE}, or use a terminal"
        ));
    }
    let typed = rpassword::prompt_password(prompt)
        .map_err(|error| format!("cannot ask for a passphrase: {error}"))?;
    Ok(typed.into_bytes().into())
}
