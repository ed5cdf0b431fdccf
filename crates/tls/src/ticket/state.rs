//! What both sides know of one ticket. The server seals it in the ticket, and the client keeps it beside.

use std::time::{Duration, SystemTime};

use kemward_crypto::{Hash, Secret};

use super::provenance::{put_time, read_time};
use super::{Provenance, Scope};
use crate::config::Common;
use crate::error::Result;
use crate::schedule::EarlySecret;
use crate::wire::{Reader, Write};

/// More than all but the peer's names can take.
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

    /// Whether the ticket still counts under today's policy, trust and access rules.
    pub fn is_usable(&self, config: &Common, scope: Scope, now: SystemTime) -> bool {
        let identities = self.provenance.inherited_identities();
        now < self.expires
            && self.provenance.scope == scope
            && config.hqrt.admits_ticket(self.provenance.strength)
            && config.kemtls.admits_ticket(identities.method)
            && config.policy.admits(&identities, self.provenance.strength.confidentiality)
    }

    /// A version byte, the state, then what `rest` writes, of up to `rest_len` bytes.
    pub fn encode(&self, version: u8, rest_len: usize, rest: impl FnOnce(&mut Vec<u8>)) -> Secret {
        // Growing the buffer would leave a copy of the key behind.
        let mut out = Vec::with_capacity(FIXED_LEN + self.provenance.names_len() + rest_len);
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

    pub fn decode(from: &mut Reader<'_>) -> Result<Self> {
        let provenance = Provenance::decode(from)?;
        let (born, expires, age_add, max_early_data) =
            (read_time(from)?, read_time(from)?, from.u32()?, from.u32()?);
        let psk = Secret::new(from.take(provenance.suite.hash().output_len())?);
        Ok(Self { provenance, psk, born, expires, age_add, max_early_data })
    }
}
