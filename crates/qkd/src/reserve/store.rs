//! One peer's reserve on disk: a folder, which is also its lock, with one file that is replaced whole.
//!
//! ```text
//! file   "KWQR" | u8 version | 32-byte salt | AES-256-GCM(entry...)
//! entry  16-byte ID | u64 time kept, in ms since 1970 | u32 length | key, empty once it is spent
//! ```
//!
//! Numbers are big-endian. The file's key is HMAC-SHA-256 of the salt under the reserve's key, so its nonce is
//! zero. The associated data is the header and a hash of both SAE IDs.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use kemward_crypto::{Aead, AeadKey, Hash, HmacKey, NONCE_LEN, Secret, random};
use kemward_pki::files::{self, IfExists};
use zeroize::Zeroizing;

use crate::Error;
use crate::config::ReserveConfig;
use crate::keys::Id;
use crate::text::read_at_most;

const MAGIC: &[u8; 4] = b"KWQR";
const VERSION: u8 = 1;
const SALT_LEN: usize = 32;
const HEADER_LEN: usize = MAGIC.len() + 1 + SALT_LEN;
const ENTRY_OVERHEAD: usize = 16 + 8 + 4;
const MAX_FILE_SIZE: usize = 32 << 20;
const FILE_NAME: &str = "keys";
const KEY_LABEL: &str = "KEMWARD QKD RESERVE KEY V1";
const KEY_LEN: usize = 32;

pub struct Entry {
    pub id: Id,
    pub kept_at: u64,
    pub key: Option<Secret>,
}

impl Entry {
    pub fn key_bytes(&self) -> &[u8] {
        self.key.as_ref().map_or(&[], Secret::expose)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Access {
    ReadWrite,
    /// Creates and changes nothing, since another user may have to write the files.
    ReadOnly,
}

pub struct Store {
    folder: PathBuf,
    key: HmacKey,
    pair: Vec<u8>,
}

/// The exclusive lock on the folder, which a thread or process must hold to replace the file.
pub struct Locked<'a> {
    store: &'a Store,
    folder: File,
}

impl Store {
    pub fn new(
        config: &ReserveConfig,
        [own_sae, peer_sae]: [&str; 2],
        access: Access,
    ) -> Result<Self, Error> {
        let key = match access {
            Access::ReadWrite => {
                create_folder(&config.dir).map_err(|cause| Error::file(&config.dir, cause))?;
                create_key(&config.key_file).and_then(|()| read_key(&config.key_file))?
            }
            // A reserve with no key has no file yet, so this empty key never decrypts anything.
            Access::ReadOnly if config.key_file.try_exists().is_ok_and(|exists| !exists) => {
                Zeroizing::default()
            }
            Access::ReadOnly => read_key(&config.key_file)?,
        };
        // The joined text is unambiguous, since an SAE ID holds no line break.
        let pair = Hash::Sha256.digest(format!("{own_sae}\n{peer_sae}").as_bytes()).to_vec();
        let key = HmacKey::new(Hash::Sha256, &key);
        Ok(Self { folder: config.dir.join(hex::encode(&pair[..16])), key, pair })
    }

    pub fn lock(&self, deadline: Instant) -> Result<Locked<'_>, Error> {
        let failed = |cause| Error::file(&self.folder, cause);
        let folder = create_folder(&self.folder).and_then(|()| File::open(&self.folder)).map_err(failed)?;
        loop {
            match folder.try_lock() {
                Ok(()) => return Ok(Locked { store: self, folder }),
                Err(TryLockError::Error(cause)) => return Err(failed(cause)),
                Err(TryLockError::WouldBlock) if Instant::now() >= deadline => {
                    return Err(Error::file(&self.folder, "another process keeps it locked"));
                }
                Err(TryLockError::WouldBlock) => thread::sleep(Duration::from_millis(1)),
            }
        }
    }

    fn cipher(&self, header: &[u8]) -> Result<(AeadKey, Vec<u8>), kemward_crypto::Error> {
        let key = self.key.mac(&header[HEADER_LEN - SALT_LEN..]);
        Ok((AeadKey::new(Aead::Aes256Gcm, key.expose())?, [header, &self.pair].concat()))
    }

    fn seal(&self, entries: &[Entry]) -> Result<Vec<u8>, kemward_crypto::Error> {
        let size = entries.iter().map(|entry| ENTRY_OVERHEAD + entry.key_bytes().len()).sum();
        let mut plain = Zeroizing::new(Vec::with_capacity(size));
        for entry in entries {
            plain.extend_from_slice(&entry.id);
            plain.extend_from_slice(&entry.kept_at.to_be_bytes());
            plain.extend_from_slice(&(entry.key_bytes().len() as u32).to_be_bytes());
            plain.extend_from_slice(entry.key_bytes());
        }
        let mut file = [&MAGIC[..], &[VERSION], &random::array::<SALT_LEN>()?].concat();
        let (cipher, associated) = self.cipher(&file)?;
        cipher.seal([0; NONCE_LEN], &associated, &plain, &[], &mut file)?;
        Ok(file)
    }

    fn unseal(&self, file: &mut [u8]) -> Option<Vec<Entry>> {
        let (header, sealed) = file.split_at_mut_checked(HEADER_LEN)?;
        let (cipher, associated) = self.cipher(header).ok()?;
        let mut rest = &*cipher.open([0; NONCE_LEN], &associated, sealed).ok()?;
        let mut entries = Vec::new();
        while !rest.is_empty() {
            let id = rest.split_off(..16)?.try_into().ok()?;
            let kept_at = u64::from_be_bytes(rest.split_off(..8)?.try_into().ok()?);
            let length = u32::from_be_bytes(rest.split_off(..4)?.try_into().ok()?);
            let key = rest.split_off(..length as usize)?;
            entries.push(Entry { id, kept_at, key: (!key.is_empty()).then(|| Secret::new(key)) });
        }
        Some(entries)
    }

    /// Needs the lock only if a write follows.
    pub fn read(&self) -> Result<Vec<Entry>, Error> {
        let path = self.folder.join(FILE_NAME);
        let mut file = match read_at_most(&path, MAX_FILE_SIZE) {
            Err(cause) if cause.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            other => Zeroizing::new(other.map_err(|cause| Error::file(&path, cause))?),
        };
        if let Some(&[version, ..]) = file.strip_prefix(MAGIC)
            && version != VERSION
        {
            return Err(Error::file(&path, format_args!("this release cannot read version {version}")));
        }
        self.unseal(&mut file).ok_or_else(|| {
            let cause = "it is damaged, or belongs to another key_file or peer; delete it to start empty";
            Error::file(&path, cause)
        })
    }
}

impl Locked<'_> {
    /// Returns once the new contents would survive a crash.
    pub fn write(&self, entries: &[Entry]) -> Result<(), Error> {
        let path = self.store.folder.join(FILE_NAME);
        let file = self.store.seal(entries).map_err(|cause| Error::file(&path, cause))?;
        self.remove_leftovers();
        files::write_secret(&path, &file, IfExists::Replace)?;
        self.folder.sync_all().map_err(|cause| Error::file(&self.store.folder, cause))
    }

    /// A writer that was killed leaves a copy of keys that may be spent by now.
    fn remove_leftovers(&self) {
        for found in fs::read_dir(&self.store.folder).into_iter().flatten().flatten() {
            if found.file_name().as_encoded_bytes().starts_with(b".kemward-") {
                let _ = fs::remove_file(found.path());
            }
        }
    }
}

impl Drop for Locked<'_> {
    /// Closing is not enough while a child that is being started holds a copy of the descriptor.
    fn drop(&mut self) {
        let _ = self.folder.unlock();
    }
}

fn create_folder(path: &Path) -> io::Result<()> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path)
}

fn create_key(path: &Path) -> Result<(), Error> {
    if !path.exists() {
        let key = Secret::random(KEY_LEN).map_err(|cause| Error::file(path, cause))?;
        match files::write_labelled(path, KEY_LABEL, key.expose(), IfExists::Fail) {
            // Another process created the key first.
            Err(kemward_pki::Error::Exists { .. }) => {}
            other => other?,
        }
    }
    Ok(())
}

fn read_key(path: &Path) -> Result<Zeroizing<Vec<u8>>, Error> {
    let mut keys = files::read_labelled(path, KEY_LABEL)?;
    let only = keys.pop().filter(|key| key.len() == KEY_LEN && keys.is_empty());
    only.ok_or_else(|| Error::file(path, "it must hold one key of 32 bytes"))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Below the reserve, which would drop the sample's keys as expired.
    #[test]
    fn a_file_of_version_1_is_read() {
        let samples = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples");
        let (dir, key_file) = (samples.join("reserve-v1"), samples.join("reserve-v1.key"));
        let config = ReserveConfig { dir, key_file, target: 1, expiry: Duration::MAX };
        let store = Store::new(&config, ["sae1", "sae2"], Access::ReadOnly).unwrap();
        let entries = store.read().unwrap();
        let found: Vec<_> = entries.iter().map(|entry| (entry.id, entry.key_bytes())).collect();
        assert_eq!(found, [([1; 16], &[][..]), ([2; 16], &[0xb2; 32])]);
    }
}
