//! Configuration: what both roles share, and the builder.

mod client;
mod server;

use std::sync::Arc;

use kemward_crypto::{CipherSuite, Group, KeyAlgorithm, SignatureScheme};
use kemward_pki::{Credential, Trust};

pub use client::{ClientConfig, ClientSide};
pub use server::{ServerConfig, ServerSide};

use crate::auth::certificate::Presenter;
use crate::auth::kem;
use crate::policy::Policy;
use crate::{Feature, Preference, Profile, Require, hqrt, qkd};

/// With the other limits, this keeps a ClientHello within its length fields.
const ALPN_LIST_LEN: usize = 4096;

/// Why a configuration cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// A server was given no credential.
    #[error("a server needs a certificate and its key")]
    NoCredential,
    /// The policy requires a quantum-safe key exchange, and no group gives one.
    #[error("the policy requires a quantum-safe key exchange, but no post-quantum group is enabled")]
    NoQuantumSafeGroup,
    /// The policy requires quantum-safe authentication, and no credential gives it.
    #[error(
        "the policy requires quantum-safe authentication, but every chain has a classical key or signature"
    )]
    NoQuantumSafeCredential,
    /// KEMTLS is required, and every credential is for signing.
    #[error(
        "KEMTLS needs a certificate with a KEM key, such as ML-KEM-768, and every one given is for signing"
    )]
    NoKemCredential,
    /// KEMTLS is off, and every credential holds a KEM key.
    #[error("every certificate given holds a KEM key, which cannot sign, and KEMTLS is off")]
    NoSigningCredential,
    /// QKD is on, and the client has no certificate or the server asks for none.
    #[error("QKD needs client certificates, since they say whose keys to spend")]
    QkdWithoutClientCertificate,
    /// The profile leaves nothing of the named kind.
    #[error("the profile {0} allows none of the configured {1}")]
    OutsideProfile(Profile, &'static str),
    /// A feature was turned on that the profile forbids.
    #[error("the profile {0} forbids {1}; leave out that setting, or the profile")]
    ForbiddenByProfile(Profile, Feature),
    /// Names are allowed, but clients are not asked for certificates.
    #[error("a list of allowed clients needs roots to check their certificates against")]
    AllowWithoutClientTrust,
    /// A setting is out of range.
    #[error("{0}")]
    Invalid(String),
}

/// Receives each connection's secrets, for tools such as Wireshark (RFC 9850).
///
/// Whoever reads them can decrypt those connections.
pub trait KeyLog: Send + Sync {
    /// Records one secret.
    fn log(&self, label: &str, client_random: &[u8], secret: &[u8]);
}

/// Builds a [`ClientConfig`] or a [`ServerConfig`].
#[must_use]
pub struct Builder<Side> {
    common: Common,
    side: Side,
}

pub(crate) struct Common {
    pub credentials: Vec<Presenter>,
    pub groups: Vec<Group>,
    pub suites: Vec<CipherSuite>,
    pub schemes: Vec<SignatureScheme>,
    has_chosen_schemes: bool,
    /// The schemes that this side may sign with, if not all.
    pub own_schemes: Option<Vec<SignatureScheme>>,
    has_chosen_hqrt: bool,
    has_chosen_kemtls: bool,
    pub profile: Option<Profile>,
    pub alpn: Vec<Vec<u8>>,
    pub policy: Policy,
    pub hqrt: hqrt::Settings,
    pub kemtls: kem::Settings,
    pub qkd: Option<(Preference, qkd::Settings)>,
    pub key_log: Option<Arc<dyn KeyLog>>,
}

impl<Side> Builder<Side> {
    fn new(side: Side, require: Require, extensions: Preference) -> Self {
        let common = Common {
            credentials: Vec::new(),
            groups: Group::defaults().to_vec(),
            suites: CipherSuite::all().to_vec(),
            schemes: SignatureScheme::defaults().to_vec(),
            has_chosen_schemes: false,
            own_schemes: None,
            has_chosen_hqrt: false,
            has_chosen_kemtls: false,
            profile: None,
            alpn: Vec::new(),
            policy: Policy { require, allowed: Vec::new() },
            hqrt: hqrt::Settings::new(extensions),
            kemtls: kem::Settings::new(extensions),
            qkd: None,
            key_log: None,
        };
        Self { common, side }
    }

    /// Adds a certificate chain and its key. Of those that suit the peer equally, the first is presented.
    pub fn credential(mut self, credential: Credential) -> Self {
        self.common.credentials.push(Presenter::new(credential));
        self
    }

    /// Sets the key exchange groups, most preferred first. The default is [`Group::defaults`].
    ///
    /// A server takes any post-quantum group before a classical one.
    pub fn groups(mut self, groups: impl IntoIterator<Item = Group>) -> Self {
        self.common.groups = distinct(groups);
        self
    }

    /// Sets the cipher suites, most preferred first. The default is [`CipherSuite::all`].
    pub fn cipher_suites(mut self, suites: impl IntoIterator<Item = CipherSuite>) -> Self {
        self.common.suites = distinct(suites);
        self
    }

    /// Sets the schemes that the peer may sign the handshake with, most preferred first.
    ///
    /// The default is [`SignatureScheme::defaults`]. A server adds those with private code points, such as the
    /// composites. A client adds them only if one of its roots or credentials has such a key.
    pub fn signature_schemes(mut self, schemes: impl IntoIterator<Item = SignatureScheme>) -> Self {
        (self.common.schemes, self.common.has_chosen_schemes) = (distinct(schemes), true);
        self
    }

    /// Limits the schemes that this side signs the handshake with. The default is any that the peer lists.
    pub fn own_signature_schemes(mut self, schemes: impl IntoIterator<Item = SignatureScheme>) -> Self {
        self.common.own_schemes = Some(distinct(schemes));
        self
    }

    /// Sets the application protocols, most preferred first.
    pub fn alpn(mut self, protocols: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        self.common.alpn = distinct(protocols.into_iter().map(Into::into));
        self
    }

    /// Sets the policy. The default is [`Require::KeyExchange`] for a client and [`Require::None`] for a server.
    pub fn require(mut self, require: Require) -> Self {
        self.common.policy.require = require;
        self
    }

    /// Narrows every list of algorithms to `profile`, and with it both sides' whole chains and their tickets.
    ///
    /// A [`Feature`] that it forbids is off by default, and turning it on is an error.
    pub fn profile(mut self, profile: Profile) -> Self {
        self.common.profile = Some(profile);
        self
    }

    /// Sets the use of HQRT. The default is off for a client; a server answers when it is offered.
    pub fn hqrt(mut self, preference: Preference) -> Self {
        (self.common.hqrt.preference, self.common.has_chosen_hqrt) = (preference, true);
        self
    }

    /// Sets HQRT's KEMs, most preferred first. The default is MLKEM768, then MLKEM1024, and there are no others.
    pub fn hqrt_kems(mut self, kems: impl IntoIterator<Item = Group>) -> Self {
        self.common.hqrt.kems = distinct(kems);
        self
    }

    /// Sets the use of KEMTLS. The default is off for a client; a server with a KEM credential answers when it is offered.
    pub fn kemtls(mut self, preference: Preference) -> Self {
        (self.common.kemtls.preference, self.common.has_chosen_kemtls) = (preference, true);
        self
    }

    /// Mixes QKD keys into each connection's keys. Clients must show certificates, and there is no 0-RTT data.
    pub fn qkd(mut self, preference: Preference, settings: qkd::Settings) -> Self {
        self.common.qkd = (preference != Preference::Off).then_some((preference, settings));
        self
    }

    /// Hands every connection's secrets to `log`.
    pub fn key_log(mut self, log: Arc<dyn KeyLog>) -> Self {
        self.common.key_log = Some(log);
        self
    }
}

impl Common {
    fn add_private_schemes(&mut self) {
        if !self.has_chosen_schemes {
            self.schemes.extend(SignatureScheme::all().iter().filter(|scheme| scheme.is_private()));
        }
    }

    /// Fails if the profile forbids `feature`.
    pub fn check_feature(&self, feature: Feature) -> Result<(), ConfigError> {
        match self.profile {
            Some(profile) if !profile.allows(feature) => {
                Err(ConfigError::ForbiddenByProfile(profile, feature))
            }
            _ => Ok(()),
        }
    }

    pub fn may_sign_with(&self, scheme: SignatureScheme) -> bool {
        self.own_schemes.as_ref().is_none_or(|own| own.contains(&scheme))
    }

    /// Whether the profile lets this side present `credential`.
    pub fn may_present(&self, credential: &Credential) -> bool {
        self.profile.is_none_or(|profile| credential.uses_only(profile.keys()))
    }

    /// Drops what the profile forbids. It adds nothing, so a list that falls empty is an error.
    ///
    /// `role_features` says which of the role's own features were turned on.
    fn apply_profile(
        &mut self,
        role_features: [(Feature, bool); 2],
        trust: Option<&mut Trust>,
    ) -> Result<(), ConfigError> {
        let Some(profile) = self.profile else { return Ok(()) };
        let features = [
            (Feature::Hqrt, self.has_chosen_hqrt && self.hqrt.preference != Preference::Off),
            (Feature::Kemtls, self.has_chosen_kemtls && self.kemtls.preference != Preference::Off),
            (Feature::Qkd, self.qkd.is_some()),
        ];
        let turned_on = features.into_iter().chain(role_features).filter(|(_, is_on)| *is_on);
        turned_on.map(|(feature, _)| feature).try_for_each(|feature| self.check_feature(feature))?;
        if !profile.allows(Feature::Hqrt) {
            self.hqrt.preference = Preference::Off;
        }
        if !profile.allows(Feature::Kemtls) {
            self.kemtls.preference = Preference::Off;
        }
        let (had_credentials, keys) = (!self.credentials.is_empty(), profile.keys());
        self.groups.retain(|group| profile.groups().contains(group));
        self.suites.retain(|suite| profile.suites().contains(suite));
        self.schemes.retain(|scheme| keys.contains(&scheme.key_algorithm()));
        self.credentials.retain(|presenter| presenter.credential.uses_only(keys));
        let emptied = [
            ("groups", self.groups.is_empty()),
            ("cipher suites", self.suites.is_empty()),
            ("signature schemes", self.schemes.is_empty()),
            ("certificate chains", had_credentials && self.credentials.is_empty()),
        ];
        if let Some((kind, _)) = emptied.iter().find(|(_, is_empty)| *is_empty) {
            return Err(ConfigError::OutsideProfile(profile, kind));
        }
        if let Some(trust) = trust {
            *trust = trust.only(keys);
        }
        Ok(())
    }

    /// `other_kem` says whether an extension supplies a post-quantum KEM whatever the groups are.
    fn validate(&self, other_kem: bool) -> Result<(), ConfigError> {
        let invalid = |reason: &str| Err(ConfigError::Invalid(reason.into()));
        if self.groups.is_empty() {
            return invalid("no key exchange group is enabled");
        }
        if self.suites.is_empty() {
            return invalid("no cipher suite is enabled");
        }
        if !self.schemes.iter().any(|scheme| scheme.signs_handshakes()) {
            return invalid("no signature scheme for handshakes is enabled");
        }
        if self.alpn.iter().any(|protocol| !(1..=255).contains(&protocol.len())) {
            return invalid("an ALPN protocol's name must have 1 to 255 bytes");
        }
        if self.alpn.iter().map(|protocol| protocol.len() + 1).sum::<usize>() > ALPN_LIST_LEN {
            return invalid(&format!("the ALPN protocols take more than {ALPN_LIST_LEN} bytes"));
        }
        self.hqrt.validate()?;
        self.credentials.iter().try_for_each(Presenter::validate)?;
        if self.policy.require != Require::None && !self.has_quantum_safe_group() && !other_kem {
            return Err(ConfigError::NoQuantumSafeGroup);
        }
        let is_classical = |presenter: &Presenter| !presenter.credential.is_quantum_safe();
        if self.policy.require == Require::All
            && !self.credentials.is_empty()
            && self.credentials.iter().all(is_classical)
        {
            return Err(ConfigError::NoQuantumSafeCredential);
        }
        Ok(())
    }

    /// `has_bare_key` says that there is a KEM key with no certificate.
    fn check_credentials_fit(&self, has_bare_key: bool) -> Result<(), ConfigError> {
        let has = |is_kem| self.credentials.iter().any(|presenter| presenter.is_kem() == is_kem);
        let (signs, decapsulates) = (has(false), has(true) || has_bare_key);
        match self.kemtls.preference {
            Preference::Require if signs && !decapsulates => Err(ConfigError::NoKemCredential),
            Preference::Off if decapsulates && !signs => Err(ConfigError::NoSigningCredential),
            _ => self
                .credentials
                .iter()
                .map(|own| own.credential.key().algorithm())
                .filter(|key| key.is_kem())
                .try_for_each(|key| self.check_kem(key)),
        }
    }

    fn check_kem(&self, key: KeyAlgorithm) -> Result<(), ConfigError> {
        match self.kemtls.algorithms.contains(&key) {
            true => Ok(()),
            false => Err(ConfigError::Invalid(format!(
                "a key of {key} cannot authenticate here; it takes an enabled post-quantum KEM"
            ))),
        }
    }

    fn has_quantum_safe_group(&self) -> bool {
        self.groups.iter().any(|group| group.is_quantum_safe())
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if !self.has_quantum_safe_group()
            && ![self.hqrt.preference, self.kemtls.preference].contains(&Preference::Require)
        {
            warnings.push("no post-quantum group is enabled, so the key exchange is not quantum-safe".into());
        }
        warnings
    }
}

fn distinct<T: PartialEq>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut kept = Vec::new();
    for item in items {
        if !kept.contains(&item) {
            kept.push(item);
        }
    }
    kept
}
