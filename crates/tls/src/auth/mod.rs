//! From EncryptedExtensions through both Finished messages. Each way to authenticate owns its states.

mod finish;
mod keys;
pub mod psk;
pub mod signature;

use std::time::SystemTime;

use kemward_crypto::SignatureScheme;
use kemward_pki::{CertificateDer, VerifiedChain};

pub use finish::{ClientHandshake, ServerHandshake};
pub use keys::{FinishedChecked, Keys, SecretLog};

/// Who was authenticated, and how well. A full handshake finds it out, and tickets carry it on.
#[derive(Clone, Debug, PartialEq)]
pub struct Identities {
    pub peer_names: Vec<String>,
    /// The scheme of the server's signature.
    pub scheme: SignatureScheme,
    pub server_is_quantum_safe: bool,
    /// `None` if the client showed no certificate.
    pub client_is_quantum_safe: Option<bool>,
    /// When the peers must authenticate anew.
    pub expires: SystemTime,
}

/// Proof that the peer passed this handshake's authentication. Only the modules below this one make it.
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
}
