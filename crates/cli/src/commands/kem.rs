//! `kemward kem`: making a shared secret for a key, and recovering it.

use std::io::IsTerminal;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand};
use kemward_crypto::{Error, KeyAlgorithm, Secret};
use kemward_pki::files::{self, IfExists};

use crate::args::passphrase::PassphraseFlags;
use crate::args::raw;
use crate::commands::key::{check_is_free, unwritable};
use crate::commands::signature::warn_if_classical;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, word};

#[derive(Subcommand)]
pub enum Command {
    /// Make a secret, and a ciphertext from which a key's holder can recover it
    #[command(after_help = "Example:
  kemward kem encapsulate --key bob.pub --out ciphertext --secret secret")]
    Encapsulate {
        /// The recipient's public key or certificate
        #[arg(long, value_name = "PUBLIC_OR_CERT")]
        key: PathBuf,
        /// Where to write the raw ciphertext
        #[arg(long, value_name = "CIPHERTEXT")]
        out: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
    /// Recover the secret from a ciphertext
    #[command(
        after_help = "A changed ciphertext, or one for another key, may give a different secret and no error.

Example:
  kemward kem decapsulate --key bob.key --ciphertext ciphertext --secret secret"
    )]
    Decapsulate {
        /// The private key
        #[arg(long)]
        key: PathBuf,
        /// The raw ciphertext; - is standard input
        #[arg(long, value_name = "FILE")]
        ciphertext: PathBuf,
        #[command(flatten)]
        flags: Flags,
    },
}

#[derive(Args)]
pub struct Flags {
    /// Write the secret to FILE, with mode 0600 [default: standard output]
    #[arg(long, value_name = "FILE")]
    secret: Option<PathBuf>,
    /// Replace the --secret file if it exists
    #[arg(long, requires = "secret")]
    force: bool,
    /// Give the secret in hexadecimal, as on a terminal
    #[arg(long)]
    hex: bool,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

pub fn run(command: Command) -> Result {
    match command {
        Command::Encapsulate { key, out, flags } => encapsulate(&key, &out, &flags),
        Command::Decapsulate { key, ciphertext, flags } => decapsulate(&key, &ciphertext, &flags),
    }
}

fn encapsulate(key_path: &Path, out: &Path, flags: &Flags) -> Result {
    let secret_path = flags.secret_file().unwrap_or(Path::new("-"));
    if out == secret_path || raw::is_same_file(out, secret_path) {
        return Err(Failure::usage("the ciphertext and the secret need a file each"));
    }
    raw::check_destination(out, &[key_path])?;
    flags.check_destination(key_path)?;
    let key = files::read_public_key_with(key_path, &flags.passphrase)?;
    let (ciphertext, secret) =
        key.encapsulate().map_err(|error| refusal(error, key_path, key.algorithm()))?;
    // A secret whose ciphertext was lost must not be used.
    raw::write_value(out, &ciphertext)?;
    flags.deliver(&secret)?;
    warn_if_classical(key.algorithm());
    Ok(())
}

fn decapsulate(key_path: &Path, path: &Path, flags: &Flags) -> Result {
    flags.check_destination(key_path)?;
    let key = files::read_private_key_with(key_path, &flags.passphrase)?;
    let (algorithm, ciphertext) = (key.algorithm(), raw::read_value(path)?);
    let secret = key.decapsulate(&ciphertext).map_err(|error| {
        let (Error::InvalidCiphertext, Some(expected)) = (&error, algorithm.sizes().ciphertext) else {
            return refusal(error, key_path, algorithm);
        };
        let cause = match ciphertext.len() {
            length if length == expected => "it is damaged".into(),
            length => format!("it has {length} bytes, not {expected}"),
        };
        Failure::new(format_args!("{} is not a ciphertext for {algorithm}: {cause}", word(path))).hint(
            raw::diagnose(&ciphertext).unwrap_or("check that it was made for this key, and copied whole"),
        )
    })?;
    flags.deliver(&secret)
}

impl Flags {
    fn secret_file(&self) -> Option<&Path> {
        self.secret.as_deref().filter(|path| !raw::is_standard(path))
    }

    fn check_destination(&self, key: &Path) -> Result {
        let Some(path) = self.secret_file() else { return Ok(()) };
        if raw::is_same_file(path, key) {
            return Err(Failure::new(format_args!("will not replace {}: it is the key", word(path))));
        }
        check_is_free(path, self.force)
    }

    fn deliver(&self, secret: &Secret) -> Result {
        let to_terminal = self.secret_file().is_none() && std::io::stdout().is_terminal();
        let output = if self.hex || to_terminal { hex_line(secret)? } else { secret.clone() };
        if to_terminal && !self.hex {
            say("The secret, in hexadecimal because this is a terminal:");
        }
        match self.secret_file() {
            Some(path) => files::write_secret(path, output.expose(), IfExists::replace_if(self.force))
                .map_err(unwritable),
            None => raw::print_whole(output.expose()),
        }
    }
}

fn hex_line(secret: &Secret) -> Result<Secret> {
    let digits = 2 * secret.expose().len();
    let mut line = Secret::zeroed(digits + 1);
    hex::encode_to_slice(secret.expose(), &mut line.expose_mut()[..digits])?;
    line.expose_mut()[digits] = b'\n';
    Ok(line)
}

fn refusal(error: Error, key: &Path, algorithm: KeyAlgorithm) -> Failure {
    match error {
        Error::NotKem => {
            Failure::new(format_args!("{} holds a signing key ({algorithm}), not a KEM key", word(key)))
                .hint("`kemward key generate --algorithm ML-KEM-768` makes a KEM key")
        }
        _ => Failure::new(format_args!("{}: {error}", word(key))),
    }
}
