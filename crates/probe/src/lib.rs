//! Finds out how quantum-safe a TLS server is, and what would fix it.
//!
//! ```no_run
//! use std::time::Duration;
//! use kemward_probe::{Options, probe};
//!
//! let assessment = probe("localhost", 8443, &Options::new(Duration::from_secs(5)));
//! println!("{assessment}");
//! ```

mod assessment;
mod findings;
mod handshake;
mod hello;
mod link;
mod survey;

use std::time::Duration;

pub use assessment::{Assessment, Verdict};
use kemward_tls::Trust;
pub use survey::probe;

/// How to probe.
#[derive(Clone)]
#[non_exhaustive]
pub struct Options {
    /// For each connection, from start to end.
    pub timeout: Duration,
    /// With roots, a chain counts as quantum-safe only if it leads to one. Without, it is judged as it is sent.
    pub trust: Option<Trust>,
    /// The name to ask for, in place of the host's.
    pub name: Option<String>,
    /// Whether to send an empty line as early data, on a ticket from a classical handshake.
    pub tests_early_data: bool,
}

impl Options {
    /// No roots, and no early data.
    pub fn new(timeout: Duration) -> Self {
        Self { timeout, trust: None, name: None, tests_early_data: false }
    }
}
