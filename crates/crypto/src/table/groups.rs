use std::sync::LazyLock;

use super::Standing::{self, Classical, Draft, Research, Standard};
use super::{KeySizes, research};
use crate::kem::{Concatenated, ecdh, ml_kem};
use crate::traits::Kem;

/// A TLS key exchange group. Each is used as a KEM: Diffie-Hellman's "ciphertext" is a public key.
#[derive(Clone, Copy)]
pub struct Group(pub(super) &'static Row);

pub(super) struct Row {
    pub(super) name: &'static str,
    pub(super) aliases: &'static [&'static str],
    pub(super) code: u16,
    pub(super) standing: Standing,
    pub(super) level: Option<u8>,
    pub(super) kem: &'static dyn Kem,
}

table! { Group, "group", research::GROUPS;
    /// ML-KEM-768 with X25519.
    X25519_MLKEM768 = Row {
        name: "X25519MLKEM768", aliases: &[], code: 0x11ec,
        standing: Standard, level: Some(3), kem: &Concatenated(&ml_kem::ML_KEM_768, &ecdh::X25519),
    };
    /// P-256 with ML-KEM-768.
    SECP256R1_MLKEM768 = Row {
        name: "SecP256r1MLKEM768", aliases: &[], code: 0x11eb,
        standing: Standard, level: Some(3), kem: &Concatenated(&ecdh::P256, &ml_kem::ML_KEM_768),
    };
    /// P-384 with ML-KEM-1024.
    SECP384R1_MLKEM1024 = Row {
        name: "SecP384r1MLKEM1024", aliases: &[], code: 0x11ed,
        standing: Standard, level: Some(5), kem: &Concatenated(&ecdh::P384, &ml_kem::ML_KEM_1024),
    };
    /// ML-KEM-768 alone.
    MLKEM768 = Row {
        name: "MLKEM768", aliases: &["ML-KEM-768"], code: 0x0201,
        standing: Standard, level: Some(3), kem: &ml_kem::ML_KEM_768,
    };
    /// ML-KEM-1024 alone.
    MLKEM1024 = Row {
        name: "MLKEM1024", aliases: &["ML-KEM-1024"], code: 0x0202,
        standing: Standard, level: Some(5), kem: &ml_kem::ML_KEM_1024,
    };
    /// ML-KEM-512 alone.
    MLKEM512 = Row {
        name: "MLKEM512", aliases: &["ML-KEM-512"], code: 0x0200,
        standing: Standard, level: Some(1), kem: &ml_kem::ML_KEM_512,
    };
    /// X25519, which is classical.
    X25519 = Row {
        name: "X25519", aliases: &[], code: 0x001d,
        standing: Classical, level: None, kem: &ecdh::X25519,
    };
    /// P-256, which is classical.
    P256 = Row {
        name: "P-256", aliases: &["secp256r1", "prime256v1"], code: 0x0017,
        standing: Classical, level: None, kem: &ecdh::P256,
    };
    /// P-384, which is classical.
    P384 = Row {
        name: "P-384", aliases: &["secp384r1"], code: 0x0018,
        standing: Classical, level: None, kem: &ecdh::P384,
    };
    /// P-256 with ML-KEM-512, the KEMTLS paper's level 1 pair, under IANA's code point.
    SECP256R1_MLKEM512 = Row {
        name: "SecP256r1MLKEM512", aliases: &["P-256+ML-KEM-512"], code: 0x11e9,
        standing: Draft, level: Some(1), kem: &Concatenated(&ecdh::P256, &ml_kem::ML_KEM_512),
    };
    /// P-384 with ML-KEM-768, the KEMTLS paper's level 3 pair, under oqs-provider's code point.
    SECP384R1_MLKEM768 = Row {
        name: "SecP384r1MLKEM768", aliases: &["P-384+ML-KEM-768", "p384_mlkem768"], code: 0x2f4c,
        standing: Research, level: Some(3), kem: &Concatenated(&ecdh::P384, &ml_kem::ML_KEM_768),
    };
    /// P-521 with ML-KEM-1024, the KEMTLS paper's level 5 pair, under oqs-provider's code point.
    SECP521R1_MLKEM1024 = Row {
        name: "SecP521r1MLKEM1024", aliases: &["P-521+ML-KEM-1024", "p521_mlkem1024"], code: 0x2f4d,
        standing: Research, level: Some(5), kem: &Concatenated(&ecdh::P521, &ml_kem::ML_KEM_1024),
    };
}
code_points!(Group);

impl Group {
    /// The groups that TLS offers and accepts by default, most preferred first.
    pub fn defaults() -> &'static [Self] {
        static DEFAULTS: LazyLock<Vec<Group>> = LazyLock::new(|| {
            let settled = |group: &Group| matches!(group.standing(), Standard | Classical);
            Group::all().iter().copied().filter(settled).collect()
        });
        &DEFAULTS
    }

    /// Whether the secret depends on a post-quantum KEM.
    pub fn is_quantum_safe(self) -> bool {
        self.0.standing != Classical
    }

    /// How settled the group is.
    pub fn standing(self) -> Standing {
        self.0.standing
    }

    /// NIST's security category of the post-quantum KEM, from 1 to 5.
    pub fn nist_level(self) -> Option<u8> {
        self.0.level
    }

    /// The sizes of the client's share (the public key), the server's (the ciphertext) and the secret.
    pub fn sizes(self) -> KeySizes {
        let sizes = self.0.kem.sizes();
        KeySizes::kem(sizes.public_key, sizes.private_key, sizes.ciphertext, sizes.secret)
    }

    pub(crate) fn kem(self) -> &'static dyn Kem {
        self.0.kem
    }
}
