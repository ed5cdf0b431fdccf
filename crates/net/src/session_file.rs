//! Keeps a client's tickets and servers' chains in a file, as `connect --session` does.
//!
//! docs/guide/resumption.md gives its format.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::SystemTime;

use kemward_crypto::Hash;
use kemward_pki::files::{self, Access, FileLock};
use kemward_tls::ticket::{FormatError, KnownChain, Session, SessionStore};
use zeroize::Zeroizing;

/// The label of the file's PEM block.
pub const LABEL: &str = "KEMWARD SESSIONS";
const VERSION: u8 = 1;
/// The kind of an entry that holds a [`Session`].
const TICKET: u8 = 1;
/// The kind of an entry that holds a [`KnownChain`].
const CHAIN: u8 = 2;
const CHECKSUM_LEN: usize = 8;
const TICKETS_PER_SERVER: usize = 32;
const CHAINS: usize = 8;
const MAX_LEN: usize = 512 * 1024;
/// The part of that which chains may take.
const MAX_CHAINS_LEN: usize = MAX_LEN / 2;

/// Each change locks the file, reads it, and has replaced it on disk before it returns.
pub struct SessionFile {
    path: PathBuf,
    /// After one warning, the file is left alone.
    is_unusable: AtomicBool,
    /// As of the last call. A handshake looks for a ticket first, so its chain costs no second read.
    chains: Mutex<Vec<KnownChain>>,
}

#[derive(Default)]
struct Contents {
    /// Newest first.
    tickets: Vec<Session>,
    /// Newest first, and one for each server.
    chains: Vec<KnownChain>,
    /// Whole entries of kinds that a later release added, which are kept as they are.
    others: Zeroizing<Vec<u8>>,
    replaces_bad_file: bool,
}

impl SessionFile {
    /// The file is created when it is first needed. A fault in it is a warning through `tracing`, and costs only resumption.
    pub fn new(path: PathBuf) -> Self {
        Self { path, is_unusable: AtomicBool::new(false), chains: Mutex::default() }
    }

    /// Gives `change`'s result only if the change is on disk.
    fn update<R>(&self, change: impl FnOnce(&mut Contents) -> R) -> Option<R> {
        if self.is_unusable.load(Relaxed) {
            return None;
        }
        let updated = self.lock().and_then(|lock| {
            let mut contents = self.read(&lock)?;
            contents.tickets.retain(|session| session.expires() > SystemTime::now());
            contents.chains.retain(|chain| chain.expires() > SystemTime::now());
            let before = contents.encode();
            let result = change(&mut contents);
            let after = contents.encode();
            if contents.replaces_bad_file || after != before {
                files::replace_labelled(&lock.path, LABEL, &after, Access::OwnerOnly)
                    .map_err(io::Error::other)?;
            }
            if let Ok(mut chains) = self.chains.lock() {
                *chains = contents.chains;
            }
            Ok(result)
        });
        let give_up = |error: &io::Error| {
            tracing::warn!("going on without the session file {}: {error}", self.path.display());
            self.is_unusable.store(true, Relaxed);
        };
        updated.inspect_err(give_up).ok()
    }

    fn lock(&self) -> io::Result<FileLock> {
        let lock = match FileLock::take(&self.path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                File::options().append(true).create(true).mode(0o600).open(&self.path)?;
                FileLock::take(&self.path)
            }
            other => other,
        }?;
        // Whoever can plant a ticket can pose as its server.
        if lock.metadata.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        Ok(lock)
    }

    fn read(&self, lock: &FileLock) -> io::Result<Contents> {
        if lock.metadata.len() == 0 {
            return Ok(Contents::default());
        }
        let decoded = match files::read_labelled(&lock.path, LABEL) {
            Ok(blocks) => Contents::decode(&blocks[0]),
            Err(_) => Err(FormatError::Damaged),
        };
        let flaw = match decoded {
            Err(newer @ FormatError::Version(_)) => return Err(io::Error::other(newer)),
            _ if !is_session_file(lock)? => {
                return Err(io::Error::other("it holds something else, so it is left as it is"));
            }
            Err(_) => "is damaged",
            Ok(_) if lock.metadata.mode() & 0o022 != 0 => "could be written by other users",
            Ok(contents) => return Ok(contents),
        };
        tracing::warn!("the session file {} {flaw}, so it starts afresh", self.path.display());
        Ok(Contents { replaces_bad_file: true, ..Contents::default() })
    }
}

/// The tickets in the contents of a session file's block.
pub fn tickets_in(block: &[u8]) -> Result<Vec<Session>, FormatError> {
    Contents::decode(block).map(|contents| contents.tickets)
}

/// Whether the file has our label and no other, or is what a cut or a crash leaves of one that had.
fn is_session_file(lock: &FileLock) -> io::Result<bool> {
    let mut bytes = Zeroizing::new(Vec::new());
    (&lock.file).take(2 * MAX_LEN as u64).read_to_end(&mut bytes)?;
    let is_blank = bytes.iter().all(|byte| *byte == 0 || byte.is_ascii_whitespace());
    let is_whole = bytes.len() as u64 == lock.metadata.len();
    if is_whole && (is_blank || format!("-----BEGIN {LABEL}-----").as_bytes().starts_with(&bytes)) {
        return Ok(true);
    }
    let labels = files::labels(&lock.path).map_err(io::Error::other)?;
    Ok(!labels.is_empty() && labels.iter().all(|label| label == LABEL))
}

impl Contents {
    fn decode(bytes: &[u8]) -> Result<Self, FormatError> {
        if let Some(&version) = bytes.first().filter(|version| **version > VERSION) {
            return Err(FormatError::Version(version));
        }
        let (body, checksum) = bytes.split_last_chunk::<CHECKSUM_LEN>().ok_or(FormatError::Damaged)?;
        let mut rest = (body.strip_prefix(&[VERSION]))
            .filter(|_| Hash::Sha256.digest(body).starts_with(checksum))
            .ok_or(FormatError::Damaged)?;
        let mut contents = Self::default();
        while !rest.is_empty() {
            let [kind, high, middle, low] = *rest.first_chunk().ok_or(FormatError::Damaged)?;
            let length = 4 + u32::from_be_bytes([0, high, middle, low]) as usize;
            let entry = rest.split_off(..length).ok_or(FormatError::Damaged)?;
            match kind {
                TICKET => contents.tickets.push(Session::from_bytes(&entry[4..])?),
                CHAIN => contents.chains.push(KnownChain::from_bytes(&entry[4..])?),
                _ => contents.others.extend_from_slice(entry),
            }
        }
        Ok(contents)
    }

    /// The oldest chains and tickets are left out if there is no room for them.
    fn encode(&self) -> Zeroizing<Vec<u8>> {
        let tickets: Vec<_> = self.tickets.iter().map(Session::to_bytes).collect();
        let mut chains = Vec::new();
        for chain in &self.chains {
            put_entry(&mut chains, CHAIN, &chain.to_bytes(), MAX_CHAINS_LEN);
        }
        // Growing the buffer would leave copies of the secrets behind.
        let room = chains.len() + tickets.iter().map(|ticket| 4 + ticket.expose().len()).sum::<usize>();
        let mut bytes = Zeroizing::new(Vec::with_capacity(1 + self.others.len() + room + CHECKSUM_LEN));
        bytes.push(VERSION);
        bytes.extend_from_slice(&self.others);
        bytes.extend_from_slice(&chains);
        for ticket in &tickets {
            put_entry(&mut bytes, TICKET, ticket.expose(), MAX_LEN);
        }
        let checksum = Hash::Sha256.digest(&bytes);
        bytes.extend_from_slice(&checksum[..CHECKSUM_LEN]);
        bytes
    }
}

/// Adds nothing if `bytes` would grow past `limit`.
fn put_entry(bytes: &mut Vec<u8>, kind: u8, value: &[u8], limit: usize) {
    if bytes.len() + 4 + value.len() <= limit {
        bytes.push(kind);
        bytes.extend_from_slice(&(value.len() as u32).to_be_bytes()[1..]);
        bytes.extend_from_slice(value);
    }
}

impl SessionStore for SessionFile {
    fn put(&self, session: Session) {
        self.update(|Contents { tickets, .. }| {
            let mut count = 1;
            tickets.retain(|older| {
                count += usize::from(older.server() == session.server());
                older.server() != session.server() || count <= TICKETS_PER_SERVER
            });
            tickets.insert(0, session);
        });
    }

    fn take(&self, server: &str, is_usable: &dyn Fn(&Session) -> bool) -> Option<Session> {
        self.update(|Contents { tickets, .. }| {
            let found = tickets.iter().position(|session| session.server() == server && is_usable(session));
            found.map(|at| tickets.remove(at))
        })?
    }

    fn forget(&self, server: &str) {
        self.update(|contents| contents.tickets.retain(|session| session.server() != server));
    }

    fn remember_chain(&self, chain: KnownChain) {
        self.update(|Contents { chains, .. }| {
            chains.retain(|older| older.server() != chain.server());
            chains.truncate(CHAINS - 1);
            chains.insert(0, chain);
        });
    }

    fn recall_chain(&self, server: &str) -> Option<KnownChain> {
        let chains = self.chains.lock().ok().filter(|_| !self.is_unusable.load(Relaxed))?;
        chains.iter().find(|chain| chain.server() == server).cloned()
    }

    fn forget_chain(&self, server: &str) {
        self.update(|contents| contents.chains.retain(|chain| chain.server() != server));
    }
}
