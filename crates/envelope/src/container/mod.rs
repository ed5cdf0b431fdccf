//! The Kemward file format, version 1.

mod chunks;
mod header;

use std::io::{self, Read, Write};

pub use self::chunks::{Opener, SEALED_LEN, Sealer};
pub use self::header::{FileKey, Header, MAGIC, NAME};
use crate::{Error, Format, Identity, Recipient, format};

/// Copies a Kemward file with a header for `recipients` in place of the old one, whose MAC is checked first.
///
/// The contents are copied as they are, unread, and keep their key. So an old copy of the header still opens them.
pub fn rewrap(
    identities: &[Identity],
    recipients: &[Recipient],
    source: impl Read,
    mut destination: impl Write,
) -> Result<(), Error> {
    let mut source = match format::detect(source)? {
        (Format::Kemward, source) => source,
        (other, _) => return Err(Error::WrongFormat(other)),
    };
    destination.write_all(&Header::read(&mut source)?.open(identities)?.header(recipients)?)?;
    io::copy(&mut source, &mut destination)?;
    Ok(destination.flush()?)
}
