//! The settings of HQRT, KEMTLS and QKD, and what they mean for the other settings.

use kemward_crypto::{Group, KeyAlgorithm, KeyHandle, PublicKey};
use kemward_pki::CertificateDer;

use super::{Builder, ClientSide, Common, ConfigError, Preference, distinct, qkd};
use crate::identity::{Fingerprint, ServerIdentity, key_fingerprint};
use crate::ticket::{Strength, TicketOrigin};

pub const HQRT_KEMS: [Group; 2] = [Group::MLKEM768, Group::MLKEM1024];

pub struct Hqrt {
    pub preference: Preference,
    pub kems: Vec<Group>,
}

impl Hqrt {
    /// Whether the ticket descends from an HQRT exchange that these settings would still make.
    fn would_repeat(&self, ticket: Strength) -> bool {
        self.preference != Preference::Off && ticket.hqrt_kem.is_some_and(|kem| self.kems.contains(&kem))
    }
}

/// The ways in which a peer may prove that it holds its key.
#[derive(Clone, Copy)]
pub struct Accepted {
    pub signatures: bool,
    pub kems: bool,
}

impl Accepted {
    /// A client must authenticate in the same way as the server, whose key is `key`.
    pub fn same_as(key: KeyAlgorithm) -> Self {
        Self { signatures: !key.is_kem(), kems: key.is_kem() }
    }
}

/// What a client knows of a server's KEM key before it connects.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum ServerKey {
    /// A bare key, trusted as it is: no name, date or revocation applies to it.
    Pinned(PublicKey),
    /// A chain, leaf first, which is validated in full before each use.
    Chain(Vec<CertificateDer<'static>>),
}

/// A private key that clients may have stored the public half of.
#[derive(Clone)]
pub struct HeldKey {
    pub fingerprint: Fingerprint,
    pub key: KeyHandle,
    /// This side's verdict on the key's chain. A bare key has none: its client may have pinned it, or may hold a
    /// classical certificate for it.
    pub is_quantum_safe: Option<bool>,
}

impl HeldKey {
    pub fn new(key: KeyHandle, is_quantum_safe: Option<bool>) -> Self {
        Self { fingerprint: key_fingerprint(key.public_key()), key, is_quantum_safe }
    }

    /// A client that stored a key relied on that very key.
    pub fn identity(&self) -> ServerIdentity {
        ServerIdentity(std::array::from_fn(|at| self.fingerprint[at]))
    }
}

impl<Side> Builder<Side> {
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
        (self.common.kemtls, self.common.has_chosen_kemtls) = (preference, true);
        self
    }

    /// Mixes QKD keys into each connection's keys. Clients must show certificates, and there is no 0-RTT data.
    pub fn qkd(mut self, preference: Preference, settings: qkd::Settings) -> Self {
        self.common.qkd = (preference != Preference::Off).then_some((preference, settings));
        self
    }
}

impl Builder<ClientSide> {
    /// Sends a hybrid share with an HQRT ticket, which gives the resumption post-quantum forward secrecy.
    pub fn resume_with_kem(mut self, with_kem: bool) -> Self {
        self.side.resume_with_kem = with_kem;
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
        self.common.writes_before_confirmation = is_allowed;
        self
    }

    pub(super) fn settle_kemtls(&mut self) -> Result<(), ConfigError> {
        let Self { common, side } = self;
        let only_signs = !common.credentials.is_empty() && !common.credentials.iter().any(|own| own.is_kem());
        common.kemtls = match (common.kemtls, &side.server_key) {
            (_, None) if side.requires_server_key => return Err(ConfigError::NoServerKey),
            (_, Some(_)) if only_signs => return Err(ConfigError::NoKemCredential),
            (_, Some(_)) if side.requires_server_key => Preference::Require,
            (Preference::Off, Some(_)) => Preference::Prefer,
            // A server that chose KEMTLS could not take this client's certificate.
            (Preference::Prefer, None) if only_signs => Preference::Off,
            (preference, _) => preference,
        };
        common.check_credentials_fit(&[])
    }
}

impl Common {
    /// How the server may authenticate.
    pub fn server_authentication(&self) -> Accepted {
        Accepted { signatures: self.kemtls != Preference::Require, kems: self.kemtls != Preference::Off }
    }

    /// The kinds of KEM key that a peer may authenticate with.
    pub fn authentication_kems() -> impl Iterator<Item = KeyAlgorithm> {
        KeyAlgorithm::all().iter().copied().filter(|key| key.authentication_code().is_some())
    }

    /// Whether a server may authenticate with a key of this algorithm.
    pub fn accepts_server_key(&self, key: KeyAlgorithm) -> bool {
        let Accepted { signatures, kems } = self.server_authentication();
        if key.is_kem() { kems && self.check_kem(key).is_ok() } else { signatures }
    }

    /// Whether the extensions' settings would allow the handshake that a ticket descends from.
    pub(super) fn extensions_accept(&self, ticket: &TicketOrigin) -> bool {
        let kem = ticket.identities.method.kem();
        (self.hqrt.would_repeat(ticket.strength) || self.hqrt.preference != Preference::Require)
            && kem.map_or(self.server_authentication().signatures, |kem| self.accepts_server_key(kem))
    }

    /// A ticket can stand in for a post-quantum key exchange, but only for one that is still enabled.
    pub(super) fn has_enabled_kem(&self, ticket: &TicketOrigin) -> bool {
        ticket.strength.group.is_some_and(|group| self.groups.contains(&group))
            || self.hqrt.would_repeat(ticket.strength)
            || ticket.identities.method.kem().is_some()
    }

    /// `bare_keys` are the KEM keys that have no certificate.
    pub(super) fn check_credentials_fit(&self, bare_keys: &[HeldKey]) -> Result<(), ConfigError> {
        let has = |is_kem| self.credentials.iter().any(|certified| certified.is_kem() == is_kem);
        let (signs, decapsulates) = (has(false), has(true) || !bare_keys.is_empty());
        match self.kemtls {
            Preference::Require if signs && !decapsulates => Err(ConfigError::NoKemCredential),
            Preference::Off if decapsulates && !signs => Err(ConfigError::NoSigningCredential),
            _ => {
                let certified =
                    self.credentials.iter().filter(|own| own.is_kem()).map(|own| own.credential.key());
                let mut keys = certified.chain(bare_keys.iter().map(|held| &held.key));
                keys.try_for_each(|key| self.check_kem(key.algorithm()))
            }
        }
    }

    pub(super) fn check_kem(&self, key: KeyAlgorithm) -> Result<(), ConfigError> {
        match key.authentication_code().is_some() {
            true => Ok(()),
            false => Err(ConfigError::UnusableKem(key)),
        }
    }
}
