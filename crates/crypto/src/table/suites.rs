use crate::{Aead, Hash, KeyAlgorithm};

/// A cipher suite. All are of TLS 1.3, except those from [`CipherSuite::under_tls12`].
#[derive(Clone, Copy)]
pub struct CipherSuite(&'static Row);

struct Row {
    name: &'static str,
    aliases: &'static [&'static str],
    code: u16,
    aead: Aead,
    hash: Hash,
    record_limit: u64,
}

/// RFC 8446, section 5.5 allows 2^24.5 full-size records under one AES-GCM key.
const GCM_RECORD_LIMIT: u64 = 1 << 24;

table! { CipherSuite, "cipher suite";
    /// `TLS_AES_256_GCM_SHA384`.
    AES_256_GCM = Row {
        name: "TLS_AES_256_GCM_SHA384", aliases: &["AES-256-GCM"], code: 0x1302,
        aead: Aead::Aes256Gcm, hash: Hash::Sha384, record_limit: GCM_RECORD_LIMIT,
    };
    /// `TLS_CHACHA20_POLY1305_SHA256`.
    CHACHA20_POLY1305 = Row {
        name: "TLS_CHACHA20_POLY1305_SHA256", aliases: &["ChaCha20-Poly1305"], code: 0x1303,
        aead: Aead::ChaCha20Poly1305, hash: Hash::Sha256, record_limit: 1 << 62,
    };
    /// `TLS_AES_128_GCM_SHA256`.
    AES_128_GCM = Row {
        name: "TLS_AES_128_GCM_SHA256", aliases: &["AES-128-GCM"], code: 0x1301,
        aead: Aead::Aes128Gcm, hash: Hash::Sha256, record_limit: GCM_RECORD_LIMIT,
    };
}
code_points!(CipherSuite);

/// A suite of TLS 1.2 with the cipher and the hash of `like`.
const fn tls12(name: &'static str, code: u16, like: CipherSuite) -> Row {
    Row { name, aliases: &[], code, ..*like.0 }
}

/// The ECDHE suites for a server with an ECDSA or EdDSA key (RFC 5289 and RFC 7905).
static ECDHE_ECDSA: [Row; 3] = [
    tls12("TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384", 0xc02c, CipherSuite::AES_256_GCM),
    tls12("TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305_SHA256", 0xcca9, CipherSuite::CHACHA20_POLY1305),
    tls12("TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256", 0xc02b, CipherSuite::AES_128_GCM),
];

static ECDHE_RSA: [Row; 3] = [
    tls12("TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384", 0xc030, CipherSuite::AES_256_GCM),
    tls12("TLS_ECDHE_RSA_WITH_CHACHA20_POLY1305_SHA256", 0xcca8, CipherSuite::CHACHA20_POLY1305),
    tls12("TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256", 0xc02f, CipherSuite::AES_128_GCM),
];

impl CipherSuite {
    /// The TLS 1.2 suite that has ECDHE and this one's cipher, for a server with this `key`.
    pub fn under_tls12(self, key: KeyAlgorithm) -> Option<Self> {
        let rows = if key == KeyAlgorithm::RSA { &ECDHE_RSA } else { &ECDHE_ECDSA };
        rows.iter().find(|row| row.aead == self.0.aead).map(Self)
    }

    /// Every suite that [`Self::under_tls12`] can give. A configuration takes none of them.
    pub fn of_tls12() -> impl Iterator<Item = Self> {
        ECDHE_ECDSA.iter().chain(&ECDHE_RSA).map(Self)
    }

    /// The cipher that protects records.
    pub fn aead(self) -> Aead {
        self.0.aead
    }

    /// The hash of the transcript and the key schedule.
    pub fn hash(self) -> Hash {
        self.0.hash
    }

    /// How many records one key may seal.
    pub fn record_limit(self) -> u64 {
        self.0.record_limit
    }
}
