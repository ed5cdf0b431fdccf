//! `kemward sign` and `kemward verify`: raw signatures of files.

use std::path::{Path, PathBuf};

use clap::Args;
use kemward_crypto::{Error, KeyAlgorithm, PublicKey, certificate_verifiers};
use kemward_pki::files;

use crate::args::passphrase::PassphraseFlags;
use crate::args::raw;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, warn, word};
use crate::ui::progress::spin;

/// The libraries take a message in one piece.
const MAX_MESSAGE_MIB: u64 = 1024;

#[derive(Args)]
#[command(after_help = "Example:
  kemward sign --key release.key --out app.tar.sig app.tar")]
pub struct Sign {
    /// The private key
    #[arg(long)]
    key: PathBuf,
    #[command(flatten)]
    message: Message,
    /// Where to write the raw signature; - is standard output
    #[arg(long, value_name = "SIGNATURE")]
    out: PathBuf,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

#[derive(Args)]
#[command(
    after_help = "A certificate only supplies its key here; `kemward cert verify` checks the certificate.

Example:
  kemward verify --key release.pub --signature app.tar.sig app.tar"
)]
pub struct Verify {
    /// The signer's public key or certificate
    #[arg(long, value_name = "PUBLIC_OR_CERT")]
    key: PathBuf,
    #[command(flatten)]
    message: Message,
    /// The raw signature
    #[arg(long)]
    signature: PathBuf,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

#[derive(Args)]
struct Message {
    /// The file, of at most 1 GiB; - is standard input
    file: PathBuf,
    /// What the signature is for, in up to 255 bytes; signer and verifier must give the same
    #[arg(long, value_name = "TEXT")]
    context: Option<String>,
}

impl Message {
    fn read(&self) -> Result<Vec<u8>> {
        raw::read(&self.file, MAX_MESSAGE_MIB)
    }

    fn context(&self) -> &[u8] {
        self.context.as_deref().unwrap_or_default().as_bytes()
    }
}

pub fn sign(Sign { key: key_path, message, out, passphrase }: Sign) -> Result {
    raw::check_destination(&out, &[&key_path, &message.file])?;
    let key = files::read_private_key_with(&key_path, &passphrase)?;
    let algorithm = key.algorithm();
    let scheme = key.try_default_scheme().map_err(|error| refusal(error, &key_path, algorithm))?;
    let contents = message.read()?;
    let signature = spin(format_args!("Signing with {algorithm}"), || {
        key.sign_with_context(scheme, &contents, message.context())
    });
    raw::write_value(&out, &signature.map_err(|error| refusal(error, &key_path, algorithm))?)?;
    if !raw::is_standard(&out) {
        say(format_args!("Wrote the {algorithm} signature of {} to {}.", word(&message.file), word(&out)));
    }
    warn_if_classical(algorithm);
    Ok(())
}

pub fn verify(Verify { key: key_path, message, signature: signature_path, passphrase }: Verify) -> Result {
    let key = files::read_public_key_with(&key_path, &passphrase)?;
    let algorithm = key.algorithm();
    let signature = raw::read_value(&signature_path)?;
    let file = word(&message.file);
    match check(&key, &message.read()?, message.context(), &signature) {
        Ok(()) => {}
        Err(Error::BadSignature) => {
            let (signature_path, key_path) = (word(&signature_path), word(&key_path));
            return Err(Failure::new(format_args!(
                "{signature_path} is not a valid signature of {file} by the {algorithm} key in {key_path}"
            ))
            .hint(
                raw::diagnose(&signature).unwrap_or("the file, the key or the --context is not the signer's"),
            ));
        }
        Err(error) => return Err(refusal(error, &key_path, algorithm)),
    }
    raw::print(&format!("{file}: good {algorithm} signature\n"))?;
    warn_if_classical(algorithm);
    Ok(())
}

fn check(
    key: &PublicKey,
    message: &[u8],
    context: &[u8],
    signature: &[u8],
) -> std::result::Result<(), Error> {
    let scheme = key.algorithm().schemes().next().ok_or(Error::CannotSign)?;
    match key.verify_with_context(scheme, message, context, signature) {
        // A raw ECDSA or RSA signature does not name its hash, and OpenSSL takes SHA-256 for every key.
        Err(Error::BadSignature) if !key.algorithm().is_quantum_safe() && context.is_empty() => {
            (certificate_verifiers().iter())
                .filter(|verifier| *verifier.public_key_alg_id() == *key.algorithm().id())
                .find_map(|verifier| verifier.verify_signature(key.as_bytes(), message, signature).ok())
                .ok_or(Error::BadSignature)
        }
        outcome => outcome,
    }
}

fn refusal(error: Error, key: &Path, algorithm: KeyAlgorithm) -> Failure {
    match error {
        Error::ContextTooLong => Failure::usage(error),
        Error::NoContexts(_) => Failure::new(error).hint("leave out --context"),
        Error::CannotSign => {
            Failure::new(format_args!("{} holds a KEM key ({algorithm}), which cannot sign", word(key))).hint(
                "`kemward kem` uses it; `kemward key generate --algorithm ML-DSA-65` makes a signing key",
            )
        }
        _ => Failure::new(format_args!("{}: {error}", word(key))),
    }
}

pub fn warn_if_classical(algorithm: KeyAlgorithm) {
    if !algorithm.is_quantum_safe() {
        warn(format_args!("{algorithm} is not quantum-safe"));
    }
}
