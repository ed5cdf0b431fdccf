//! The signature algorithms whose key and scheme go one to one, under one OID.

use aws_lc_rs::digest::{SHA256, SHA512};
use aws_lc_rs::rsa::KeySize;
use rustls_pki_types::AlgorithmIdentifier;

use super::{keys, schemes};
use crate::sign::classical::Classical::{Ecdsa, Ed25519, Rsa};
use crate::sign::composite::Composite;
#[cfg(feature = "research")]
use crate::sign::falcon::Falcon;
use crate::sign::lms::Hss;
use crate::sign::ml_dsa::{ML_DSA_44, ML_DSA_65, ML_DSA_87};
use crate::sign::slh_dsa::SlhDsa;
use crate::sign::{ecdsa, rsa};
use crate::{KeyAlgorithm, KeySizes, SignatureScheme, Standing};

macro_rules! composite {
    ($name:literal, ($ml_dsa:expr, $prehash:expr, $classical:expr)) => {
        Composite {
            label: concat!("COMPSIG-", $name),
            ml_dsa: &$ml_dsa,
            prehash: &$prehash,
            classical: $classical,
        }
    };
}

/// Declares a row of both tables. `sizes` are those of the public key, private key and signature.
macro_rules! signatures {
    ($($(#[doc = $doc:literal])* $(#[cfg($cfg:meta)])? $constant:ident {
        name: $name:literal, aliases: $aliases:expr, scheme: $scheme:literal, code: $code:literal, oid: $oid:expr,
        standing: $standing:ident, level: $level:expr, sizes: $sizes:tt, slow: $slow:literal,
        $(adapter: $adapter:expr,)? $(composite: $parts:tt,)?
    })+) => {
        rows! { KeyAlgorithm, KEYS; $($(#[doc = $doc])* $(#[cfg($cfg)])? $constant = keys::Row {
            name: $name, aliases: &$aliases, id: AlgorithmIdentifier::from_slice(&const { $oid }),
            standing: Standing::$standing, level: $level, sizes: KeySizes::signing $sizes, slow: $slow,
            key_type: &$($adapter)? $(composite!($name, $parts))?,
        };)+ }
        rows! { SignatureScheme, SCHEMES; $($(#[doc = $doc])* $(#[cfg($cfg)])? $constant = schemes::Row {
            name: $scheme, aliases: &[$name], code: $code, key: KeyAlgorithm::$constant,
            handshake: $code != LMS_CODE, certificate_id: KeyAlgorithm::$constant.0.id, verifier: &$($adapter)? $(composite!($name, $parts))?,
        };)+ }
    };
}

/// No handshake is signed with LMS. Its code point can only say that certificates may be.
const LMS_CODE: u16 = 0xfe5f;

/// 2.16.840.1.101.3.4.3.`arc`
const fn nist(arc: u8) -> [u8; 11] {
    [6, 9, 0x60, 0x86, 0x48, 1, 101, 3, 4, 3, arc]
}

/// 1.3.6.1.5.5.7.6.`arc`
const fn pkix(arc: u8) -> [u8; 10] {
    [6, 8, 0x2b, 6, 1, 5, 5, 7, 6, arc]
}

/// 1.3.9999.3.`arc`, which oqs-provider uses.
#[cfg(feature = "research")]
const fn oqs(arc: u8) -> [u8; 7] {
    [6, 5, 0x2b, 0xce, 0x0f, 3, arc]
}

/// 1.2.840.113549.1.9.16.3.17
const HSS_LMS: [u8; 13] = [6, 11, 0x2a, 0x86, 0x48, 0x86, 0xf7, 0x0d, 1, 9, 16, 3, 17];

signatures! {
    /// SLH-DSA-SHA2-128s (FIPS 205).
    SLH_DSA_SHA2_128S {
        name: "SLH-DSA-SHA2-128s", aliases: [], scheme: "slhdsa_sha2_128s", code: 0x0911,
        oid: nist(20), standing: Standard, level: Some(1), sizes: (32, 64, 7856), slow: true,
        adapter: SlhDsa::<slh_dsa::Sha2_128s>::new(16),
    }
    /// SLH-DSA-SHA2-128f (FIPS 205).
    SLH_DSA_SHA2_128F {
        name: "SLH-DSA-SHA2-128f", aliases: [], scheme: "slhdsa_sha2_128f", code: 0x0912,
        oid: nist(21), standing: Standard, level: Some(1), sizes: (32, 64, 17088), slow: true,
        adapter: SlhDsa::<slh_dsa::Sha2_128f>::new(16),
    }
    /// SLH-DSA-SHA2-192s (FIPS 205).
    SLH_DSA_SHA2_192S {
        name: "SLH-DSA-SHA2-192s", aliases: [], scheme: "slhdsa_sha2_192s", code: 0x0913,
        oid: nist(22), standing: Standard, level: Some(3), sizes: (48, 96, 16224), slow: true,
        adapter: SlhDsa::<slh_dsa::Sha2_192s>::new(24),
    }
    /// SLH-DSA-SHA2-192f (FIPS 205).
    SLH_DSA_SHA2_192F {
        name: "SLH-DSA-SHA2-192f", aliases: [], scheme: "slhdsa_sha2_192f", code: 0x0914,
        oid: nist(23), standing: Standard, level: Some(3), sizes: (48, 96, 35664), slow: true,
        adapter: SlhDsa::<slh_dsa::Sha2_192f>::new(24),
    }
    /// SLH-DSA-SHA2-256s (FIPS 205).
    SLH_DSA_SHA2_256S {
        name: "SLH-DSA-SHA2-256s", aliases: [], scheme: "slhdsa_sha2_256s", code: 0x0915,
        oid: nist(24), standing: Standard, level: Some(5), sizes: (64, 128, 29792), slow: true,
        adapter: SlhDsa::<slh_dsa::Sha2_256s>::new(32),
    }
    /// SLH-DSA-SHA2-256f (FIPS 205).
    SLH_DSA_SHA2_256F {
        name: "SLH-DSA-SHA2-256f", aliases: [], scheme: "slhdsa_sha2_256f", code: 0x0916,
        oid: nist(25), standing: Standard, level: Some(5), sizes: (64, 128, 49856), slow: true,
        adapter: SlhDsa::<slh_dsa::Sha2_256f>::new(32),
    }
    /// SLH-DSA-SHAKE-128s (FIPS 205).
    SLH_DSA_SHAKE_128S {
        name: "SLH-DSA-SHAKE-128s", aliases: [], scheme: "slhdsa_shake_128s", code: 0x0917,
        oid: nist(26), standing: Standard, level: Some(1), sizes: (32, 64, 7856), slow: true,
        adapter: SlhDsa::<slh_dsa::Shake128s>::new(16),
    }
    /// SLH-DSA-SHAKE-128f (FIPS 205).
    SLH_DSA_SHAKE_128F {
        name: "SLH-DSA-SHAKE-128f", aliases: [], scheme: "slhdsa_shake_128f", code: 0x0918,
        oid: nist(27), standing: Standard, level: Some(1), sizes: (32, 64, 17088), slow: true,
        adapter: SlhDsa::<slh_dsa::Shake128f>::new(16),
    }
    /// SLH-DSA-SHAKE-192s (FIPS 205).
    SLH_DSA_SHAKE_192S {
        name: "SLH-DSA-SHAKE-192s", aliases: [], scheme: "slhdsa_shake_192s", code: 0x0919,
        oid: nist(28), standing: Standard, level: Some(3), sizes: (48, 96, 16224), slow: true,
        adapter: SlhDsa::<slh_dsa::Shake192s>::new(24),
    }
    /// SLH-DSA-SHAKE-192f (FIPS 205).
    SLH_DSA_SHAKE_192F {
        name: "SLH-DSA-SHAKE-192f", aliases: [], scheme: "slhdsa_shake_192f", code: 0x091a,
        oid: nist(29), standing: Standard, level: Some(3), sizes: (48, 96, 35664), slow: true,
        adapter: SlhDsa::<slh_dsa::Shake192f>::new(24),
    }
    /// SLH-DSA-SHAKE-256s (FIPS 205).
    SLH_DSA_SHAKE_256S {
        name: "SLH-DSA-SHAKE-256s", aliases: [], scheme: "slhdsa_shake_256s", code: 0x091b,
        oid: nist(30), standing: Standard, level: Some(5), sizes: (64, 128, 29792), slow: true,
        adapter: SlhDsa::<slh_dsa::Shake256s>::new(32),
    }
    /// SLH-DSA-SHAKE-256f (FIPS 205).
    SLH_DSA_SHAKE_256F {
        name: "SLH-DSA-SHAKE-256f", aliases: [], scheme: "slhdsa_shake_256f", code: 0x091c,
        oid: nist(31), standing: Standard, level: Some(5), sizes: (64, 128, 49856), slow: true,
        adapter: SlhDsa::<slh_dsa::Shake256f>::new(32),
    }
    /// HSS/LMS (RFC 8554, SP 800-208), for verification only. Its sizes are the largest possible.
    LMS {
        name: "LMS", aliases: ["HSS", "HSS-LMS", "HSS/LMS"], scheme: "lms", code: 0xfe5f,
        oid: HSS_LMS, standing: Standard, level: None, sizes: (60, 0, 74988), slow: false,
        adapter: Hss,
    }
    /// Composite ML-DSA-44 with RSA2048-PSS.
    MLDSA44_RSA2048_PSS_SHA256 {
        name: "MLDSA44-RSA2048-PSS-SHA256", aliases: [], scheme: "mldsa44_rsa2048_pss_sha256", code: 0xfe40,
        oid: pkix(37), standing: Draft, level: Some(2), sizes: (1582, 1226, 2676), slow: true,
        composite: (ML_DSA_44, SHA256, Rsa(&rsa::PSS_SHA256, KeySize::Rsa2048)),
    }
    /// Composite ML-DSA-44 with RSA2048-PKCS15.
    MLDSA44_RSA2048_PKCS15_SHA256 {
        name: "MLDSA44-RSA2048-PKCS15-SHA256", aliases: [], scheme: "mldsa44_rsa2048_pkcs15_sha256", code: 0xfe41,
        oid: pkix(38), standing: Draft, level: Some(2), sizes: (1582, 1226, 2676), slow: true,
        composite: (ML_DSA_44, SHA256, Rsa(&rsa::PKCS1_SHA256, KeySize::Rsa2048)),
    }
    /// Composite ML-DSA-44 with Ed25519.
    MLDSA44_ED25519_SHA512 {
        name: "MLDSA44-Ed25519-SHA512", aliases: [], scheme: "mldsa44_ed25519_sha512", code: 0xfe42,
        oid: pkix(39), standing: Draft, level: Some(2), sizes: (1344, 64, 2484), slow: false,
        composite: (ML_DSA_44, SHA512, Ed25519),
    }
    /// Composite ML-DSA-44 with ECDSA-P256.
    MLDSA44_ECDSA_P256_SHA256 {
        name: "MLDSA44-ECDSA-P256-SHA256", aliases: [], scheme: "mldsa44_ecdsa_p256_sha256", code: 0xfe43,
        oid: pkix(40), standing: Draft, level: Some(2), sizes: (1377, 83, 2492), slow: false,
        composite: (ML_DSA_44, SHA256, Ecdsa(&ecdsa::P256)),
    }
    /// Composite ML-DSA-65 with RSA3072-PSS.
    MLDSA65_RSA3072_PSS_SHA512 {
        name: "MLDSA65-RSA3072-PSS-SHA512", aliases: [], scheme: "mldsa65_rsa3072_pss_sha512", code: 0xfe44,
        oid: pkix(41), standing: Draft, level: Some(3), sizes: (2350, 1802, 3693), slow: true,
        composite: (ML_DSA_65, SHA512, Rsa(&rsa::PSS_SHA256, KeySize::Rsa3072)),
    }
    /// Composite ML-DSA-65 with RSA3072-PKCS15.
    MLDSA65_RSA3072_PKCS15_SHA512 {
        name: "MLDSA65-RSA3072-PKCS15-SHA512", aliases: [], scheme: "mldsa65_rsa3072_pkcs15_sha512", code: 0xfe45,
        oid: pkix(42), standing: Draft, level: Some(3), sizes: (2350, 1802, 3693), slow: true,
        composite: (ML_DSA_65, SHA512, Rsa(&rsa::PKCS1_SHA256, KeySize::Rsa3072)),
    }
    /// Composite ML-DSA-65 with RSA4096-PSS.
    MLDSA65_RSA4096_PSS_SHA512 {
        name: "MLDSA65-RSA4096-PSS-SHA512", aliases: [], scheme: "mldsa65_rsa4096_pss_sha512", code: 0xfe46,
        oid: pkix(43), standing: Draft, level: Some(3), sizes: (2478, 2383, 3821), slow: true,
        composite: (ML_DSA_65, SHA512, Rsa(&rsa::PSS_SHA384, KeySize::Rsa4096)),
    }
    /// Composite ML-DSA-65 with RSA4096-PKCS15.
    MLDSA65_RSA4096_PKCS15_SHA512 {
        name: "MLDSA65-RSA4096-PKCS15-SHA512", aliases: [], scheme: "mldsa65_rsa4096_pkcs15_sha512", code: 0xfe47,
        oid: pkix(44), standing: Draft, level: Some(3), sizes: (2478, 2383, 3821), slow: true,
        composite: (ML_DSA_65, SHA512, Rsa(&rsa::PKCS1_SHA384, KeySize::Rsa4096)),
    }
    /// Composite ML-DSA-65 with ECDSA-P256.
    MLDSA65_ECDSA_P256_SHA512 {
        name: "MLDSA65-ECDSA-P256-SHA512", aliases: [], scheme: "mldsa65_ecdsa_p256_sha512", code: 0xfe48,
        oid: pkix(45), standing: Draft, level: Some(3), sizes: (2017, 83, 3381), slow: false,
        composite: (ML_DSA_65, SHA512, Ecdsa(&ecdsa::P256)),
    }
    /// Composite ML-DSA-65 with ECDSA-P384.
    MLDSA65_ECDSA_P384_SHA512 {
        name: "MLDSA65-ECDSA-P384-SHA512", aliases: [], scheme: "mldsa65_ecdsa_p384_sha512", code: 0xfe49,
        oid: pkix(46), standing: Draft, level: Some(3), sizes: (2049, 96, 3413), slow: false,
        composite: (ML_DSA_65, SHA512, Ecdsa(&ecdsa::P384)),
    }
    /// Composite ML-DSA-65 with Ed25519.
    MLDSA65_ED25519_SHA512 {
        name: "MLDSA65-Ed25519-SHA512", aliases: [], scheme: "mldsa65_ed25519_sha512", code: 0xfe4b,
        oid: pkix(48), standing: Draft, level: Some(3), sizes: (1984, 64, 3373), slow: false,
        composite: (ML_DSA_65, SHA512, Ed25519),
    }
    /// Composite ML-DSA-87 with ECDSA-P384.
    MLDSA87_ECDSA_P384_SHA512 {
        name: "MLDSA87-ECDSA-P384-SHA512", aliases: [], scheme: "mldsa87_ecdsa_p384_sha512", code: 0xfe4c,
        oid: pkix(49), standing: Draft, level: Some(5), sizes: (2689, 96, 4731), slow: false,
        composite: (ML_DSA_87, SHA512, Ecdsa(&ecdsa::P384)),
    }
    /// Composite ML-DSA-87 with RSA3072-PSS.
    MLDSA87_RSA3072_PSS_SHA512 {
        name: "MLDSA87-RSA3072-PSS-SHA512", aliases: [], scheme: "mldsa87_rsa3072_pss_sha512", code: 0xfe4f,
        oid: pkix(52), standing: Draft, level: Some(5), sizes: (2990, 1802, 5011), slow: true,
        composite: (ML_DSA_87, SHA512, Rsa(&rsa::PSS_SHA256, KeySize::Rsa3072)),
    }
    /// Composite ML-DSA-87 with RSA4096-PSS.
    MLDSA87_RSA4096_PSS_SHA512 {
        name: "MLDSA87-RSA4096-PSS-SHA512", aliases: [], scheme: "mldsa87_rsa4096_pss_sha512", code: 0xfe50,
        oid: pkix(53), standing: Draft, level: Some(5), sizes: (3118, 2383, 5139), slow: true,
        composite: (ML_DSA_87, SHA512, Rsa(&rsa::PSS_SHA384, KeySize::Rsa4096)),
    }
    /// Composite ML-DSA-87 with ECDSA-P521.
    MLDSA87_ECDSA_P521_SHA512 {
        name: "MLDSA87-ECDSA-P521-SHA512", aliases: [], scheme: "mldsa87_ecdsa_p521_sha512", code: 0xfe51,
        oid: pkix(54), standing: Draft, level: Some(5), sizes: (2725, 114, 4766), slow: false,
        composite: (ML_DSA_87, SHA512, Ecdsa(&ecdsa::P521)),
    }
    /// Falcon-512, as in NIST's third round.
    #[cfg(feature = "research")]
    FALCON_512 {
        name: "Falcon-512", aliases: ["falcon512"], scheme: "falcon512", code: 0xfe58,
        oid: oqs(11), standing: Research, level: Some(1), sizes: (897, 1281, 666), slow: true,
        adapter: Falcon { logn: 9, classical: None },
    }
    /// Falcon-512 paired with ECDSA on P-256.
    #[cfg(feature = "research")]
    P256_FALCON_512 {
        name: "P256-Falcon-512", aliases: ["p256_falcon512"], scheme: "p256_falcon512", code: 0xfe59,
        oid: oqs(12), standing: Research, level: Some(1), sizes: (966, 1336, 742), slow: true,
        adapter: Falcon { logn: 9, classical: Some(Ecdsa(&ecdsa::P256)) },
    }
    /// Falcon-1024, as in NIST's third round.
    #[cfg(feature = "research")]
    FALCON_1024 {
        name: "Falcon-1024", aliases: ["falcon1024"], scheme: "falcon1024", code: 0xfe5a,
        oid: oqs(14), standing: Research, level: Some(5), sizes: (1793, 2305, 1280), slow: true,
        adapter: Falcon { logn: 10, classical: None },
    }
    /// Falcon-1024 paired with ECDSA on P-521.
    #[cfg(feature = "research")]
    P521_FALCON_1024 {
        name: "P521-Falcon-1024", aliases: ["p521_falcon1024"], scheme: "p521_falcon1024", code: 0xfe5b,
        oid: oqs(15), standing: Research, level: Some(5), sizes: (1930, 2391, 1423), slow: true,
        adapter: Falcon { logn: 10, classical: Some(Ecdsa(&ecdsa::P521)) },
    }
}
