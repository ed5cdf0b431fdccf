//! The files of `--server-key`, `--kem-key` and `--ticket-keys`.

use std::path::Path;

use kemward_crypto::{KeyAlgorithm, PrivateKey};
use kemward_pki::files::{self, PassphraseSource};
use kemward_tls::ServerKey;
use kemward_tls::ticket::TicketKeys;

use crate::config::{Error, Result};

/// The label of the PEM block in a file of ticket keys.
pub const TICKET_KEYS_LABEL: &str = "KEMWARD TICKET KEYS";

/// A file with any certificate in it is a chain, so that damage never turns it into a key that is not checked.
pub(super) fn read_server_key(path: &Path) -> Result<ServerKey> {
    if path.metadata().is_ok_and(|about| !about.is_file()) {
        return Err(Error::file(format_args!("the server key {} is not a regular file", path.display()))
            .with_hint("save the chain or the public key to a file first"));
    }
    files::warn_if_anyone_can_write(path);
    let key = files::read_public_key(path)?;
    check_authenticates(path, key.algorithm())?;
    if !files::labels(path)?.iter().any(|label| label.contains("CERTIFICATE")) {
        return Ok(ServerKey::Pinned(key));
    }
    let (mut chain, key) = (files::read_certificates(path)?, key.as_bytes());
    chain.sort_by_cached_key(|certificate| !certificate.windows(key.len()).any(|bytes| bytes == key));
    Ok(ServerKey::Chain(chain))
}

pub(super) fn read_kem_key(path: &Path, passphrase: &dyn PassphraseSource) -> Result<PrivateKey> {
    let key = files::read_private_key_with(path, passphrase)?;
    check_authenticates(path, key.algorithm()).map(|()| key)
}

fn check_authenticates(path: &Path, algorithm: KeyAlgorithm) -> Result {
    if algorithm.is_kem() && algorithm.authentication_code().is_some() {
        return Ok(());
    }
    Err(Error::file(format_args!("{}: KEMTLS cannot use its {algorithm} key", path.display())).with_hint(
        "it takes a post-quantum KEM key, as `ca issue` or `key generate` makes with --algorithm ML-KEM-768",
    ))
}

/// Reads a file of ticket keys. docs/guide/resumption.md gives its format.
pub fn read_ticket_keys(path: &Path) -> Result<TicketKeys> {
    files::warn_if_anyone_can_write(path);
    let mut blocks = files::read_labelled(path, TICKET_KEYS_LABEL).map_err(|error| {
        Error::file(error).with_hint("`kemward key generate --algorithm ticket --out FILE` makes ticket keys")
    })?;
    blocks.dedup();
    let [block] = &blocks[..] else {
        return Err(Error::file(format_args!("{} holds several rings of ticket keys", path.display()))
            .with_hint("keep only the newest"));
    };
    TicketKeys::from_bytes(block).map_err(|error| {
        Error::file(format_args!("cannot use the ticket keys in {}: {error}", path.display()))
            .with_hint("copy the file again from another server")
    })
}
