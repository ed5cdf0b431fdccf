//! An open connection's peer, and whether new settings still admit it.

use std::sync::Arc;

use kemward_pki::{ChainError, PathSummary, Trust, VerifiedChain};

use super::pdk::key_fingerprint;
use crate::cache::Fingerprint;
use crate::wire::Reader;
use crate::{ClientConfig, Protection, ServerConfig, ServerKey};

/// Why the peer was trusted.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Basis {
    /// The peer is an anonymous client, or a server known from a session of version 1.
    #[default]
    Nothing,
    /// Its chain led to a root. These are the bytes of the [`PathSummary`].
    Path(Arc<[u8]>),
    PinnedKey(Fingerprint),
}

impl Basis {
    pub fn of_chain(chain: &VerifiedChain) -> Self {
        Self::Path(chain.path().to_bytes().into())
    }
}

/// Who is at the other end of a connection, in a form that is small enough to keep while it is open.
///
/// When the settings change, pass it to [`ServerConfig::still_admits`] or [`ClientConfig::still_trusts`].
#[derive(Clone, Debug)]
pub struct Peer {
    names: Vec<String>,
    server_name: Option<String>,
    /// The entries of the ALPN extension, as they were sent.
    offered_protocols: Option<Arc<[u8]>>,
    basis: Basis,
}

/// Why a peer that was admitted no longer is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Lapse {
    /// Its chain is revoked, or no longer leads to a root.
    #[error("{0}")]
    Chain(ChainError),
    /// None of the client's names is allowed.
    #[error("its names are not among those allowed")]
    NotAllowed,
    /// The client showed no certificate, and one is required.
    #[error("it showed no certificate, and one is now required")]
    Anonymous,
    /// The key or the roots that the server was trusted by are not configured any more.
    #[error("the key or root that it was trusted by is no longer configured")]
    Unanchored,
}

impl Peer {
    pub(crate) fn new(report: &Protection, offered_protocols: Option<Arc<[u8]>>, basis: Basis) -> Self {
        let (names, server_name) = (report.peer_names.clone(), report.server_name.clone());
        Self { names, server_name, offered_protocols, basis }
    }

    /// The names in its certificate.
    pub fn names(&self) -> &[String] {
        &self.names
    }

    /// The server name (SNI) that the client asked for.
    pub fn server_name(&self) -> Option<&str> {
        self.server_name.as_deref()
    }

    /// Whether the peer is a client that offered this ALPN protocol, chosen or not.
    pub fn offered(&self, protocol: &[u8]) -> bool {
        let mut list = Reader::new("ALPN list", self.offered_protocols.as_deref().unwrap_or_default());
        std::iter::from_fn(|| list.vector::<1>().ok()).any(|name| name.bytes() == protocol)
    }
}

fn check_path(trust: &Trust, path: &[u8]) -> Result<(), Lapse> {
    trust.still_trusts(&PathSummary::from_bytes(path).ok_or(Lapse::Unanchored)?).map_err(Lapse::Chain)
}

impl ServerConfig {
    /// Whether this configuration asks clients for certificates.
    pub fn authenticates_clients(&self) -> bool {
        self.side().client_trust.is_some()
    }

    /// Judges an open connection's client by this configuration's roots, CRLs and allowed names.
    ///
    /// Algorithms, policy and dates are for handshakes, and do not count here.
    pub fn still_admits(&self, client: &Peer) -> Result<(), Lapse> {
        let Some(trust) = &self.side().client_trust else { return Ok(()) };
        match &client.basis {
            Basis::Path(path) => check_path(trust, path)?,
            _ if self.side().admits_anonymous => {}
            _ => return Err(Lapse::Anonymous),
        }
        self.common().policy.allows(&client.names).then_some(()).ok_or(Lapse::NotAllowed)
    }
}

impl ClientConfig {
    /// Judges an open connection's server by this configuration's roots, CRLs and pinned key.
    ///
    /// A connection that resumed a [`Session`](crate::ticket::Session) of version 1 fails, since that names no root.
    pub fn still_trusts(&self, server: &Peer) -> Result<(), Lapse> {
        match (&server.basis, &self.side().trust, &self.side().server_key) {
            (Basis::Path(path), Some(trust), _) => check_path(trust, path),
            (Basis::PinnedKey(pinned), _, Some(ServerKey::Pinned(key)))
                if *pinned == key_fingerprint(key) =>
            {
                Ok(())
            }
            _ => Err(Lapse::Unanchored),
        }
    }
}
