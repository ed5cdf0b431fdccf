//! The counts that the whole report, each day, each client and each service has.

use serde::Serialize;

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Counts {
    /// Handshakes that succeeded, which is the sum of the next four.
    pub(super) connections: u64,
    pub(super) quantum_safe: u64,
    pub(super) key_exchange_only: u64,
    pub(super) classical: u64,
    pub(super) unknown: u64,
    pub(super) refused: u64,
    pub(super) failed: u64,
    /// Of `connections`, those that the client gave up just after the handshake.
    pub(super) abandoned: u64,
    /// Times that a client fell back to the old chain under `--rollout`.
    pub(super) fell_back: u64,
    pub(super) would_refuse: u64,
    /// Of `connections`, those under `--client-optional`.
    pub(super) client_optional: u64,
    /// Of those, the ones with no client certificate.
    pub(super) anonymous: u64,
}

impl Counts {
    pub(super) fn add(&mut self, other: &Self) {
        self.connections += other.connections;
        self.quantum_safe += other.quantum_safe;
        self.key_exchange_only += other.key_exchange_only;
        self.classical += other.classical;
        self.unknown += other.unknown;
        self.refused += other.refused;
        self.failed += other.failed;
        self.abandoned += other.abandoned;
        self.fell_back += other.fell_back;
        self.would_refuse += other.would_refuse;
        self.client_optional += other.client_optional;
        self.anonymous += other.anonymous;
    }

    pub(super) fn handshakes(&self) -> u64 {
        self.connections + self.refused + self.failed
    }

    pub(super) fn has_failures(&self) -> bool {
        self.refused + self.failed + self.abandoned + self.fell_back > 0
    }

    /// Whether clients got in, none failed, and none would be refused.
    pub(super) fn is_clear(&self) -> bool {
        self.connections > 0 && self.would_refuse == 0 && !self.has_failures()
    }

    pub(super) fn share(&self, part: u64) -> Option<f64> {
        (self.connections > 0).then(|| part as f64 / self.connections as f64)
    }

    /// The shares with a quantum-safe key exchange, and with authentication too.
    pub(super) fn shares(&self) -> [Option<f64>; 2] {
        [self.share(self.quantum_safe + self.key_exchange_only), self.share(self.quantum_safe)]
    }
}

/// Rounds down, so that one classical connection in a million never shows as 100%.
pub(super) fn percent(share: Option<f64>) -> String {
    share.map_or("-".into(), |share| format!("{:.1}%", (share * 1000.0 + 1e-9).floor() / 10.0))
}
