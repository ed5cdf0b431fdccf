//! Where a key's passphrase comes from: a file, the environment or the terminal. Never an
//! argument, which other users can see.

use std::cell::OnceCell;
use std::path::{Path, PathBuf};

use clap::Args;
use kemward_crypto::Secret;
use kemward_pki::files::{self, PassphraseSource};

use crate::ui::failure::{self, Failure};
use crate::ui::message::word;
use crate::ui::prompt::{Terminal, ask};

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
    /// For another flag that names a passphrase's file.
    pub fn from_file(path: PathBuf) -> Self {
        Self { passphrase_file: Some(path), first_line: OnceCell::new() }
    }

    /// Whether `--passphrase-file` was given.
    pub fn has_file(&self) -> bool {
        self.passphrase_file.is_some()
    }

    pub fn file(&self) -> Option<&PathBuf> {
        self.passphrase_file.as_ref()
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
