//! `kemward ca revoke`, `crl`, `list` and `renew`: the upkeep of an authority.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::Args;
use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Kind, Reason, Record, Registry};
use kemward_pki::files::IfExists;
use serde_json::json;

use super::{Folder, Passphrase, days, lifetime, signing_algorithm};
use crate::args::passphrase::PassphraseFlags;
use crate::commands::cert::date;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, warn, word};
use crate::ui::progress::spin;

#[derive(Args)]
#[command(after_help = "Example:
  kemward ca revoke ca app.pem --reason key-compromise")]
pub struct Revoke {
    #[command(flatten)]
    folder: Folder,
    /// The certificate's file, or its serial number from `kemward ca list`
    cert: PathBuf,
    /// key-compromise, ca-compromise, superseded or cessation-of-operation
    #[arg(long, default_value_t = Reason::UNSPECIFIED)]
    reason: Reason,
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward ca crl ca --out crl.pem")]
pub struct Crl {
    #[command(flatten)]
    folder: Folder,
    /// Where to write the lists; an earlier CRL there is replaced
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// Also write what `ca init --crl-url` points to, in DER: a file, or a folder if that URL ends with /
    #[arg(long, value_name = "PATH")]
    der: Option<PathBuf>,
    /// How long until peers need a newer one
    #[arg(long, value_name = "N", value_parser = days(), default_value_t = 30)]
    days: u32,
    #[command(flatten)]
    keys: Keys,
    /// Replace FILE even if it is not a CRL
    #[arg(long)]
    force: bool,
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward ca list ca")]
pub struct List {
    #[command(flatten)]
    folder: Folder,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

#[derive(Args)]
#[command(after_help = "Example:
  kemward ca renew ca --root-key /media/vault/root.key --days 730")]
pub struct Renew {
    #[command(flatten)]
    folder: Folder,
    /// The new intermediate's algorithm [default: the old one's]
    #[arg(long, value_name = "ALG", value_parser = signing_algorithm)]
    algorithm: Option<KeyAlgorithm>,
    /// How long it is valid [default: until the root expires]
    #[arg(long, value_name = "N", value_parser = days())]
    days: Option<u32>,
    #[command(flatten)]
    keys: Keys,
}

#[derive(Args)]
struct Keys {
    /// The root's key, if it is kept outside the folder: a file or a pkcs11: URI [default: DIR/root.key]
    #[arg(long, value_name = "KEY")]
    root_key: Option<PathBuf>,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

impl Keys {
    /// Runs `work`, which may use either key, with a spinner.
    fn with<T>(
        &self,
        folder: &Folder,
        doing: &str,
        work: impl FnOnce(&Registry, &Passphrase<'_>) -> std::result::Result<T, kemward_pki::Error>,
    ) -> Result<T> {
        let mut registry = open(folder)?;
        if let Some(path) = &self.root_key {
            registry = registry.root_key(path);
        }
        let root_key = self.root_key.clone().unwrap_or_else(|| folder.dir.join("root.key"));
        let passphrase = Passphrase::ask(&self.passphrase, [folder.dir.join("intermediate.key"), root_key])?;
        spin(doing, || work(&registry, &passphrase)).map_err(|error| folder.explain(error))
    }
}

fn open(folder: &Folder) -> Result<Registry> {
    Registry::open(&folder.dir).map_err(|error| folder.explain(error))
}

pub fn revoke(Revoke { folder, cert, reason }: Revoke) -> Result {
    let registry = open(&folder)?;
    let (record, is_new) = match as_serial(&cert) {
        Some(serial) => registry.revoke_serial(serial, reason)?,
        None => registry.revoke(&cert, reason)?,
    };
    let what = format!("the {} certificate {} ({})", kind(&record), record.serial, holder(&record));
    match record.revocation.filter(|_| !is_new) {
        Some(earlier) if reason == Reason::KEY_COMPROMISE => {
            say(format_args!("The first revocation stands: {what} was revoked at {}.", date(earlier.time)));
        }
        Some(earlier) => say(format_args!("Nothing changed: {what} was revoked at {}.", date(earlier.time))),
        None => say(format_args!("Revoked {what}.")),
    }
    if reason == Reason::KEY_COMPROMISE && record.algorithm.is_some() {
        say("Its key gets no new certificate. Revoke any other that it has.");
    }
    warn_of_damage(&record);
    let dir = word(&folder.dir);
    if record.kind == Kind::Intermediate && registry.is_imported() {
        say(
            "\nAll that it issued falls with it. Have the CA above it revoke it too, and certify a new key for:",
        );
        say(format_args!("  kemward ca import {dir} --renew --cert CHAIN --key KEY"));
    } else if record.kind == Kind::Intermediate {
        say(format_args!("\nAll that it issued falls with it. To issue again:\n  kemward ca renew {dir}"));
    }
    say(format_args!(
        "\nPeers learn of it from a new CRL, which they load with --crl:\n  kemward ca crl {dir} --out crl.pem"
    ));
    Ok(())
}

fn as_serial(argument: &Path) -> Option<&str> {
    let is_hex = |text: &&str| text.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b':');
    argument.to_str().filter(is_hex).filter(|_| !argument.exists())
}

pub fn crl(Crl { folder, out, der, days, keys, force }: Crl) -> Result {
    if der.as_ref() == Some(&out) {
        return Err(Failure::usage("--der needs another name than --out"));
    }
    let published = keys.with(&folder, "Signing", |registry, passphrase| {
        registry.write_crls(&out, lifetime(days), passphrase, IfExists::replace_if(force))
    })?;
    say(format_args!(
        "Wrote CRL number {} to {}: {} revoked.",
        published.number,
        word(&out),
        published.revoked
    ));
    if let Some(der) = der {
        for file in open(&folder)?.write_der_crls(&out, der, IfExists::replace_if(force))? {
            say(format_args!("Wrote its DER form to {}.", word(&file)));
        }
    }
    if open(&folder)?.is_imported() {
        say("It covers the leaves. Any CA above the issuing one publishes its own CRL.");
    } else if !published.covers_intermediates {
        say("It covers the leaves. To cover the intermediate too, pass --root-key.");
    }
    published.warnings.iter().for_each(warn);
    say(format_args!(
        "Peers that load it refuse every certificate after {}, so replace it before then.",
        date(published.expires)
    ));
    Ok(())
}

pub fn renew(Renew { folder, algorithm, days, keys }: Renew) -> Result {
    // The renewal stands, whatever goes wrong in reading it back.
    let renewed = keys.with(&folder, "Making a key and signing", |registry, passphrase| {
        registry.renew(algorithm, days.map(lifetime), passphrase).map(|()| registry.intermediate())
    })?;
    match renewed {
        Ok(new) => {
            say(format_args!("The intermediate is now \"{}\", until {}.", new.subject, date(new.not_after)))
        }
        Err(error) => warn(format_args!("the intermediate is renewed, but the folder has a fault: {error}")),
    }
    say(format_args!(
        "\nPeers that use --crl need a new one before they meet its certificates:\n  kemward ca crl {} --out crl.pem",
        word(&folder.dir)
    ));
    Ok(())
}

pub fn list(List { folder, json }: List) -> Result {
    let (records, now) = (open(&folder)?.list()?, SystemTime::now());
    let text = match json {
        true => {
            serde_json::to_string_pretty(&Vec::from_iter(records.iter().map(|record| object(record, now))))?
                + "\n"
        }
        false => table(&records, now),
    };
    let written = std::io::stdout().write_all(text.as_bytes());
    records.iter().for_each(warn_of_damage);
    match written {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

fn warn_of_damage(record: &Record) {
    if let Some(damage) = &record.damage {
        warn(format_args!("the record of {} is damaged: {damage}", record.serial));
    }
}

fn object(record: &Record, now: SystemTime) -> serde_json::Value {
    let known = |text: &str| (record.kind != Kind::Unknown).then(|| text.to_owned());
    json!({
        "serial": record.serial,
        "kind": kind(record),
        "state": state(record, now),
        "subject": known(&record.subject),
        "issuer": known(&record.issuer),
        "names": record.names,
        "algorithm": record.algorithm.map(KeyAlgorithm::name),
        "not_before": known(&date(record.not_before)),
        "not_after": known(&date(record.not_after)),
        "revoked_at": record.revocation.map(|revocation| date(revocation.time)),
        "reason": record.revocation.map(|revocation| revocation.reason.to_string()),
        "damage": record.damage,
    })
}

fn table(records: &[Record], now: SystemTime) -> String {
    let mut rows = vec![["SERIAL", "KIND", "STATE", "EXPIRES", "ALGORITHM", "NAMES"].map(String::from)];
    for record in records {
        let algorithm = record.algorithm.map_or("unknown", KeyAlgorithm::name);
        let expires = if record.kind == Kind::Unknown { "unknown".into() } else { date(record.not_after) };
        let holder = holder(record);
        rows.push(
            [&record.serial, kind(record), state(record, now), &expires, algorithm, &holder]
                .map(String::from),
        );
    }
    let widths: Vec<_> =
        (0..5).map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0)).collect();
    let line = |row: &[String; 6]| {
        let padded: String =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:width$}  ")).collect();
        padded + &row[5] + "\n"
    };
    rows.iter().map(line).collect()
}

fn holder(record: &Record) -> String {
    match record.kind {
        Kind::Unknown => "names unknown".into(),
        _ if record.names.is_empty() => record.subject.clone(),
        _ => record.names.join(", "),
    }
}

fn kind(record: &Record) -> &'static str {
    match record.kind {
        Kind::Root => "root",
        Kind::Intermediate => "intermediate",
        Kind::Retired => "retired",
        Kind::Server => "server",
        Kind::Client => "client",
        Kind::ServerAndClient => "server-client",
        _ => "unknown",
    }
}

fn state(record: &Record, now: SystemTime) -> &'static str {
    match record.revocation {
        Some(_) => "revoked",
        None if record.damage.is_some() => "damaged",
        None if now > record.not_after => "expired",
        None if now < record.not_before => "not-yet-valid",
        None => "valid",
    }
}
