use std::fmt;
use std::sync::Arc;

use kemward_crypto::{KeyAlgorithm, SignatureScheme};
use kemward_pki::Trust;

use super::{Builder, Common, ConfigError};
use crate::ticket::{MemorySessions, Scope, SessionStore};
use crate::{Preference, Require};

/// A client's settings, shared by its connections. Cloning is cheap.
#[derive(Clone)]
pub struct ClientConfig(Arc<Builder<ClientSide>>);

/// The client's part of a [`Builder`].
pub struct ClientSide {
    pub(crate) trust: Trust,
    pub(crate) small_hello: bool,
    pub(crate) resume_with_kem: bool,
    pub(crate) sessions: Option<Arc<dyn SessionStore>>,
    pub(crate) scope: Scope,
}

impl ClientConfig {
    /// Starts a configuration that accepts servers whose chains lead to `trust`.
    pub fn builder(trust: Trust) -> Builder<ClientSide> {
        let side = ClientSide {
            trust,
            small_hello: false,
            resume_with_kem: false,
            sessions: Some(Arc::new(MemorySessions::default())),
            scope: Scope::default(),
        };
        Builder::new(side, Require::KeyExchange, Preference::Off)
    }

    /// What is weak about this configuration, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        self.0.common.warnings()
    }

    pub(crate) fn common(&self) -> &Common {
        &self.0.common
    }

    pub(crate) fn side(&self) -> &ClientSide {
        &self.0.side
    }
}

impl Builder<ClientSide> {
    /// Leaves post-quantum shares out of the first hello, for paths that drop large ones.
    ///
    /// The server asks for the share that it wants, which costs a round trip.
    pub fn small_hello(mut self, small: bool) -> Self {
        self.side.small_hello = small;
        self
    }

    /// Sends a hybrid share with an HQRT ticket, which gives the resumption post-quantum forward secrecy.
    pub fn resume_with_kem(mut self, with_kem: bool) -> Self {
        self.side.resume_with_kem = with_kem;
        self
    }

    /// Sets where tickets are kept. The default is in memory; `None` turns resumption off.
    pub fn sessions(mut self, store: Option<Arc<dyn SessionStore>>) -> Self {
        self.side.sessions = store;
        self
    }

    /// Checks the settings against each other.
    pub fn build(mut self) -> Result<ClientConfig, ConfigError> {
        let own_keys = self.common.credentials.iter().map(|presenter| presenter.credential.key().algorithm());
        let is_private = |key: KeyAlgorithm| key.schemes().any(SignatureScheme::is_private);
        if own_keys.chain(self.side.trust.algorithms().iter().copied()).any(is_private) {
            self.common.add_private_schemes();
        }
        self.common.apply_profile(Some(&mut self.side.trust))?;
        self.common.validate(self.common.hqrt.preference != Preference::Off)?;
        let credentials = self.common.credentials.iter().map(|presenter| &presenter.credential);
        self.side.scope = Scope::new(self.common.profile, Some(&self.side.trust), credentials);
        Ok(ClientConfig(Arc::new(self)))
    }
}

impl fmt::Debug for ClientConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientConfig").field("require", &self.common().policy.require).finish_non_exhaustive()
    }
}
