//! Configuration: what both roles share, and the builder.

mod client;
mod credential;
mod experimental;
mod pattern;
mod policy;
mod profile;
pub mod qkd;
mod rollout;
mod server;

use std::fmt;
use std::sync::Arc;
use std::time::SystemTime;

use kemward_crypto::{CipherSuite, Group, KeyAlgorithm, SignatureScheme};
use kemward_pki::{Credential, Trust};

pub use client::{ClientConfig, ClientSide};
pub use credential::CertifiedKey;
pub use experimental::{Accepted, HeldKey, Hqrt, ServerKey};
pub use pattern::NamePattern;
pub(crate) use policy::Policy;
pub use policy::Preference;
pub use profile::{Feature, Profile};
pub use rollout::RolloutClient;
pub use server::{PeerOffer, Selector, ServerConfig, ServerSide};

use crate::Require;
use crate::limits::{CERTIFICATE_LEN, CHAIN_CERTIFICATES};
use crate::record::{MAX_PLAINTEXT_LEN, MIN_FRAGMENT_LEN};
use crate::ticket::{ConfigDigest, TicketState};
use experimental::HQRT_KEMS;

/// With the other limits, this keeps a ClientHello within its length fields.
const ALPN_LIST_LEN: usize = 4096;

/// Why a configuration cannot work.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message describes it")]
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
    #[error("a rollout needs two chains to choose from: the new one, and after it the old one")]
    NoOldChain,
    #[error(
        "a rollout gives its share the first chain, but a classical chain stands before the post-quantum one"
    )]
    NewChainNotFirst,
    #[error("no key exchange group is enabled")]
    NoGroup,
    #[error("no cipher suite is enabled")]
    NoCipherSuite,
    #[error("no signature scheme for handshakes is enabled")]
    NoSignatureScheme,
    #[error("an ALPN protocol's name must have 1 to 255 bytes")]
    AlpnNameLength,
    #[error("the ALPN protocols take more than {ALPN_LIST_LEN} bytes")]
    AlpnListTooLong,
    #[error(
        "a chain has {count} certificates in {len} bytes; the limits are {CHAIN_CERTIFICATES} and {CERTIFICATE_LEN}"
    )]
    ChainTooLarge { count: usize, len: usize },
    #[error("a connection can get at most 8 tickets")]
    TooManyTickets,
    #[error("a ticket's lifetime must be between a second and 7 days")]
    TicketLifetime,
    #[error("a ticket can allow at most 1 MiB of early data")]
    TooMuchEarlyData,
    #[error("a record's content can be limited to between {MIN_FRAGMENT_LEN} and {MAX_PLAINTEXT_LEN} bytes")]
    FragmentLength,
    #[error("HQRT's KEMs must be MLKEM768, MLKEM1024 or both")]
    HqrtKems,
    #[error("a key of {0} cannot authenticate here; it takes an enabled post-quantum KEM")]
    UnusableKem(KeyAlgorithm),
    #[error("a server key is required, but none is given")]
    NoServerKey,
    #[error("{text:?} is not one of {known}")]
    UnknownName { text: String, known: &'static str },
    #[error(
        "{0:?} is no name to match: * stands for a whole label or segment, as in *.example.com or \
         spiffe://example.org/ns/*/web, and a URI may end in /**"
    )]
    BadPattern(String),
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

/// A [`ClientConfig`] or a [`ServerConfig`].
pub struct Config<Side>(Arc<Builder<Side>>, Option<Arc<RolloutClient>>);

impl<Side> Config<Side> {
    /// What is weak about this configuration, a sentence each.
    pub fn warnings(&self) -> Vec<String> {
        let Common { hqrt, kemtls, .. } = self.common();
        if self.common().has_quantum_safe_group() || [hqrt.preference, *kemtls].contains(&Preference::Require)
        {
            return Vec::new();
        }
        vec!["no post-quantum group is enabled, so the key exchange is not quantum-safe".into()]
    }

    pub(crate) fn common(&self) -> &Common {
        &self.0.common
    }

    pub(crate) fn side(&self) -> &Side {
        &self.0.side
    }
}

impl<Side> Clone for Config<Side> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), self.1.clone())
    }
}

impl<Side> fmt::Debug for Config<Side> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Config").field("require", &self.common().policy.require).finish_non_exhaustive()
    }
}

pub(crate) struct Common {
    pub credentials: Vec<CertifiedKey>,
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
    pub max_fragment_len: Option<usize>,
    pub policy: Policy,
    pub hqrt: Hqrt,
    pub kemtls: Preference,
    pub writes_before_confirmation: bool,
    pub qkd: Option<(Preference, qkd::Settings)>,
    pub key_log: Option<Arc<dyn KeyLog>>,
    pub digest: ConfigDigest,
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
            max_fragment_len: None,
            policy: Policy { require, allowed: Vec::new() },
            hqrt: Hqrt { preference: extensions, kems: HQRT_KEMS.to_vec() },
            kemtls: extensions,
            writes_before_confirmation: false,
            qkd: None,
            key_log: None,
            digest: ConfigDigest::default(),
        };
        Self { common, side }
    }

    /// Adds a certificate chain and its key. Of those that suit the peer equally, the first is presented.
    pub fn credential(mut self, credential: Credential) -> Self {
        self.common.credentials.push(CertifiedKey::new(credential));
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
        let is_tls13 = |suite: &CipherSuite| CipherSuite::of_tls12().all(|older| older != *suite);
        self.common.suites = distinct(suites.into_iter().filter(is_tls13));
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

    /// Limits the content of each record that this side sends, the handshake's too, to between 64 and 16,384 bytes.
    ///
    /// A record is up to 22 bytes longer than its content. The peer is not told, and may send longer ones.
    pub fn max_fragment_len(mut self, len: usize) -> Self {
        self.common.max_fragment_len = Some(len);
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

    /// Whether the handshake that a ticket descends from would pass under the settings that both roles have.
    pub fn accepts_ticket(&self, ticket: &TicketState, now: SystemTime) -> bool {
        let origin = &ticket.origin;
        now < ticket.expires
            && origin.digest == self.digest
            && self.extensions_accept(origin)
            && self.policy.admits(&origin.inherited_identities(), origin.strength.confidentiality)
            && (self.policy.require == Require::None || self.has_enabled_kem(origin))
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
        role_features: impl IntoIterator<Item = (Feature, bool)>,
        trust: Option<&mut Trust>,
    ) -> Result<(), ConfigError> {
        let Some(profile) = self.profile else { return Ok(()) };
        let features = [
            (Feature::Hqrt, self.has_chosen_hqrt && self.hqrt.preference != Preference::Off),
            (Feature::Kemtls, self.has_chosen_kemtls && self.kemtls != Preference::Off),
            (Feature::Qkd, self.qkd.is_some()),
        ];
        let turned_on = features.into_iter().chain(role_features).filter(|(_, is_on)| *is_on);
        turned_on.map(|(feature, _)| feature).try_for_each(|feature| self.check_feature(feature))?;
        if !profile.allows(Feature::Hqrt) {
            self.hqrt.preference = Preference::Off;
        }
        if !profile.allows(Feature::Kemtls) {
            self.kemtls = Preference::Off;
        }
        let (had_credentials, keys) = (!self.credentials.is_empty(), profile.keys());
        self.groups.retain(|group| profile.groups().contains(group));
        self.suites.retain(|suite| profile.suites().contains(suite));
        self.schemes.retain(|scheme| keys.contains(&scheme.key_algorithm()));
        self.credentials.retain(|certified| certified.credential.uses_only(keys));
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
        if self.groups.is_empty() {
            return Err(ConfigError::NoGroup);
        }
        if self.suites.is_empty() {
            return Err(ConfigError::NoCipherSuite);
        }
        if !self.schemes.iter().any(|scheme| scheme.signs_handshakes()) {
            return Err(ConfigError::NoSignatureScheme);
        }
        if self.alpn.iter().any(|protocol| !(1..=255).contains(&protocol.len())) {
            return Err(ConfigError::AlpnNameLength);
        }
        if self.alpn.iter().map(|protocol| protocol.len() + 1).sum::<usize>() > ALPN_LIST_LEN {
            return Err(ConfigError::AlpnListTooLong);
        }
        if self.max_fragment_len.is_some_and(|len| !(MIN_FRAGMENT_LEN..=MAX_PLAINTEXT_LEN).contains(&len)) {
            return Err(ConfigError::FragmentLength);
        }
        if self.hqrt.kems.is_empty() || !self.hqrt.kems.iter().all(|kem| HQRT_KEMS.contains(kem)) {
            return Err(ConfigError::HqrtKems);
        }
        self.credentials.iter().try_for_each(CertifiedKey::validate)?;
        if self.policy.require != Require::None && !self.has_quantum_safe_group() && !other_kem {
            return Err(ConfigError::NoQuantumSafeGroup);
        }
        let is_classical = |certified: &CertifiedKey| !certified.credential.is_quantum_safe();
        if self.policy.require == Require::All
            && !self.credentials.is_empty()
            && self.credentials.iter().all(is_classical)
        {
            return Err(ConfigError::NoQuantumSafeCredential);
        }
        Ok(())
    }

    fn has_quantum_safe_group(&self) -> bool {
        self.groups.iter().any(|group| group.is_quantum_safe())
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
