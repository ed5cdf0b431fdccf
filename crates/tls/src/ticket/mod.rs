//! Resumption: where a client keeps tickets, how a server seals them, and early data at most once.
//!
//! The defaults work within one process. A fleet shares [`TicketKeys`] and an [`EarlyDataStore`].

pub(crate) mod cached_info;
mod keys;
mod origin;
mod session;
mod single_use;
mod state;

pub use cached_info::KnownChain;
pub use keys::{RotatingKeys, TicketKeys, TicketSealer};
pub(crate) use origin::{ConfigDigest, Strength, TicketOrigin};
pub use session::{MemorySessions, Session, SessionStore};
pub use single_use::{EarlyDataStore, ProcessStore, StoreFuture, TicketId};
pub(crate) use state::TicketState;

/// Why saved ticket keys or a saved session cannot be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum FormatError {
    /// The bytes are cut short, changed, or something else.
    #[error("it is damaged")]
    Damaged,
    /// A later release wrote them, in the given version of the format.
    #[error("it has format version {0}, which needs a newer Kemward")]
    Version(u8),
}

impl From<crate::Error> for FormatError {
    fn from(_: crate::Error) -> Self {
        Self::Damaged
    }
}

/// Reads a stored value: the format's version, then what `read` takes.
fn read_versioned<T>(
    bytes: &[u8],
    version: u8,
    read: impl FnOnce(&mut crate::wire::Reader<'_>) -> crate::error::Result<T>,
) -> Result<T, FormatError> {
    match bytes.split_first() {
        Some((&found, rest)) if found == version => Ok(crate::wire::Reader::new("ticket", rest).all(read)?),
        Some((&found, _)) if found > version => Err(FormatError::Version(found)),
        _ => Err(FormatError::Damaged),
    }
}
