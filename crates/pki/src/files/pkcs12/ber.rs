//! Walks the BER of a PKCS#12 file, which may have indefinite lengths and strings in pieces (X.690, section 8).
//!
//! The `der` crate can read these too, but only under a feature that would loosen it for certificates as well.

use der::asn1::ObjectIdentifier;
use der::{Encode, Length};

use crate::files::blocks::Bytes;
use crate::x509::tlv::{INTEGER, OCTET_STRING, OID};

const CONSTRUCTED: u8 = 0x20;
const INDEFINITE: u8 = 0x80;
const MAX_DEPTH: u8 = 24;

#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    tag: u8,
    pub whole: &'a [u8],
    contents: &'a [u8],
    depth: u8,
}

/// A run of values.
#[derive(Clone)]
pub(super) struct Values<'a> {
    pub rest: &'a [u8],
    depth: u8,
}

impl<'a> Values<'a> {
    pub fn new(rest: &'a [u8]) -> Self {
        Self { rest, depth: 0 }
    }

    pub fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    pub fn take(&mut self) -> Option<Value<'a>> {
        let [tag, first, after @ ..] = self.rest else { return None };
        let depth = Some(self.depth + 1).filter(|depth| *depth <= MAX_DEPTH && tag & 0x1f != 0x1f)?;
        let (contents, rest) = match *first {
            ..INDEFINITE => after.split_at_checked(usize::from(*first))?,
            INDEFINITE if tag & CONSTRUCTED != 0 => {
                let mut inner = Self { rest: after, depth };
                while !inner.rest.starts_with(&[0, 0]) {
                    inner.take()?;
                }
                (&after[..after.len() - inner.rest.len()], &inner.rest[2..])
            }
            0x81..=0x84 => {
                let (len, after) = after.split_at_checked(usize::from(first & 0x7f))?;
                after.split_at_checked(len.iter().fold(0, |len, byte| len << 8 | usize::from(*byte)))?
            }
            _ => return None,
        };
        let whole = &self.rest[..self.rest.len() - rest.len()];
        self.rest = rest;
        Some(Value { tag: *tag, whole, contents, depth })
    }

    /// Takes the next value only if it has this tag.
    pub fn tagged(&mut self, tag: u8) -> Option<Value<'a>> {
        if self.rest.first() == Some(&tag) { self.take() } else { None }
    }

    /// Takes an OID, in its dotted form.
    pub fn identifier(&mut self) -> Option<String> {
        Some(ObjectIdentifier::from_bytes(self.tagged(OID)?.contents).ok()?.to_string())
    }

    /// Takes a positive INTEGER. One that is too large for the result reads as the largest.
    pub fn count(&mut self) -> Option<u32> {
        let digits = self.tagged(INTEGER)?.contents.iter();
        Some(digits.fold(0u32, |count, byte| count.saturating_mul(256).saturating_add((*byte).into())))
            .filter(|count| *count > 0)
    }
}

impl<'a> Value<'a> {
    pub fn children(self) -> Values<'a> {
        Values { rest: self.contents, depth: self.depth }
    }

    /// The bytes of an OCTET STRING, under its own tag or an implicit one.
    pub fn octets(self) -> Option<Bytes> {
        // A buffer that grew would leave copies of a key behind.
        let mut bytes = Bytes::new(Vec::with_capacity(self.contents.len()));
        self.append_octets(&mut bytes).map(|()| bytes)
    }

    fn append_octets(self, bytes: &mut Vec<u8>) -> Option<()> {
        if self.tag & CONSTRUCTED == 0 {
            bytes.extend(self.contents);
            return Some(());
        }
        let mut pieces = self.children();
        while !pieces.is_empty() {
            pieces.take().filter(|piece| piece.tag & !CONSTRUCTED == OCTET_STRING)?.append_octets(bytes)?;
        }
        Some(())
    }

    /// The same value with DER's lengths, for the libraries that read algorithms' parameters and keys.
    pub fn to_der(self) -> Option<Bytes> {
        if self.tag & CONSTRUCTED == 0 || self.tag == OCTET_STRING | CONSTRUCTED {
            return Some(encode(self.tag & !CONSTRUCTED, &[&self.octets()?]));
        }
        let (mut children, mut parts) = (self.children(), Vec::new());
        while !children.is_empty() {
            parts.push(children.take()?.to_der()?);
        }
        Some(encode(self.tag, &Vec::from_iter(parts.iter().map(|part| &part[..]))))
    }
}

/// A DER value whose contents are `parts`, one after another.
pub(super) fn encode(tag: u8, parts: &[&[u8]]) -> Bytes {
    let len: usize = parts.iter().map(|part| part.len()).sum();
    let header =
        Length::try_from(len).and_then(|len| len.to_der()).expect("a file is far below DER's length limit");
    let mut der = Bytes::new(Vec::with_capacity(1 + header.len() + len));
    der.push(tag);
    der.extend(header);
    parts.iter().for_each(|part| der.extend(*part));
    der
}
