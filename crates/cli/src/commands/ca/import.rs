//! `kemward ca import`: an authority under a root that exists already.

use std::path::PathBuf;

use clap::Args;
use kemward_pki::ca::{self, Authority, Registry};
use kemward_pki::{Error, pkcs11};

use super::list_files;
use crate::args::passphrase::PassphraseFlags;
use crate::commands::cert;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, warn, word};

#[derive(Args)]
#[command(after_help = "Examples:
  kemward ca import ca --cert chain.p7b --key issuing.key
  kemward ca import ca --cert issuing.p12")]
pub struct Import {
    /// The folder to create
    dir: PathBuf,
    /// The issuing CA's certificate and every CA up to the root, in any order: PEM, DER, PKCS#7 or PKCS#12
    #[arg(long, value_name = "CHAIN")]
    cert: PathBuf,
    /// The issuing CA's private key: a file or a pkcs11: URI [default: in the --cert file]
    #[arg(long, value_name = "KEY")]
    key: Option<PathBuf>,
    /// Protect the key with a passphrase if it has none; --passphrase-file implies it
    #[arg(long)]
    encrypt: bool,
    #[command(flatten)]
    passphrase: PassphraseFlags,
    /// Take a successor to the folder's issuing CA, under the same root, and keep the records
    #[arg(long, conflicts_with = "force")]
    renew: bool,
    /// Replace an authority that is already there; its files move to DIR/replaced-N
    #[arg(long)]
    force: bool,
}

pub fn run(Import { dir, cert, key, encrypt, passphrase, renew, force }: Import) -> Result {
    let mut import = ca::Import::new(&cert, key.as_ref().unwrap_or(&cert)).force(force).renewal(renew);
    let is_in_token = key.as_deref().is_some_and(pkcs11::is_uri);
    if is_in_token && encrypt {
        return Err(Failure::usage("--encrypt is for a key in a file, and this one stays in its token"));
    }
    if !is_in_token && (encrypt || passphrase.has_file()) {
        import = import.passphrase(passphrase.choose(&dir)?);
    }
    let authority = Authority::import(&dir, &import, &passphrase).map_err(|error| match error {
        Error::Exists { .. } => Failure::new(error).hint(
            "pass --renew for a successor to its issuing CA, or --force to start a new authority in this folder",
        ),
        Error::KeyMismatch { .. } => Failure::new(error).hint("pass the issuing CA's key, and a --cert that holds its certificate"),
        other => cert::explain(other),
    })?;

    let issuer = Registry::open(&dir)?.intermediate()?;
    say(format_args!(
        "Imported \"{}\", which is valid until {}.",
        issuer.subject,
        cert::date(issuer.not_after)
    ));
    let about_key = match is_in_token {
        true => "the URI of the key, which stays in its token",
        false => "secret; it signs certificates",
    };
    list_files([
        (&dir.join("root.pem"), "the trust anchor, which your peers may have already"),
        (&dir.join("intermediate.pem"), "the issuing CA, and any between it and the root"),
        (&dir.join("intermediate.key"), about_key),
    ]);
    if let Some(replaced) = authority.replaced() {
        say(format_args!("The files that were there are now in {}.", word(replaced)));
    }
    authority.warnings().into_iter().for_each(warn);
    let dir = word(&dir);
    if renew {
        say(format_args!(
            "\nPeers that use --crl need a new one before they meet its certificates:\n  kemward ca crl {dir} --out crl.pem"
        ));
    } else {
        say(
            "Its CRLs will list only what `kemward ca revoke` records, so revoke again what this CA revoked before.",
        );
        say(format_args!("\nNext, issue a certificate:\n  kemward ca issue {dir} NAME --out server"));
    }
    Ok(())
}
