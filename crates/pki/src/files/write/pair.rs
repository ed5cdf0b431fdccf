//! A chain and its key, which must change together although no call renames two files.
//!
//! The new chain waits on disk under a hidden name. Then the key takes its place, and then the chain. Whoever
//! finds a waiting chain completes the pair if the key in place is that chain's, and otherwise removes it.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use super::{
    Access, AtomicFile, IfExists, access, folder_of, hidden, lock_folder, place, sync_folder, system, write,
};
use crate::Error;
use crate::files::{read, read_public_key};

/// Writes a chain and its key, which has no passphrase, or neither. After a kill, [`recover_pair`] decides which.
pub(crate) fn write_pair(
    chain_path: &Path,
    chain_pem: &str,
    key_path: &Path,
    key_pem: &str,
    if_exists: IfExists,
) -> Result<(), Error> {
    recover_pair(chain_path, key_path)?;
    // It is declared first, so that it outlasts the chain's hidden name.
    let _lock;
    let mut chain = AtomicFile::holding(chain_path, chain_pem.as_bytes(), Access::Public)?;
    let mut key = AtomicFile::holding(key_path, key_pem.as_bytes(), Access::Secret)?;
    if chain.place == key.place {
        return Err(Error::file(key_path, "the chain and the key need a file each"));
    }
    chain.sync_file()?;
    key.sync_file()?;

    _lock = lock_folder(folder_of(&chain.place));
    // The writer that this one waited for may have been killed.
    recover_locked(&chain.place, &key.place).map_err(Error::io("mend", chain_path))?;
    if let Some(path) = [key_path, chain_path]
        .into_iter()
        .find(|path| if_exists == IfExists::Fail && path.symlink_metadata().is_ok())
    {
        return Err(Error::Exists { path: path.into() });
    }
    let old_key = key.place.exists().then(|| read(key_path)).transpose()?;
    set_pending(&mut chain).map_err(Error::io("write", chain_path))?;
    key.take_place(if_exists)?;
    // Changes to one folder reach the disk in order, and those to two may not.
    let is_apart = folder_of(&key.place) != folder_of(&chain.place);
    let ordered = if is_apart { key.sync_name() } else { Ok(()) };
    chain.take_place(if_exists).inspect_err(|_| match old_key {
        Some(contents) => drop(write(key_path, &contents, Access::Unchanged)),
        None => drop(fs::remove_file(&key.place)),
    })?;
    ordered.and(chain.sync_name())
}

fn pending_name(chain: &Path) -> PathBuf {
    hidden::name(chain, "chain")
}

fn set_pending(chain: &mut AtomicFile) -> io::Result<()> {
    let pending = pending_name(&chain.place);
    let _ = chain.file.try_lock();
    match chain.hidden_name.take() {
        Some(name) => name.persist(&pending)?,
        None => system::link(&chain.file, &pending)?,
    }
    chain.hidden_name = Some(TempPath::try_from_path(pending)?);
    sync_folder(folder_of(&chain.place), Some(&chain.file))
}

/// A chain that was left waiting must not later replace what has just been written to `place`.
pub(super) fn discard_pending(place: &Path) {
    hidden::remove_if_abandoned(&pending_name(place));
}

/// Completes or undoes a [`write_pair`] that was killed, so that the files match and no hidden key is left.
///
/// Call it before refusing to write because the files exist.
pub(crate) fn recover_pair(chain_path: &Path, key_path: &Path) -> Result<(), Error> {
    let (Ok(chain), Ok(key)) = (place(chain_path), place(key_path)) else { return Ok(()) };
    hidden::remove_abandoned(&key);
    hidden::remove_abandoned(&chain);
    if !pending_name(&chain).exists() {
        return Ok(());
    }
    let _lock = lock_folder(folder_of(&chain));
    recover_locked(&chain, &key).map_err(Error::io("mend", chain_path))
}

fn recover_locked(chain: &Path, key: &Path) -> io::Result<()> {
    hidden::remove_abandoned(key);
    let pending = pending_name(chain);
    let Ok(about) = pending.symlink_metadata() else { return Ok(()) };
    let is_ours = about.is_file() && !access::is_planted(&about, chain);
    let is_due = is_ours
        && match [pending.as_path(), key].map(read_public_key) {
            [Ok(certified), Ok(in_place)] => certified == in_place,
            // If a file cannot be read, the pending chain is kept, because it might be the only one for the key in place.
            [Err(Error::Io { cause, .. }), _] | [_, Err(Error::Io { cause, .. })]
                if cause.kind() != ErrorKind::NotFound =>
            {
                return Err(cause);
            }
            _ => false,
        };
    if is_due { fs::rename(&pending, chain) } else { fs::remove_file(&pending) }?;
    sync_folder(folder_of(chain), None)
}
