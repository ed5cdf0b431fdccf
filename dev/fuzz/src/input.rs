//! Reading a fuzzer's bytes as fields. Every input is valid: what is missing reads as zero.

use std::fs;

use crate::support::reference::vector;

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn byte(&mut self) -> u8 {
        self.0.split_off_first().copied().unwrap_or_default()
    }

    pub fn number(&mut self) -> usize {
        u16::from_be_bytes([self.byte(), self.byte()]).into()
    }

    pub fn choose<'t, T>(&mut self, among: &'t [T]) -> &'t T {
        &among[usize::from(self.byte()) % among.len()]
    }

    /// Reads what [`field`] wrote.
    pub fn field(&mut self) -> &'a [u8] {
        let len = self.number().min(self.0.len());
        self.0.split_off(..len).unwrap()
    }
}

pub fn field(bytes: &[u8]) -> Vec<u8> {
    vector(2, bytes)
}

/// A private file that is removed when dropped.
pub fn temporary_file(contents: &[u8]) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, contents).unwrap();
    file
}

pub fn pem(label: &str, contents: &[u8]) -> Vec<u8> {
    der::pem::encode_string(label, der::pem::LineEnding::LF, contents).unwrap().into()
}

/// Errors are put into words from the same bytes that caused them, so that is fuzzed too.
pub fn shown<T>(result: Result<T, impl ToString>) -> Option<T> {
    result.map_err(|error| error.to_string()).ok()
}

/// What an `openssl` command writes as DER.
pub fn openssl_der(arguments: &str) -> Option<Vec<u8>> {
    let (mut openssl, file) = (kemward_testkit::peers::openssl()?, temporary_file(b""));
    let path: &std::path::Path = file.as_ref();
    kemward_testkit::succeed(openssl.args(arguments.split(' ')).args(["-outform", "DER", "-out"]).arg(path));
    Some(std::fs::read(path).unwrap())
}
