//! HKDF as TLS 1.3 labels it (RFC 8446, section 7.1).

use std::sync::OnceLock;

use kemward_crypto::{Digest, Hash, HmacKey, Secret};

const PREFIX: &[u8] = b"tls13 ";
pub const LONGEST_LABEL: usize = 255 - PREFIX.len();

/// A secret that is ready to be expanded many times.
pub struct Key(HmacKey);

impl Key {
    pub fn new(hash: Hash, secret: &Secret) -> Self {
        Self(HmacKey::new(hash, secret.expose()))
    }

    /// HKDF-Extract.
    pub fn extract(salt: &HmacKey, input: &[u8]) -> Self {
        Self::new(salt.hash(), &salt.mac(input))
    }

    pub fn hash(&self) -> Hash {
        self.0.hash()
    }

    /// The next stage, which depends on this one and on `input`.
    pub fn mix(&self, input: &[u8]) -> Self {
        Self::extract(&self.next_salt(), input)
    }

    pub fn next_salt(&self) -> HmacKey {
        HmacKey::new(self.hash(), self.derive("derived", self.hash().of_nothing()).expose())
    }

    /// HKDF-Expand-Label to the hash's length.
    pub fn derive(&self, label: impl AsRef<[u8]>, context: &[u8]) -> Secret {
        self.first_block(label.as_ref(), context, self.hash().output_len())
    }

    /// A block whose first `len` bytes are HKDF-Expand-Label's output of that length.
    pub fn first_block(&self, label: &[u8], context: &[u8], len: usize) -> Secret {
        let mut info = Info::new(label, context, len);
        info.put(&[1]);
        self.0.mac(info.bytes())
    }

    pub fn finished_key(&self, label: &str) -> FinishedKey {
        FinishedKey(self.hash(), self.derive(label, &[]))
    }
}

/// A salt that is the same in every handshake, and so is prepared once for each suite's hash.
pub struct FixedSalt {
    make: fn(Hash) -> HmacKey,
    sha_256: OnceLock<HmacKey>,
    sha_384: OnceLock<HmacKey>,
}

impl FixedSalt {
    pub const fn new(make: fn(Hash) -> HmacKey) -> Self {
        Self { make, sha_256: OnceLock::new(), sha_384: OnceLock::new() }
    }

    pub fn extract(&self, hash: Hash, input: &[u8]) -> Key {
        let make = || (self.make)(hash);
        match hash {
            Hash::Sha256 => Key::extract(self.sha_256.get_or_init(make), input),
            Hash::Sha384 => Key::extract(self.sha_384.get_or_init(make), input),
            _ => Key::extract(&make(), input),
        }
    }
}

/// The key of a Finished message, or of a binder (section 4.4.4).
pub struct FinishedKey(Hash, Secret);

impl FinishedKey {
    pub fn verify_data(&self, transcript: &Digest) -> Secret {
        HmacKey::new(self.0, self.1.expose()).mac(transcript)
    }
}

/// HKDF-Expand-Label to any length.
pub fn expand_long(
    hash: Hash,
    secret: &Secret,
    label: &str,
    context: &[u8],
    output: &mut [u8],
) -> Result<(), kemward_crypto::Error> {
    hash.hkdf_expand(secret, Info::new(label.as_bytes(), context, output.len()).bytes(), output)
}

/// An HkdfLabel, with room for HKDF's block counter.
struct Info {
    buffer: [u8; 2 + 256 + 256 + 1],
    len: usize,
}

impl Info {
    fn new(label: &[u8], context: &[u8], output_len: usize) -> Self {
        let mut info = Self { buffer: [0; _], len: 0 };
        info.put(&(output_len as u16).to_be_bytes());
        info.put(&[(PREFIX.len() + label.len()) as u8]);
        info.put(PREFIX);
        info.put(label);
        info.put(&[context.len() as u8]);
        info.put(context);
        info
    }

    fn put(&mut self, bytes: &[u8]) {
        self.buffer[self.len..][..bytes.len()].copy_from_slice(bytes);
        self.len += bytes.len();
    }

    fn bytes(&self) -> &[u8] {
        &self.buffer[..self.len]
    }
}

pub fn zeros(hash: Hash) -> &'static [u8] {
    &[0; 64][..hash.output_len()]
}
