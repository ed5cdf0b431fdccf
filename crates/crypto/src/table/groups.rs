use crate::kem::{Concatenated, Kem, ecdh, ml_kem};

/// A TLS key exchange group. Each is used as a KEM: Diffie-Hellman's "ciphertext" is a public key.
#[derive(Clone, Copy)]
pub struct Group(&'static Row);

struct Row {
    name: &'static str,
    aliases: &'static [&'static str],
    code: u16,
    quantum_safe: bool,
    kem: &'static dyn Kem,
}

table! { Group, "group";
    /// ML-KEM-768 with X25519.
    X25519_MLKEM768 = Row {
        name: "X25519MLKEM768", aliases: &[], code: 0x11ec, quantum_safe: true,
        kem: &Concatenated(&ml_kem::ML_KEM_768, &ecdh::X25519),
    };
    /// P-256 with ML-KEM-768.
    SECP256R1_MLKEM768 = Row {
        name: "SecP256r1MLKEM768", aliases: &[], code: 0x11eb, quantum_safe: true,
        kem: &Concatenated(&ecdh::P256, &ml_kem::ML_KEM_768),
    };
    /// P-384 with ML-KEM-1024.
    SECP384R1_MLKEM1024 = Row {
        name: "SecP384r1MLKEM1024", aliases: &[], code: 0x11ed, quantum_safe: true,
        kem: &Concatenated(&ecdh::P384, &ml_kem::ML_KEM_1024),
    };
    /// ML-KEM-768 alone.
    MLKEM768 = Row {
        name: "MLKEM768", aliases: &["ML-KEM-768"], code: 0x0201, quantum_safe: true, kem: &ml_kem::ML_KEM_768,
    };
    /// ML-KEM-1024 alone.
    MLKEM1024 = Row {
        name: "MLKEM1024", aliases: &["ML-KEM-1024"], code: 0x0202, quantum_safe: true, kem: &ml_kem::ML_KEM_1024,
    };
    /// ML-KEM-512 alone.
    MLKEM512 = Row {
        name: "MLKEM512", aliases: &["ML-KEM-512"], code: 0x0200, quantum_safe: true, kem: &ml_kem::ML_KEM_512,
    };
    /// X25519, which is classical.
    X25519 = Row { name: "X25519", aliases: &[], code: 0x001d, quantum_safe: false, kem: &ecdh::X25519 };
    /// P-256, which is classical.
    P256 = Row {
        name: "P-256", aliases: &["secp256r1", "prime256v1"], code: 0x0017, quantum_safe: false, kem: &ecdh::P256,
    };
    /// P-384, which is classical.
    P384 = Row { name: "P-384", aliases: &["secp384r1"], code: 0x0018, quantum_safe: false, kem: &ecdh::P384 };
}
code_points!(Group);

impl Group {
    /// Whether the secret depends on a post-quantum KEM.
    pub fn is_quantum_safe(self) -> bool {
        self.0.quantum_safe
    }

    pub(crate) fn kem(self) -> &'static dyn Kem {
        self.0.kem
    }
}
