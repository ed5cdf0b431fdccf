//! Reads a file of bounded size, and picks the blocks that a caller wants from it.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use zeroize::Zeroizing;

use super::blocks::{self, Block, Bytes};
use super::{MAX_CRL_FILE_SIZE, MAX_FILE_SIZE, bundles, decode_text, text};
use crate::Error;
use crate::text::{is_pkcs11_uri, list, printable, without_pin};

/// The contents of a key or certificate file, which is read once because it may be a pipe. They are wiped on drop.
pub struct KeyFile<'a> {
    pub(crate) path: &'a Path,
    pub(crate) blocks: Vec<Block>,
    text: Zeroizing<String>,
}

impl<'a> KeyFile<'a> {
    /// The most bytes that such a file can have.
    pub const MAX_SIZE: u64 = MAX_FILE_SIZE as u64;

    /// Reads the file at `path`.
    pub fn read(path: &'a Path) -> Result<Self, Error> {
        Ok(Self::new(path, &read(path)?))
    }

    /// Reads a file that is open already. Errors name `path`.
    pub fn from_reader(path: &'a Path, source: impl Read, size: Option<u64>) -> Result<Self, Error> {
        Ok(Self::new(path, &read_from(path, source, size)?))
    }

    /// Reads a file of CRLs, which can be far larger than keys and are not secret.
    pub(crate) fn read_large(path: &'a Path) -> Result<Self, Error> {
        let (file, limit) = (File::open(path).map_err(Error::io("read", path))?, MAX_CRL_FILE_SIZE as u64);
        let (size, mut bytes) = (file.metadata().map_or(0, |about| about.len()), Zeroizing::new(Vec::new()));
        if size <= limit {
            bytes.reserve(size as usize + 1);
            file.take(limit + 1).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
        }
        if size.max(bytes.len() as u64) > limit {
            return Err(Error::file(path, "it is over 256 MiB, too large for a CRL file"));
        }
        Ok(Self::new(path, &bytes))
    }

    pub(crate) fn new(path: &'a Path, bytes: &[u8]) -> Self {
        // Only a file of CRLs is longer, and its text is never wanted.
        let text = decode_text(&bytes[..bytes.len().min(MAX_FILE_SIZE)]);
        Self { path, blocks: blocks::split(bytes), text }
    }

    /// Whether it holds any PEM block or DER value.
    pub fn has_blocks(&self) -> bool {
        !self.blocks.is_empty()
    }

    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    /// The lines of its [text](decode_text), trimmed.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        text::lines(&self.text)
    }

    /// An error that names the file.
    pub fn error(&self, reason: impl Display) -> Error {
        Error::file(self.path, reason)
    }

    /// Parses each block with a wanted label. Any damaged block is an error, because it may have been a wanted one.
    pub(crate) fn parse<'b, T>(
        &'b self,
        is_wanted: impl Fn(&str) -> bool,
        parse: impl Fn(&Block, &'b [u8]) -> Result<T, String>,
    ) -> Result<Vec<T>, Error> {
        let parse = |(number, block): (usize, &'b Block)| {
            let advice = bundles::advice(&block.label).filter(|_| block.is_damaged());
            (block.contents().and_then(|der| parse(block, der)))
                .map_err(|cause| self.error(format!("{}: {}", block.place(number), advice.unwrap_or(&cause))))
        };
        let is_needed = |block: &Block| is_wanted(&block.label) || block.is_damaged();
        (1..).zip(&self.blocks).filter(|(_, block)| is_needed(block)).map(parse).collect()
    }

    /// Passes on what was found, or says what the file holds instead.
    pub(crate) fn some<T>(&self, what: &str, found: Vec<T>) -> Result<Vec<T>, Error> {
        if found.is_empty() {
            return Err(self.error(format!("no {what} found: {}", self.describe())));
        }
        Ok(found)
    }

    pub(crate) fn only<T>(&self, plural: &str, found: Vec<T>) -> Result<T, Error> {
        let several = |_| self.error(format!("it holds several different {plural}; keep only one"));
        <[_; 1]>::try_from(found).map(|[one]| one).map_err(several)
    }

    fn describe(&self) -> String {
        match self.blocks[..] {
            [] if self.text.trim().is_empty() => return "the file is empty".into(),
            [] if text::lacks_byte_order_mark(self.text.as_bytes()) => {
                return text::NO_BYTE_ORDER_MARK.into();
            }
            [] => return "it has no -----BEGIN line and is not complete DER".into(),
            _ => {}
        }
        let mut labels: Vec<_> = self.blocks.iter().map(|block| &block.label).collect();
        labels.dedup();
        let advice = labels.iter().find_map(|label| bundles::advice(label));
        let advice = advice.map(|advice| format!("; {advice}")).unwrap_or_default();
        format!("it holds {}{advice}", list(labels.into_iter().map(|label| printable(label)), ", "))
    }
}

/// Reads a file of bounded size into memory that is wiped afterwards.
pub(crate) fn read(path: &Path) -> Result<Bytes, Error> {
    if is_pkcs11_uri(path) {
        let reason = "this takes a file; a token can hold only the signing key of a certificate";
        return Err(Error::file(Path::new(&*without_pin(path)), reason));
    }
    let file = File::open(path).map_err(Error::io("read", path))?;
    let size = file.metadata().ok().filter(|about| about.is_file()).map(|about| about.len());
    read_from(path, file, size)
}

fn read_from(path: &Path, source: impl Read, size: Option<u64>) -> Result<Bytes, Error> {
    // A buffer that grew would leave copies of a key behind, and a pipe does not tell its size.
    let limit = MAX_FILE_SIZE as u64 + 1;
    let mut bytes = Zeroizing::new(Vec::with_capacity(size.unwrap_or(limit).min(limit) as usize + 1));
    source.take(limit).read_to_end(&mut bytes).map_err(Error::io("read", path))?;
    if bytes.len() > MAX_FILE_SIZE {
        return Err(Error::file(path, "it is over 4 MiB, too large for a key or certificate file"));
    }
    Ok(bytes)
}
