//! KEMTLS with a key that the client already has, so that it encapsulates in its first hello.

pub mod client;
mod offer;
pub mod server;

use kemward_crypto::{CipherSuite, Digest, PublicKey, Secret};
use kemward_pki::CertificateDer;

pub use offer::{Offer, OnTrial, prepare};

use super::SecretLog;
use crate::cache::{Fingerprint, fingerprint};
use crate::schedule::{EarlySecret, TrafficSecret};

/// The longest Certificate message that is sent early, and so the most that a server skips.
pub const EARLY_CERTIFICATE_LEN: usize = 64 * 1024;

/// What a client knows of a server's KEM key before it connects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ServerKey {
    /// A bare key, trusted as it is: no name, date or revocation applies to it.
    Pinned(PublicKey),
    /// A chain, leaf first, which is validated in full before each use.
    Chain(Vec<CertificateDer<'static>>),
}

pub(super) fn key_fingerprint(key: &PublicKey) -> Fingerprint {
    fingerprint(&key.to_spki())
}

/// The key of the client's early Certificate.
fn early_traffic(
    suite: CipherSuite,
    server_kem: &Secret,
    client_hello: &Digest,
    log: &SecretLog,
) -> TrafficSecret {
    let traffic = EarlySecret::new(suite.hash(), server_kem.expose()).handshake_traffic(suite, client_hello);
    log.write("CLIENT_EARLY_HANDSHAKE_TRAFFIC_SECRET", &traffic.secret);
    traffic
}
