//! `kemward cert`: asking for a certificate, and checking one.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use clap::{Args, Subcommand};
use kemward_pki::ca::SigningRequest;
use kemward_pki::files::IfExists;
use kemward_pki::{ChainError, Crl, Error, Trust, files};

use crate::args::passphrase::PassphraseFlags;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, word};
use crate::ui::progress::spin;

#[derive(Subcommand)]
pub enum Command {
    /// Check a certificate and its chain against trusted roots
    Verify(Verify),
    /// Make a signing request for a key that stays with you
    Request(Request),
    /// Get a certificate from an ACME CA, such as `kemward ca serve` or a public one, or renew it
    Enroll(super::enroll::Enroll),
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward cert verify server.pem --ca ca/root.pem --name db.example")]
pub struct Verify {
    /// The certificate, with any intermediates
    cert: PathBuf,
    /// The roots to trust, in a file or a folder; a self-signed certificate can be checked without
    #[arg(long, value_name = "PATH")]
    ca: Option<PathBuf>,
    /// A DNS name, IP address or URI that the certificate must hold
    #[arg(long)]
    name: Option<String>,
    /// Refuse what these CRLs revoke, and a certificate that none covers; repeat it for more
    #[arg(long, value_name = "FILE")]
    crl: Vec<PathBuf>,
    /// Check at this time, such as 2030-01-31T12:00:00Z [default: now]
    #[arg(long, value_name = "RFC3339", value_parser = time)]
    at: Option<SystemTime>,
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward key generate --algorithm ML-DSA-65 --out web.key
  kemward cert request web.example --key web.key --out web.csr")]
pub struct Request {
    /// DNS names, wildcards, IP addresses and URIs
    #[arg(value_name = "NAME", required = true)]
    names: Vec<String>,
    /// The private key to certify, which signs the request
    #[arg(long)]
    key: PathBuf,
    /// Where to write the request
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Replace FILE if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

pub fn run(command: Command) -> Result {
    match command {
        Command::Verify(arguments) => verify(arguments),
        Command::Request(arguments) => request(arguments),
        Command::Enroll(arguments) => super::enroll::run(arguments),
    }
}

fn verify(Verify { cert, ca, name, crl, at }: Verify) -> Result {
    let now = at.unwrap_or_else(SystemTime::now);
    let chain = files::read_certificates(&cert)?;
    let needs_roots = "name the roots to trust with --ca; only a self-signed certificate needs none";
    let trust = match &ca {
        Some(path) => Trust::load(path).map_err(Failure::of_proxy)?,
        None if chain.len() == 1 => Trust::load(&cert).map_err(|error| {
            let failure = match error {
                kemward_pki::Error::EndEntity { .. } => {
                    Failure::new(format_args!("{} is not self-signed", word(&cert)))
                }
                error => Failure::new(error),
            };
            failure.hint(needs_roots)
        })?,
        None => return Err(Failure::usage(format_args!("{} is a chain", word(&cert))).hint(needs_roots)),
    };
    let lists = crl.iter().map(Crl::load).collect::<std::result::Result<Vec<_>, _>>()?.concat();
    lists.iter().try_for_each(|list| list.check_dates(now)).map_err(Failure::of_proxy)?;
    let trust = trust.with_crls(lists).map_err(Failure::of_proxy)?;
    let found = trust.verify_any_use(&chain, name.as_deref(), now).map_err(|error| refused(&cert, error))?;

    let names =
        if found.names.is_empty() { String::new() } else { format!(" for {}", found.names.join(", ")) };
    let verdict = if found.quantum_safe { "quantum-safe" } else { "not quantum-safe" };
    let (file, until) = (word(&cert), date(found.expires));
    writeln!(
        std::io::stdout(),
        "{file}: OK: {} key{names}, {verdict}, valid until {until}",
        found.algorithm
    )?;
    if ca.is_none() {
        say("With no --ca, only its dates and self-signature were checked. That is no reason to trust it.");
    }
    Ok(())
}

fn refused(path: &Path, error: ChainError) -> Failure {
    let failure = Failure::new(format_args!("{}: {error}", word(path)));
    failure.hint(match error {
        ChainError::UnknownIssuer { .. } => {
            "pass its root with --ca, and put its intermediates in the same file as it"
        }
        ChainError::RevocationUnknown { .. } => {
            "pass a current CRL from its issuer, as from `kemward ca crl`"
        }
        ChainError::Revoked { .. } | ChainError::Expired { .. } => {
            "get a new certificate, as with `kemward ca issue`"
        }
        _ => "`kemward inspect` shows what the file holds",
    })
}

fn request(Request { names, key: key_path, out, force, passphrase }: Request) -> Result {
    let key = files::read_private_key_with(&key_path, &passphrase)?;
    if !key.algorithm().signs() {
        let key_path = word(&key_path);
        return Err(Failure::new(format_args!(
            "{key_path}: an {} key cannot sign a request",
            key.algorithm()
        ))
        .hint(format_args!(
            "send the output of `kemward key public {key_path}`, for `kemward ca sign` with --name"
        )));
    }
    if out.canonicalize().is_ok_and(|out| key_path.canonicalize().is_ok_and(|key| key == out)) {
        return Err(Failure::usage("--out names the key itself").hint("choose another --out"));
    }
    let made = spin("Signing", || SigningRequest::new(names, &key));
    let request = made
        .and_then(|request| request.save(&out, IfExists::replace_if(force)).map(|()| request))
        .map_err(explain)?;
    say(format_args!("Wrote a request ({}) for {}.", key.algorithm(), request.names().join(", ")));
    say(format_args!(
        "\nNext, have an authority sign it:\n  kemward ca sign DIR {} --out chain.pem",
        word(&out)
    ));
    Ok(())
}

/// For the commands that take names and `--out`.
pub fn explain(error: Error) -> Failure {
    match error {
        Error::Name { .. } => Failure::usage(error),
        Error::Exists { .. } => {
            Failure::new(error).hint("choose another --out, or pass --force to replace it")
        }
        other => other.into(),
    }
}

pub fn date(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// humantime takes no offset but zero.
fn time(text: &str) -> std::result::Result<SystemTime, &'static str> {
    let text = text.trim().to_ascii_uppercase().replacen(' ', "T", 1);
    let utc = |text: &str| humantime::parse_rfc3339(&format!("{text}Z")).ok();
    let with_offset = || {
        let (local, offset) = text.split_at_checked(text.len().checked_sub("+00:00".len())?)?;
        let (sign, amount) = offset.split_at_checked(1)?;
        let shift: Duration =
            utc(&format!("1970-01-01T{amount}:00"))?.duration_since(SystemTime::UNIX_EPOCH).ok()?;
        match sign {
            "+" => utc(local)?.checked_sub(shift),
            "-" => utc(local)?.checked_add(shift),
            _ => None,
        }
    };
    let time = text.strip_suffix('Z').map_or_else(with_offset, utc);
    time.ok_or("expected a time from 1970 on, such as 2030-01-31T12:00:00Z or 2030-01-31T13:00:00+01:00")
}
