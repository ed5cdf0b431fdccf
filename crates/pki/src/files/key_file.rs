//! A file that is read once and then asked several questions, as a pipe must be.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

use kemward_crypto::{PrivateKey, PublicKey};
use zeroize::Zeroizing;

use super::encrypted::NoPassphrase;
use super::{Contents, MAX_FILE_SIZE, PassphraseSource, decode_text, keys, text};
use crate::Error;

/// The contents of a key or certificate file, which are wiped on drop.
pub struct KeyFile<'a> {
    pub(crate) contents: Contents<'a>,
    text: Zeroizing<String>,
}

impl<'a> KeyFile<'a> {
    /// The most bytes that such a file can have.
    pub const MAX_SIZE: u64 = MAX_FILE_SIZE as u64;

    /// Reads the file at `path`.
    pub fn read(path: &'a Path) -> Result<Self, Error> {
        Ok(Self::new(path, &super::read(path)?))
    }

    /// Reads a file that is open already. Errors name `path`.
    pub fn from_reader(path: &'a Path, source: impl Read, size: Option<u64>) -> Result<Self, Error> {
        Ok(Self::new(path, &super::read_from(path, source, size)?))
    }

    fn new(path: &'a Path, bytes: &[u8]) -> Self {
        Self { contents: Contents::new(path, bytes), text: decode_text(bytes) }
    }

    /// Whether it holds any PEM block or DER value.
    pub fn has_blocks(&self) -> bool {
        !self.contents.blocks.is_empty()
    }

    /// The lines of its [text](decode_text), trimmed.
    pub fn lines(&self) -> impl Iterator<Item = &str> {
        text::lines(&self.text)
    }

    /// Its different private keys. None at all is an error.
    pub fn private_keys(&self, passphrase: Option<&dyn PassphraseSource>) -> Result<Vec<PrivateKey>, Error> {
        keys::distinct_private_keys(&self.contents, passphrase.unwrap_or(&NoPassphrase))
    }

    /// Its different public keys, found as [`read_public_key`](super::read_public_key) does. None at all is an error.
    pub fn public_keys(&self, passphrase: Option<&dyn PassphraseSource>) -> Result<Vec<PublicKey>, Error> {
        keys::distinct_public_keys(&self.contents, passphrase.unwrap_or(&NoPassphrase))
    }

    /// An error that names the file.
    pub fn error(&self, reason: impl Display) -> Error {
        Error::file(self.contents.path, reason)
    }
}
