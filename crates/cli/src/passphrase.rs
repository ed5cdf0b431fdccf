//! Where a key's passphrase comes from: a file, the environment or the terminal. Never an
//! argument, which other users can see.

use std::cell::OnceCell;
use std::fs::File;
use std::io::{IsTerminal, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use clap::Args;
use kemward_crypto::Secret;
use kemward_pki::files::PassphraseSource;
use zeroize::Zeroizing;

use crate::failure::{self, Failure};
use crate::message::word;
use crate::secret_text;

const VARIABLE: &str = "KEMWARD_PASSPHRASE";
/// OpenSSL reads no more of a passphrase file.
const MAX_LENGTH: usize = 1023;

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

    /// With `is_unattended`, as at a reload, it neither prompts nor opens a pipe.
    pub fn source(&self, is_unattended: bool) -> Source<'_> {
        Source { flags: self, is_unattended }
    }

    fn given(&self) -> Option<Result<Secret, String>> {
        let Some(path) = &self.passphrase_file else {
            let value = std::env::var_os(VARIABLE).filter(|value| !value.is_empty())?;
            return Some(Ok(value.into_vec().into()));
        };
        let read =
            || read(path).map_err(|cause| format!("cannot read a passphrase from {}: {cause}", word(path)));
        Some(self.first_line.get_or_init(read).clone())
    }
}

impl PassphraseSource for PassphraseFlags {
    fn passphrase(&self, path: &Path) -> Result<Secret, String> {
        self.given().unwrap_or_else(|| ask(&format!("Passphrase for {}: ", word(path))))
    }
}

pub struct Source<'a> {
    flags: &'a PassphraseFlags,
    is_unattended: bool,
}

impl PassphraseSource for Source<'_> {
    fn passphrase(&self, path: &Path) -> Result<Secret, String> {
        match &self.flags.passphrase_file {
            _ if !self.is_unattended => self.flags.passphrase(path),
            Some(file) if !file.is_file() => Err(format!("{} is not a regular file", word(file))),
            _ => self.flags.given().unwrap_or_else(|| {
                Err(format!(
                    "a reload cannot ask for a passphrase; pass --passphrase-file, or set {VARIABLE}"
                ))
            }),
        }
    }
}

fn ask(prompt: &str) -> Result<Secret, String> {
    // A service that was started from a terminal must fail, not wait at a prompt that nobody sees.
    if !std::io::stderr().is_terminal() && !std::io::stdin().is_terminal() {
        return Err(format!(
            "a passphrase is needed; pass --passphrase-file, set {VARIABLE}, or use a terminal"
        ));
    }
    let typed = rpassword::prompt_password(prompt)
        .map_err(|error| format!("cannot ask for a passphrase: {error}"))?;
    Ok(typed.into_bytes().into())
}

fn read(path: &Path) -> std::io::Result<Secret> {
    // Room for the longest line in UTF-16, so that the buffer never moves.
    let limit = 4 * MAX_LENGTH;
    let mut bytes = Zeroizing::new(Vec::with_capacity(limit + 1));
    File::open(path)?.take(limit as u64).read_to_end(&mut bytes)?;
    let text = secret_text::decode(&bytes).map_err(std::io::Error::other)?;
    let line = text.expose().split(|byte| matches!(byte, b'\r' | b'\n')).next().unwrap_or_default();
    if line.len() > MAX_LENGTH {
        return Err(std::io::Error::other(format!("its first line is over {MAX_LENGTH} bytes")));
    }
    Ok(Secret::new(line))
}
