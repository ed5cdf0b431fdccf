//! What stops a start, and why there is no key.

use std::fmt::Display;
use std::path::Path;

use crate::text::printable;

/// Why a configuration, a pool or the simulator cannot be set up.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn file(path: &Path, cause: impl Display) -> Self {
        Self(format!("{}: {cause}", printable(&path.to_string_lossy())))
    }
}

impl From<kemward_pki::Error> for Error {
    fn from(error: kemward_pki::Error) -> Self {
        Self(error.to_string())
    }
}

/// Why there is no key. Its text holds no secret and is safe to log.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Unavailable {
    cause: String,
    is_missing: bool,
}

impl Unavailable {
    pub(crate) fn new(cause: impl Display) -> Self {
        Self { cause: cause.to_string(), is_missing: false }
    }

    pub(crate) fn missing(cause: impl Display) -> Self {
        Self { is_missing: true, ..Self::new(cause) }
    }

    /// Whether only these IDs are at fault, being unknown or spent, so that another key may work.
    pub fn is_missing(&self) -> bool {
        self.is_missing
    }
}
