//! Cuts the stream of handshake records into whole messages.

use crate::Error;
use crate::error::Result;
use crate::limits::check_size;
use crate::wire::{HEADER_LEN, HandshakeType, Message};

pub const ACROSS_KEYS: Error = Error::Unexpected("handshake message across a change of keys");

#[derive(Default)]
pub struct Joiner {
    buffer: Vec<u8>,
    /// Where the next message starts.
    start: usize,
}

impl Joiner {
    pub fn is_empty(&self) -> bool {
        self.start == self.buffer.len()
    }

    pub fn release_if_empty(&mut self) {
        if self.is_empty() {
            *self = Self::default();
        }
    }

    pub fn push(&mut self, fragment: &[u8]) {
        self.buffer.drain(..std::mem::take(&mut self.start));
        self.buffer.extend_from_slice(fragment);
    }

    /// The next message, if it is whole, and whether more follows it.
    ///
    /// Its header alone decides whether it is expected and within its limit.
    pub fn next(&mut self, expected: &[HandshakeType]) -> Result<Option<(Message<'_>, bool)>> {
        let waiting = &self.buffer[self.start..];
        let Some(&[code, high, middle, low]) = waiting.first_chunk() else { return Ok(None) };
        let kind = *expected
            .iter()
            .find(|kind| kind.code == code)
            .ok_or(Error::Unexpected(HandshakeType::name_of(code)))?;
        let len = u32::from_be_bytes([0, high, middle, low]) as usize;
        check_size(kind.name, len, kind.limit)?;
        let Some((bytes, rest)) = waiting.split_at_checked(HEADER_LEN + len) else { return Ok(None) };
        if kind.ends_record && !rest.is_empty() {
            return Err(ACROSS_KEYS);
        }
        self.start += bytes.len();
        Ok(Some((Message { kind, bytes }, !rest.is_empty())))
    }
}
