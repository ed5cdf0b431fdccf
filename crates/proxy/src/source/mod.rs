//! From a configuration and its files to a [`Snapshot`] of each listener, at the start and whenever a file changes.
//!
//! ```text
//! flags, TOML -> Config -> Plan -> load the files -> Snapshot -> check -> swap, each listener by itself
//!                            \-> compare with the running routes, and hold back what may be a half-written file
//! ```

mod bypass;
mod cache;
mod client;
mod compare;
#[cfg(test)]
mod compare_tests;
mod crl_feed;
mod enrolled;
mod identity;
mod key_log;
mod keys;
mod loader;
mod local_ca;
mod reload;
mod server;
mod snapshot;
mod staple;
mod tls;
mod trust;
mod valkey;
mod watch;

use std::path::PathBuf;

pub(crate) use cache::Trigger;
pub(crate) use client::load_client;
pub use keys::{TICKET_KEYS_LABEL, read_ticket_keys};
use loader::Attempt;
pub(crate) use loader::Expiring;
pub use loader::Prompt;
pub(crate) use reload::{Loaded, Purpose, Reloaded};
pub(crate) use snapshot::Snapshot;

use crate::config::plan::{ListenerId, RoutePlan};
use crate::config::{Config, Result, Rules};

/// Where a process's configuration comes from. A [`Config`] converts into one.
#[must_use]
pub struct Source<S> {
    config: Config<S>,
    file: Option<PathBuf>,
    prompt: Option<Prompt>,
}

impl<S> Source<S> {
    /// Takes the listeners from a TOML file, which is watched. The settings of the `Config` win over the file's.
    pub fn over_file(self, path: impl Into<PathBuf>) -> Self {
        Self { file: Some(path.into()), ..self }
    }

    /// Asks `prompt` at the start for a passphrase that neither a file nor the environment gives.
    pub fn with_prompt(self, prompt: Prompt) -> Self {
        Self { prompt: Some(prompt), ..self }
    }
}

impl<S> From<Config<S>> for Source<S> {
    fn from(config: Config<S>) -> Self {
        Self { config, file: None, prompt: None }
    }
}

/// Makes a listener's TLS configuration from its routes' settings, which have passed [`Rules::check`].
pub(crate) trait Load: Rules {
    type Tls: Send;

    fn load(listener: ListenerId, routes: &[RoutePlan<Self>], attempt: &mut Attempt<'_>)
    -> Result<Self::Tls>;
}
