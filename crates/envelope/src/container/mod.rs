//! The Kemward file format, version 1.

mod chunks;
mod header;

pub use self::chunks::{Opener, SEALED_LEN, Sealer};
pub use self::header::{FileKey, Header, MAGIC, NAME};
