//! PREFIX.acme: the settings, the accounts, and which certificates were issued under them.

use std::fs::{File, Metadata};
use std::io::Read;
use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use kemward_crypto::{Hash, KeyAlgorithm, PublicKey};
use kemward_pki::files::{self, IfExists};
use serde::{Deserialize, Serialize};
use zeroize::{Zeroize, Zeroizing};

use super::error::{Error, Result};

const VERSION: u64 = 1;
const MAX_FILE_LEN: usize = 256 << 10;
/// Accounts that are out of use are kept up to this number, so that a mistaken run can be undone.
const MAX_ACCOUNTS: usize = 16;

#[derive(Serialize, Deserialize)]
pub(super) struct State {
    version: u64,
    pub settings: Settings,
    accounts: Vec<Account>,
    /// The newest certificate and the one before it, since a kill may leave either in place.
    pub certificates: Vec<Issued>,
    /// The CA's Retry-After.
    pub retry_at: Option<Time>,
    /// Whether nobody but this user and root could have written the file.
    #[serde(skip)]
    pub is_trusted: bool,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Settings {
    #[serde(flatten)]
    pub source: Source,
    pub names: Vec<String>,
    pub algorithm: String,
    /// Relative to the file's folder, if it lies there.
    pub ca: Option<PathBuf>,
    pub http_listen: Option<SocketAddr>,
    pub exec: Option<Hook>,
}

/// Which CA is asked, and under which invitation.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Source {
    pub directory: String,
    pub key_id: Option<String>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Hook {
    pub command: String,
    pub folder: PathBuf,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Account {
    #[serde(flatten)]
    pub source: Source,
    pub key: SecretText,
    /// Missing until the CA has confirmed the account.
    pub url: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Issued {
    #[serde(flatten)]
    pub source: Source,
    /// Each certificate has a key of its own, so this identifies both files.
    pub key_sha256: String,
    /// When it arrived. Its own start is backdated.
    pub issued: Time,
    pub expires: Time,
    pub exec_pending: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct SecretText(pub String);

impl Drop for SecretText {
    fn drop(&mut self) {
        self.0.zeroize();
    }
}

/// Stored as RFC 3339.
#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub(super) struct Time(pub SystemTime);

impl TryFrom<String> for Time {
    type Error = humantime::TimestampError;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        humantime::parse_rfc3339(&text).map(Self)
    }
}

impl From<Time> for String {
    fn from(time: Time) -> Self {
        humantime::format_rfc3339_millis(time.0.max(SystemTime::UNIX_EPOCH)).to_string()
    }
}

impl Settings {
    pub fn algorithm(&self) -> Result<KeyAlgorithm> {
        self.algorithm.parse().map_err(Error::new)
    }
}

impl Issued {
    pub fn lifetime(&self) -> Duration {
        self.expires.0.duration_since(self.issued.0).unwrap_or_default()
    }
}

pub(super) fn key_sha256(key: &PublicKey) -> String {
    hex::encode(&*Hash::Sha256.digest(&key.to_spki()))
}

impl State {
    pub fn new(settings: Settings) -> Self {
        let (accounts, certificates) = Default::default();
        Self { version: VERSION, settings, accounts, certificates, retry_at: None, is_trusted: true }
    }

    pub fn load(path: &Path) -> Result<Self> {
        #[derive(Deserialize)]
        struct Version {
            version: u64,
        }
        // The parser's own message could quote a key.
        let damaged = |error: serde_json::Error| {
            let (path, line) = (path.display(), error.line());
            Error::new(format_args!("{path} is damaged at line {line}, or is not from `kemward cert enroll`"))
                .with_hint("restore it from a backup; or move it away, and enrol again with --force")
        };
        if path.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(Error::new(format_args!("{} is not a regular file", path.display())));
        }
        let (text, about) = read_text(path)?;
        let Version { version } = serde_json::from_str(&text).map_err(damaged)?;
        if version != VERSION {
            let path = path.display();
            return Err(Error::new(format_args!(
                "{path} has version {version}, and this release reads {VERSION}"
            ))
            .with_hint("upgrade Kemward"));
        }
        let is_trusted =
            [0, rustix::process::geteuid().as_raw()].contains(&about.uid()) && about.mode() & 0o022 == 0;
        Ok(Self { is_trusted, ..serde_json::from_str(&text).map_err(damaged)? })
    }

    pub fn save(&self, path: &Path) -> Result {
        // With room to spare, the buffer never moves.
        let mut text = Zeroizing::new(Vec::with_capacity(MAX_FILE_LEN));
        serde_json::to_writer_pretty(&mut *text, self).map_err(Error::new)?;
        text.push(b'\n');
        if text.len() > MAX_FILE_LEN {
            return Err(Error::new(format_args!("{} would be over 256 KiB", path.display())));
        }
        Ok(files::write_secret(path, &text, IfExists::Replace)?)
    }

    /// An invitation makes one account, so its key is found again even if the CA has moved.
    pub fn account(&mut self, source: &Source) -> Option<&mut Account> {
        self.accounts.iter_mut().find(|account| account.serves(source))
    }

    /// Puts `account` in the place of any other for its source.
    pub fn set_account(&mut self, account: Account) {
        self.accounts.retain(|other| !other.serves(&account.source));
        let spare = self.accounts.iter().position(|other| !other.serves(&self.settings.source));
        if let Some(oldest) = spare.filter(|_| self.accounts.len() >= MAX_ACCOUNTS) {
            self.accounts.remove(oldest);
        }
        self.accounts.push(account);
    }
}

impl Account {
    fn serves(&self, source: &Source) -> bool {
        self.source == *source || source.key_id.is_some() && self.source.key_id == source.key_id
    }
}

/// Reads a small file that holds a secret, in any encoding that an editor may have saved it in.
pub(super) fn read_text(path: &Path) -> Result<(Zeroizing<String>, Metadata)> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * MAX_FILE_LEN));
    let read = File::open(path).and_then(|file| {
        (&file).take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes)?;
        file.metadata()
    });
    match read {
        Ok(_) if bytes.len() > MAX_FILE_LEN => {
            Err(Error::new(format_args!("{} is over 256 KiB", path.display())))
        }
        Ok(about) => Ok((files::decode_text(&bytes), about)),
        Err(error) => Err(Error::new(format_args!("cannot read {}: {error}", path.display()))),
    }
}
