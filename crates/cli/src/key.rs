//! `kemward key`: making and managing keys.

use std::cell::RefCell;
use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};
use kemward_crypto::{KeyAlgorithm, KeyForm, PrivateKey, Secret};
use kemward_pki::Error;
use kemward_pki::files::{self, PassphraseSource};

use crate::failure::{Failure, Result};
use crate::message::{say, warn, word};
use crate::passphrase::PassphraseFlags;
use crate::progress::spin;
use crate::signature::warn_if_classical;
use crate::{raw, ticket_keys};

#[derive(Subcommand)]
pub enum Command {
    /// Make a new key
    #[command(after_help = "Examples:
  kemward key generate --algorithm ML-DSA-65 --out release.key
  kemward key generate --algorithm ML-KEM-768 --out bob.key --protect
  kemward key generate --algorithm ticket --out tickets.key")]
    Generate {
        /// ML-DSA-65 to sign, ML-KEM-768 to share secrets, any other of `kemward algorithms`, or ticket
        #[arg(long, value_name = "ALG", value_parser = kind)]
        algorithm: Kind,
        #[command(flatten)]
        output: Output,
    },
    /// Print the public key of a private key, certificate, chain or request
    Public {
        /// The file that holds the key
        key: PathBuf,
        /// Write to FILE [default: standard output]
        #[arg(long, value_name = "FILE")]
        out: Option<PathBuf>,
        #[command(flatten)]
        passphrase: PassphraseFlags,
    },
    /// Write a private key again as clean PEM: in another form, or with or without a passphrase
    Convert {
        /// The private key
        key: PathBuf,
        /// The form of an ML-DSA or ML-KEM key [default: the seed, if it is known]
        #[arg(long, ignore_case = true)]
        form: Option<Form>,
        #[command(flatten)]
        output: Output,
        /// Drop the key's passphrase, which is otherwise kept
        #[arg(long, conflicts_with = "protect")]
        unprotect: bool,
    },
    /// Move a file of ticket keys on by one key; tickets from before the previous rotation stop working
    Rotate {
        /// The file from `kemward key generate --algorithm ticket`
        file: PathBuf,
    },
}

#[derive(Args)]
pub struct Output {
    /// Where to write the key, with mode 0600
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
    /// Protect the key with a passphrase; --passphrase-file implies it
    #[arg(long)]
    protect: bool,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

/// What `key generate` can make.
#[derive(Clone, Copy)]
pub enum Kind {
    Pair(KeyAlgorithm),
    Ticket,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Form {
    /// The smallest, from which the others can be made
    Seed,
    /// For programs that take no seed; there is no way back
    Expanded,
    /// What OpenSSL writes
    Both,
}

fn kind(name: &str) -> std::result::Result<Kind, String> {
    match KeyAlgorithm::from_name(name) {
        _ if name.eq_ignore_ascii_case("ticket") => Ok(Kind::Ticket),
        Ok(algorithm) if algorithm.can_generate() => Ok(Kind::Pair(algorithm)),
        Ok(algorithm) => Err(format!("Kemward verifies {algorithm} signatures, and makes no such keys")),
        Err(kemward_crypto::Error::UnknownName { .. }) => {
            Err("try ML-DSA-65, ML-KEM-768 or ticket; `kemward algorithms` lists the others".into())
        }
        Err(error) => Err(error.to_string()),
    }
}

pub fn run(command: Command) -> Result {
    match command {
        Command::Generate { algorithm: Kind::Pair(algorithm), output } => generate(algorithm, &output),
        Command::Generate { algorithm: Kind::Ticket, output } => {
            output.check_file_name()?;
            output.refuse_passphrase("ticket keys")?;
            ticket_keys::generate(&output.out, output.force)
        }
        Command::Public { key, out, passphrase } => public(&key, out.as_deref(), &passphrase),
        Command::Convert { key, form, output, unprotect } => convert(&key, form, &output, unprotect),
        Command::Rotate { file } => ticket_keys::rotate(&file),
    }
}

impl Output {
    fn wants_passphrase(&self) -> bool {
        self.protect || self.passphrase.has_file()
    }

    fn refuse_passphrase(&self, keys: &str) -> Result {
        if self.wants_passphrase() {
            return Err(Failure::usage(format_args!(
                "{keys} are not PKCS#8, so they cannot have a passphrase"
            )));
        }
        Ok(())
    }

    fn check_file_name(&self) -> Result {
        if raw::is_standard(&self.out) {
            return Err(Failure::usage("a private key is never printed").hint("name a file with --out"));
        }
        Ok(())
    }

    /// Fails before a person has typed a passphrase or waited for a key.
    fn check(&self) -> Result {
        self.check_file_name()?;
        check_is_free(&self.out, self.force)
    }

    fn new_passphrase(&self, algorithm: KeyAlgorithm) -> Result<Option<Secret>> {
        if algorithm.id().is_empty() {
            self.refuse_passphrase(&format!("{algorithm} keys"))?;
        }
        self.wants_passphrase().then(|| self.passphrase.choose(&self.out)).transpose()
    }
}

fn generate(algorithm: KeyAlgorithm, output: &Output) -> Result {
    output.check()?;
    let passphrase = output.new_passphrase(algorithm)?;
    let key = spin(format_args!("Making a key for {algorithm}"), || PrivateKey::generate(algorithm))?;
    files::write_private_key(&output.out, &key, passphrase.as_ref(), output.force).map_err(unwritable)?;
    let (out, protection) = (word(&output.out), protection(passphrase.as_ref()));
    say(format_args!(
        "Wrote a new {algorithm} key to {out}{protection}. For its public half: kemward key public {out}"
    ));
    warn_if_classical(algorithm);
    Ok(())
}

fn public(key: &Path, out: Option<&Path>, passphrase: &PassphraseFlags) -> Result {
    let text = files::public_key_pem(&files::read_public_key_with(key, passphrase)?);
    let Some(out) = out.filter(|out| !raw::is_standard(out)) else { return raw::print(&text) };
    raw::check_destination(out, &[key])?;
    Ok(files::write_public(out, text.as_bytes())?)
}

/// Keeps the passphrase that opened a key, so that the converted key has it too.
struct Remembering<'a>(&'a PassphraseFlags, RefCell<Option<Secret>>);

impl PassphraseSource for Remembering<'_> {
    fn passphrase(&self, path: &Path) -> std::result::Result<Secret, String> {
        self.0.passphrase(path).inspect(|passphrase| drop(self.1.replace(Some(passphrase.clone()))))
    }
}

fn convert(path: &Path, form: Option<Form>, output: &Output, unprotect: bool) -> Result {
    output.check()?;
    let source = Remembering(&output.passphrase, RefCell::default());
    let key = files::read_private_key_with(path, &source)?;
    if raw::is_same_file(path, &output.out) && files::labels(path)?.len() > 1 {
        return Err(Failure::new(format_args!("{} holds other blocks, which would be lost", word(path)))
            .hint("name another file with --out"));
    }
    let key_form = form.map(|form| match form {
        Form::Seed => KeyForm::Seed,
        Form::Expanded => KeyForm::Expanded,
        Form::Both => KeyForm::Both,
    });
    // The fault lies with the key that was read, so its file is the one to name.
    if let Some(Err(error)) = key_form.map(|form| key.to_pkcs8_as(form)) {
        return Err(Failure::new(format_args!("{} ({}): {error}", word(path), key.algorithm())));
    }
    let passphrase = match source.1.into_inner() {
        _ if unprotect => None,
        Some(old) if !output.protect => Some(old),
        _ => output.new_passphrase(key.algorithm())?,
    };
    let (out, passphrase) = (&output.out, passphrase.as_ref());
    match key_form {
        Some(form) => files::write_private_key_as(out, &key, form, passphrase, output.force),
        None => files::write_private_key(out, &key, passphrase, output.force),
    }
    .map_err(unwritable)?;
    say(format_args!("Wrote the {} key to {}{}.", key.algorithm(), word(out), protection(passphrase)));
    if form == Some(Form::Expanded) && key.to_pkcs8_as(KeyForm::Seed).is_ok() {
        warn(format_args!("the seed cannot be recovered from {}", word(out)));
    }
    Ok(())
}

fn protection(passphrase: Option<&Secret>) -> &'static str {
    if passphrase.is_some() { ", under a passphrase" } else { "" }
}

const FORCE_HINT: &str = "name another file, or pass --force to replace it";

/// Fails early where writing a secret would fail late. The write itself checks again, atomically.
pub fn check_is_free(path: &Path, force: bool) -> Result {
    if !force && path.symlink_metadata().is_ok() {
        return Err(Failure::new(format_args!("{} already exists", word(path))).hint(FORCE_HINT));
    }
    Ok(())
}

pub fn unwritable(error: Error) -> Failure {
    match error {
        Error::Exists { .. } => Failure::new(error).hint(FORCE_HINT),
        _ => error.into(),
    }
}
