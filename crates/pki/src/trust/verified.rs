//! The proof that a peer's chain was checked.

use std::fmt;
use std::time::SystemTime;

use kemward_crypto::{KeyAlgorithm, PublicKey};
use rustls_pki_types::CertificateDer;

use crate::x509::cert::Cert;
use crate::x509::chain::split_leaf;
use crate::{ChainError, PathSummary};

/// A peer's chain that passed validation, and what it says about the peer.
#[derive(Clone)]
pub struct VerifiedChain {
    certificates: Vec<CertificateDer<'static>>,
    facts: PeerIdentity,
}

/// What [`Trust::verify_any_use`](crate::Trust::verify_any_use) found out about a certificate.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Validated {
    /// The algorithm of its key.
    pub algorithm: KeyAlgorithm,
    /// Its DNS, IP and URI alternative names.
    pub names: Vec<String>,
    /// Whether its key and every signature up to the trust anchor are post-quantum.
    pub quantum_safe: bool,
    /// The earliest expiry among the path's certificates and CRLs.
    pub expires: SystemTime,
}

/// What a path establishes. It starts from the leaf, and each issuer can only weaken it.
#[derive(Clone)]
pub(crate) struct PeerIdentity {
    pub public_key: PublicKey,
    pub names: Vec<String>,
    pub quantum_safe: bool,
    pub expires: SystemTime,
    pub path: PathSummary,
}

impl PeerIdentity {
    pub fn of_leaf(leaf: &Cert<'_>) -> Result<Self, ChainError> {
        let public_key = leaf.public_key()?;
        let quantum_safe = public_key.algorithm().is_quantum_safe() && leaf.has_quantum_safe_signature();
        let (names, expires) = (leaf.names(), leaf.validity.not_after);
        Ok(Self { public_key, names, quantum_safe, expires, path: PathSummary::default() })
    }

    pub fn into_verified(self, certificates: Vec<CertificateDer<'static>>) -> VerifiedChain {
        VerifiedChain { certificates, facts: self }
    }
}

impl VerifiedChain {
    /// Accepts a chain that **the caller has validated** by other means, such as a Java trust manager.
    ///
    /// No signature, date or name is checked here, only that the leaf's key usage fits its key.
    ///
    /// The verdict and expiry are those of the chain as given. So give it **the whole path that the
    /// caller built**, from the leaf to the trust anchor, and not what the peer sent: a peer that left
    /// out a classically signed intermediate would be called quantum-safe.
    ///
    /// No [`Trust`](crate::Trust) is consulted, so neither CRLs nor a profile's limits on algorithms
    /// ([`Trust::only`](crate::Trust::only)) apply to the chain. Those are the caller's to enforce.
    pub fn vouch_for(chain: Vec<CertificateDer<'static>>) -> Result<Self, ChainError> {
        let (leaf, issuers) = split_leaf(&chain)?;
        let leaf = Cert::parse(leaf)?;
        let mut facts = PeerIdentity::of_leaf(&leaf)?;
        leaf.check_authenticates(facts.public_key.algorithm())?;
        for issuer in issuers {
            match Cert::parse(issuer) {
                Ok(issuer) => {
                    facts.quantum_safe &= issuer.has_quantum_safe_signature();
                    facts.expires = facts.expires.min(issuer.validity.not_after);
                }
                Err(_) => facts.quantum_safe = false,
            }
        }
        Ok(facts.into_verified(chain))
    }

    /// The leaf's key, which may be a KEM's.
    pub fn public_key(&self) -> &PublicKey {
        &self.facts.public_key
    }

    /// The leaf's DNS (in lower case), IP and URI alternative names. The common name is never among them.
    pub fn names(&self) -> &[String] {
        &self.facts.names
    }

    /// Whether the leaf's key and every signature up to the trust anchor are post-quantum.
    pub fn is_quantum_safe(&self) -> bool {
        self.facts.quantum_safe
    }

    /// The earliest expiry on the path, the trust anchor's and that of any CRL relied on included.
    pub fn expires(&self) -> SystemTime {
        self.facts.expires
    }

    /// The path that was validated, for [`Trust::still_trusts`](crate::Trust::still_trusts).
    pub fn path(&self) -> &PathSummary {
        &self.facts.path
    }

    /// The chain as the peer sent it, leaf first. It may hold certificates that are not on the path.
    pub fn certificates(&self) -> &[CertificateDer<'static>] {
        &self.certificates
    }
}

impl fmt::Debug for VerifiedChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("VerifiedChain")
            .field("names", &self.names())
            .field("algorithm", &self.public_key().algorithm().name())
            .field("quantum_safe", &self.is_quantum_safe())
            .finish_non_exhaustive()
    }
}
