use std::ops::Deref;
use std::sync::OnceLock;

use aws_lc_rs::{digest, hkdf, hmac};

use crate::{Error, Secret};

/// SHA-1, by which OCSP names an issuer. It must protect nothing, since it has collisions.
pub fn insecure_sha1(data: &[u8]) -> Digest {
    Digest(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, data))
}

/// A hash function.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Hash {
    /// SHA-256.
    Sha256,
    /// SHA-384.
    Sha384,
    /// SHA-512.
    Sha512,
}

impl Hash {
    /// The length of a digest, in bytes.
    pub const fn output_len(self) -> usize {
        match self {
            Self::Sha256 => 32,
            Self::Sha384 => 48,
            Self::Sha512 => 64,
        }
    }

    /// Hashes `data`.
    pub fn digest(self, data: &[u8]) -> Digest {
        Digest(digest::digest(self.hmac().digest_algorithm(), data))
    }

    /// The hash of the empty string, which is computed once.
    pub fn of_nothing(self) -> &'static Digest {
        static SHA_256: OnceLock<Digest> = OnceLock::new();
        static SHA_384: OnceLock<Digest> = OnceLock::new();
        static SHA_512: OnceLock<Digest> = OnceLock::new();
        let cell = match self {
            Self::Sha256 => &SHA_256,
            Self::Sha384 => &SHA_384,
            Self::Sha512 => &SHA_512,
        };
        cell.get_or_init(|| self.digest(&[]))
    }

    /// Fills `output`, of up to 255 digests, by HKDF-Expand (RFC 5869, section 2.3).
    pub fn hkdf_expand(self, key: &Secret, info: &[u8], output: &mut [u8]) -> Result<(), Error> {
        // The library panics at a key that is longer than its longest digest.
        if key.expose().len() > digest::MAX_OUTPUT_LEN {
            return HmacKey::new(self, key.expose()).expand(info, output);
        }
        struct Length(usize);
        impl hkdf::KeyType for Length {
            fn len(&self) -> usize {
                self.0
            }
        }
        let algorithm = match self {
            Self::Sha256 => hkdf::HKDF_SHA256,
            Self::Sha384 => hkdf::HKDF_SHA384,
            Self::Sha512 => hkdf::HKDF_SHA512,
        };
        hkdf::Prk::new_less_safe(algorithm, key.expose())
            .expand(&[info], Length(output.len()))
            .and_then(|material| material.fill(output))
            .map_err(|_| Error::Library("expand a key"))
    }

    /// Starts a running hash.
    pub fn start(self) -> Hasher {
        Hasher(digest::Context::new(self.hmac().digest_algorithm()))
    }

    fn hmac(self) -> hmac::Algorithm {
        match self {
            Self::Sha256 => hmac::HMAC_SHA256,
            Self::Sha384 => hmac::HMAC_SHA384,
            Self::Sha512 => hmac::HMAC_SHA512,
        }
    }
}

/// The output of a hash function, which dereferences to its bytes.
#[derive(Clone, Copy, Debug)]
pub struct Digest(digest::Digest);

impl Deref for Digest {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        self.0.as_ref()
    }
}

/// A running hash.
#[derive(Clone)]
pub struct Hasher(digest::Context);

impl Hasher {
    /// Adds `data`.
    pub fn update(&mut self, data: &[u8]) {
        self.0.update(data);
    }

    /// The hash of everything added.
    pub fn finish(self) -> Digest {
        Digest(self.0.finish())
    }
}

/// An HMAC key with its padding blocks already hashed, which halves the cost of each use.
/// The library wipes it on drop.
#[derive(Clone, Debug)]
pub struct HmacKey {
    key: hmac::Key,
    hash: Hash,
}

impl HmacKey {
    /// Prepares `key` for use with `hash`.
    pub fn new(hash: Hash, key: &[u8]) -> Self {
        Self { key: hmac::Key::new(hash.hmac(), key), hash }
    }

    /// The hash function.
    pub fn hash(&self) -> Hash {
        self.hash
    }

    fn expand(&self, info: &[u8], output: &mut [u8]) -> Result<(), Error> {
        let mut block = Secret::zeroed(0);
        for (index, part) in output.chunks_mut(self.hash.output_len()).enumerate() {
            let counter = u8::try_from(index + 1).map_err(|_| Error::Library("expand a key"))?;
            block = self.mac(Secret::from([block.expose(), info, &[counter]].concat()).expose());
            part.copy_from_slice(&block.expose()[..part.len()]);
        }
        Ok(())
    }

    /// The HMAC of `data`. With the salt as the key, this is HKDF-Extract (RFC 5869, section 2.2).
    pub fn mac(&self, data: &[u8]) -> Secret {
        let mut tag = Secret::unfilled(self.hash.output_len());
        hmac::sign_to_buffer(&self.key, data, tag.expose_mut()).expect("the buffer has the tag's length");
        tag
    }
}
