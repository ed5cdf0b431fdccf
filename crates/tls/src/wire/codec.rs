//! TLS's presentation language (RFC 8446, section 3).

use crate::Error;
use crate::error::Result;

/// Reads fields off the front of a byte string. Every failure is `Malformed`, with the string's name.
#[derive(Clone, Copy)]
pub struct Reader<'a> {
    bytes: &'a [u8],
    name: &'static str,
}

impl<'a> Reader<'a> {
    pub fn new(name: &'static str, bytes: &'a [u8]) -> Self {
        Self { bytes, name }
    }

    /// Runs `read`, which must use up every byte.
    pub fn all<T>(mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        let value = read(&mut self)?;
        if self.is_empty() { Ok(value) } else { Err(self.malformed()) }
    }

    /// Runs `read` until no byte is left.
    pub fn each(mut self, mut read: impl FnMut(&mut Self) -> Result<()>) -> Result<()> {
        while !self.is_empty() {
            read(&mut self)?;
        }
        Ok(())
    }

    pub fn malformed(&self) -> Error {
        Error::Malformed(self.name)
    }

    pub fn is_empty(&self) -> bool {
        self.bytes.is_empty()
    }

    /// What has not been read.
    pub fn bytes(self) -> &'a [u8] {
        self.bytes
    }

    pub fn take(&mut self, len: usize) -> Result<&'a [u8]> {
        self.bytes.split_off(..len).ok_or(Error::Malformed(self.name))
    }

    pub fn array<const N: usize>(&mut self) -> Result<[u8; N]> {
        let (array, rest) = self.bytes.split_first_chunk().ok_or(Error::Malformed(self.name))?;
        self.bytes = rest;
        Ok(*array)
    }

    pub fn u8(&mut self) -> Result<u8> {
        self.array().map(u8::from_be_bytes)
    }

    pub fn u16(&mut self) -> Result<u16> {
        self.array().map(u16::from_be_bytes)
    }

    pub fn u32(&mut self) -> Result<u32> {
        self.array().map(u32::from_be_bytes)
    }

    pub fn u64(&mut self) -> Result<u64> {
        self.array().map(u64::from_be_bytes)
    }

    /// A vector whose length takes `N` bytes.
    pub fn vector<const N: usize>(&mut self) -> Result<Self> {
        let len = self.array::<N>()?.iter().fold(0, |len, &byte| len << 8 | usize::from(byte));
        Ok(Self { bytes: self.take(len)?, name: self.name })
    }

    /// A vector that may not be empty.
    pub fn filled<const N: usize>(&mut self) -> Result<Self> {
        let vector = self.vector::<N>()?;
        if vector.is_empty() { Err(self.malformed()) } else { Ok(vector) }
    }

    /// A vector of one or more 16-bit code points.
    pub fn codes<const N: usize>(&mut self) -> Result<Codes<'a>> {
        match self.filled::<N>()?.bytes.as_chunks() {
            (codes, []) => Ok(Codes(codes)),
            _ => Err(self.malformed()),
        }
    }
}

/// A peer's list of 16-bit code points, known or not.
#[derive(Clone, Copy)]
pub struct Codes<'a>(&'a [[u8; 2]]);

impl Codes<'_> {
    pub fn first(self) -> Option<u16> {
        self.0.first().copied().map(u16::from_be_bytes)
    }

    pub fn contains(self, code: u16) -> bool {
        self.0.contains(&code.to_be_bytes())
    }
}

/// Appends fields to a buffer.
pub trait Write {
    fn put(&mut self, bytes: &[u8]);

    fn put_u16(&mut self, value: u16) {
        self.put(&value.to_be_bytes());
    }

    fn put_u32(&mut self, value: u32) {
        self.put(&value.to_be_bytes());
    }

    /// Writes a vector whose length takes `N` bytes. The limits on its contents keep it within them.
    fn vector<const N: usize>(&mut self, contents: impl FnOnce(&mut Self));

    fn opaque<const N: usize>(&mut self, bytes: &[u8]) {
        self.vector::<N>(|out| out.put(bytes));
    }

    fn codes<const N: usize>(&mut self, codes: impl IntoIterator<Item = u16>) {
        self.vector::<N>(|out| codes.into_iter().for_each(|code| out.put_u16(code)));
    }
}

impl Write for Vec<u8> {
    fn put(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }

    fn vector<const N: usize>(&mut self, contents: impl FnOnce(&mut Self)) {
        self.put(&[0; N]);
        let start = self.len();
        contents(self);
        let len = (self.len() - start) as u64;
        debug_assert!(len >> (8 * N) == 0, "a vector overflows its length field");
        self[start - N..start].copy_from_slice(&len.to_be_bytes()[8 - N..]);
    }
}
