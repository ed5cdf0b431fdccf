//! What the hellos settled, and the protection report that follows from it.

use kemward_crypto::{CipherSuite, Group, KeyAlgorithm};

use crate::identity::{Identities, Method};
use crate::ticket::Strength;
use crate::{Authentication, EarlyData, HandshakeKind, Protection, Qkd, QuantumSafe, Verdict, Version};

/// What the hellos settled. Authentication reads it and never changes it.
pub struct Negotiated {
    pub suite: CipherSuite,
    pub group: Group,
    pub retry: bool,
    pub server_name: Option<String>,
    pub alpn: Option<Vec<u8>>,
    /// The strength of the ticket whose key went into the early secret.
    pub ticket: Option<Strength>,
    /// Whether the server names its chain in place of sending it.
    pub cached_certificate: bool,
    pub experimental: Agreed,
    pub early_data: EarlyData,
    /// The confidentiality of the ticket that 0-RTT data was sent under, if there was any and this side can tell.
    pub early_ticket: Option<bool>,
}

/// What the hellos settled about the experimental extensions.
#[derive(Clone, Copy, Default)]
pub struct Agreed {
    /// Whether an HQRT secret of this connection went into the handshake secret.
    pub hqrt: bool,
    pub qkd: Agreement,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Agreement {
    #[default]
    Off,
    /// This side offered the extension or was offered it, and the two sides have no mode in common.
    NoCommonMode,
    On(u8),
}

impl Agreed {
    /// Whether an extension runs after Finished, so that no data may be sent before.
    pub fn defers_data(self) -> bool {
        matches!(self.qkd, Agreement::On(_))
    }
}

impl Protection {
    /// The report on what is known so far. Until `identities` are, no authentication has happened.
    pub(crate) fn new(negotiated: &Negotiated, identities: Option<&Identities>) -> Self {
        let ticket = negotiated.ticket;
        let forward_secrecy = negotiated.group.is_quantum_safe() || negotiated.experimental.hqrt;
        let method = identities.map(|known| known.method);
        // On resumption the method is that of the first handshake, and the ticket speaks for it.
        let has_static_secret =
            ticket.is_none() && method.and_then(Method::kem).is_some_and(KeyAlgorithm::is_quantum_safe);
        let safe_ticket = ticket.is_some_and(|ticket| ticket.confidentiality);
        let quantum_safe = QuantumSafe {
            confidentiality: forward_secrecy || safe_ticket || has_static_secret,
            forward_secrecy,
            server_authentication: identities.and_then(|known| known.server_is_quantum_safe),
            client_authentication: identities.and_then(|known| known.client_is_quantum_safe),
            early_data: match negotiated.early_data {
                EarlyData::Accepted => Some(safe_ticket),
                // Rejecting data does not take it back off the wire.
                _ => negotiated.early_ticket.filter(|is_safe| !is_safe),
            },
        };
        let unknown_ticket =
            negotiated.early_data == EarlyData::Rejected && negotiated.early_ticket.is_none();
        Self {
            verdict: Verdict::of(&quantum_safe, unknown_ticket),
            version: Version::Tls13,
            unknown_ticket,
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
            hqrt: negotiated.experimental.hqrt || ticket.is_some_and(|ticket| ticket.hqrt),
            qkd: if negotiated.experimental.qkd == Agreement::Off { Qkd::Off } else { Qkd::Fallback },
            early_data: negotiated.early_data,
            server_name: negotiated.server_name.clone(),
            alpn: negotiated.alpn.clone(),
            signature_scheme: method.and_then(Method::scheme),
            authentication_kem: method.and_then(Method::kem),
            cached_certificate: negotiated.cached_certificate,
            quantum_safe,
        }
    }
}
