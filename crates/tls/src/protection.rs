//! The protection report: what really protects a connection.

use std::fmt::Display;

use kemward_crypto::{CipherSuite, Group, KeyAlgorithm, SignatureScheme};
use serde::{Deserialize, Serialize, Serializer};

use crate::Require;
use crate::auth::{Identities, Method};
use crate::hello::Negotiated;
use crate::qkd::extension::Agreement;

/// What protects a connection. It serializes to the fields of docs/reference/protection-report.md.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Protection {
    /// The DNS, IP and URI names in the peer's validated certificate.
    pub peer_names: Vec<String>,
    /// Whether a ticket was used.
    pub handshake: HandshakeKind,
    /// How the peers proved who they are: on resumption, in the first handshake.
    pub authentication: Authentication,
    /// The key exchange group.
    #[serde(serialize_with = "by_name")]
    pub group: Group,
    /// The cipher suite.
    #[serde(serialize_with = "by_name")]
    pub cipher_suite: CipherSuite,
    /// Whether the server sent a HelloRetryRequest.
    pub retry: bool,
    /// Whether the keys depend on an HQRT secret, of this connection or through its ticket.
    pub hqrt: bool,
    /// Whether a QKD key went into the keys.
    pub qkd: Qkd,
    /// What became of 0-RTT data.
    pub early_data: EarlyData,
    /// The name that the client asked for, in lower case.
    pub server_name: Option<String>,
    /// The application protocol.
    #[serde(serialize_with = "as_escaped_text")]
    pub alpn: Option<Vec<u8>>,
    /// The scheme of the server's handshake signature: on resumption, in the first handshake.
    #[serde(serialize_with = "by_optional_name")]
    pub signature_scheme: Option<SignatureScheme>,
    /// The algorithm of the server's KEM key, if that authenticated it: on resumption, in the first handshake.
    #[serde(serialize_with = "by_optional_name")]
    pub authentication_kem: Option<KeyAlgorithm>,
    /// Whether the server named a chain that the client already had, in place of sending it.
    pub cached_certificate: bool,
    /// The verdicts.
    pub quantum_safe: QuantumSafe,
}

/// Which properties hold against an attacker with a quantum computer. `None` means "did not happen".
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct QuantumSafe {
    /// The traffic keys depend on a post-quantum KEM secret, or on a ticket that did.
    pub confidentiality: bool,
    /// They depend on an ephemeral post-quantum KEM secret of this connection.
    pub forward_secrecy: bool,
    /// The server's key and every signature in its chain are post-quantum.
    pub server_authentication: Option<bool>,
    /// The client's key and every signature in its chain are post-quantum.
    pub client_authentication: Option<bool>,
    /// The ticket that protected the 0-RTT data had quantum-safe confidentiality.
    pub early_data: Option<bool>,
}

impl QuantumSafe {
    /// The strictest [`Require`] level that these meet, as `quantum-safe`, `key-exchange-only` or `classical`.
    pub fn summary(&self) -> &'static str {
        match (Require::KeyExchange.shortfall(self), Require::All.shortfall(self)) {
            (Some(_), _) => "classical",
            (None, Some(_)) => "key-exchange-only",
            (None, None) => "quantum-safe",
        }
    }
}

/// Whether a handshake used a ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum HandshakeKind {
    /// It did not.
    Full,
    /// It did.
    Resumed,
}

/// How a peer proved that it holds its certificate's key.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Authentication {
    /// By signing the handshake.
    Signature,
    /// By decapsulating a secret (KEMTLS).
    Kem,
    /// The same, with a server key that the client already had.
    KemPdk,
}

/// The part that quantum key distribution has in a connection's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Qkd {
    /// None, and none was asked for.
    Off,
    /// The traffic keys depend on the key that was last due, which came live from the key manager.
    Keyed,
    /// As `Keyed`, and data is also under a one-time pad.
    Otp,
    /// The key that was last due came from the reserve. If both ends were restored from a backup, it may have been
    /// used before. The traffic keys are this connection's own all the same, and any pad is live.
    Reserve,
    /// The key that was last due could not be had, so the connection goes on under the keys that it has.
    Fallback,
}

impl Qkd {
    /// The value of the report's `qkd` field.
    pub fn name(self) -> &'static str {
        match self {
            Self::Off => "off",
            Self::Keyed => "keyed",
            Self::Otp => "otp",
            Self::Reserve => "reserve",
            Self::Fallback => "fallback",
        }
    }
}

/// What became of 0-RTT data.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum EarlyData {
    /// The client offered none.
    None,
    /// The server took it.
    Accepted,
    /// The server skipped it.
    Rejected,
}

impl Protection {
    /// The report on what is known so far. Until `identities` are, no authentication has happened.
    pub(crate) fn new(negotiated: &Negotiated, identities: Option<&Identities>) -> Self {
        let ticket = negotiated.ticket;
        let forward_secrecy = negotiated.group.is_quantum_safe() || negotiated.hqrt;
        let method = identities.map(|known| known.method);
        // On resumption the method is that of the first handshake, and the ticket speaks for it.
        let has_static_secret =
            ticket.is_none() && method.and_then(Method::kem).is_some_and(KeyAlgorithm::is_quantum_safe);
        let safe_ticket = ticket.is_some_and(|ticket| ticket.confidentiality);
        Self {
            peer_names: identities.map(|known| known.peer_names.clone()).unwrap_or_default(),
            handshake: if ticket.is_some() { HandshakeKind::Resumed } else { HandshakeKind::Full },
            authentication: match method {
                None | Some(Method::Signature(_)) => Authentication::Signature,
                Some(Method::Kem(_)) => Authentication::Kem,
                Some(Method::StoredKem(_)) => Authentication::KemPdk,
            },
            group: negotiated.group,
            cipher_suite: negotiated.suite,
            retry: negotiated.retry,
            hqrt: negotiated.hqrt || ticket.is_some_and(|ticket| ticket.hqrt),
            qkd: if negotiated.qkd == Agreement::Off { Qkd::Off } else { Qkd::Fallback },
            early_data: negotiated.early_data,
            server_name: negotiated.server_name.clone(),
            alpn: negotiated.alpn.clone(),
            signature_scheme: if let Some(Method::Signature(scheme)) = method { Some(scheme) } else { None },
            authentication_kem: method.and_then(Method::kem),
            cached_certificate: negotiated.cached_certificate,
            quantum_safe: QuantumSafe {
                confidentiality: forward_secrecy || safe_ticket || has_static_secret,
                forward_secrecy,
                server_authentication: identities.map(|known| known.server_is_quantum_safe),
                client_authentication: identities.and_then(|known| known.client_is_quantum_safe),
                early_data: match negotiated.early_data {
                    EarlyData::Accepted => Some(safe_ticket),
                    // Rejecting data does not take it back off the wire.
                    _ => negotiated.sent_classical_early_data.then_some(false),
                },
            },
        }
    }
}

fn by_name<S: Serializer>(value: &impl Display, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(value)
}

fn by_optional_name<S: Serializer>(value: &Option<impl Display>, serializer: S) -> Result<S::Ok, S::Error> {
    match value {
        Some(value) => serializer.collect_str(value),
        None => serializer.serialize_none(),
    }
}

fn as_escaped_text<S: Serializer>(bytes: &Option<Vec<u8>>, serializer: S) -> Result<S::Ok, S::Error> {
    by_optional_name(&bytes.as_ref().map(|bytes| bytes.escape_ascii()), serializer)
}
