//! Keys with no ASN.1 around them, which is the only form of a hybrid that has no OID.

use super::{PrivateKey, PublicKey};
use crate::{Error, KeyAlgorithm, Secret};

impl PrivateKey {
    /// Reads a KEM key's bare bytes. A concatenated hybrid's are laid out as OpenSSL's: the expanded
    /// ML-KEM key and the scalar, in the order of the public key's halves. ML-KEM's are the seed
    /// or the expanded key.
    pub fn from_raw(algorithm: KeyAlgorithm, bytes: &[u8]) -> Result<Self, Error> {
        Self::load(algorithm, algorithm.key_type()?.wrap_raw(bytes)?.expose())
    }

    /// What [`from_raw`](Self::from_raw) reads. A signing key has no such form.
    pub fn to_raw(&self) -> Result<Secret, Error> {
        self.algorithm().key_type()?.unwrap_raw(self.encoded()).map(Secret::new)
    }

    /// Reads a hybrid key as the GlaSSLess provider encodes it.
    pub fn from_glassless(bytes: &[u8]) -> Result<Self, Error> {
        let malformed = Error::InvalidPrivateKey("it is not version 1 of GlaSSLess's form, or is cut short");
        let (name, raw) = glassless(bytes).ok_or(malformed)?;
        Self::from_raw(hybrid_named(name)?, raw)
    }
}

impl PublicKey {
    /// Reads what [`as_bytes`](Self::as_bytes) returns, with the checks of [`from_spki`](Self::from_spki).
    pub fn from_raw(algorithm: KeyAlgorithm, bytes: &[u8]) -> Result<Self, Error> {
        algorithm.key_type()?.check_public_key(bytes)?;
        Ok(Self {
            algorithm: KeyAlgorithm::from_id(algorithm.id()).unwrap_or(algorithm),
            bytes: bytes.to_vec(),
            restricted_id: None,
        })
    }

    /// Reads a hybrid key as the GlaSSLess provider encodes it.
    pub fn from_glassless(bytes: &[u8]) -> Result<Self, Error> {
        let (name, raw) = glassless(bytes).ok_or(Error::InvalidPublicKey)?;
        Self::from_raw(hybrid_named(name)?, raw)
    }
}

/// The OpenSSL name and the raw key, from `"HKEM" | u16 1 | OpenSSL name | JCA name | raw key`.
fn glassless(bytes: &[u8]) -> Option<(&[u8], &[u8])> {
    let mut rest = bytes.strip_prefix(b"HKEM\0\x01")?;
    let mut field = |width| {
        let len = rest.split_off(..width)?.iter().fold(0, |len, &byte| len << 8 | usize::from(byte));
        rest.split_off(..len)
    };
    let (name, _jca_name, raw) = (field(2)?, field(2)?, field(4)?);
    rest.is_empty().then_some((name, raw))
}

fn hybrid_named(name: &[u8]) -> Result<KeyAlgorithm, Error> {
    let shown = String::from_utf8_lossy(&name[..name.len().min(64)]);
    match KeyAlgorithm::from_name(&shown) {
        Ok(algorithm) if algorithm.pem_name().is_some() => Ok(algorithm),
        Err(withheld @ Error::UnsupportedAlgorithm(_)) => Err(withheld),
        _ => Err(Error::UnsupportedAlgorithm(format!("{shown:?}"))),
    }
}
