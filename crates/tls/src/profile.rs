//! Named sets of algorithms.

use kemward_crypto::{CipherSuite, Group, KeyAlgorithm};

/// A set of algorithms outside which nothing is negotiated, presented or accepted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Profile {
    /// The algorithms of CNSA 2.0: ML-KEM-1024, ML-DSA-87, and AES-256 with SHA-384.
    Cnsa2,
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
            Self::Cnsa2 => &[KeyAlgorithm::ML_DSA_87, KeyAlgorithm::ML_KEM_1024],
        }
    }
}
