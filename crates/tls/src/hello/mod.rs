//! The hellos, HelloRetryRequest and EncryptedExtensions. They end in one [`Negotiated`].

mod choose;
pub mod client;
mod offer;
pub mod reply;
pub mod select;
pub mod server;

use kemward_crypto::{CipherSuite, Group};

use crate::EarlyData;
use crate::qkd::extension::Agreement;
use crate::ticket::Strength;

/// What the hellos settled. Authentication reads it and never changes it.
pub struct Negotiated {
    pub suite: CipherSuite,
    pub group: Group,
    pub retry: bool,
    pub server_name: Option<String>,
    pub alpn: Option<Vec<u8>>,
    /// Whether an HQRT secret of this connection went into the handshake secret.
    pub hqrt: bool,
    /// The strength of the ticket whose key went into the early secret.
    pub ticket: Option<Strength>,
    /// Whether the server names its chain in place of sending it.
    pub cached_certificate: bool,
    pub qkd: Agreement,
    pub early_data: EarlyData,
    /// Only a client knows this of data that the server rejected.
    pub sent_classical_early_data: bool,
}
