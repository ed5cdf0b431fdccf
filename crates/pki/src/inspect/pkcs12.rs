//! Explains PKCS#12 files. Their MAC is not checked, since nothing here decides trust.

use std::time::SystemTime;

use kemward_crypto::Secret;

use super::{Item, MAX_BLOCKS, MAX_PRIVATE_KEYS, keys, signed};
use crate::files::blocks::{Block, PRIVATE_KEY};
use crate::files::pkcs12::{Entry, Store};

/// Adds each key and certificate to `items`, up to any damage. The empty passphrase is always tried.
pub(super) fn read(
    bytes: &[u8],
    passphrase: Option<Secret>,
    now: SystemTime,
    items: &mut Vec<Item>,
) -> Result<(), String> {
    let mut private_keys = 0;
    Store::parse(bytes, passphrase)?.walk(&mut |entry| {
        private_keys += usize::from(matches!(entry, Entry::Key(_)));
        if items.len() >= MAX_BLOCKS || private_keys > MAX_PRIVATE_KEYS {
            return Err(format!("it holds over {MAX_BLOCKS} entries or {MAX_PRIVATE_KEYS} private keys"));
        }
        items.push(match entry {
            Entry::Key(der) => keys::private(&Block::new(PRIVATE_KEY, None, &[]), der)?,
            Entry::Certificate(der) => signed::certificate(der, now)?,
            Entry::Crl(der) => signed::crl(der, now)?,
            Entry::LockedKey => locked(keys::PRIVATE, "a private key"),
            Entry::LockedCertificates => locked("pkcs12", "the certificates"),
            Entry::Other => Item::unjudged("secret_key", "an entry is no private key or certificate"),
        });
        Ok(())
    })
}

fn locked(kind: &'static str, what: &str) -> Item {
    Item::unjudged(
        kind,
        &format!("a passphrase hides {what} of the PKCS#12 file; give it with --passphrase-file"),
    )
}
