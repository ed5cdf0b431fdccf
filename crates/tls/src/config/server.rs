use std::sync::Arc;
use std::time::Duration;

use kemward_pki::{OcspResponse, Trust};

use super::{Builder, Config, ConfigError, HeldKey};
use crate::ticket::{ConfigDigest, EarlyDataStore, ProcessStore, RotatingKeys, TicketSealer};
use crate::{Feature, KeyAlgorithm, KeyHandle, Preference, Profile, Require, limits};

const TICKET_LIFETIME: Duration = Duration::from_secs(12 * 3600);
const MOST_EARLY_DATA: u32 = 1 << 20;

/// A server's settings, shared by its connections. Cloning is cheap.
pub type ServerConfig = Config<ServerSide>;

pub type Selector = Arc<dyn Fn(&PeerOffer) -> Option<ServerConfig> + Send + Sync>;

/// What a ClientHello or a CertificateRequest asks for. Nothing in a hello has been authenticated.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct PeerOffer {
    /// The server that a client asks for, in lower case.
    pub server_name: Option<String>,
    /// A client's application protocols, most preferred first.
    pub alpn: Vec<Vec<u8>>,
    /// The kinds of key with which this side could authenticate to the peer.
    pub keys: Vec<KeyAlgorithm>,
    /// The DER names of the roots that the peer trusts, if it says.
    pub authorities: Vec<Vec<u8>>,
    /// A client's first ticket, still sealed.
    pub ticket: Option<Vec<u8>>,
}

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
    pub(crate) rollout: Option<u8>,
    pub(crate) spares_browsers: bool,
    pub(crate) takes_tls12: bool,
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
            rollout: None,
            spares_browsers: false,
            takes_tls12: false,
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
        Self::selecting_or_tls12(false, select)
    }

    /// As [`Self::selecting`], with a value for [`Builder::tls12`]. A TLS 1.2 hello does not reach `select`.
    pub fn selecting_or_tls12(
        takes_tls12: bool,
        select: impl Fn(&PeerOffer) -> Option<ServerConfig> + Send + Sync + 'static,
    ) -> Self {
        let mut builder = Self::builder().tls12(takes_tls12);
        builder.side.selector = Some(Arc::new(select));
        Self(Arc::new(builder), None)
    }
}

impl Builder<ServerSide> {
    /// Requires a client certificate whose chain leads to `trust`.
    pub fn client_trust(mut self, trust: Trust) -> Self {
        self.side.client_trust = Some(trust);
        self
    }

    /// Also admits a client that shows no certificate. A certificate that is shown must still be good.
    pub fn admit_anonymous(mut self, admits: bool) -> Self {
        self.side.admits_anonymous = admits;
        self
    }

    /// Holds the first chain back, with any post-quantum one under its root, from all but `percent` of clients.
    ///
    /// [`ServerConfig::for_client`] says whether a client is in that share. A client that names the chain's root,
    /// or can verify no other, gets it anyway.
    pub fn rollout(mut self, percent: u8) -> Self {
        self.side.rollout = Some(percent);
        self
    }

    /// Holds the first chain back, as a [rollout](Self::rollout) does, from each client that sends `trust_anchors`.
    ///
    /// Chromium does. It offers ML-DSA, but its NSS store cannot hold an ML-DSA root.
    pub fn spare_browsers(mut self, spares: bool) -> Self {
        self.side.spares_browsers = spares;
        self
    }

    /// Ends a handshake with [`Error::Tls12Hello`](crate::Error::Tls12Hello), and no alert, if the client has only TLS 1.2.
    ///
    /// The caller can then run it with another library, under [this configuration's rules](crate::tls12).
    pub fn tls12(mut self, takes_tls12: bool) -> Self {
        self.side.takes_tls12 = takes_tls12;
        self
    }

    /// Adds a KEM key that has no certificate, for clients that pinned it. It may be an earlier certificate's.
    pub fn kem_key(mut self, key: impl Into<KeyHandle>) -> Self {
        self.side.held_keys.push(HeldKey::new(key.into(), None));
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
        if self.common.credentials.is_empty() && self.side.held_keys.is_empty() {
            return Err(ConfigError::NoCredential);
        }
        self.common.policy.allowed =
            self.side.allowed.iter().map(|name| name.parse()).collect::<Result<_, _>>()?;
        self.common.credentials.iter_mut().for_each(|certified| certified.staple(&self.side.ocsp_responses));
        self.common.add_private_schemes();
        let features = [
            (Feature::EarlyData, self.side.max_early_data > 0),
            (Feature::StoredKemKey, !self.side.held_keys.is_empty()),
            (Feature::Tls12, self.side.takes_tls12),
        ];
        self.common.apply_profile(features, self.side.client_trust.as_mut())?;
        self.common.check_credentials_fit(&self.side.held_keys)?;
        self.common.mark_new_chains();
        if self.side.rollout.is_some() {
            self.common.check_rollout()?;
        }
        let certified = self.common.credentials.iter().filter(|own| own.is_kem()).map(|own| &own.credential);
        self.side
            .held_keys
            .splice(..0, certified.map(|own| HeldKey::new(own.key().clone(), Some(own.is_quantum_safe()))));
        if self.common.kemtls == Preference::Off {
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
            return Err(ConfigError::TooManyTickets);
        }
        if !(Duration::from_secs(1)..=limits::AUTHENTICATION_LIFETIME).contains(&self.side.ticket_lifetime) {
            return Err(ConfigError::TicketLifetime);
        }
        if self.side.max_early_data > MOST_EARLY_DATA {
            return Err(ConfigError::TooMuchEarlyData);
        }
        // A ticket names the server's own identity apart from this, so that renewing a credential keeps the tickets.
        self.common.digest = ConfigDigest::new(
            self.common.profile.map(Profile::revision),
            self.side.client_trust.as_ref(),
            [],
        );
        if self.side.admits_anonymous {
            self.common.digest = self.common.digest.with(b"anonymous clients");
        }
        Ok(Config(Arc::new(self), None))
    }
}
