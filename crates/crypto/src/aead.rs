use aws_lc_rs::aead::{self, Aad, LessSafeKey, Nonce, UnboundKey};

use crate::Error;

/// The length of every AEAD's nonce.
pub const NONCE_LEN: usize = 12;
/// The length of every AEAD's tag.
pub const TAG_LEN: usize = 16;

/// An authenticated cipher.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Aead {
    /// AES-128 in Galois/counter mode.
    Aes128Gcm,
    /// AES-256 in Galois/counter mode.
    Aes256Gcm,
    /// ChaCha20 with Poly1305 (RFC 8439).
    ChaCha20Poly1305,
}

impl Aead {
    /// The length of a key, in bytes.
    pub fn key_len(self) -> usize {
        self.algorithm().key_len()
    }

    fn algorithm(self) -> &'static aead::Algorithm {
        match self {
            Self::Aes128Gcm => &aead::AES_128_GCM,
            Self::Aes256Gcm => &aead::AES_256_GCM,
            Self::ChaCha20Poly1305 => &aead::CHACHA20_POLY1305,
        }
    }
}

/// An expanded AEAD key, which the library wipes on drop. The caller must never repeat a nonce.
#[derive(Debug)]
pub struct AeadKey(LessSafeKey);

impl AeadKey {
    /// Expands `key`, which must have the cipher's key length.
    pub fn new(aead: Aead, key: &[u8]) -> Result<Self, Error> {
        if aead == Aead::ChaCha20Poly1305 {
            crate::fips::withhold("ChaCha20-Poly1305")?;
        }
        let key = UnboundKey::new(aead.algorithm(), key).map_err(|_| Error::Library("expand a key"))?;
        Ok(Self(LessSafeKey::new(key)))
    }

    /// Encrypts `plaintext` followed by `trailer`, and appends the ciphertext and the tag to `out`.
    pub fn seal(
        &self,
        nonce: [u8; NONCE_LEN],
        aad: &[u8],
        plaintext: &[u8],
        trailer: &[u8],
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        self.0
            .seal_out_of_place_append(
                Nonce::assume_unique_for_key(nonce),
                Aad::from(aad),
                plaintext,
                trailer,
                out,
            )
            .map_err(|_| Error::Library("encrypt"))
    }

    /// Decrypts a ciphertext and tag in place, and returns the plaintext, a prefix of `sealed`.
    pub fn open<'a>(
        &self,
        nonce: [u8; NONCE_LEN],
        aad: &[u8],
        sealed: &'a mut [u8],
    ) -> Result<&'a mut [u8], Error> {
        self.0
            .open_in_place(Nonce::assume_unique_for_key(nonce), Aad::from(aad), sealed)
            .map_err(|_| Error::Decrypt)
    }
}
