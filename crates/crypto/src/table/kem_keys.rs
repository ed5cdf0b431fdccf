//! The rows of KEM keys.

use rustls_pki_types::AlgorithmIdentifier as Id;

use super::keys::Standing::{Classical, Draft, Research, Standard};
use super::keys::{KeyAlgorithm, KeySizes, Row};
use super::research;
use crate::kem::key_types::{Bare, Seeded, Wrapped};
use crate::kem::ml_kem::{self, Expanded};
use crate::kem::x448::X448;
use crate::kem::{Concatenated, composite, ecdh};

const NO_OID: Id = Id::from_slice(&[]);

/// 2.16.840.1.101.3.4.4.`last`
const fn ml_kem_id(last: u8) -> [u8; 11] {
    [6, 9, 0x60, 0x86, 0x48, 1, 101, 3, 4, 4, last]
}

/// 1.3.6.1.5.5.7.6.`last`
const fn composite_id(last: u8) -> [u8; 10] {
    [6, 8, 0x2b, 6, 1, 5, 5, 7, 6, last]
}

/// The project's arc for KEM keys: the GUID c31d6430-8e0e-4bea-bc89-ff1f53ca07ca, under the arc that
/// Microsoft keeps for anyone's GUIDs. Under 2.25 it would be one number, too large for many parsers.
macro_rules! private_arc {
    () => {
        "1.2.840.113556.1.8000.2554.49949.25648.36366.19434.48265.16719699.13240266.1"
    };
}

/// `last` under `private_arc!`.
pub(super) const fn private_id(last: u8) -> [u8; 38] {
    let mut id = *b"\x06\x24\x2a\x86\x48\x86\xf7\x14\x01\xbe\x40\x93\x7a\x83\
        \x86\x1d\x81\xc8\x30\x82\x9c\x0e\x81\x97\x6a\x82\xf9\x09\x87\xfc\xbe\x53\x86\xa8\x8f\x4a\x01\0";
    id[37] = last;
    id
}

pub(super) const P256: KeySizes = KeySizes::kem(65, 32, 65, 32);

/// The sizes of a concatenation.
pub(super) const fn pair(first: KeySizes, second: KeySizes) -> KeySizes {
    KeySizes::kem(
        first.public_key + second.public_key,
        first.private_key + second.private_key,
        first.ciphertext.unwrap() + second.ciphertext.unwrap(),
        first.shared_secret.unwrap() + second.shared_secret.unwrap(),
    )
}

rows! { KeyAlgorithm, ROWS;
    /// ML-KEM-512 (FIPS 203).
    ML_KEM_512 = Row {
        name: "ML-KEM-512", aliases: &["MLKEM512"],
        id: Id::from_slice(&ml_kem_id(1)), standing: Standard, level: Some(1),
        sizes: KeySizes::kem(800, 64, 768, 32), slow: false,
        key_type: &Seeded(&ml_kem::ML_KEM_512),
    };
    /// ML-KEM-768 (FIPS 203).
    ML_KEM_768 = Row {
        name: "ML-KEM-768", aliases: &["MLKEM768"],
        id: Id::from_slice(&ml_kem_id(2)), standing: Standard, level: Some(3),
        sizes: KeySizes::kem(1184, 64, 1088, 32), slow: false,
        key_type: &Seeded(&ml_kem::ML_KEM_768),
    };
    /// ML-KEM-1024 (FIPS 203).
    ML_KEM_1024 = Row {
        name: "ML-KEM-1024", aliases: &["MLKEM1024"],
        id: Id::from_slice(&ml_kem_id(3)), standing: Standard, level: Some(5),
        sizes: KeySizes::kem(1568, 64, 1568, 32), slow: false,
        key_type: &Seeded(&ml_kem::ML_KEM_1024),
    };
    /// Composite ML-KEM-768 and X25519.
    MLKEM768_X25519 = Row {
        name: "MLKEM768-X25519-SHA3-256", aliases: &["MLKEM768-X25519"],
        id: Id::from_slice(&composite_id(58)), standing: Draft, level: Some(3),
        sizes: KeySizes::kem(1216, 96, 1120, 32), slow: false,
        key_type: &Bare(&composite::MLKEM768_X25519),
    };
    /// Composite ML-KEM-768 and P-256.
    MLKEM768_P256 = Row {
        name: "MLKEM768-ECDH-P256-SHA3-256", aliases: &["MLKEM768-P256", "MLKEM768-ECDH-P256"],
        id: Id::from_slice(&composite_id(59)), standing: Draft, level: Some(3),
        sizes: KeySizes::kem(1249, 115, 1153, 32), slow: false,
        key_type: &Bare(&composite::MLKEM768_P256),
    };
    /// Composite ML-KEM-768 and P-384.
    MLKEM768_P384 = Row {
        name: "MLKEM768-ECDH-P384-SHA3-256", aliases: &["MLKEM768-P384", "MLKEM768-ECDH-P384", "P-384+ML-KEM-768"],
        id: Id::from_slice(&composite_id(60)), standing: Draft, level: Some(3),
        sizes: KeySizes::kem(1281, 128, 1185, 32), slow: false,
        key_type: &Bare(&composite::MLKEM768_P384),
    };
    /// Composite ML-KEM-1024 and P-384.
    MLKEM1024_P384 = Row {
        name: "MLKEM1024-ECDH-P384-SHA3-256", aliases: &["MLKEM1024-P384", "MLKEM1024-ECDH-P384"],
        id: Id::from_slice(&composite_id(63)), standing: Draft, level: Some(5),
        sizes: KeySizes::kem(1665, 128, 1665, 32), slow: false,
        key_type: &Bare(&composite::MLKEM1024_P384),
    };
    /// Composite ML-KEM-1024 and X448.
    MLKEM1024_X448 = Row {
        name: "MLKEM1024-X448-SHA3-256", aliases: &["MLKEM1024-X448"],
        id: Id::from_slice(&composite_id(65)), standing: Draft, level: Some(5),
        sizes: KeySizes::kem(1624, 120, 1624, 32), slow: false,
        key_type: &Bare(&composite::MLKEM1024_X448),
    };
    /// Composite ML-KEM-1024 and P-521.
    MLKEM1024_P521 = Row {
        name: "MLKEM1024-ECDH-P521-SHA3-256", aliases: &["MLKEM1024-P521", "MLKEM1024-ECDH-P521", "P-521+ML-KEM-1024"],
        id: Id::from_slice(&composite_id(66)), standing: Draft, level: Some(5),
        sizes: KeySizes::kem(1701, 146, 1701, 32), slow: false,
        key_type: &Bare(&composite::MLKEM1024_P521),
    };
    /// The KEMTLS paper's level 1 pair, which has no composite: ML-KEM-512 and then P-256.
    MLKEM512_P256 = Row {
        name: "MLKEM512-P256", aliases: &["P-256+ML-KEM-512"],
        id: Id::from_slice(&private_id(9)), standing: Research, level: Some(1),
        sizes: pair(KeySizes::kem(800, 64, 768, 32), P256), slow: false,
        key_type: &Bare(&Concatenated(&ml_kem::ML_KEM_512, &ecdh::P256)),
    };
    /// ML-KEM-768 and then X25519, as in TLS. It has no OID.
    X25519_MLKEM768 = Row {
        name: "X25519MLKEM768", aliases: &[],
        id: NO_OID, standing: Standard, level: Some(3),
        sizes: KeySizes::kem(1216, 2432, 1120, 64), slow: false,
        key_type: &Bare(&Concatenated(&Expanded(&ml_kem::ML_KEM_768), &ecdh::X25519)),
    };
    /// ML-KEM-1024 and then X448, as in OpenSSL. It has no OID.
    X448_MLKEM1024 = Row {
        name: "X448MLKEM1024", aliases: &[],
        id: NO_OID, standing: Draft, level: Some(5),
        sizes: KeySizes::kem(1624, 3224, 1624, 88), slow: false,
        key_type: &Bare(&Concatenated(&Expanded(&ml_kem::ML_KEM_1024), &X448)),
    };
    /// P-256 and then ML-KEM-768, as in TLS. It has no OID.
    SECP256R1_MLKEM768 = Row {
        name: "SecP256r1MLKEM768", aliases: &[],
        id: NO_OID, standing: Standard, level: Some(3),
        sizes: KeySizes::kem(1249, 2432, 1153, 64), slow: false,
        key_type: &Bare(&Concatenated(&ecdh::P256, &Expanded(&ml_kem::ML_KEM_768))),
    };
    /// P-384 and then ML-KEM-1024, as in TLS. It has no OID.
    SECP384R1_MLKEM1024 = Row {
        name: "SecP384r1MLKEM1024", aliases: &[],
        id: NO_OID, standing: Standard, level: Some(5),
        sizes: KeySizes::kem(1665, 3216, 1665, 80), slow: false,
        key_type: &Bare(&Concatenated(&ecdh::P384, &Expanded(&ml_kem::ML_KEM_1024))),
    };
    /// X25519 (RFC 7748). Its "ciphertext" is a fresh public key, and its secret is not hashed.
    X25519 = Row {
        name: "X25519", aliases: &[],
        id: Id::from_slice(b"\x06\x03\x2b\x65\x6e"), standing: Classical, level: None,
        sizes: KeySizes::kem(32, 32, 32, 32), slow: false,
        key_type: &Wrapped(&ecdh::X25519),
    };
    /// X448 (RFC 7748), used as X25519 is.
    X448 = Row {
        name: "X448", aliases: &[],
        id: Id::from_slice(b"\x06\x03\x2b\x65\x6f"), standing: Classical, level: None,
        sizes: KeySizes::kem(56, 56, 56, 56), slow: false,
        key_type: &Wrapped(&X448),
    };
}

const AUTHENTICATION_CODES: &[(u16, KeyAlgorithm)] = &[
    (0xfe20, KeyAlgorithm::ML_KEM_512),
    (0xfe21, KeyAlgorithm::ML_KEM_768),
    (0xfe22, KeyAlgorithm::ML_KEM_1024),
    (0xfe23, KeyAlgorithm::MLKEM768_X25519),
    (0xfe24, KeyAlgorithm::MLKEM768_P256),
    (0xfe25, KeyAlgorithm::MLKEM768_P384),
    (0xfe26, KeyAlgorithm::MLKEM1024_P384),
    (0xfe27, KeyAlgorithm::MLKEM1024_X448),
    (0xfe28, KeyAlgorithm::MLKEM1024_P521),
    (0xfe29, KeyAlgorithm::MLKEM512_P256),
];

/// The composites that we leave out, with their OIDs.
pub(super) const NEVER: &[(&str, &str)] = &[
    ("MLKEM768-RSA2048-SHA3-256", "1.3.6.1.5.5.7.6.55"),
    ("MLKEM768-RSA3072-SHA3-256", "1.3.6.1.5.5.7.6.56"),
    ("MLKEM768-RSA4096-SHA3-256", "1.3.6.1.5.5.7.6.57"),
    ("MLKEM768-ECDH-brainpoolP256r1-SHA3-256", "1.3.6.1.5.5.7.6.61"),
    ("MLKEM1024-RSA3072-SHA3-256", "1.3.6.1.5.5.7.6.62"),
    ("MLKEM1024-ECDH-brainpoolP384r1-SHA3-256", "1.3.6.1.5.5.7.6.64"),
];

/// What a build without the `research` feature lacks.
pub(super) const RESEARCH: &[(&str, &str)] = &[
    ("LightSaber", concat!(private_arc!(), ".10")),
    ("LightSaber-P256", concat!(private_arc!(), ".11")),
    ("Saber", concat!(private_arc!(), ".12")),
    ("Saber-P384", concat!(private_arc!(), ".13")),
    ("FireSaber", concat!(private_arc!(), ".14")),
    ("FireSaber-P521", concat!(private_arc!(), ".15")),
    ("NTRU-HPS-2048-509", concat!(private_arc!(), ".16")),
    ("NTRU-HPS-2048-509-P256", concat!(private_arc!(), ".17")),
    ("NTRU-HPS-2048-677", concat!(private_arc!(), ".18")),
    ("NTRU-HPS-2048-677-P384", concat!(private_arc!(), ".19")),
    ("NTRU-HPS-4096-821", concat!(private_arc!(), ".20")),
    ("NTRU-HPS-4096-821-P521", concat!(private_arc!(), ".21")),
    ("HQC-1", concat!(private_arc!(), ".22")),
    ("HQC-1-P256", concat!(private_arc!(), ".23")),
    ("HQC-3", concat!(private_arc!(), ".24")),
    ("HQC-3-P384", concat!(private_arc!(), ".25")),
    ("HQC-5", concat!(private_arc!(), ".26")),
    ("HQC-5-P521", concat!(private_arc!(), ".27")),
    ("McEliece-348864", concat!(private_arc!(), ".28")),
    ("McEliece-348864-P256", concat!(private_arc!(), ".29")),
];

fn authentication_codes() -> impl Iterator<Item = &'static (u16, KeyAlgorithm)> {
    AUTHENTICATION_CODES.iter().chain(research::AUTHENTICATION_CODES)
}

impl KeyAlgorithm {
    /// The private code point that offers this KEM in KEMTLS's `signature_algorithms`. Every
    /// post-quantum KEM that has an OID has one.
    pub fn authentication_code(self) -> Option<u16> {
        authentication_codes().find(|(_, algorithm)| *algorithm == self).map(|(code, _)| *code)
    }

    /// Finds the algorithm whose [`authentication_code`](Self::authentication_code) this is.
    pub fn from_authentication_code(code: u16) -> Option<Self> {
        authentication_codes().find(|(known, _)| *known == code)?.1.offered().ok()
    }

    /// For an algorithm with no OID, the name that starts the PEM labels of its raw keys, as in
    /// `X25519MLKEM768 PUBLIC KEY`. Such a key has no PKCS#8 or SubjectPublicKeyInfo that can be read
    /// back, and cannot stand in a certificate.
    pub fn pem_name(self) -> Option<&'static str> {
        self.id().is_empty().then(|| self.name())
    }
}
