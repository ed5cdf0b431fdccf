//! The rows of research groups. A pair is a concatenation, post-quantum first, as in the KEMTLS paper.

use super::Standing::Research;
use super::groups::{Group, Row};
use crate::kem::research::{hqc, pqclean};
use crate::kem::{Concatenated, ecdh};

rows! { Group, ROWS;
    /// LightSaber alone.
    LIGHT_SABER = Row {
        name: "LightSaber", aliases: &[], code: 0xfe00, standing: Research, level: Some(1),
        kem: &pqclean::LIGHT_SABER,
    };
    /// LightSaber with P-256.
    LIGHT_SABER_P256 = Row {
        name: "LightSaber-P256", aliases: &["P-256+LightSaber"], code: 0xfe01, standing: Research, level: Some(1),
        kem: &Concatenated(&pqclean::LIGHT_SABER, &ecdh::P256),
    };
    /// Saber alone.
    SABER = Row {
        name: "Saber", aliases: &[], code: 0xfe02, standing: Research, level: Some(3),
        kem: &pqclean::SABER,
    };
    /// Saber with P-384.
    SABER_P384 = Row {
        name: "Saber-P384", aliases: &["P-384+Saber"], code: 0xfe03, standing: Research, level: Some(3),
        kem: &Concatenated(&pqclean::SABER, &ecdh::P384),
    };
    /// FireSaber alone.
    FIRE_SABER = Row {
        name: "FireSaber", aliases: &[], code: 0xfe04, standing: Research, level: Some(5),
        kem: &pqclean::FIRE_SABER,
    };
    /// FireSaber with P-521.
    FIRE_SABER_P521 = Row {
        name: "FireSaber-P521", aliases: &["P-521+FireSaber"], code: 0xfe05, standing: Research, level: Some(5),
        kem: &Concatenated(&pqclean::FIRE_SABER, &ecdh::P521),
    };
    /// NTRU-HPS-2048-509 alone.
    NTRU_509 = Row {
        name: "NTRU-HPS-2048-509", aliases: &[], code: 0xfe06, standing: Research, level: Some(1),
        kem: &pqclean::NTRU_509,
    };
    /// NTRU-HPS-2048-509 with P-256.
    NTRU_509_P256 = Row {
        name: "NTRU-HPS-2048-509-P256", aliases: &["P-256+NTRU-HPS-2048-509"], code: 0xfe07, standing: Research, level: Some(1),
        kem: &Concatenated(&pqclean::NTRU_509, &ecdh::P256),
    };
    /// NTRU-HPS-2048-677 alone.
    NTRU_677 = Row {
        name: "NTRU-HPS-2048-677", aliases: &[], code: 0xfe08, standing: Research, level: Some(3),
        kem: &pqclean::NTRU_677,
    };
    /// NTRU-HPS-2048-677 with P-384.
    NTRU_677_P384 = Row {
        name: "NTRU-HPS-2048-677-P384", aliases: &["P-384+NTRU-HPS-2048-677"], code: 0xfe09, standing: Research, level: Some(3),
        kem: &Concatenated(&pqclean::NTRU_677, &ecdh::P384),
    };
    /// NTRU-HPS-4096-821 alone.
    NTRU_821 = Row {
        name: "NTRU-HPS-4096-821", aliases: &[], code: 0xfe0a, standing: Research, level: Some(5),
        kem: &pqclean::NTRU_821,
    };
    /// NTRU-HPS-4096-821 with P-521.
    NTRU_821_P521 = Row {
        name: "NTRU-HPS-4096-821-P521", aliases: &["P-521+NTRU-HPS-4096-821"], code: 0xfe0b, standing: Research, level: Some(5),
        kem: &Concatenated(&pqclean::NTRU_821, &ecdh::P521),
    };
    /// HQC-1 alone.
    HQC_1 = Row {
        name: "HQC-1", aliases: &["HQC-128"], code: 0xfe0c, standing: Research, level: Some(1),
        kem: &hqc::HQC_1,
    };
    /// HQC-1 with P-256.
    HQC_1_P256 = Row {
        name: "HQC-1-P256", aliases: &["P-256+HQC-1"], code: 0xfe0d, standing: Research, level: Some(1),
        kem: &Concatenated(&hqc::HQC_1, &ecdh::P256),
    };
    /// HQC-3 alone.
    HQC_3 = Row {
        name: "HQC-3", aliases: &["HQC-192"], code: 0xfe0e, standing: Research, level: Some(3),
        kem: &hqc::HQC_3,
    };
    /// HQC-3 with P-384.
    HQC_3_P384 = Row {
        name: "HQC-3-P384", aliases: &["P-384+HQC-3"], code: 0xfe0f, standing: Research, level: Some(3),
        kem: &Concatenated(&hqc::HQC_3, &ecdh::P384),
    };
    /// HQC-5 alone.
    HQC_5 = Row {
        name: "HQC-5", aliases: &["HQC-256"], code: 0xfe10, standing: Research, level: Some(5),
        kem: &hqc::HQC_5,
    };
    /// HQC-5 with P-521.
    HQC_5_P521 = Row {
        name: "HQC-5-P521", aliases: &["P-521+HQC-5"], code: 0xfe11, standing: Research, level: Some(5),
        kem: &Concatenated(&hqc::HQC_5, &ecdh::P521),
    };
}
