use std::fmt;
use std::sync::Arc;

use kemward_crypto::{PublicKey, SignatureScheme};
use kemward_pki::Trust;

use super::{Builder, Common, ConfigError};
use crate::ticket::{MemorySessions, Scope, SessionStore};
use crate::{Feature, Preference, Require, ServerKey};

/// A client's settings, shared by its connections. Cloning is cheap.
#[derive(Clone)]
pub struct ClientConfig(Arc<Builder<ClientSide>>);

/// The client's part of a [`Builder`].
pub struct ClientSide {
    /// `None` if a pinned key is all that is trusted.
    pub(crate) trust: Option<Trust>,
    pub(crate) server_key: Option<ServerKey>,
    pub(crate) requires_server_key: bool,
    pub(crate) writes_before_confirmation: bool,
    pub(crate) has_late_credentials: bool,
    pub(crate) small_hello: bool,
    pub(crate) resume_with_kem: bool,
    pub(crate) sessions: Option<Arc<dyn SessionStore>>,
    pub(crate) scope: Scope,
}

impl ClientConfig {
    /// Starts a configuration that accepts servers whose chains lead to `trust`.
    pub fn builder(trust: Trust) -> Builder<ClientSide> {
        Self::start(Some(trust))
    }

    /// Starts a configuration that accepts only the server that holds the KEM key `key`, under KEMTLS.
    pub fn pinned(key: PublicKey) -> Builder<ClientSide> {
        Self::start(None).server_key(ServerKey::Pinned(key)).require_server_key(true)
    }

    fn start(trust: Option<Trust>) -> Builder<ClientSide> {
        let side = ClientSide {
            trust,
            server_key: None,
            requires_server_key: false,
            writes_before_confirmation: false,
            has_late_credentials: false,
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

    /// The use of KEMTLS, as the server key and the credentials have settled it.
    pub fn kemtls(&self) -> Preference {
        self.common().kemtls.preference
    }

    /// Fails if the profile forbids early data. Data given as early data then waits for the handshake.
    pub fn check_early_data(&self) -> Result<(), ConfigError> {
        self.common().check_feature(Feature::EarlyData)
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

    /// Gives a [`Request::Credentials`](crate::Request::Credentials) when a server asks for a certificate.
    ///
    /// A ticket is not tied to a credential that is given in this way.
    pub fn late_credentials(mut self, asks: bool) -> Self {
        self.side.has_late_credentials = asks;
        self
    }

    /// Sets where tickets are kept. The default is in memory; `None` turns resumption off.
    pub fn sessions(mut self, store: Option<Arc<dyn SessionStore>>) -> Self {
        self.side.sessions = store;
        self
    }

    /// Gives the server's KEM key, so that the first hello can encapsulate to it. This turns KEMTLS on.
    pub fn server_key(mut self, key: ServerKey) -> Self {
        self.side.server_key = Some(key);
        self
    }

    /// Fails when the server does not accept its [stored key](Builder::server_key), in place of a full handshake.
    pub fn require_server_key(mut self, is_required: bool) -> Self {
        self.side.requires_server_key = is_required;
        self
    }

    /// Under KEMTLS, allows writing a round trip before the server's Finished confirms it.
    ///
    /// Only the holder of the server's key can read that data, but that holder may not be there at all.
    pub fn write_before_confirmation(mut self, is_allowed: bool) -> Self {
        self.side.writes_before_confirmation = is_allowed;
        self
    }

    /// Checks the settings against each other.
    pub fn build(mut self) -> Result<ClientConfig, ConfigError> {
        let own_keys = self.common.credentials.iter().map(|presenter| presenter.credential.key().algorithm());
        let mut keys = own_keys.chain(self.side.trust.iter().flat_map(Trust::algorithms).copied());
        if keys.any(|key| key.schemes().any(SignatureScheme::is_private)) {
            self.common.add_private_schemes();
        }
        let features = [
            (Feature::StoredKemKey, self.side.server_key.is_some()),
            (Feature::SmallHello, self.side.small_hello),
        ];
        self.common.apply_profile(features, self.side.trust.as_mut())?;
        self.settle_kemtls()?;
        if self.common.qkd.is_some() && self.common.credentials.is_empty() {
            return Err(ConfigError::QkdWithoutClientCertificate);
        }
        let extensions = [self.common.hqrt.preference, self.common.kemtls.preference];
        self.common.validate(extensions != [Preference::Off; 2])?;
        let credentials = self.common.credentials.iter().map(|presenter| &presenter.credential);
        self.side.scope = Scope::new(self.common.profile, self.side.trust.as_ref(), credentials);
        match &self.side.server_key {
            Some(ServerKey::Pinned(key)) => {
                self.common.check_kem(key.algorithm())?;
                self.side.scope = self.side.scope.with(&key.to_spki());
            }
            Some(ServerKey::Chain(chain)) if self.side.requires_server_key => {
                self.side.scope = chain.iter().fold(self.side.scope, |scope, der| scope.with(der));
            }
            _ => {}
        }
        Ok(ClientConfig(Arc::new(self)))
    }

    fn settle_kemtls(&mut self) -> Result<(), ConfigError> {
        let Self { common, side } = self;
        let only_signs = !common.credentials.is_empty() && !common.credentials.iter().any(|own| own.is_kem());
        common.kemtls.preference = match (common.kemtls.preference, &side.server_key) {
            (_, None) if side.requires_server_key => {
                return Err(ConfigError::Invalid("a server key is required, but none is given".into()));
            }
            (_, Some(_)) if only_signs => return Err(ConfigError::NoKemCredential),
            (_, Some(_)) if side.requires_server_key => Preference::Require,
            (Preference::Off, Some(_)) => Preference::Prefer,
            // A server that chose KEMTLS could not take this client's certificate.
            (Preference::Prefer, None) if only_signs => Preference::Off,
            (preference, _) => preference,
        };
        common.check_credentials_fit(false)
    }
}

impl fmt::Debug for ClientConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ClientConfig").field("require", &self.common().policy.require).finish_non_exhaustive()
    }
}
