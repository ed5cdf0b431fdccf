//! The table's signature schemes, in the form that path validation takes.

use std::fmt;
use std::sync::LazyLock;

use aws_lc_rs::signature;
use rustls_pki_types::{AlgorithmIdentifier, InvalidSignature, SignatureVerificationAlgorithm, alg_id};

use crate::sign::rsa;
use crate::traits::Verifier;
use crate::{Error, KeyAlgorithm, SignatureScheme};

/// The parameters that some identifiers must have and others must lack, and that encoders mix up.
pub(super) const NULL: &[u8] = &[5, 0];

#[derive(Clone, Copy)]
pub(crate) struct CertificateVerifier {
    pub(crate) key: KeyAlgorithm,
    pub(crate) signature_id: AlgorithmIdentifier,
    pub(crate) verifier: &'static dyn Verifier,
}

impl CertificateVerifier {
    pub(crate) fn verify(
        &self,
        public_key: &[u8],
        message: &[u8],
        context: &[u8],
        signature: &[u8],
    ) -> Result<(), Error> {
        self.key.key_type()?.check_public_key(public_key)?;
        self.verifier.verify(public_key, message, context, signature)
    }
}

/// The pairs of a key and a signature algorithm that certificates use, and that have no TLS 1.3 signature scheme.
fn unnamed() -> [CertificateVerifier; 9] {
    let row = |key, signature_id, verifier| CertificateVerifier { key, signature_id, verifier };
    // RFC 4055, section 5: the NULL parameters of PKCS#1 identifiers may be absent.
    let without_null =
        |id: &'static AlgorithmIdentifier| AlgorithmIdentifier::from_slice(&id[..id.len() - 2]);
    [
        row(KeyAlgorithm::P256, alg_id::ECDSA_SHA384, &signature::ECDSA_P256_SHA384_ASN1),
        row(KeyAlgorithm::P256, alg_id::ECDSA_SHA512, &signature::ECDSA_P256_SHA512_ASN1),
        row(KeyAlgorithm::P384, alg_id::ECDSA_SHA256, &signature::ECDSA_P384_SHA256_ASN1),
        row(KeyAlgorithm::P384, alg_id::ECDSA_SHA512, &signature::ECDSA_P384_SHA512_ASN1),
        row(KeyAlgorithm::P521, alg_id::ECDSA_SHA256, &signature::ECDSA_P521_SHA256_ASN1),
        row(KeyAlgorithm::P521, alg_id::ECDSA_SHA384, &signature::ECDSA_P521_SHA384_ASN1),
        row(KeyAlgorithm::RSA, without_null(&alg_id::RSA_PKCS1_SHA256), &rsa::PKCS1_SHA256),
        row(KeyAlgorithm::RSA, without_null(&alg_id::RSA_PKCS1_SHA384), &rsa::PKCS1_SHA384),
        row(KeyAlgorithm::RSA, without_null(&alg_id::RSA_PKCS1_SHA512), &rsa::PKCS1_SHA512),
    ]
}

pub(super) static ROWS: LazyLock<Vec<CertificateVerifier>> = LazyLock::new(|| {
    SignatureScheme::all().iter().map(|scheme| scheme.certificate_verifier()).chain(unnamed()).collect()
});

impl SignatureScheme {
    /// This scheme's signature algorithm with another kind of `key`.
    pub(crate) fn verifier_for(self, key: KeyAlgorithm) -> Option<CertificateVerifier> {
        ROWS.iter().copied().find(|row| row.key == key && *row.signature_id == *self.certificate_id())
    }
}

/// Every signature algorithm that a certificate may be signed with, in its usual encodings.
/// [`SignatureAlgorithm`](crate::SignatureAlgorithm) reads the others too.
pub fn certificate_verifiers() -> &'static [&'static dyn SignatureVerificationAlgorithm] {
    static OBJECTS: LazyLock<Vec<&dyn SignatureVerificationAlgorithm>> =
        LazyLock::new(|| ROWS.iter().map(|row| row as _).collect());
    &OBJECTS
}

impl SignatureVerificationAlgorithm for CertificateVerifier {
    fn verify_signature(
        &self,
        public_key: &[u8],
        message: &[u8],
        signature: &[u8],
    ) -> Result<(), InvalidSignature> {
        self.verify(public_key, message, &[], signature).map_err(|_| InvalidSignature)
    }

    fn public_key_alg_id(&self) -> AlgorithmIdentifier {
        self.key.identifier()
    }

    fn signature_alg_id(&self) -> AlgorithmIdentifier {
        self.signature_id
    }
}

impl fmt::Debug for CertificateVerifier {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "CertificateVerifier({})", self.key)
    }
}
