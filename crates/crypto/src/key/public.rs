use std::fmt;

use der::asn1::{AnyRef, BitStringRef};
use der::{Decode, Encode, Sequence, Tag, Tagged};

use super::{algorithm_of, identifier_of};
use crate::{Error, KeyAlgorithm, Secret, SignatureScheme};

#[derive(Sequence)]
struct SubjectPublicKeyInfo<'a> {
    algorithm: AnyRef<'a>,
    key: BitStringRef<'a>,
}

/// The public half of a long-term key.
#[derive(Clone, PartialEq, Eq)]
pub struct PublicKey {
    pub(super) algorithm: KeyAlgorithm,
    pub(super) bytes: Vec<u8>,
}

impl PublicKey {
    /// Reads a DER SubjectPublicKeyInfo. The key's form is checked here, and its value when it is used.
    pub fn from_spki(der: &[u8]) -> Result<Self, Error> {
        let info = SubjectPublicKeyInfo::from_der(der).map_err(|_| Error::InvalidPublicKey)?;
        let bytes = info.key.as_bytes().filter(|_| info.algorithm.tag() == Tag::Sequence);
        let bytes = bytes.ok_or(Error::InvalidPublicKey)?.to_vec();
        let algorithm = algorithm_of(info.algorithm.value())?;
        algorithm.key_type()?.check_public_key(&bytes)?;
        Ok(Self { algorithm, bytes })
    }

    /// The key as a DER SubjectPublicKeyInfo.
    pub fn to_spki(&self) -> Vec<u8> {
        let encode = || {
            SubjectPublicKeyInfo {
                algorithm: identifier_of(self.algorithm)?,
                key: BitStringRef::from_bytes(&self.bytes)?,
            }
            .to_der()
        };
        encode().expect("a key is far below DER's length limit")
    }

    /// The key's algorithm.
    pub fn algorithm(&self) -> KeyAlgorithm {
        self.algorithm
    }

    /// The contents of the SubjectPublicKeyInfo's bit string.
    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Checks a signature of `message`.
    pub fn verify(&self, scheme: SignatureScheme, message: &[u8], signature: &[u8]) -> Result<(), Error> {
        self.verify_with_context(scheme, message, &[], signature)
    }

    /// Checks a signature of `message` that was made under `context`. An empty context is the same
    /// as none.
    pub fn verify_with_context(
        &self,
        scheme: SignatureScheme,
        message: &[u8],
        context: &[u8],
        signature: &[u8],
    ) -> Result<(), Error> {
        if scheme.key_algorithm() != self.algorithm {
            return Err(Error::WrongScheme);
        }
        scheme.check_context(context)?;
        scheme.certificate_verifier().verify(&self.bytes, message, context, signature)
    }

    /// Makes a secret for the holder of this KEM key. Returns the ciphertext and the secret.
    pub fn encapsulate(&self) -> Result<(Vec<u8>, Secret), Error> {
        self.algorithm.key_type()?.encapsulate(&self.bytes)
    }
}

impl fmt::Debug for PublicKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "PublicKey({})", self.algorithm)
    }
}
