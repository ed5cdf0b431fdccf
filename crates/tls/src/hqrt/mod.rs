//! HQRT: an ML-KEM secret of its own in the first handshake and in each of its tickets.
//!
//! docs/experimental/hqrt.md gives the wire format and the key schedule.

mod client;
mod server;

use kemward_crypto::{Digest, Group, Hash, HmacKey, Secret};

pub use client::{Offer, TicketKey};
pub use server::{Answer, ClientKey, Plan};

use crate::schedule::ResumptionSecret;
use crate::ticket::Strength;
use crate::{ConfigError, Preference};

const KEMS: [Group; 2] = [Group::MLKEM768, Group::MLKEM1024];

pub struct Settings {
    pub preference: Preference,
    pub kems: Vec<Group>,
}

impl Settings {
    pub fn new(preference: Preference) -> Self {
        Self { preference, kems: KEMS.to_vec() }
    }

    pub fn validate(&self) -> Result<(), ConfigError> {
        if self.kems.is_empty() || !self.kems.iter().all(|kem| KEMS.contains(kem)) {
            return Err(ConfigError::Invalid("HQRT's KEMs must be MLKEM768, MLKEM1024 or both".into()));
        }
        Ok(())
    }

    /// Whether the ticket descends from an HQRT exchange that these settings would still make.
    pub fn would_repeat(&self, ticket: Strength) -> bool {
        self.preference != Preference::Off && ticket.hqrt_kem.is_some_and(|kem| self.kems.contains(&kem))
    }

    pub fn admits_ticket(&self, ticket: Strength) -> bool {
        self.would_repeat(ticket) || self.preference != Preference::Require
    }
}

/// HIKM, which takes the place of the group's secret as the input of the handshake secret.
pub fn handshake_input(hash: Hash, hellos: &Digest, group_secret: &Secret, kem_secret: &Secret) -> Secret {
    extract(hash, [b"HQRT-v1", hellos], [group_secret, kem_secret])
}

/// One ticket's key, through its HRMS.
fn ticket_psk(resumption: &ResumptionSecret, nonce: &[u8], kem_secret: &Secret) -> Secret {
    let hash = resumption.hash;
    let secret = extract(hash, [nonce, b"HRMS"], [&resumption.secret, kem_secret]);
    ResumptionSecret { hash, secret }.psk(nonce)
}

fn extract(hash: Hash, salt: [&[u8]; 2], input: [&Secret; 2]) -> Secret {
    let input = Secret::from(input.map(Secret::expose).concat());
    HmacKey::new(hash, &salt.concat()).mac(input.expose())
}
