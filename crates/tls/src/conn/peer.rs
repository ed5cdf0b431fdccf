//! An open connection's peer, and whether new settings still admit it.

use std::sync::Arc;

use kemward_pki::{ChainError, PathSummary, Trust};

use crate::identity::{PeerTrust, key_fingerprint};
use crate::wire::Reader;
use crate::{ClientConfig, Connection, Protection, ServerConfig, ServerKey};

/// Who is at the other end of a connection, in a form that is small enough to keep while it is open.
///
/// When the settings change, pass it to [`ServerConfig::still_admits`] or [`ClientConfig::still_trusts`].
#[derive(Clone, Debug)]
pub struct Peer {
    names: Vec<String>,
    server_name: Option<String>,
    /// The entries of the ALPN extension, as they were sent.
    offered_protocols: Option<Arc<[u8]>>,
    trusted_by: PeerTrust,
}

/// Why a peer that was admitted no longer is.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum RecheckError {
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

impl Connection {
    /// What later settings need to judge the peer by. It is known whenever the [report](Connection::protection) is.
    pub fn peer(&self) -> Option<Peer> {
        let (report, progress) = (self.protection()?, &self.channel.progress);
        Some(Peer::new(report, progress.offered_protocols.clone(), progress.peer_trust.clone()))
    }
}

impl Peer {
    pub(crate) fn new(
        report: &Protection,
        offered_protocols: Option<Arc<[u8]>>,
        trusted_by: PeerTrust,
    ) -> Self {
        let (names, server_name) = (report.peer_names.clone(), report.server_name.clone());
        Self { names, server_name, offered_protocols, trusted_by }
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

fn check_path(trust: &Trust, path: &[u8]) -> Result<(), RecheckError> {
    trust
        .still_trusts(&PathSummary::from_bytes(path).ok_or(RecheckError::Unanchored)?)
        .map_err(RecheckError::Chain)
}

impl ServerConfig {
    /// Whether this configuration asks clients for certificates.
    pub fn authenticates_clients(&self) -> bool {
        self.side().client_trust.is_some()
    }

    /// Judges an open connection's client by this configuration's roots, CRLs and allowed names.
    ///
    /// Algorithms, policy and dates are for handshakes, and do not count here.
    pub fn still_admits(&self, client: &Peer) -> Result<(), RecheckError> {
        let Some(trust) = &self.side().client_trust else { return Ok(()) };
        match &client.trusted_by {
            PeerTrust::Path(path) => check_path(trust, path)?,
            _ if self.side().admits_anonymous => {}
            _ => return Err(RecheckError::Anonymous),
        }
        self.common().policy.allows(&client.names).then_some(()).ok_or(RecheckError::NotAllowed)
    }
}

impl ClientConfig {
    /// Judges an open connection's server by this configuration's roots, CRLs and pinned key.
    ///
    /// A connection that resumed a [`Session`](crate::ticket::Session) of version 1 fails, since that names no root.
    pub fn still_trusts(&self, server: &Peer) -> Result<(), RecheckError> {
        match (&server.trusted_by, &self.side().trust, &self.side().server_key) {
            (PeerTrust::Path(path), Some(trust), _) => check_path(trust, path),
            (PeerTrust::PinnedKey(pinned), _, Some(ServerKey::Pinned(key)))
                if *pinned == key_fingerprint(key) =>
            {
                Ok(())
            }
            _ => Err(RecheckError::Unanchored),
        }
    }
}
