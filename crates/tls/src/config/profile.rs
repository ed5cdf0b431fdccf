//! Named profiles of TLS: the algorithms that each allows, and the features that it rules out.

use std::fmt;

use kemward_crypto::{CipherSuite, Group, KeyAlgorithm};

/// A set of algorithms and features outside which nothing is negotiated, presented or accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// CNSA 2.0, after draft-becker-cnsa2-tls-profile: ML-KEM-1024, ML-DSA-87, and AES-256 with SHA-384.
    ///
    /// It allows no [`Feature`].
    Cnsa2,
}

/// A departure from the plain TLS 1.3 handshake, which a [`Profile`] can forbid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// 0-RTT data.
    EarlyData,
    /// HQRT.
    Hqrt,
    /// KEMTLS.
    Kemtls,
    /// A client's stored server key, or a server's KEM key with no certificate.
    StoredKemKey,
    /// QKD keys.
    Qkd,
    /// A first ClientHello with no key share.
    SmallHello,
    /// TLS 1.2.
    Tls12,
}

impl Profile {
    pub(crate) fn groups(self) -> &'static [Group] {
        match self {
            Self::Cnsa2 => &[Group::MLKEM1024],
        }
    }

    pub(crate) fn suites(self) -> &'static [CipherSuite] {
        match self {
            Self::Cnsa2 => &[CipherSuite::AES_256_GCM],
        }
    }

    /// The algorithms of every key and signature in a chain.
    pub(crate) fn keys(self) -> &'static [KeyAlgorithm] {
        match self {
            Self::Cnsa2 => &[KeyAlgorithm::ML_DSA_87],
        }
    }

    pub(crate) fn allows(self, _: Feature) -> bool {
        match self {
            Self::Cnsa2 => false,
        }
    }

    /// What tickets are bound to. It changes when the profile tightens, so that earlier tickets stop counting.
    pub(crate) fn revision(self) -> &'static str {
        match self {
            Self::Cnsa2 => "cnsa2, revision 2",
        }
    }
}

impl fmt::Display for Feature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(match self {
            Self::EarlyData => "early data (0-RTT)",
            Self::Hqrt => "HQRT",
            Self::Kemtls => "KEMTLS",
            Self::StoredKemKey => "KEMTLS with a stored server key or a bare KEM key",
            Self::Qkd => "QKD",
            Self::SmallHello => "a small hello, which has no key share",
            Self::Tls12 => "TLS 1.2",
        })
    }
}
