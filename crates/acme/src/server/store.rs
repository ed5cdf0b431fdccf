//! The server's records, in `acme/` in the authority's folder. docs/reference/acme.md describes the layout.
//!
//! Each is found by its name, and written whole or not at all before any client hears of it.

use std::fmt::Display;
use std::fs::{self, DirBuilder, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use kemward_crypto::{Hash, PublicKey};
use kemward_pki::files::{self, IfExists};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use zeroize::Zeroizing;

use super::{Error, Grant, jws};

const VERSION: u32 = 1;
/// Longer than any name that the server makes, and short enough for every file system.
const MAX_NAME: usize = 64;
/// The last second of the year 9999, which is the last that RFC 3339 can write.
const LAST_SECOND: u64 = 253_402_300_799;

/// An invitation and the account that it makes are one record, so one write spends the first and makes the second.
#[derive(Serialize, Deserialize)]
pub(super) struct Account {
    #[serde(flatten)]
    pub grant: Grant,
    pub invited: u64,
    #[serde(flatten)]
    pub status: Status,
    #[serde(default)]
    pub contact: Vec<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "status", rename_all = "kebab-case")]
pub(super) enum Status {
    Invited {
        #[serde(with = "wiped")]
        hmac_key: Zeroizing<String>,
        expires: u64,
    },
    /// The key is a SubjectPublicKeyInfo in base64url.
    Valid {
        key: String,
    },
    Deactivated {
        key: String,
    },
    Withdrawn {
        key: Option<String>,
    },
}

mod wiped {
    use super::{Deserialize, Zeroizing};

    pub fn serialize<S: serde::Serializer>(text: &str, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(text)
    }

    pub fn deserialize<'a, D: serde::Deserializer<'a>>(from: D) -> Result<Zeroizing<String>, D::Error> {
        String::deserialize(from).map(Zeroizing::new)
    }
}

impl Status {
    pub fn key(&self) -> Option<&String> {
        match self {
            Self::Invited { .. } => None,
            Self::Valid { key } | Self::Deactivated { key } => Some(key),
            Self::Withdrawn { key } => key.as_ref(),
        }
    }
}

/// Leads from a key to its account. It counts only if that account has the key.
#[derive(Serialize, Deserialize)]
struct KeyOwner {
    account: String,
}

/// That an account was issued a certificate.
#[derive(Serialize, Deserialize)]
pub(super) struct Holding {
    pub expires: u64,
    /// Whether an order that named it in `replaces` has been finalized.
    pub replaced: bool,
}

#[derive(Deserialize)]
struct Version {
    version: u32,
}

#[derive(Serialize)]
struct Versioned<T> {
    version: u32,
    #[serde(flatten)]
    record: T,
}

/// A folder of records of one kind, each named in hexadecimal.
pub(super) struct Records(PathBuf);

#[derive(Debug)]
pub(super) struct Store {
    dir: PathBuf,
}

impl Store {
    pub fn at(dir: &Path) -> Self {
        Self { dir: dir.into() }
    }

    /// Takes the lock of the `ca` commands. The holder must not call the authority, which takes it too.
    pub fn lock(&self) -> Result<File, Error> {
        let locked = File::open(&self.dir).and_then(|folder| folder.lock().map(|()| folder));
        locked.map_err(|error| fault(&self.dir, format_args!("the folder cannot be locked: {error}")))
    }

    pub fn accounts(&self) -> Records {
        Records(self.dir.join("acme/accounts"))
    }

    /// `account` must be the name of a record that was read.
    pub fn orders(&self, account: &str) -> Records {
        Records(self.dir.join("acme/orders").join(account))
    }

    /// Holds a [`Holding`] under each serial number. `account` must be the name of a record that was read.
    pub fn certificates(&self, account: &str) -> Records {
        Records(self.dir.join("acme/certificates").join(account))
    }

    fn keys(&self) -> Records {
        Records(self.dir.join("acme/keys"))
    }

    pub fn account_with(&self, key: &PublicKey) -> Result<Option<(String, Account)>, Error> {
        let Some(KeyOwner { account: id }) = self.keys().read(&fingerprint(key))? else { return Ok(None) };
        let account = self.accounts().read::<Account>(&id)?;
        Ok(account.filter(|account| account.status.key() == Some(&encode_key(key))).map(|found| (id, found)))
    }

    /// Gives an account a key. The last write is the one that takes effect. The caller holds the lock.
    pub fn bind(&self, id: &str, account: &mut Account, key: &PublicKey) -> Result<(), Error> {
        self.keys().write(&fingerprint(key), &KeyOwner { account: id.into() })?;
        account.status = Status::Valid { key: encode_key(key) };
        self.accounts().write(id, account)
    }

    pub fn forget_key(&self, key: &PublicKey) {
        self.keys().remove(&fingerprint(key));
    }
}

impl Records {
    /// Names come from clients, so one that the server cannot have made never reaches the file system.
    fn path(&self, name: &str) -> Option<PathBuf> {
        is_name(name).then(|| self.0.join(format!("{name}.json")))
    }

    pub fn read<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>, Error> {
        let Some(path) = self.path(name) else { return Ok(None) };
        let text = match files::read_text(&path) {
            Err(kemward_pki::Error::Io { cause, .. }) if cause.kind() == ErrorKind::NotFound => {
                return Ok(None);
            }
            text => Zeroizing::new(text?),
        };
        let damaged = |error| fault(&path, format_args!("the record is damaged: {error}"));
        match serde_json::from_str::<Version>(&text).map_err(damaged)?.version {
            VERSION => serde_json::from_str(&text).map(Some).map_err(damaged),
            other => {
                Err(fault(&path, format_args!("its version is {other}, and this Kemward reads {VERSION}")))
            }
        }
    }

    pub fn write(&self, name: &str, record: &impl Serialize) -> Result<(), Error> {
        let path = self.path(name).ok_or_else(|| fault(&self.0, "a record's name is not hexadecimal"))?;
        if !self.0.exists() {
            self.create().map_err(|error| fault(&self.0, error))?;
        }
        write_json(&path, record, IfExists::Replace)
    }

    fn create(&self) -> std::io::Result<()> {
        let mut builder = DirBuilder::new();
        #[cfg(unix)]
        std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
        builder.recursive(true).create(&self.0)?;
        // The new names must survive a power cut, as far up as the authority's folder. Not every file system can sync one.
        for parent in self.0.ancestors().skip(1).take(3) {
            let _ = File::open(parent).and_then(|folder| folder.sync_all());
        }
        Ok(())
    }

    pub fn remove(&self, name: &str) {
        let _ = self.path(name).map(fs::remove_file);
    }

    /// Returns the names in order.
    pub fn names(&self) -> Result<Vec<String>, Error> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(|error| fault(&self.0, error))?,
        };
        let mut names = Vec::new();
        for entry in entries {
            let file = entry.map_err(|error| fault(&self.0, error))?.file_name();
            let name = file.to_str().and_then(|file| file.strip_suffix(".json"));
            names.extend(name.filter(|name| is_name(name)).map(String::from));
        }
        names.sort();
        Ok(names)
    }
}

/// Writes `record` with its version, for the owner alone.
pub(super) fn write_json(path: &Path, record: &impl Serialize, if_exists: IfExists) -> Result<(), Error> {
    // With room for the longest grant, the buffer never moves and leaves no copy of an HMAC key.
    let mut json = Zeroizing::new(Vec::with_capacity(64 << 10));
    serde_json::to_writer_pretty(&mut *json, &Versioned { version: VERSION, record })
        .map_err(|error| fault(path, error))?;
    json.push(b'\n');
    Ok(files::write_secret(path, &json, if_exists)?)
}

fn is_name(name: &str) -> bool {
    (1..=MAX_NAME).contains(&name.len()) && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

fn fault(path: &Path, reason: impl Display) -> Error {
    Error::Record { path: path.into(), reason: reason.to_string() }
}

fn fingerprint(key: &PublicKey) -> String {
    hex::encode(&*Hash::Sha256.digest(&key.to_spki()))
}

pub(super) fn encode_key(key: &PublicKey) -> String {
    jws::encode(&key.to_spki())
}

/// Records keep a time as seconds since 1970.
pub(super) fn seconds(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs()
}

pub(super) fn now() -> u64 {
    seconds(SystemTime::now())
}

pub(super) fn time(seconds: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(seconds.min(LAST_SECOND))
}

pub(super) fn date(seconds: u64) -> String {
    humantime::format_rfc3339_seconds(time(seconds)).to_string()
}
