//! Moving a file to other recipients.

use std::io::{self, BufRead, Read, Write};

use crate::container::Header;
use crate::{Error, Format, Identity, Reader, Recipient, Writer, format};

/// Copies a Kemward file or an age file for `recipients` alone, under a new data key.
///
/// Nothing that opened the old file opens the copy. The recipients choose its format, as in [`Writer::new`].
/// All of the contents are checked on the way. After an error, what was written is cut short and does not open,
/// so replace the original only on success, as [`AtomicFile`](kemward_pki::files::AtomicFile) does.
pub fn rewrap(
    identities: &[Identity],
    recipients: &[Recipient],
    source: impl Read,
    destination: impl Write,
) -> Result<(), Error> {
    let mut reader = Reader::new(identities, source)?;
    let mut writer = Writer::new(recipients, destination)?;
    // `io::copy` would pass the plaintext through a buffer of its own, which it never wipes.
    while let chunk @ [_, ..] = reader.fill_buf()? {
        let len = chunk.len();
        writer.write_all(chunk)?;
        reader.consume(len);
    }
    Ok(writer.finish().map(drop)?)
}

/// Copies a Kemward file with a header for `recipients` in place of the old one, whose MAC is checked first.
///
/// The contents are copied unread and keep their data key, so a former recipient who kept that key or the old
/// header still opens the copy. This suits adding a recipient; [`rewrap`] removes one.
pub fn rewrap_header(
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
