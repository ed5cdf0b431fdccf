//! One direction's one-time pad: a layer inside each data record.

use kemward_crypto::{Secret, constant_time_eq, one_time_tag};

use super::message::Direction;
use crate::Error;
use crate::error::Result;

const TAG_LEN: usize = 16;
const TAG_KEY_LEN: usize = 32;
/// With its tag, this fills a record.
pub const LONGEST_PIECE: usize = (1 << 14) - TAG_LEN;
/// A peer cannot make this side hold more.
const MOST_HELD: usize = 2 << 20;

pub struct Pad {
    direction: Direction,
    bytes: Secret,
    /// How many of `bytes` are spent, and wiped.
    spent: usize,
    position: u64,
    sequence: u64,
    /// At this level, more is drawn.
    low_water: usize,
}

impl Pad {
    pub fn new(direction: Direction) -> Self {
        Self { direction, bytes: Secret::zeroed(0), spent: 0, position: 0, sequence: 0, low_water: 0 }
    }

    fn left(&self) -> &[u8] {
        &self.bytes.expose()[self.spent..]
    }

    pub fn is_low(&self) -> bool {
        self.room() <= self.low_water
    }

    pub fn extend(&mut self, more: &Secret) -> Result<()> {
        if self.left().len() + more.expose().len() > MOST_HELD {
            return Err(Error::TooMany { what: "bytes of unused pad", limit: MOST_HELD });
        }
        self.bytes = [self.left(), more.expose()].concat().into();
        (self.spent, self.low_water) = (0, more.expose().len() / 4);
        Ok(())
    }

    /// How much data the pad can still protect.
    pub fn room(&self) -> usize {
        let (left, piece) = (self.left().len(), TAG_KEY_LEN + LONGEST_PIECE);
        left / piece * LONGEST_PIECE + (left % piece).saturating_sub(TAG_KEY_LEN)
    }

    /// A record's content for up to [`LONGEST_PIECE`] bytes of data.
    pub fn seal(&mut self, data: &[u8]) -> Result<Vec<u8>> {
        let (header, key) = self.spend(data.len()).ok_or(Error::PadExhausted)?;
        let (tag_key, pad) = key.expose().split_first_chunk().ok_or(Error::PadExhausted)?;
        let mut content: Vec<u8> = data.iter().zip(pad).map(|(byte, pad)| byte ^ pad).collect();
        content.extend(one_time_tag(tag_key, &[&header, &content[..]].concat()));
        Ok(content)
    }

    /// Opens a record's content in place, and gives the length of its data.
    pub fn open(&mut self, content: &mut [u8]) -> Result<usize> {
        let (data, tag) = content
            .split_last_chunk_mut::<TAG_LEN>()
            .filter(|(data, _)| !data.is_empty())
            .ok_or(Error::BadRecord)?;
        let (header, key) = self.spend(data.len()).ok_or(Error::BadRecord)?;
        let (tag_key, pad) = key.expose().split_first_chunk().ok_or(Error::BadRecord)?;
        if !constant_time_eq(&one_time_tag(tag_key, &[&header, &data[..]].concat()), tag) {
            return Err(Error::BadRecord);
        }
        data.iter_mut().zip(pad).for_each(|(byte, pad)| *byte ^= pad);
        Ok(data.len())
    }

    /// Takes a tag's key and `len` bytes of pad. Gives what the tag covers before the ciphertext, too.
    fn spend(&mut self, len: usize) -> Option<(Vec<u8>, Secret)> {
        let taken = self.bytes.expose_mut()[self.spent..].get_mut(..TAG_KEY_LEN + len)?;
        let key = Secret::new(taken);
        taken.fill(0);
        let header =
            [&[self.direction as u8][..], &self.sequence.to_be_bytes(), &self.position.to_be_bytes()]
                .concat();
        self.spent += TAG_KEY_LEN + len;
        self.position += (TAG_KEY_LEN + len) as u64;
        self.sequence += 1;
        Some((header, key))
    }
}
