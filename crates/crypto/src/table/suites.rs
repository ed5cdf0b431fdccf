use crate::{Aead, Hash};

/// A TLS 1.3 cipher suite.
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

impl CipherSuite {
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
