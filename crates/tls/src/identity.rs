//! Who was authenticated in a handshake, and how.

use std::sync::Arc;
use std::time::SystemTime;

use kemward_crypto::{Hash, KeyAlgorithm, PublicKey, SignatureScheme};
use kemward_pki::{Credential, ServerName, VerifiedChain};

use crate::limits::AUTHENTICATION_LIFETIME;

pub type Fingerprint = [u8; 32];

pub fn fingerprint(bytes: &[u8]) -> Fingerprint {
    let digest = Hash::Sha256.digest(bytes);
    std::array::from_fn(|at| digest[at])
}

pub fn key_fingerprint(key: &PublicKey) -> Fingerprint {
    fingerprint(&key.to_spki())
}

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
    pub peer_trust: PeerTrust,
    pub method: Method,
    /// The scheme of the client's signature, if it made one.
    pub client_scheme: Option<SignatureScheme>,
    /// At a server, whom it authenticated as.
    pub server: ServerIdentity,
    /// `None` at a server whose key has no certificate.
    pub server_is_quantum_safe: Option<bool>,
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
            peer_trust: PeerTrust::Nothing,
            method,
            client_scheme: None,
            server: ServerIdentity::default(),
            server_is_quantum_safe: Some(is_quantum_safe),
            client_is_quantum_safe: None,
            expires: now + AUTHENTICATION_LIFETIME,
        }
    }

    /// What a client knows of a server with this chain, and of its own certificate if it shows one.
    pub fn seen_by_client(chain: &VerifiedChain, method: Method, own: Option<bool>, now: SystemTime) -> Self {
        Self {
            client_is_quantum_safe: own,
            ..Self::of_server(method, chain.is_quantum_safe(), now).with_peer(chain)
        }
    }

    pub fn with_client(self, chain: &VerifiedChain) -> Self {
        Self { client_is_quantum_safe: Some(chain.is_quantum_safe()), ..self.with_peer(chain) }
    }

    pub fn with_peer(self, chain: &VerifiedChain) -> Self {
        Self {
            peer_names: chain.names().to_vec(),
            peer_trust: PeerTrust::Path(chain.path().to_bytes().into()),
            expires: self.expires.min(chain.expires()),
            ..self
        }
    }
}

/// Why the peer was trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum PeerTrust {
    /// The peer is an anonymous client, or a server known from a session of version 1.
    #[default]
    Nothing,
    /// Its chain led to a root. These are the bytes of the [`kemward_pki::PathSummary`].
    Path(Arc<[u8]>),
    PinnedKey(Fingerprint),
}

/// A digest of what a client relied on when it authenticated the server. Only the server computes it.
///
/// A client that resumes sees no certificate. So among servers that share ticket keys, a ticket is accepted only by
/// one that could still authenticate as its issuer did.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServerIdentity(pub [u8; 8]);

impl ServerIdentity {
    fn of_parts<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Hash::Sha256.start();
        for part in parts {
            hasher.update(&(part.len() as u64).to_be_bytes());
            hasher.update(part);
        }
        let digest = hasher.finish();
        Self(std::array::from_fn(|at| digest[at]))
    }
}

/// A credential's identities. They leave out its key, dates and intermediates, so that a renewal keeps them.
#[derive(Clone, Copy)]
pub struct CredentialIdentities {
    /// For a client whose SNI the certificate holds. The ticket is bound to that name, so the others do not matter.
    for_held_name: ServerIdentity,
    /// For any other client, which may have checked any of the certificate's names.
    for_all_names: ServerIdentity,
}

impl CredentialIdentities {
    pub fn new(credential: &Credential) -> Self {
        let root = credential.issuers().last().map_or(&[][..], Vec::as_slice);
        let verdict = [credential.is_quantum_safe().into()];
        let common = [root, credential.key().algorithm().name().as_bytes(), &verdict];
        let mut names: Vec<_> = credential.names().iter().map(String::as_bytes).collect();
        names.sort_unstable();
        Self {
            for_held_name: ServerIdentity::of_parts(common.into_iter()),
            for_all_names: ServerIdentity::of_parts(common.into_iter().chain([&b"names"[..]]).chain(names)),
        }
    }

    pub fn select(self, credential: &Credential, server_name: Option<&str>) -> ServerIdentity {
        let name = server_name.and_then(|name| ServerName::try_from(name).ok());
        if name.is_some_and(|name| credential.is_valid_for(&name)) {
            self.for_held_name
        } else {
            self.for_all_names
        }
    }
}
