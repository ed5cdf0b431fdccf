use std::fmt;

use aws_lc_rs::rsa::KeySize;
use rustls_pki_types::{AlgorithmIdentifier, alg_id};

use super::certificate::NULL;
use super::kem_keys;
use crate::sign::pss::{Pss, RSASSA_PSS};
use crate::sign::{ecdsa, ed25519, ml_dsa, rsa};
use crate::traits::KeyType;
use crate::{Error, SignatureScheme};

/// The algorithm of a long-term key, which either signs or is a KEM's.
#[derive(Clone, Copy)]
pub struct KeyAlgorithm(pub(super) &'static Row);

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) aliases: &'static [&'static str],
    /// The contents of the AlgorithmIdentifier in its key files, or nothing if it has no OID. The
    /// first row with an identifier is the one that a loaded key reports.
    pub(super) id: AlgorithmIdentifier,
    pub(super) standing: Standing,
    pub(super) level: Option<u8>,
    pub(super) sizes: KeySizes,
    pub(super) slow: bool,
    pub(super) key_type: &'static dyn KeyType,
}

/// How settled an algorithm is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Standing {
    /// Post-quantum, and a published standard.
    Standard,
    /// Post-quantum, and specified by a draft that may still change.
    Draft,
    /// Post-quantum, and meant for experiments only.
    Research,
    /// Not quantum-safe.
    Classical,
}

impl fmt::Display for Standing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::Standard => "standard",
            Self::Draft => "draft",
            Self::Research => "research",
            Self::Classical => "classical",
        })
    }
}

/// An algorithm's sizes in bytes, without the wrapping of a key file. Where a size varies, this is
/// the largest for a key that we generate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct KeySizes {
    /// The public key.
    pub public_key: usize,
    /// The private key as we store it: the seed, where there is one.
    pub private_key: usize,
    /// A signature, if the key signs.
    pub signature: Option<usize>,
    /// A ciphertext, if the key is a KEM's.
    pub ciphertext: Option<usize>,
    /// The shared secret, if the key is a KEM's.
    pub shared_secret: Option<usize>,
}

impl KeySizes {
    pub(crate) const fn signing(public_key: usize, private_key: usize, signature: usize) -> Self {
        Self { public_key, private_key, signature: Some(signature), ciphertext: None, shared_secret: None }
    }

    pub(crate) const fn kem(public_key: usize, private_key: usize, ciphertext: usize, secret: usize) -> Self {
        Self {
            public_key,
            private_key,
            signature: None,
            ciphertext: Some(ciphertext),
            shared_secret: Some(secret),
        }
    }
}

table! { KeyAlgorithm, "key algorithm", super::signatures::KEYS, kem_keys::ROWS, super::research::KEYS;
    /// ML-DSA-65 (FIPS 204).
    ML_DSA_65 = Row {
        name: "ML-DSA-65", aliases: &["MLDSA65"], id: alg_id::ML_DSA_65,
        standing: Standing::Standard, level: Some(3), sizes: KeySizes::signing(1952, 32, 3309), slow: false,
        key_type: &ml_dsa::ML_DSA_65,
    };
    /// ML-DSA-87 (FIPS 204).
    ML_DSA_87 = Row {
        name: "ML-DSA-87", aliases: &["MLDSA87"], id: alg_id::ML_DSA_87,
        standing: Standing::Standard, level: Some(5), sizes: KeySizes::signing(2592, 32, 4627), slow: false,
        key_type: &ml_dsa::ML_DSA_87,
    };
    /// ML-DSA-44 (FIPS 204).
    ML_DSA_44 = Row {
        name: "ML-DSA-44", aliases: &["MLDSA44"], id: alg_id::ML_DSA_44,
        standing: Standing::Standard, level: Some(2), sizes: KeySizes::signing(1312, 32, 2420), slow: false,
        key_type: &ml_dsa::ML_DSA_44,
    };
    /// ECDSA on P-256.
    P256 = Row {
        name: "P-256", aliases: &["secp256r1", "prime256v1"], id: alg_id::ECDSA_P256,
        standing: Standing::Classical, level: None, sizes: KeySizes::signing(65, 32, 72), slow: false,
        key_type: &ecdsa::P256,
    };
    /// ECDSA on P-384.
    P384 = Row {
        name: "P-384", aliases: &["secp384r1"], id: alg_id::ECDSA_P384,
        standing: Standing::Classical, level: None, sizes: KeySizes::signing(97, 48, 104), slow: false,
        key_type: &ecdsa::P384,
    };
    /// ECDSA on P-521.
    P521 = Row {
        name: "P-521", aliases: &["secp521r1"], id: alg_id::ECDSA_P521,
        standing: Standing::Classical, level: None, sizes: KeySizes::signing(133, 66, 139), slow: false,
        key_type: &ecdsa::P521,
    };
    /// Ed25519.
    ED25519 = Row {
        name: "Ed25519", aliases: &[], id: alg_id::ED25519,
        standing: Standing::Classical, level: None, sizes: KeySizes::signing(32, 32, 64), slow: false,
        key_type: &ed25519::Ed25519,
    };
    /// RSA of 2,048 to 8,192 bits. A new key has 3,072.
    RSA = Row {
        name: "RSA", aliases: &["RSA-3072"], id: alg_id::RSA_ENCRYPTION,
        standing: Standing::Classical, level: None, sizes: KeySizes::signing(398, 1770, 384), slow: true,
        key_type: &rsa::Rsa(KeySize::Rsa3072),
    };
    /// Generates a 2,048-bit key, whose algorithm is then [`KeyAlgorithm::RSA`].
    RSA_2048 = Row {
        name: "RSA-2048", aliases: &[], id: alg_id::RSA_ENCRYPTION,
        standing: Standing::Classical, level: None, sizes: KeySizes::signing(270, 1194, 256), slow: true,
        key_type: &rsa::Rsa(KeySize::Rsa2048),
    };
    /// Generates a 4,096-bit key, whose algorithm is then [`KeyAlgorithm::RSA`].
    RSA_4096 = Row {
        name: "RSA-4096", aliases: &[], id: alg_id::RSA_ENCRYPTION,
        standing: Standing::Classical, level: None, sizes: KeySizes::signing(526, 2351, 512), slow: true,
        key_type: &rsa::Rsa(KeySize::Rsa4096),
    };
    /// An RSA key that is marked for PSS signatures only, with any hash. A new key has 3,072 bits.
    RSA_PSS = Row {
        name: "RSA-PSS", aliases: &["RSASSA-PSS"], id: AlgorithmIdentifier::from_slice(RSASSA_PSS),
        standing: Standing::Classical, level: None, sizes: KeySizes::signing(398, 1770, 384), slow: true,
        key_type: &rsa::Rsa(KeySize::Rsa3072),
    };
}

impl KeyAlgorithm {
    /// Whether the algorithm is post-quantum.
    pub fn is_quantum_safe(self) -> bool {
        self.0.standing != Standing::Classical
    }

    /// Whether its keys make signatures.
    pub fn signs(self) -> bool {
        self.0.sizes.signature.is_some()
    }

    /// Whether its keys encapsulate secrets.
    pub fn is_kem(self) -> bool {
        self.0.sizes.ciphertext.is_some()
    }

    /// Whether we make and load its private keys, and do not only verify its signatures.
    pub fn can_generate(self) -> bool {
        self.0.key_type.can_generate()
    }

    /// How settled the algorithm is.
    pub fn standing(self) -> Standing {
        self.0.standing
    }

    /// NIST's post-quantum security category, from 1 to 5, if the algorithm has just one.
    pub fn nist_level(self) -> Option<u8> {
        self.0.level
    }

    /// The sizes of its keys and of what they make.
    pub fn sizes(self) -> KeySizes {
        self.0.sizes
    }

    /// Whether signing or making a key takes a millisecond or more.
    pub fn is_slow(self) -> bool {
        self.0.slow
    }

    /// The contents of the AlgorithmIdentifier in a SubjectPublicKeyInfo of this algorithm.
    pub fn id(self) -> &'static [u8] {
        &self.0.id
    }

    /// Finds the algorithm whose [`id`](Self::id) this is. RSA's NULL may be absent, and RSA-PSS may have parameters.
    pub fn from_id(id: &[u8]) -> Option<Self> {
        Self::declared_with_id(id)?.offered().ok()
    }

    pub(crate) fn declared_with_id(id: &[u8]) -> Option<Self> {
        Self::declared().find(|algorithm| !id.is_empty() && algorithm.id() == id).or_else(|| {
            let is_pss = id.strip_suffix(NULL) == Some(Self::RSA_PSS.id()) || Pss::from_id(id).is_some();
            let is_rsa = Self::RSA.id().strip_suffix(NULL) == Some(id);
            is_pss.then_some(Self::RSA_PSS).or(is_rsa.then_some(Self::RSA))
        })
    }

    /// The scheme to sign certificates with. For RSA that is PKCS#1, which every verifier knows.
    /// A KEM has none.
    pub fn try_default_scheme(self) -> Result<SignatureScheme, crate::Error> {
        self.schemes().min_by_key(|scheme| scheme.signs_handshakes()).ok_or(crate::Error::CannotSign)
    }

    /// The schemes that keys of this algorithm sign with, most preferred first.
    pub fn schemes(self) -> impl Iterator<Item = SignatureScheme> {
        SignatureScheme::all().iter().copied().filter(move |scheme| scheme.key_algorithm().id() == self.id())
    }

    pub(crate) fn identifier(self) -> AlgorithmIdentifier {
        self.0.id
    }

    pub(crate) fn key_type(self) -> Result<&'static dyn KeyType, Error> {
        Ok(self.offered()?.0.key_type)
    }
}
