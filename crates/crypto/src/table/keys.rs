use aws_lc_rs::rsa::KeySize;
use rustls_pki_types::{AlgorithmIdentifier, alg_id};

use crate::SignatureScheme;
use crate::sign::{KeyType, ecdsa, ed25519, ml_dsa, rsa};

/// The algorithm of a long-term key.
#[derive(Clone, Copy)]
pub struct KeyAlgorithm(&'static Row);

struct Row {
    name: &'static str,
    aliases: &'static [&'static str],
    /// The contents of the AlgorithmIdentifier in its key files. The first row with an
    /// identifier is the one that a loaded key reports.
    id: AlgorithmIdentifier,
    quantum_safe: bool,
    key_type: &'static dyn KeyType,
}

/// id-RSASSA-PSS with no parameters (RFC 4055, section 3.1).
const RSASSA_PSS: AlgorithmIdentifier =
    AlgorithmIdentifier::from_slice(b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x0a");

table! { KeyAlgorithm, "key algorithm";
    /// ML-DSA-65 (FIPS 204).
    ML_DSA_65 = Row {
        name: "ML-DSA-65", aliases: &["MLDSA65"], id: alg_id::ML_DSA_65, quantum_safe: true,
        key_type: &ml_dsa::ML_DSA_65,
    };
    /// ML-DSA-87 (FIPS 204).
    ML_DSA_87 = Row {
        name: "ML-DSA-87", aliases: &["MLDSA87"], id: alg_id::ML_DSA_87, quantum_safe: true,
        key_type: &ml_dsa::ML_DSA_87,
    };
    /// ML-DSA-44 (FIPS 204).
    ML_DSA_44 = Row {
        name: "ML-DSA-44", aliases: &["MLDSA44"], id: alg_id::ML_DSA_44, quantum_safe: true,
        key_type: &ml_dsa::ML_DSA_44,
    };
    /// ECDSA on P-256.
    P256 = Row {
        name: "P-256", aliases: &["secp256r1", "prime256v1"], id: alg_id::ECDSA_P256, quantum_safe: false,
        key_type: &ecdsa::P256,
    };
    /// ECDSA on P-384.
    P384 = Row {
        name: "P-384", aliases: &["secp384r1"], id: alg_id::ECDSA_P384, quantum_safe: false, key_type: &ecdsa::P384,
    };
    /// ECDSA on P-521.
    P521 = Row {
        name: "P-521", aliases: &["secp521r1"], id: alg_id::ECDSA_P521, quantum_safe: false, key_type: &ecdsa::P521,
    };
    /// Ed25519.
    ED25519 = Row {
        name: "Ed25519", aliases: &[], id: alg_id::ED25519, quantum_safe: false, key_type: &ed25519::Ed25519,
    };
    /// RSA of 2,048 to 8,192 bits. A new key has 3,072.
    RSA = Row {
        name: "RSA", aliases: &["RSA-3072"], id: alg_id::RSA_ENCRYPTION, quantum_safe: false,
        key_type: &rsa::Rsa(KeySize::Rsa3072),
    };
    /// Generates a 2,048-bit key, whose algorithm is then [`KeyAlgorithm::RSA`].
    RSA_2048 = Row {
        name: "RSA-2048", aliases: &[], id: alg_id::RSA_ENCRYPTION, quantum_safe: false,
        key_type: &rsa::Rsa(KeySize::Rsa2048),
    };
    /// Generates a 4,096-bit key, whose algorithm is then [`KeyAlgorithm::RSA`].
    RSA_4096 = Row {
        name: "RSA-4096", aliases: &[], id: alg_id::RSA_ENCRYPTION, quantum_safe: false,
        key_type: &rsa::Rsa(KeySize::Rsa4096),
    };
    /// An RSA key that is marked for PSS signatures only, with any hash. A new key has 3,072 bits.
    RSA_PSS = Row {
        name: "RSA-PSS", aliases: &["RSASSA-PSS"], id: RSASSA_PSS, quantum_safe: false,
        key_type: &rsa::Rsa(KeySize::Rsa3072),
    };
}

impl KeyAlgorithm {
    /// Whether the algorithm is post-quantum.
    pub fn is_quantum_safe(self) -> bool {
        self.0.quantum_safe
    }

    /// The contents of the AlgorithmIdentifier in a SubjectPublicKeyInfo of this algorithm.
    pub fn id(self) -> &'static [u8] {
        &self.0.id
    }

    /// Finds the algorithm whose [`id`](Self::id) this is.
    pub fn from_id(id: &[u8]) -> Option<Self> {
        Self::all().iter().copied().find(|algorithm| algorithm.id() == id)
    }

    /// The schemes that keys of this algorithm sign with, most preferred first.
    pub fn schemes(self) -> impl Iterator<Item = SignatureScheme> {
        SignatureScheme::all().iter().copied().filter(move |scheme| scheme.key_algorithm().id() == self.id())
    }

    pub(crate) fn identifier(self) -> AlgorithmIdentifier {
        self.0.id
    }

    pub(crate) fn key_type(self) -> &'static dyn KeyType {
        self.0.key_type
    }
}
