//! Clients that leave just after their handshake, having sent no data.
//!
//! Some check the certificate only after their Finished, and send no alert if they reject it. curl then closes the
//! connection, with or without `close_notify` depending on its version.

use std::time::{Duration, Instant};

use kemward_net::Protection;
use kemward_tls::HandshakeKind;

use crate::upstream::socket::Traffic;

/// A browser keeps a connection that it opened in advance for longer than this.
pub(super) const JUST_AFTER: Duration = Duration::from_secs(5);

/// When a client was shown the server's chain, if it was.
#[derive(Clone, Copy)]
pub(super) struct ChainShown(Option<Instant>);

impl ChainShown {
    pub(super) fn now(protection: &Protection, is_probe: bool) -> Self {
        Self((protection.handshake == HandshakeKind::Full && !is_probe).then(Instant::now))
    }

    pub(super) fn is_recent(self) -> bool {
        self.0.is_some_and(|shown| shown.elapsed() <= JUST_AFTER)
    }

    /// Whether the client of a relay that has just ended left in that way.
    pub(super) fn then_left(self, client: Traffic, backend: Traffic, is_clean: bool) -> bool {
        // A client that only downloads also sends nothing, but it stays to the end or takes all the data.
        let downloaded = client.half_closed || (is_clean && backend.received);
        !backend.sent && !downloaded && self.is_recent()
    }
}
