//! A gradual move to a new chain. A client that offers its algorithm has not said that it trusts its root.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kemward_pki::Credential;

use super::{Common, Config, ConfigError, ServerConfig};

/// One connection's place in a [rollout](crate::Builder::rollout), and what came of it.
#[derive(Debug)]
pub struct RolloutClient {
    rank: Option<u8>,
    is_on_trial: AtomicBool,
}

impl RolloutClient {
    /// A client that is in the share once the percentage exceeds `rank`. With `None` it is in no share.
    pub fn new(rank: Option<u8>) -> Self {
        Self { rank, is_on_trial: false.into() }
    }

    /// Whether it has been sent the new chain only because it is in the share, and could have had an old one.
    pub fn is_on_trial(&self) -> bool {
        self.is_on_trial.load(Ordering::Relaxed)
    }

    pub(crate) fn start_trial(&self) {
        self.is_on_trial.store(true, Ordering::Relaxed);
    }
}

impl ServerConfig {
    /// This configuration, for one connection of a [rollout](crate::Builder::rollout). It takes the same tickets.
    pub fn for_client(&self, client: Arc<RolloutClient>) -> Self {
        Config(self.0.clone(), Some(client))
    }

    /// The connection's client, if it is in the rollout's share.
    pub(crate) fn client_in_share(&self) -> Option<&Arc<RolloutClient>> {
        let is_in_share = |rank| self.side().rollout.is_some_and(|percent| rank < percent);
        self.1.as_ref().filter(|client| client.rank.is_some_and(is_in_share))
    }
}

impl Common {
    /// Marks the first chain as new, and with it each post-quantum one under the same root.
    pub(super) fn mark_new_chains(&mut self) {
        let Some(first) = self.credentials.first().map(|own| own.credential.clone()) else { return };
        for (place, own) in self.credentials.iter_mut().enumerate() {
            let shares_root = own.credential.issuers().last() == first.issuers().last();
            own.is_new = place == 0 || shares_root && has_post_quantum_key(&own.credential);
        }
    }

    pub(super) fn check_rollout(&self) -> Result<(), ConfigError> {
        let [first, others @ ..] = &self.credentials[..] else { return Err(ConfigError::NoOldChain) };
        // The share would otherwise be that of the old chain, and all other clients would get the new one.
        if !has_post_quantum_key(&first.credential)
            && others.iter().any(|own| !own.is_kem() && has_post_quantum_key(&own.credential))
        {
            return Err(ConfigError::NewChainNotFirst);
        }
        if others.iter().all(|own| own.is_new || own.is_kem()) {
            Err(ConfigError::NoOldChain)
        } else {
            Ok(())
        }
    }
}

fn has_post_quantum_key(credential: &Credential) -> bool {
    credential.key().algorithm().is_quantum_safe()
}
