use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use kemward_pki::{OcspResponse, Trust};

use super::{Builder, Common, ConfigError};
use crate::auth::pdk::server::HeldKey;
use crate::hello::select::Selector;
use crate::ticket::{EarlyDataStore, ProcessStore, RotatingKeys, Scope, TicketSealer};
use crate::{Feature, KeyHandle, PeerOffer, Preference, Require, limits};

const TICKET_LIFETIME: Duration = Duration::from_secs(12 * 3600);
const MOST_EARLY_DATA: u32 = 1 << 20;

/// A server's settings, shared by its connections. Cloning is cheap.
#[derive(Clone)]
pub struct ServerConfig(Arc<Builder<ServerSide>>);

/// The server's part of a [`Builder`].
pub struct ServerSide {
    pub(crate) client_trust: Option<Trust>,
    pub(crate) admits_anonymous: bool,
    pub(crate) selector: Option<Selector>,
    pub(crate) held_keys: Vec<HeldKey>,
    pub(crate) tickets: u8,
    pub(crate) ticket_lifetime: Duration,
    pub(crate) max_early_data: u32,
    pub(crate) early_data_store: Arc<dyn EarlyDataStore>,
    pub(crate) scope: Scope,
    allowed: Vec<String>,
    ocsp_responses: Vec<OcspResponse>,
    shared_keys: Option<Arc<dyn TicketSealer>>,
    own_keys: RotatingKeys,
}

impl ServerSide {
    pub(crate) fn sealer(&self) -> &dyn TicketSealer {
        self.shared_keys.as_deref().unwrap_or(&self.own_keys)
    }
}

impl ServerConfig {
    /// Starts a configuration. It needs at least one [`Builder::credential`].
    pub fn builder() -> Builder<ServerSide> {
        let side = ServerSide {
            client_trust: None,
            admits_anonymous: false,
            selector: None,
            held_keys: Vec::new(),
            tickets: 2,
            ticket_lifetime: TICKET_LIFETIME,
            max_early_data: 0,
            early_data_store: Arc::new(ProcessStore::default()),
            scope: Scope::default(),
            allowed: Vec::new(),
            ocsp_responses: Vec::new(),
            shared_keys: None,
            own_keys: RotatingKeys::new(TICKET_LIFETIME),
        };
        Builder::new(side, Require::None, Preference::Prefer)
    }

    /// A configuration that has `select` choose another for each client, once its hello is whole.
    ///
    /// With `None` the client is turned away. Configurations that share [ticket keys](Builder::ticket_keys) take each
    /// other's tickets only where the ticket's first handshake would pass, with the same server name and identity.
    pub fn selecting(select: impl Fn(&PeerOffer) -> Option<ServerConfig> + Send + Sync + 'static) -> Self {
        let mut builder = Self::builder();
        builder.side.selector = Some(Arc::new(select));
        Self(Arc::new(builder))
    }

    /// What is weak about this configuration, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        self.0.common.warnings()
    }

    pub(crate) fn common(&self) -> &Common {
        &self.0.common
    }

    pub(crate) fn side(&self) -> &ServerSide {
        &self.0.side
    }
}

impl Builder<ServerSide> {
    /// Requires a client certificate whose chain leads to `trust`.
    pub fn client_trust(mut self, trust: Trust) -> Self {
        self.side.client_trust = Some(trust);
        self
    }

    /// Also admits a client that answers with no certificate. Under KEMTLS it is still refused.
    pub fn admit_anonymous(mut self, admits: bool) -> Self {
        self.side.admits_anonymous = admits;
        self
    }

    /// Adds a KEM key that has no certificate, for clients that pinned it. It may be an earlier certificate's.
    pub fn kem_key(mut self, key: impl Into<KeyHandle>) -> Self {
        self.side.held_keys.push(HeldKey::new(key.into(), true));
        self
    }

    /// Adds a [`NamePattern`](crate::NamePattern). If any is given, a client's certificate must hold a name that one matches.
    pub fn allow(mut self, name: impl AsRef<str>) -> Self {
        self.side.allowed.push(name.as_ref().into());
        self
    }

    /// Staples `response` to the credentials that it is about, for clients that ask, while it is in date.
    ///
    /// A response of status `unknown`, or one that [`OcspResponse::check_for`] refuses, is never stapled.
    pub fn ocsp_response(mut self, response: OcspResponse) -> Self {
        self.side.ocsp_responses.push(response);
        self
    }

    /// Sets how many tickets each connection gets, up to 8. The default is 2, and 0 turns resumption off.
    pub fn tickets(mut self, count: u8) -> Self {
        self.side.tickets = count;
        self
    }

    /// Sets how long a ticket lasts, from a second to 7 days. The default is 12 hours.
    pub fn ticket_lifetime(mut self, lifetime: Duration) -> Self {
        self.side.ticket_lifetime = lifetime;
        self.side.own_keys = RotatingKeys::new(lifetime);
        self
    }

    /// Seals tickets with `keys`, such as a fleet's [`TicketKeys`](crate::ticket::TicketKeys).
    ///
    /// By default this configuration has keys of its own, in memory, and rotates them.
    pub fn ticket_keys(mut self, keys: Arc<dyn TicketSealer>) -> Self {
        self.side.shared_keys = Some(keys);
        self
    }

    /// Accepts up to `max_bytes` of 0-RTT data with each ticket, 1 MiB at most. The default, 0, accepts none.
    pub fn early_data(mut self, max_bytes: u32) -> Self {
        self.side.max_early_data = max_bytes;
        self
    }

    /// Lets every server that shares `store` accept a ticket's early data, once between them.
    ///
    /// By default only the configuration that issued a ticket accepts its early data.
    pub fn early_data_store(mut self, store: Arc<dyn EarlyDataStore>) -> Self {
        self.side.early_data_store = store;
        self
    }

    /// Checks the settings against each other.
    pub fn build(mut self) -> Result<ServerConfig, ConfigError> {
        let invalid = |reason: &str| Err(ConfigError::Invalid(reason.into()));
        if self.common.credentials.is_empty() && self.side.held_keys.is_empty() {
            return Err(ConfigError::NoCredential);
        }
        self.common.policy.allowed =
            self.side.allowed.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
        self.common.credentials.iter_mut().for_each(|presenter| presenter.staple(&self.side.ocsp_responses));
        self.common.add_private_schemes();
        let features = [
            (Feature::EarlyData, self.side.max_early_data > 0),
            (Feature::StoredKemKey, !self.side.held_keys.is_empty()),
        ];
        self.common.apply_profile(features, self.side.client_trust.as_mut())?;
        self.common.check_credentials_fit(!self.side.held_keys.is_empty())?;
        self.side.held_keys.iter().try_for_each(|held| self.common.check_kem(held.key.algorithm()))?;
        let certified = self.common.credentials.iter().filter(|own| own.is_kem()).map(|own| &own.credential);
        self.side
            .held_keys
            .splice(..0, certified.map(|own| HeldKey::new(own.key().clone(), own.is_quantum_safe())));
        if self.common.kemtls.preference == Preference::Off {
            self.side.held_keys.clear();
        }
        self.common.validate(
            self.common.hqrt.preference == Preference::Require || !self.side.held_keys.is_empty(),
        )?;
        if !self.common.policy.allowed.is_empty() && self.side.client_trust.is_none() {
            return Err(ConfigError::AllowWithoutClientTrust);
        }
        if self.common.qkd.is_some() && self.side.client_trust.is_none() {
            return Err(ConfigError::QkdWithoutClientCertificate);
        }
        if self.side.tickets > limits::TICKETS {
            return invalid("a connection can get at most 8 tickets");
        }
        if !(Duration::from_secs(1)..=limits::LINEAGE_AGE).contains(&self.side.ticket_lifetime) {
            return invalid("a ticket's lifetime must be between a second and 7 days");
        }
        if self.side.max_early_data > MOST_EARLY_DATA {
            return invalid("a ticket can allow at most 1 MiB of early data");
        }
        // A ticket names the server's own identity apart from this, so that renewing a credential keeps the tickets.
        self.side.scope = Scope::new(self.common.profile, self.side.client_trust.as_ref(), []);
        if self.side.admits_anonymous {
            self.side.scope = self.side.scope.with(b"anonymous clients");
        }
        Ok(ServerConfig(Arc::new(self)))
    }
}

impl fmt::Debug for ServerConfig {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ServerConfig").field("require", &self.common().policy.require).finish_non_exhaustive()
    }
}
