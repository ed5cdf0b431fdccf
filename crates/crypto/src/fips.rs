//! What a build with the `fips` feature offers.

use crate::Error;

/// Whether this build runs on AWS-LC's FIPS module, and offers only what that module provides.
pub const fn is_fips() -> bool {
    cfg!(feature = "fips")
}

/// The rows, by name, that run wholly inside the module on algorithms that NIST has approved. A row
/// that is not listed here is withheld. X25519 stays only beside ML-KEM, whose secret then carries
/// the derivation (SP 800-56C, section 2).
#[rustfmt::skip]
const PROVIDED: &[&str] = &[
    "TLS_AES_256_GCM_SHA384", "TLS_AES_128_GCM_SHA256",
    "X25519MLKEM768", "SecP256r1MLKEM768", "SecP384r1MLKEM1024", "MLKEM512", "MLKEM768", "MLKEM1024",
    "ML-KEM-512", "ML-KEM-768", "ML-KEM-1024",
    "ML-DSA-44", "ML-DSA-65", "ML-DSA-87", "mldsa44", "mldsa65", "mldsa87",
    "P-256", "P-384", "P-521", "ecdsa_secp256r1_sha256", "ecdsa_secp384r1_sha384", "ecdsa_secp521r1_sha512",
    "Ed25519", "ed25519",
    "RSA", "RSA-2048", "RSA-4096", "RSA-PSS",
    "rsa_pss_rsae_sha256", "rsa_pss_rsae_sha384", "rsa_pss_rsae_sha512",
    "rsa_pss_pss_sha256", "rsa_pss_pss_sha384", "rsa_pss_pss_sha512",
    "rsa_pkcs1_sha256", "rsa_pkcs1_sha384", "rsa_pkcs1_sha512",
];

pub(crate) fn allow(name: &str) -> Result<(), Error> {
    if !is_fips() || PROVIDED.contains(&name) { Ok(()) } else { withhold(name) }
}

/// Fails in a FIPS build, naming `what`.
pub(crate) fn withhold(what: &str) -> Result<(), Error> {
    if is_fips() {
        Err(Error::UnsupportedAlgorithm(format!("{what} (a FIPS build leaves it out)")))
    } else {
        Ok(())
    }
}
