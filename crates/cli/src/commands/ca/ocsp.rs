//! `kemward ca ocsp`: a signed statement of one certificate's status, for a server to staple.

use std::path::PathBuf;

use clap::Args;
use kemward_pki::ca::Registry;
use kemward_pki::files::IfExists;

use super::{Folder, days, lifetime};
use crate::args::passphrase::PassphraseFlags;
use crate::commands::cert::date;
use crate::ui::failure::Result;
use crate::ui::message::{say, word};
use crate::ui::progress::spin;

#[derive(Args)]
#[command(after_help = "Example:
  kemward ca ocsp ca server.pem --out server.ocsp")]
pub struct Ocsp {
    #[command(flatten)]
    folder: Folder,
    /// The certificate's file
    cert: PathBuf,
    /// Where to write the response, in DER; an earlier response there is replaced
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// How long until clients need a newer one
    #[arg(long, value_name = "N", value_parser = days(), default_value_t = 7)]
    days: u32,
    #[command(flatten)]
    passphrase: PassphraseFlags,
    /// Replace FILE even if it is not an OCSP response
    #[arg(long)]
    force: bool,
}

pub fn run(Ocsp { folder, cert, out, days, passphrase, force }: Ocsp) -> Result {
    let passphrase = folder.ask(&passphrase)?;
    let if_exists = IfExists::replace_if(force);
    let write =
        || Registry::open(&folder.dir)?.write_ocsp(&cert, &out, lifetime(days), &passphrase, if_exists);
    let (record, expires) = spin("Signing", write).map_err(|error| folder.explain(error))?;
    let status = match record.revocation {
        Some(revocation) => format!("was revoked at {}", date(revocation.time)),
        None => "is good".into(),
    };
    say(format_args!(
        "Wrote an OCSP response to {}: the certificate {} {status}.",
        word(&out),
        record.serial
    ));
    say(format_args!(
        "`kemward serve --ocsp {}` staples it until {}, so replace it before then.",
        word(&out),
        date(expires)
    ));
    Ok(())
}
