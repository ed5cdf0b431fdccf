//! The errors of setting up, and of asking for a key.

use std::fmt::Display;
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

/// Why a configuration, a pool or the simulator cannot be set up.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs)]
pub enum Error {
    /// A line of a TOML file is wrong. The first line is number 1.
    #[error("{}: line {line}: {cause}", printable(&path.to_string_lossy()))]
    Setting { path: PathBuf, line: usize, cause: String },
    /// A file or a folder cannot be used.
    #[error("{}: {cause}", printable(&path.to_string_lossy()))]
    File { path: PathBuf, cause: String },
    /// Reading or writing a file, or issuing one of the simulator's certificates, failed.
    #[error(transparent)]
    Pki(#[from] kemward_pki::Error),
    /// The simulator cannot listen on an address.
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: SocketAddr, cause: io::Error },
    /// The system refused a new thread.
    #[error("cannot start a thread for QKD: {0}")]
    Thread(io::Error),
}

impl Error {
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self::File { path: path.into(), cause: cause.to_string() }
    }
}

/// Why there is no key. Its text holds no secret and is safe to log.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Unavailable {
    /// The key IDs are unknown or spent, so another key may work.
    #[error("{0}")]
    Missing(String),
    /// The key manager or the reserve failed, or a limit was reached.
    #[error("{0}")]
    Failed(String),
}

impl Unavailable {
    pub(crate) fn failed(cause: impl Display) -> Self {
        Self::Failed(cause.to_string())
    }

    /// Whether this is [`Unavailable::Missing`].
    pub fn is_missing(&self) -> bool {
        matches!(self, Self::Missing(_))
    }
}

const MAX_CHARACTERS: usize = 300;

/// Makes untrusted text safe for one line of a terminal or log.
pub(crate) fn printable(text: &str) -> String {
    let mut characters = text.chars();
    let mut shown = String::new();
    for character in characters.by_ref().take(MAX_CHARACTERS) {
        match character {
            '\'' | '"' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    if characters.next().is_some() { shown + "..." } else { shown }
}
