//! Walks DER without copying, keeping each value's exact bytes.

use std::time::{SystemTime, UNIX_EPOCH};

use der::{AnyRef, Decode};
use x509_cert::time::Time;

pub(crate) const BOOLEAN: u8 = 0x01;
pub(crate) const INTEGER: u8 = 0x02;
pub(crate) const BIT_STRING: u8 = 0x03;
pub(crate) const OCTET_STRING: u8 = 0x04;
pub(crate) const OID: u8 = 0x06;
pub(crate) const SET: u8 = 0x31;
pub(crate) const SEQUENCE: u8 = 0x30;

/// One DER value.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    pub tag: u8,
    /// The encoding with its tag and length.
    pub whole: &'a [u8],
    pub contents: &'a [u8],
}

impl<'a> Value<'a> {
    /// Reads `der` as exactly one value with this tag.
    pub fn only(der: &'a [u8], tag: u8) -> Option<Self> {
        Values(der).tagged(tag).filter(|value| value.whole.len() == der.len())
    }

    pub fn children(self) -> Values<'a> {
        Values(self.contents)
    }
}

/// A run of DER values. Iteration stops at the first malformed one, so check `is_empty` afterwards.
#[derive(Clone)]
pub(crate) struct Values<'a>(pub &'a [u8]);

impl<'a> Values<'a> {
    /// Takes the next value only if it has this tag.
    pub fn tagged(&mut self, tag: u8) -> Option<Value<'a>> {
        if self.0.first() == Some(&tag) { self.next() } else { None }
    }

    /// Takes the next value only if it is a date. One before 1970 reads as the start of that year.
    pub fn time(&mut self) -> Option<SystemTime> {
        let Ok((time, rest)) = Time::from_der_partial(self.0) else {
            let date = self.clone().next()?;
            let digits =
                date.contents.strip_suffix(b"Z").filter(|text| text.iter().all(u8::is_ascii_digit))?;
            let is_early = match (date.tag, digits.len()) {
                (0x17, 12) => matches!(digits[0], b'5' | b'6'),
                (0x18, 14) => digits < &b"1970"[..],
                _ => false,
            };
            return is_early.then(|| self.next()).map(|_| UNIX_EPOCH);
        };
        self.0 = rest;
        Some(time.to_system_time())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> Iterator for Values<'a> {
    type Item = Value<'a>;

    fn next(&mut self) -> Option<Value<'a>> {
        let tag = *self.0.first()?;
        let (any, rest) = AnyRef::from_der_partial(self.0).ok()?;
        let whole = &self.0[..self.0.len() - rest.len()];
        self.0 = rest;
        Some(Value { tag, whole, contents: any.value() })
    }
}
