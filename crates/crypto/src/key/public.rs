use std::fmt;

use der::asn1::{AnyRef, BitStringRef};
use der::{Decode, Encode, Sequence, Tag, Tagged};

use super::{algorithm_of, curve};
use crate::sign::pss::Pss;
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
    /// The contents of the AlgorithmIdentifier of an RSA-PSS key whose parameters limit its signatures.
    pub(super) restricted_id: Option<Vec<u8>>,
}

pub(super) fn restricted_id(id: &[u8]) -> Option<Vec<u8>> {
    Pss::from_id(id).map(|_| id.to_vec())
}

impl PublicKey {
    /// Reads a DER SubjectPublicKeyInfo. The key's form is checked here, and its value when it is used.
    pub fn from_spki(der: &[u8]) -> Result<Self, Error> {
        Self::read(der, algorithm_of)
    }

    /// Like [`from_spki`](Self::from_spki), for a key that is not in a certificate. Such a key may spell out a known
    /// curve as explicit parameters, which RFC 5480 forbids in a certificate.
    pub fn from_der(der: &[u8]) -> Result<Self, Error> {
        Self::read(der, curve::algorithm_with_any_parameters)
    }

    fn read(der: &[u8], algorithm_of: fn(&[u8]) -> Result<KeyAlgorithm, Error>) -> Result<Self, Error> {
        let info = SubjectPublicKeyInfo::from_der(der).map_err(|_| Error::InvalidPublicKey)?;
        let bytes = info.key.as_bytes().filter(|_| info.algorithm.tag() == Tag::Sequence);
        let (id, bytes) = (info.algorithm.value(), bytes.ok_or(Error::InvalidPublicKey)?);
        let algorithm = algorithm_of(id)?;
        algorithm.key_type()?.check_public_key(bytes)?;
        Ok(Self { algorithm, bytes: curve::decompress(algorithm, bytes)?, restricted_id: restricted_id(id) })
    }

    pub(super) fn identifier(&self) -> der::Result<AnyRef<'_>> {
        AnyRef::new(Tag::Sequence, self.restricted_id.as_deref().unwrap_or(self.algorithm.id()))
    }

    /// Whether the key may sign with `scheme`. The parameters of an RSA-PSS key can rule out some of its algorithm's.
    pub fn allows(&self, scheme: SignatureScheme) -> bool {
        let fits = |limit: Pss| Pss::from_id(scheme.certificate_id()).is_some_and(|used| limit.allows(used));
        scheme.key_algorithm() == self.algorithm
            && self.restricted_id.as_deref().and_then(Pss::from_id).is_none_or(fits)
    }

    /// The algorithm's usual scheme, or the first that the key [allows](Self::allows).
    pub fn try_default_scheme(&self) -> Result<SignatureScheme, Error> {
        let mut schemes = [self.algorithm.try_default_scheme()?].into_iter().chain(self.algorithm.schemes());
        schemes.find(|&scheme| self.allows(scheme)).ok_or(Error::WrongScheme)
    }

    /// The key as a DER SubjectPublicKeyInfo.
    pub fn to_spki(&self) -> Vec<u8> {
        let encode = || {
            SubjectPublicKeyInfo {
                algorithm: self.identifier()?,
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

    /// As [`Self::verify`], but an ECDSA scheme names only the hash, whatever the curve (RFC 5246, section 7.4.1.4.1).
    pub fn verify_under_tls12(
        &self,
        scheme: SignatureScheme,
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), Error> {
        let is_ecdsa = |key| [KeyAlgorithm::P256, KeyAlgorithm::P384, KeyAlgorithm::P521].contains(&key);
        if !is_ecdsa(self.algorithm) || !is_ecdsa(scheme.key_algorithm()) {
            return self.verify(scheme, message, signature);
        }
        let verifier = scheme.verifier_for(self.algorithm).ok_or(Error::WrongScheme)?;
        verifier.verify(&self.bytes, message, &[], signature)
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
        if !self.allows(scheme) {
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
