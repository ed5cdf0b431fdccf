//! Which server a ticket speaks for.
//!
//! A client that resumes sees no certificate. So among servers that share ticket keys, a ticket counts only at one
//! that could still authenticate as its issuer did.

use kemward_crypto::Hash;
use kemward_pki::{Credential, ServerName};

use crate::ServerConfig;
use crate::auth::Method;

/// A digest of what a client relied on when it authenticated the server. Only the server computes it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ServerIdentity(pub [u8; 8]);

impl ServerIdentity {
    /// A client that stored a key relied on that very key.
    pub fn of_stored_key(fingerprint: &[u8; 32]) -> Self {
        Self(std::array::from_fn(|at| fingerprint[at]))
    }

    fn of_parts<'a>(parts: impl Iterator<Item = &'a [u8]>) -> Self {
        let mut hasher = Hash::Sha256.start();
        for part in parts {
            hasher.update(&(part.len() as u64).to_be_bytes());
            hasher.update(part);
        }
        let digest = hasher.finish();
        Self(std::array::from_fn(|at| digest[at]))
    }

    /// Whether `config` has a credential or key with this identity, for a client that asks for `server_name`.
    pub fn is_held_by(self, config: &ServerConfig, method: Method, server_name: Option<&str>) -> bool {
        match method {
            Method::StoredKem(_) => config.side().held_keys.iter().any(|held| held.identity() == self),
            _ => config.common().credentials.iter().any(|own| own.identity(server_name) == self),
        }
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
