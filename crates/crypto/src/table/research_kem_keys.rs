//! The rows of research KEM keys. A pair is a concatenation, post-quantum first, as in the KEMTLS paper.

use rustls_pki_types::AlgorithmIdentifier as Id;

use super::kem_keys::{P256, pair, private_id};
use super::keys::Standing::Research;
use super::keys::{KeyAlgorithm, KeySizes, Row};
use crate::kem::key_types::Bare;
use crate::kem::research::{hqc, mceliece, pqclean};
use crate::kem::{Concatenated, ecdh};

const P384: KeySizes = KeySizes::kem(97, 48, 97, 48);
const P521: KeySizes = KeySizes::kem(133, 66, 133, 66);

rows! { KeyAlgorithm, ROWS;
    /// LightSaber alone.
    LIGHT_SABER = Row {
        name: "LightSaber", aliases: &[], id: Id::from_slice(&private_id(10)),
        standing: Research, level: Some(1), sizes: KeySizes::kem(672, 2240, 736, 32), slow: false,
        key_type: &Bare(&pqclean::LIGHT_SABER),
    };
    /// LightSaber with P-256.
    LIGHT_SABER_P256 = Row {
        name: "LightSaber-P256", aliases: &["P-256+LightSaber"], id: Id::from_slice(&private_id(11)),
        standing: Research, level: Some(1), sizes: pair(KeySizes::kem(672, 2240, 736, 32), P256), slow: false,
        key_type: &Bare(&Concatenated(&pqclean::LIGHT_SABER, &ecdh::P256)),
    };
    /// Saber alone.
    SABER = Row {
        name: "Saber", aliases: &[], id: Id::from_slice(&private_id(12)),
        standing: Research, level: Some(3), sizes: KeySizes::kem(992, 3296, 1088, 32), slow: false,
        key_type: &Bare(&pqclean::SABER),
    };
    /// Saber with P-384.
    SABER_P384 = Row {
        name: "Saber-P384", aliases: &["P-384+Saber"], id: Id::from_slice(&private_id(13)),
        standing: Research, level: Some(3), sizes: pair(KeySizes::kem(992, 3296, 1088, 32), P384), slow: false,
        key_type: &Bare(&Concatenated(&pqclean::SABER, &ecdh::P384)),
    };
    /// FireSaber alone.
    FIRE_SABER = Row {
        name: "FireSaber", aliases: &[], id: Id::from_slice(&private_id(14)),
        standing: Research, level: Some(5), sizes: KeySizes::kem(1312, 4352, 1472, 32), slow: false,
        key_type: &Bare(&pqclean::FIRE_SABER),
    };
    /// FireSaber with P-521.
    FIRE_SABER_P521 = Row {
        name: "FireSaber-P521", aliases: &["P-521+FireSaber"], id: Id::from_slice(&private_id(15)),
        standing: Research, level: Some(5), sizes: pair(KeySizes::kem(1312, 4352, 1472, 32), P521), slow: true,
        key_type: &Bare(&Concatenated(&pqclean::FIRE_SABER, &ecdh::P521)),
    };
    /// NTRU-HPS-2048-509 alone.
    NTRU_509 = Row {
        name: "NTRU-HPS-2048-509", aliases: &[], id: Id::from_slice(&private_id(16)),
        standing: Research, level: Some(1), sizes: KeySizes::kem(699, 1634, 699, 32), slow: false,
        key_type: &Bare(&pqclean::NTRU_509),
    };
    /// NTRU-HPS-2048-509 with P-256.
    NTRU_509_P256 = Row {
        name: "NTRU-HPS-2048-509-P256", aliases: &["P-256+NTRU-HPS-2048-509"], id: Id::from_slice(&private_id(17)),
        standing: Research, level: Some(1), sizes: pair(KeySizes::kem(699, 1634, 699, 32), P256), slow: false,
        key_type: &Bare(&Concatenated(&pqclean::NTRU_509, &ecdh::P256)),
    };
    /// NTRU-HPS-2048-677 alone.
    NTRU_677 = Row {
        name: "NTRU-HPS-2048-677", aliases: &[], id: Id::from_slice(&private_id(18)),
        standing: Research, level: Some(3), sizes: KeySizes::kem(930, 2164, 930, 32), slow: false,
        key_type: &Bare(&pqclean::NTRU_677),
    };
    /// NTRU-HPS-2048-677 with P-384.
    NTRU_677_P384 = Row {
        name: "NTRU-HPS-2048-677-P384", aliases: &["P-384+NTRU-HPS-2048-677"], id: Id::from_slice(&private_id(19)),
        standing: Research, level: Some(3), sizes: pair(KeySizes::kem(930, 2164, 930, 32), P384), slow: false,
        key_type: &Bare(&Concatenated(&pqclean::NTRU_677, &ecdh::P384)),
    };
    /// NTRU-HPS-4096-821 alone.
    NTRU_821 = Row {
        name: "NTRU-HPS-4096-821", aliases: &[], id: Id::from_slice(&private_id(20)),
        standing: Research, level: Some(5), sizes: KeySizes::kem(1230, 2820, 1230, 32), slow: false,
        key_type: &Bare(&pqclean::NTRU_821),
    };
    /// NTRU-HPS-4096-821 with P-521.
    NTRU_821_P521 = Row {
        name: "NTRU-HPS-4096-821-P521", aliases: &["P-521+NTRU-HPS-4096-821"], id: Id::from_slice(&private_id(21)),
        standing: Research, level: Some(5), sizes: pair(KeySizes::kem(1230, 2820, 1230, 32), P521), slow: true,
        key_type: &Bare(&Concatenated(&pqclean::NTRU_821, &ecdh::P521)),
    };
    /// HQC-1 alone.
    HQC_1 = Row {
        name: "HQC-1", aliases: &["HQC-128"], id: Id::from_slice(&private_id(22)),
        standing: Research, level: Some(1), sizes: KeySizes::kem(2241, 32, 4433, 32), slow: true,
        key_type: &Bare(&hqc::HQC_1),
    };
    /// HQC-1 with P-256.
    HQC_1_P256 = Row {
        name: "HQC-1-P256", aliases: &["P-256+HQC-1"], id: Id::from_slice(&private_id(23)),
        standing: Research, level: Some(1), sizes: pair(KeySizes::kem(2241, 32, 4433, 32), P256), slow: true,
        key_type: &Bare(&Concatenated(&hqc::HQC_1, &ecdh::P256)),
    };
    /// HQC-3 alone.
    HQC_3 = Row {
        name: "HQC-3", aliases: &["HQC-192"], id: Id::from_slice(&private_id(24)),
        standing: Research, level: Some(3), sizes: KeySizes::kem(4514, 32, 8978, 32), slow: true,
        key_type: &Bare(&hqc::HQC_3),
    };
    /// HQC-3 with P-384.
    HQC_3_P384 = Row {
        name: "HQC-3-P384", aliases: &["P-384+HQC-3"], id: Id::from_slice(&private_id(25)),
        standing: Research, level: Some(3), sizes: pair(KeySizes::kem(4514, 32, 8978, 32), P384), slow: true,
        key_type: &Bare(&Concatenated(&hqc::HQC_3, &ecdh::P384)),
    };
    /// HQC-5 alone.
    HQC_5 = Row {
        name: "HQC-5", aliases: &["HQC-256"], id: Id::from_slice(&private_id(26)),
        standing: Research, level: Some(5), sizes: KeySizes::kem(7237, 32, 14421, 32), slow: true,
        key_type: &Bare(&hqc::HQC_5),
    };
    /// HQC-5 with P-521.
    HQC_5_P521 = Row {
        name: "HQC-5-P521", aliases: &["P-521+HQC-5"], id: Id::from_slice(&private_id(27)),
        standing: Research, level: Some(5), sizes: pair(KeySizes::kem(7237, 32, 14421, 32), P521), slow: true,
        key_type: &Bare(&Concatenated(&hqc::HQC_5, &ecdh::P521)),
    };
    /// McEliece-348864 alone.
    MCELIECE_348864 = Row {
        name: "McEliece-348864", aliases: &["mceliece348864"], id: Id::from_slice(&private_id(28)),
        standing: Research, level: Some(1), sizes: KeySizes::kem(261120, 32, 96, 32), slow: true,
        key_type: &Bare(&mceliece::McEliece348864),
    };
    /// McEliece-348864 with P-256.
    MCELIECE_348864_P256 = Row {
        name: "McEliece-348864-P256", aliases: &["P-256+McEliece-348864"], id: Id::from_slice(&private_id(29)),
        standing: Research, level: Some(1), sizes: pair(KeySizes::kem(261120, 32, 96, 32), P256), slow: true,
        key_type: &Bare(&Concatenated(&mceliece::McEliece348864, &ecdh::P256)),
    };
}

pub(super) const AUTHENTICATION_CODES: &[(u16, KeyAlgorithm)] = &[
    (0xfe2a, KeyAlgorithm::LIGHT_SABER),
    (0xfe2b, KeyAlgorithm::LIGHT_SABER_P256),
    (0xfe2c, KeyAlgorithm::SABER),
    (0xfe2d, KeyAlgorithm::SABER_P384),
    (0xfe2e, KeyAlgorithm::FIRE_SABER),
    (0xfe2f, KeyAlgorithm::FIRE_SABER_P521),
    (0xfe30, KeyAlgorithm::NTRU_509),
    (0xfe31, KeyAlgorithm::NTRU_509_P256),
    (0xfe32, KeyAlgorithm::NTRU_677),
    (0xfe33, KeyAlgorithm::NTRU_677_P384),
    (0xfe34, KeyAlgorithm::NTRU_821),
    (0xfe35, KeyAlgorithm::NTRU_821_P521),
    (0xfe36, KeyAlgorithm::HQC_1),
    (0xfe37, KeyAlgorithm::HQC_1_P256),
    (0xfe38, KeyAlgorithm::HQC_3),
    (0xfe39, KeyAlgorithm::HQC_3_P384),
    (0xfe3a, KeyAlgorithm::HQC_5),
    (0xfe3b, KeyAlgorithm::HQC_5_P521),
    (0xfe3c, KeyAlgorithm::MCELIECE_348864),
    (0xfe3d, KeyAlgorithm::MCELIECE_348864_P256),
];
