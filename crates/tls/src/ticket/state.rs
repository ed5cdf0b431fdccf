//! What both sides know of one ticket. The server seals it in the ticket, and the client keeps it beside.

use std::time::{Duration, SystemTime};

use kemward_crypto::{Hash, Secret};

use super::provenance::{Layout, put_time, read_time};
use super::{Provenance, Scope};
use crate::Require;
use crate::config::Common;
use crate::error::Result;
use crate::schedule::EarlySecret;
use crate::wire::{Reader, Write};

/// More than all but the peer's names and path can take.
const FIXED_LEN: usize = 768;

#[derive(Clone, Debug, PartialEq)]
pub struct TicketState {
    pub provenance: Provenance,
    pub psk: Secret,
    /// When this side issued or received it.
    pub born: SystemTime,
    pub expires: SystemTime,
    pub age_add: u32,
    pub max_early_data: u32,
}

impl TicketState {
    pub fn hash(&self) -> Hash {
        self.provenance.suite.hash()
    }

    pub fn early_secret(&self) -> EarlySecret {
        EarlySecret::new(self.hash(), self.psk.expose())
    }

    pub fn age(&self, now: SystemTime) -> Duration {
        now.duration_since(self.born).unwrap_or_default()
    }

    /// RFC 8446, section 4.2.11.1.
    pub fn obfuscated_age(&self, now: SystemTime) -> u32 {
        (self.age(now).as_millis() as u32).wrapping_add(self.age_add)
    }

    /// Whether the handshake that the ticket descends from would pass under today's settings that both roles have.
    pub fn is_usable(&self, config: &Common, scope: Scope, now: SystemTime) -> bool {
        let (identities, strength) = (self.provenance.inherited_identities(), self.provenance.strength);
        now < self.expires
            && self.provenance.scope == scope
            && config.hqrt.admits_ticket(strength)
            && config.kemtls.admits_ticket(identities.method)
            && config.policy.admits(&identities, strength.confidentiality)
            && (config.policy.require == Require::None || self.has_enabled_kem(config))
    }

    /// A ticket can stand in for a post-quantum key exchange, but only for one that is still enabled.
    fn has_enabled_kem(&self, config: &Common) -> bool {
        let strength = self.provenance.strength;
        strength.group.is_some_and(|group| config.groups.contains(&group))
            || config.hqrt.would_repeat(strength)
            || self.provenance.identities().method.kem().is_some()
    }

    /// A version byte, the state, then what `rest` writes, of up to `rest_len` bytes.
    pub fn encode(&self, version: u8, rest_len: usize, rest: impl FnOnce(&mut Vec<u8>)) -> Secret {
        // Growing the buffer would leave a copy of the key behind.
        let mut out = Vec::with_capacity(FIXED_LEN + self.provenance.peer_len() + rest_len);
        out.push(version);
        self.provenance.encode(&mut out);
        put_time(&mut out, self.born);
        put_time(&mut out, self.expires);
        out.put_u32(self.age_add);
        out.put_u32(self.max_early_data);
        out.put(self.psk.expose());
        rest(&mut out);
        out.into()
    }

    pub fn decode(from: &mut Reader<'_>, layout: Layout) -> Result<Self> {
        let provenance = Provenance::decode(from, layout)?;
        let (born, expires, age_add, max_early_data) =
            (read_time(from)?, read_time(from)?, from.u32()?, from.u32()?);
        let psk = Secret::new(from.take(provenance.suite.hash().output_len())?);
        Ok(Self { provenance, psk, born, expires, age_add, max_early_data })
    }
}
