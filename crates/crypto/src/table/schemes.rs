use std::sync::LazyLock;

use aws_lc_rs::signature;
use rustls_pki_types::{AlgorithmIdentifier, alg_id};

use super::certificate::CertificateVerifier;
use crate::sign::{ml_dsa, rsa};
use crate::traits::{RsaPadding, Verifier};
use crate::{Error, KeyAlgorithm};

/// FIPS 204 and FIPS 205 give a context's length one byte.
const MAX_CONTEXT_LEN: usize = 255;

/// A signature algorithm with its hash and padding, as TLS names it.
#[derive(Clone, Copy)]
pub struct SignatureScheme(pub(super) &'static Row);

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) aliases: &'static [&'static str],
    pub(super) code: u16,
    pub(super) key: KeyAlgorithm,
    pub(super) handshake: bool,
    pub(super) certificate_id: AlgorithmIdentifier,
    pub(super) verifier: &'static dyn Verifier,
}

table! { SignatureScheme, "signature scheme", super::signatures::SCHEMES;
    /// ML-DSA-65.
    ML_DSA_65 = Row {
        name: "mldsa65", aliases: &[], code: 0x0905, key: KeyAlgorithm::ML_DSA_65, handshake: true,
        certificate_id: alg_id::ML_DSA_65, verifier: &ml_dsa::ML_DSA_65,
    };
    /// ML-DSA-87.
    ML_DSA_87 = Row {
        name: "mldsa87", aliases: &[], code: 0x0906, key: KeyAlgorithm::ML_DSA_87, handshake: true,
        certificate_id: alg_id::ML_DSA_87, verifier: &ml_dsa::ML_DSA_87,
    };
    /// ML-DSA-44.
    ML_DSA_44 = Row {
        name: "mldsa44", aliases: &[], code: 0x0904, key: KeyAlgorithm::ML_DSA_44, handshake: true,
        certificate_id: alg_id::ML_DSA_44, verifier: &ml_dsa::ML_DSA_44,
    };
    /// ECDSA on P-256 with SHA-256.
    ECDSA_P256_SHA256 = Row {
        name: "ecdsa_secp256r1_sha256", aliases: &[], code: 0x0403, key: KeyAlgorithm::P256, handshake: true,
        certificate_id: alg_id::ECDSA_SHA256, verifier: &signature::ECDSA_P256_SHA256_ASN1,
    };
    /// ECDSA on P-384 with SHA-384.
    ECDSA_P384_SHA384 = Row {
        name: "ecdsa_secp384r1_sha384", aliases: &[], code: 0x0503, key: KeyAlgorithm::P384, handshake: true,
        certificate_id: alg_id::ECDSA_SHA384, verifier: &signature::ECDSA_P384_SHA384_ASN1,
    };
    /// ECDSA on P-521 with SHA-512.
    ECDSA_P521_SHA512 = Row {
        name: "ecdsa_secp521r1_sha512", aliases: &[], code: 0x0603, key: KeyAlgorithm::P521, handshake: true,
        certificate_id: alg_id::ECDSA_SHA512, verifier: &signature::ECDSA_P521_SHA512_ASN1,
    };
    /// Ed25519.
    ED25519 = Row {
        name: "ed25519", aliases: &[], code: 0x0807, key: KeyAlgorithm::ED25519, handshake: true,
        certificate_id: alg_id::ED25519, verifier: &signature::ED25519,
    };
    /// RSA-PSS with SHA-256.
    RSA_PSS_SHA256 = Row {
        name: "rsa_pss_rsae_sha256", aliases: &[], code: 0x0804, key: KeyAlgorithm::RSA, handshake: true,
        certificate_id: alg_id::RSA_PSS_SHA256, verifier: &rsa::PSS_SHA256,
    };
    /// RSA-PSS with SHA-384.
    RSA_PSS_SHA384 = Row {
        name: "rsa_pss_rsae_sha384", aliases: &[], code: 0x0805, key: KeyAlgorithm::RSA, handshake: true,
        certificate_id: alg_id::RSA_PSS_SHA384, verifier: &rsa::PSS_SHA384,
    };
    /// RSA-PSS with SHA-512.
    RSA_PSS_SHA512 = Row {
        name: "rsa_pss_rsae_sha512", aliases: &[], code: 0x0806, key: KeyAlgorithm::RSA, handshake: true,
        certificate_id: alg_id::RSA_PSS_SHA512, verifier: &rsa::PSS_SHA512,
    };
    /// RSA-PSS with SHA-256, by a key marked for PSS.
    RSA_PSS_PSS_SHA256 = Row {
        name: "rsa_pss_pss_sha256", aliases: &[], code: 0x0809, key: KeyAlgorithm::RSA_PSS, handshake: true,
        certificate_id: alg_id::RSA_PSS_SHA256, verifier: &rsa::PSS_SHA256,
    };
    /// RSA-PSS with SHA-384, by a key marked for PSS.
    RSA_PSS_PSS_SHA384 = Row {
        name: "rsa_pss_pss_sha384", aliases: &[], code: 0x080a, key: KeyAlgorithm::RSA_PSS, handshake: true,
        certificate_id: alg_id::RSA_PSS_SHA384, verifier: &rsa::PSS_SHA384,
    };
    /// RSA-PSS with SHA-512, by a key marked for PSS.
    RSA_PSS_PSS_SHA512 = Row {
        name: "rsa_pss_pss_sha512", aliases: &[], code: 0x080b, key: KeyAlgorithm::RSA_PSS, handshake: true,
        certificate_id: alg_id::RSA_PSS_SHA512, verifier: &rsa::PSS_SHA512,
    };
    /// RSA PKCS#1 v1.5 with SHA-256, in certificates only.
    RSA_PKCS1_SHA256 = Row {
        name: "rsa_pkcs1_sha256", aliases: &[], code: 0x0401, key: KeyAlgorithm::RSA, handshake: false,
        certificate_id: alg_id::RSA_PKCS1_SHA256, verifier: &rsa::PKCS1_SHA256,
    };
    /// RSA PKCS#1 v1.5 with SHA-384, in certificates only.
    RSA_PKCS1_SHA384 = Row {
        name: "rsa_pkcs1_sha384", aliases: &[], code: 0x0501, key: KeyAlgorithm::RSA, handshake: false,
        certificate_id: alg_id::RSA_PKCS1_SHA384, verifier: &rsa::PKCS1_SHA384,
    };
    /// RSA PKCS#1 v1.5 with SHA-512, in certificates only.
    RSA_PKCS1_SHA512 = Row {
        name: "rsa_pkcs1_sha512", aliases: &[], code: 0x0601, key: KeyAlgorithm::RSA, handshake: false,
        certificate_id: alg_id::RSA_PKCS1_SHA512, verifier: &rsa::PKCS1_SHA512,
    };
}
code_points!(SignatureScheme);

impl SignatureScheme {
    /// The schemes that TLS offers by default: every scheme with a registered code point.
    pub fn defaults() -> &'static [Self] {
        static DEFAULTS: LazyLock<Vec<SignatureScheme>> = LazyLock::new(|| {
            SignatureScheme::all().iter().copied().filter(|scheme| !scheme.is_private()).collect()
        });
        &DEFAULTS
    }

    /// Whether the code point is for private use (RFC 8446, section 4.2.3), and so known only to Kemward.
    pub fn is_private(self) -> bool {
        self.0.code >= 0xfe00
    }

    /// Whether a signature can be bound to a context.
    pub fn has_contexts(self) -> bool {
        self.0.verifier.has_contexts()
    }

    pub(crate) fn rsa_padding(self) -> RsaPadding {
        self.0.verifier.rsa_padding()
    }

    pub(crate) fn check_context(self, context: &[u8]) -> Result<(), Error> {
        match context.len() {
            1.. if !self.has_contexts() => Err(Error::NoContexts(self.0.key.name())),
            0..=MAX_CONTEXT_LEN => Ok(()),
            _ => Err(Error::ContextTooLong),
        }
    }

    /// The algorithm of the keys that sign with this scheme.
    pub fn key_algorithm(self) -> KeyAlgorithm {
        self.0.key
    }

    /// Whether the scheme is post-quantum.
    pub fn is_quantum_safe(self) -> bool {
        self.0.key.is_quantum_safe()
    }

    /// Whether the scheme may sign a TLS 1.3 handshake, and not only certificates.
    pub fn signs_handshakes(self) -> bool {
        self.0.handshake
    }

    /// The contents of the AlgorithmIdentifier of a certificate signed with this scheme.
    pub fn certificate_id(self) -> &'static [u8] {
        &self.0.certificate_id
    }

    /// Checks `signature` under `public_key`, the contents of a SubjectPublicKeyInfo's bit string.
    pub fn verify(self, public_key: &[u8], message: &[u8], signature: &[u8]) -> Result<(), Error> {
        self.certificate_verifier().verify(public_key, message, &[], signature)
    }

    pub(crate) fn certificate_verifier(self) -> CertificateVerifier {
        CertificateVerifier {
            key: self.0.key,
            signature_id: self.0.certificate_id,
            verifier: self.0.verifier,
        }
    }
}
