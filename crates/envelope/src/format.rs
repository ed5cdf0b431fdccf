//! Tells the formats apart by their first bytes.

use std::fmt;
use std::io::{Chain, Cursor, Read};

use kemward_pki::files::decode_text;
use zeroize::Zeroize;

use crate::{Error, age, container, hkem};

/// Enough for the longest mark in UTF-16, after a few blank lines.
const START_LEN: u64 = 512;

/// A format of encrypted data.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Format {
    /// A Kemward file: HKEM envelopes, then chunks under AES-256-GCM.
    Kemward,
    /// An age file.
    Age,
    /// An age file as text.
    ArmoredAge,
    /// One HKEM/v1 envelope.
    Envelope,
}

impl Format {
    /// A name for scripts.
    pub fn name(self) -> &'static str {
        match self {
            Self::Kemward => "kemward-v1",
            Self::Age => "age-v1",
            Self::ArmoredAge => "age-v1-armored",
            Self::Envelope => "hkem-v1",
        }
    }
}

impl fmt::Display for Format {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Kemward => "a Kemward file",
            Self::Age | Self::ArmoredAge => "an age file",
            Self::Envelope => "an HKEM envelope",
        })
    }
}

/// A source with its first bytes put back.
pub type Rewound<R> = Chain<Cursor<Vec<u8>>, R>;

pub fn detect<R: Read>(mut source: R) -> Result<(Format, Rewound<R>), Error> {
    let mut start = Vec::with_capacity(2 * START_LEN as usize);
    source.by_ref().take(START_LEN).read_to_end(&mut start)?;
    // What is not encrypted may be a key.
    let format = of(&start).inspect_err(|_| start.zeroize())?;
    Ok((format, Cursor::new(start).chain(source)))
}

pub fn of(start: &[u8]) -> Result<Format, Error> {
    let marks =
        [(container::MAGIC, Format::Kemward), (age::MAGIC, Format::Age), (hkem::MAGIC, Format::Envelope)];
    if let Some((_, format)) = marks.iter().find(|(mark, _)| start.starts_with(mark)) {
        return Ok(*format);
    }
    let start = &start[..start.len().min(START_LEN as usize)];
    let text = decode_text(start);
    let has_byte_order_mark =
        !start.first().is_some_and(u8::is_ascii) && text.starts_with(|first: char| first.is_ascii());
    // This recognises UTF-16 with no byte order mark, only to name the cause.
    let is_widened = |mark: &[u8]| {
        start.iter().take(2).any(|&byte| byte == 0)
            && start.iter().filter(|&&byte| byte != 0).take(mark.len()).eq(mark)
    };
    let names = marks.map(|(mark, _)| &mark[..mark.len().min(container::NAME.len())]);
    match text.as_bytes().trim_ascii_start() {
        text if text.starts_with(age::ARMOR) => Ok(Format::ArmoredAge),
        _ if is_widened(age::ARMOR) => {
            Err(Error::damaged("it is UTF-16 with no byte order mark; save it as UTF-8"))
        }
        text if names
            .iter()
            .any(|name| is_widened(name) || has_byte_order_mark && text.starts_with(name)) =>
        {
            Err(Error::Mangled)
        }
        _ if start.starts_with(b"age-encryption.org/v1\r") => Err(Error::Mangled),
        _ if start.len() < container::MAGIC.len() && start.starts_with(container::NAME) => {
            Err(Error::damaged("it ends inside its header"))
        }
        _ if start.strip_prefix(container::NAME).is_some_and(is_converted) => Err(Error::Mangled),
        _ if start.starts_with(b"age-encryption.org/") => {
            Err(Error::Unsupported("it is an age file of a version that this release does not read".into()))
        }
        _ => Err(Error::NotEncrypted),
    }
}

/// Whether these are the last bytes of the Kemward mark, after some change of encoding or of line ends.
fn is_converted(rest: &[u8]) -> bool {
    rest.first().is_some_and(|&byte| !byte.is_ascii() || byte == b'?')
        && rest.iter().take(6).any(|&byte| byte == b'\n')
}
