//! Reads the big-endian, length-prefixed fields of SSH's and Java's formats.

pub(super) struct Reader<'a>(pub &'a [u8]);

impl<'a> Reader<'a> {
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// An unsigned number of `len` bytes, which is at most 8.
    pub fn number(&mut self, len: usize) -> Option<u64> {
        Some(self.take(len)?.iter().fold(0, |number, byte| number << 8 | u64::from(*byte)))
    }

    /// The bytes after a length of `prefix_len` bytes.
    pub fn field(&mut self, prefix_len: usize) -> Option<&'a [u8]> {
        let len = self.number(prefix_len)?.try_into().ok()?;
        self.take(len)
    }
}
