//! From EncryptedExtensions through both Finished messages. Each way to authenticate owns its states.

pub mod certificate;
mod finish;
pub mod kem;
mod keys;
pub mod pdk;
pub mod peer;
pub mod psk;
mod signature;

use std::time::SystemTime;

use kemward_crypto::{KeyAlgorithm, SignatureScheme};
use kemward_pki::{CertificateDer, VerifiedChain};

pub use finish::{ClientHandshake, ServerHandshake};
pub use keys::{FinishedChecked, Keys, SecretLog};

use self::peer::Basis;
use crate::limits::LINEAGE_AGE;
use crate::ticket::ServerIdentity;

/// How a server proves that it holds its key.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Method {
    Signature(SignatureScheme),
    Kem(KeyAlgorithm),
    /// By a KEM key that the client knew beforehand.
    StoredKem(KeyAlgorithm),
}

impl Method {
    /// Its entry in signature_algorithms.
    pub fn code(self) -> u16 {
        match self {
            Self::Signature(scheme) => scheme.code(),
            Self::Kem(kem) | Self::StoredKem(kem) => kem.authentication_code().unwrap_or_default(),
        }
    }

    pub fn from_code(code: u16, is_stored: bool) -> Option<Self> {
        let kem = KeyAlgorithm::from_authentication_code(code).map(if is_stored {
            Self::StoredKem
        } else {
            Self::Kem
        });
        kem.or(SignatureScheme::from_code(code).map(Self::Signature))
    }

    pub fn scheme(self) -> Option<SignatureScheme> {
        if let Self::Signature(scheme) = self { Some(scheme) } else { None }
    }

    pub fn kem(self) -> Option<KeyAlgorithm> {
        match self {
            Self::Signature(_) => None,
            Self::Kem(kem) | Self::StoredKem(kem) => Some(kem),
        }
    }
}

/// Who was authenticated, and how well. A full handshake finds it out, and tickets carry it on.
#[derive(Clone, Debug, PartialEq)]
pub struct Identities {
    pub peer_names: Vec<String>,
    pub peer_basis: Basis,
    pub method: Method,
    /// The scheme of the client's signature, if it made one.
    pub client_scheme: Option<SignatureScheme>,
    /// At a server, whom it authenticated as.
    pub server: ServerIdentity,
    pub server_is_quantum_safe: bool,
    /// `None` if the client showed no certificate.
    pub client_is_quantum_safe: Option<bool>,
    /// When the peers must authenticate anew.
    pub expires: SystemTime,
}

impl Identities {
    /// A server known by its key alone: to itself, or to a client that pinned the key.
    pub fn of_server(method: Method, is_quantum_safe: bool, now: SystemTime) -> Self {
        Self {
            peer_names: Vec::new(),
            peer_basis: Basis::Nothing,
            method,
            client_scheme: None,
            server: ServerIdentity::default(),
            server_is_quantum_safe: is_quantum_safe,
            client_is_quantum_safe: None,
            expires: now + LINEAGE_AGE,
        }
    }

    /// What a client knows of a server with this chain, and of its own certificate if it shows one.
    fn seen_by_client(chain: &VerifiedChain, method: Method, own: Option<bool>, now: SystemTime) -> Self {
        Self {
            client_is_quantum_safe: own,
            ..Self::of_server(method, chain.is_quantum_safe(), now).with_peer(chain)
        }
    }

    fn with_client(self, chain: &VerifiedChain) -> Self {
        Self { client_is_quantum_safe: Some(chain.is_quantum_safe()), ..self.with_peer(chain) }
    }

    fn with_peer(self, chain: &VerifiedChain) -> Self {
        Self {
            peer_names: chain.names().to_vec(),
            peer_basis: Basis::of_chain(chain),
            expires: self.expires.min(chain.expires()),
            ..self
        }
    }
}

/// Proof that the peer signed this handshake, or that the keys depend on a secret which only it can have.
/// With its Finished, that authenticates it. Only the modules below this one make it.
pub struct Authenticated {
    identities: Identities,
    peer_chain: Option<VerifiedChain>,
}

impl Authenticated {
    pub fn identities(&self) -> &Identities {
        &self.identities
    }

    pub fn peer_certificates(&self) -> &[CertificateDer<'static>] {
        self.peer_chain.as_ref().map_or(&[], VerifiedChain::certificates)
    }

    pub fn forget_peer_certificates(&mut self) {
        self.peer_chain = None;
    }

    /// A server's proof, once it has a client's chain.
    fn client(identities: Identities, chain: VerifiedChain) -> Self {
        Self { identities: identities.with_client(&chain), peer_chain: Some(chain) }
    }

    /// A server's proof when it asks for no certificate.
    fn anonymous_client(identities: Identities) -> Self {
        Self { identities, peer_chain: None }
    }
}
