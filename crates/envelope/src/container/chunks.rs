//! The contents, in chunks. Only the last is short, so neither side needs to look ahead.

use std::io::{self, ErrorKind, Read, Write};

use kemward_crypto::{AeadKey, NONCE_LEN, Secret, TAG_LEN};

use crate::Error;

const CHUNK_LEN: usize = 64 * 1024;
pub const SEALED_LEN: usize = CHUNK_LEN + TAG_LEN;

fn nonce(index: u64, is_last: bool) -> [u8; NONCE_LEN] {
    let mut nonce = [0; NONCE_LEN];
    nonce[3..11].copy_from_slice(&index.to_be_bytes());
    nonce[11] = is_last.into();
    nonce
}

pub struct Sealer<W> {
    destination: W,
    key: AeadKey,
    index: u64,
    /// The start of the next chunk.
    held: Secret,
    held_len: usize,
    sealed: Vec<u8>,
}

impl<W: Write> Sealer<W> {
    pub fn new(key: AeadKey, destination: W) -> Self {
        Self { destination, key, index: 0, held: Secret::zeroed(CHUNK_LEN), held_len: 0, sealed: Vec::new() }
    }

    pub fn finish(mut self) -> io::Result<W> {
        self.send(None)?;
        Ok(self.destination)
    }

    /// Sends `whole`, or else what is held.
    fn send(&mut self, whole: Option<&[u8]>) -> io::Result<()> {
        let chunk = whole.unwrap_or(&self.held.expose()[..self.held_len]);
        let nonce = nonce(self.index, chunk.len() < CHUNK_LEN);
        (self.index, self.held_len) = (self.index + 1, 0);
        self.sealed.clear();
        self.key.seal(nonce, &[], chunk, &[], &mut self.sealed).map_err(Error::from)?;
        self.destination.write_all(&self.sealed)
    }
}

impl<W: Write> Write for Sealer<W> {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        let data = &data[..data.len().min(CHUNK_LEN - self.held_len)];
        if data.len() == CHUNK_LEN {
            self.send(Some(data))?;
        } else {
            self.held.expose_mut()[self.held_len..][..data.len()].copy_from_slice(data);
            self.held_len += data.len();
            if self.held_len == CHUNK_LEN {
                self.send(None)?;
            }
        }
        Ok(data.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        self.destination.flush()
    }
}

pub struct Opener<R> {
    source: R,
    key: AeadKey,
    index: u64,
    has_ended: bool,
}

impl<R: Read> Opener<R> {
    pub fn new(key: AeadKey, source: R) -> Self {
        Self { source, key, index: 0, has_ended: false }
    }

    /// Opens the next chunk in `buffer`, and gives its length. That is zero only at the end.
    pub fn open_next(&mut self, buffer: &mut [u8; SEALED_LEN]) -> Result<usize, Error> {
        if self.has_ended {
            return Ok(0);
        }
        let mut len = 0;
        while len < SEALED_LEN {
            match self.source.read(&mut buffer[len..]) {
                Ok(0) => break,
                Ok(more) => len += more,
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) => return Err(error.into()),
            }
        }
        let is_last = len < SEALED_LEN;
        let Ok(plaintext) = self.key.open(nonce(self.index, is_last), &[], &mut buffer[..len]) else {
            let what = match len {
                ..TAG_LEN => "cut short",
                _ if is_last => "changed, cut short or added to",
                _ => "changed",
            };
            let offset = self.index * CHUNK_LEN as u64;
            return Err(Error::damaged(format_args!("it has been {what} after {offset} bytes of contents")));
        };
        (self.index, self.has_ended) = (self.index + 1, is_last);
        Ok(plaintext.len())
    }
}
