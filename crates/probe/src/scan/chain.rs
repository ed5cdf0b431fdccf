//! A server's certificate chain: what it says, and whether it counts.

use std::time::SystemTime;

use kemward_pki::inspect::{self, Fact};
use kemward_pki::{ChainError, VerifiedChain};
use kemward_tls::{KeyAlgorithm, ServerName, Trust};
use serde::Serialize;

use super::assessment::Verdict;
use super::handshake::Handshake;

/// The names, dates and algorithms are the leaf's.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Chain {
    pub subject: Option<String>,
    pub issuer: Option<String>,
    pub names: Vec<String>,
    pub key: Option<String>,
    pub key_bits: Option<usize>,
    pub signature_algorithm: Option<String>,
    pub not_before: Option<String>,
    pub expires: Option<String>,
    pub serial: Option<String>,
    pub sha256: Option<String>,
    pub certificates: usize,
    pub bytes: usize,
    /// It is trusted and proved, and its key and each signature on the path are post-quantum.
    pub quantum_safe: bool,
    pub trusted: bool,
    /// The server showed that it holds the leaf's key.
    pub proved: bool,
    pub problem: Option<String>,
    #[serde(skip)]
    pub details: Details,
}

/// What the probe's later questions and its findings need to know of a chain.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Details {
    pub certificates: Vec<Vec<u8>>,
    pub algorithm: Option<KeyAlgorithm>,
    pub error: Option<ChainError>,
    pub has_quantum_safe_path: bool,
    /// That of the handshake which brought the chain, if it was completed.
    pub verdict: Option<Verdict>,
    pub first_flight: usize,
}

impl Chain {
    pub(super) fn new(handshake: &Handshake, trust: &Trust, name: &ServerName<'_>) -> Self {
        let Handshake { chain, end, first_flight, .. } = handshake;
        let now = SystemTime::now();
        let leaf = chain.first().and_then(|leaf| inspect::certificate(leaf, now).ok());
        let fact = |name| leaf.as_ref()?.fact(name);
        let text = |name| fact(name).map(Fact::to_string);
        let sent = VerifiedChain::vouch_for(chain.clone()).ok();
        let key = sent.as_ref().map(VerifiedChain::public_key);
        let validated = trust.verify_server(chain.clone(), name, now);
        let has_quantum_safe_path = validated.as_ref().is_ok_and(VerifiedChain::is_quantum_safe);
        let verdict = end.as_ref().ok().map(|report| {
            // The engine was told to accept any chain, and the probe's own certificate is not the server's doing.
            let mut report = report.quantum_safe;
            report.server_authentication = Some(has_quantum_safe_path);
            report.client_authentication = None;
            Verdict::of(&report)
        });
        let key_bits = match fact("key_bits") {
            Some(&Fact::Number(modulus)) => Some(modulus),
            _ => key.map(|key| {
                let curve = key.algorithm().name().strip_prefix("P-").and_then(|bits| bits.parse().ok());
                curve.unwrap_or(8 * key.as_bytes().len())
            }),
        };
        let error = validated.err();
        Self {
            subject: text("subject"),
            issuer: text("issuer"),
            names: sent.as_ref().map(|sent| sent.names().to_vec()).unwrap_or_default(),
            key: text("key_algorithm"),
            key_bits,
            signature_algorithm: text("signature_algorithm"),
            not_before: text("not_before"),
            expires: text("not_after"),
            serial: text("serial"),
            sha256: text("sha256"),
            certificates: chain.len(),
            bytes: chain.iter().map(|certificate| certificate.len()).sum(),
            quantum_safe: has_quantum_safe_path && end.is_ok(),
            trusted: error.is_none(),
            proved: end.is_ok(),
            problem: error.as_ref().map(ToString::to_string),
            details: Details {
                certificates: chain.iter().map(|certificate| certificate.to_vec()).collect(),
                algorithm: key.map(|key| key.algorithm()),
                error,
                has_quantum_safe_path,
                verdict,
                first_flight: *first_flight,
            },
        }
    }

    pub fn has_post_quantum_key(&self) -> bool {
        self.details.algorithm.is_some_and(|key| key.is_quantum_safe())
    }
}
