//! The rows of research KEMs. A pair is a concatenation, post-quantum first, as in the KEMTLS paper.

use rustls_pki_types::AlgorithmIdentifier;

use super::groups::{self, Group};
use super::kem_keys::{P256, pair, private_id};
use super::keys::Standing::Research;
use super::keys::{self, KeyAlgorithm, KeySizes};
use crate::kem::key_types::Bare;
use crate::kem::research::{hqc, mceliece, pqclean};
use crate::kem::{Concatenated, ecdh};

const P384: KeySizes = KeySizes::kem(97, 48, 97, 48);
const P521: KeySizes = KeySizes::kem(133, 66, 133, 66);

/// Declares each KEM as a key algorithm and, if it has a `group` code point, as a key exchange group too.
macro_rules! research_kems {
    ($($constant:ident {
        name: $name:literal, aliases: $aliases:expr, arc: $arc:literal, authentication: $code:literal, level: $level:literal,
        sizes: $sizes:expr, slow: $slow:literal, kem: $kem:expr, $(group: $group:literal,)?
    })+) => {
        rows! { KeyAlgorithm, KEYS; $(#[doc = $name] $constant = keys::Row {
            name: $name, aliases: &$aliases, id: AlgorithmIdentifier::from_slice(&private_id($arc)), standing: Research,
            level: Some($level), sizes: $sizes, slow: $slow, key_type: &Bare(&$kem),
        };)+ }
        rows! { Group, GROUPS; $($(#[doc = $name] $constant = groups::Row {
            name: $name, aliases: &$aliases, code: $group, standing: Research, level: Some($level), kem: &$kem,
        };)?)+ }
        pub(super) const AUTHENTICATION_CODES: &[(u16, KeyAlgorithm)] = &[$(($code, KeyAlgorithm::$constant)),+];
    };
}

research_kems! {
    LIGHT_SABER {
        name: "LightSaber", aliases: [], arc: 10, authentication: 0xfe2a, level: 1,
        sizes: KeySizes::kem(672, 2240, 736, 32), slow: false, kem: pqclean::LIGHT_SABER, group: 0xfe00,
    }
    LIGHT_SABER_P256 {
        name: "LightSaber-P256", aliases: ["P-256+LightSaber"], arc: 11, authentication: 0xfe2b, level: 1,
        sizes: pair(KeySizes::kem(672, 2240, 736, 32), P256), slow: false,
        kem: Concatenated(&pqclean::LIGHT_SABER, &ecdh::P256), group: 0xfe01,
    }
    SABER {
        name: "Saber", aliases: [], arc: 12, authentication: 0xfe2c, level: 3,
        sizes: KeySizes::kem(992, 3296, 1088, 32), slow: false, kem: pqclean::SABER, group: 0xfe02,
    }
    SABER_P384 {
        name: "Saber-P384", aliases: ["P-384+Saber"], arc: 13, authentication: 0xfe2d, level: 3,
        sizes: pair(KeySizes::kem(992, 3296, 1088, 32), P384), slow: false,
        kem: Concatenated(&pqclean::SABER, &ecdh::P384), group: 0xfe03,
    }
    FIRE_SABER {
        name: "FireSaber", aliases: [], arc: 14, authentication: 0xfe2e, level: 5,
        sizes: KeySizes::kem(1312, 4352, 1472, 32), slow: false, kem: pqclean::FIRE_SABER, group: 0xfe04,
    }
    FIRE_SABER_P521 {
        name: "FireSaber-P521", aliases: ["P-521+FireSaber"], arc: 15, authentication: 0xfe2f, level: 5,
        sizes: pair(KeySizes::kem(1312, 4352, 1472, 32), P521), slow: true,
        kem: Concatenated(&pqclean::FIRE_SABER, &ecdh::P521), group: 0xfe05,
    }
    NTRU_509 {
        name: "NTRU-HPS-2048-509", aliases: [], arc: 16, authentication: 0xfe30, level: 1,
        sizes: KeySizes::kem(699, 1634, 699, 32), slow: false, kem: pqclean::NTRU_509, group: 0xfe06,
    }
    NTRU_509_P256 {
        name: "NTRU-HPS-2048-509-P256", aliases: ["P-256+NTRU-HPS-2048-509"], arc: 17, authentication: 0xfe31, level: 1,
        sizes: pair(KeySizes::kem(699, 1634, 699, 32), P256), slow: false,
        kem: Concatenated(&pqclean::NTRU_509, &ecdh::P256), group: 0xfe07,
    }
    NTRU_677 {
        name: "NTRU-HPS-2048-677", aliases: [], arc: 18, authentication: 0xfe32, level: 3,
        sizes: KeySizes::kem(930, 2164, 930, 32), slow: false, kem: pqclean::NTRU_677, group: 0xfe08,
    }
    NTRU_677_P384 {
        name: "NTRU-HPS-2048-677-P384", aliases: ["P-384+NTRU-HPS-2048-677"], arc: 19, authentication: 0xfe33, level: 3,
        sizes: pair(KeySizes::kem(930, 2164, 930, 32), P384), slow: false,
        kem: Concatenated(&pqclean::NTRU_677, &ecdh::P384), group: 0xfe09,
    }
    NTRU_821 {
        name: "NTRU-HPS-4096-821", aliases: [], arc: 20, authentication: 0xfe34, level: 5,
        sizes: KeySizes::kem(1230, 2820, 1230, 32), slow: false, kem: pqclean::NTRU_821, group: 0xfe0a,
    }
    NTRU_821_P521 {
        name: "NTRU-HPS-4096-821-P521", aliases: ["P-521+NTRU-HPS-4096-821"], arc: 21, authentication: 0xfe35, level: 5,
        sizes: pair(KeySizes::kem(1230, 2820, 1230, 32), P521), slow: true,
        kem: Concatenated(&pqclean::NTRU_821, &ecdh::P521), group: 0xfe0b,
    }
    HQC_1 {
        name: "HQC-1", aliases: ["HQC-128"], arc: 22, authentication: 0xfe36, level: 1,
        sizes: KeySizes::kem(2241, 32, 4433, 32), slow: true, kem: hqc::HQC_1, group: 0xfe0c,
    }
    HQC_1_P256 {
        name: "HQC-1-P256", aliases: ["P-256+HQC-1"], arc: 23, authentication: 0xfe37, level: 1,
        sizes: pair(KeySizes::kem(2241, 32, 4433, 32), P256), slow: true,
        kem: Concatenated(&hqc::HQC_1, &ecdh::P256), group: 0xfe0d,
    }
    HQC_3 {
        name: "HQC-3", aliases: ["HQC-192"], arc: 24, authentication: 0xfe38, level: 3,
        sizes: KeySizes::kem(4514, 32, 8978, 32), slow: true, kem: hqc::HQC_3, group: 0xfe0e,
    }
    HQC_3_P384 {
        name: "HQC-3-P384", aliases: ["P-384+HQC-3"], arc: 25, authentication: 0xfe39, level: 3,
        sizes: pair(KeySizes::kem(4514, 32, 8978, 32), P384), slow: true,
        kem: Concatenated(&hqc::HQC_3, &ecdh::P384), group: 0xfe0f,
    }
    HQC_5 {
        name: "HQC-5", aliases: ["HQC-256"], arc: 26, authentication: 0xfe3a, level: 5,
        sizes: KeySizes::kem(7237, 32, 14421, 32), slow: true, kem: hqc::HQC_5, group: 0xfe10,
    }
    HQC_5_P521 {
        name: "HQC-5-P521", aliases: ["P-521+HQC-5"], arc: 27, authentication: 0xfe3b, level: 5,
        sizes: pair(KeySizes::kem(7237, 32, 14421, 32), P521), slow: true,
        kem: Concatenated(&hqc::HQC_5, &ecdh::P521), group: 0xfe11,
    }
    MCELIECE_348864 {
        name: "McEliece-348864", aliases: ["mceliece348864"], arc: 28, authentication: 0xfe3c, level: 1,
        sizes: KeySizes::kem(261120, 32, 96, 32), slow: true, kem: mceliece::McEliece348864,
    }
    MCELIECE_348864_P256 {
        name: "McEliece-348864-P256", aliases: ["P-256+McEliece-348864"], arc: 29, authentication: 0xfe3d, level: 1,
        sizes: pair(KeySizes::kem(261120, 32, 96, 32), P256), slow: true,
        kem: Concatenated(&mceliece::McEliece348864, &ecdh::P256),
    }
}
