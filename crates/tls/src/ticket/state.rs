//! What both sides know of one ticket. The server seals it in the ticket, and the client keeps it beside.

use std::time::{Duration, SystemTime};

use kemward_crypto::{Hash, Secret};

use super::origin::{Layout, put_time, read_time};
use super::{TicketId, TicketOrigin, read_versioned};
use crate::error::Result;
use crate::schedule::EarlySecret;
use crate::wire::{Reader, Write};

/// A ticket of an earlier version says too little to be judged, and gives a full handshake.
const CONTENTS_VERSION: u8 = 2;
/// An upper bound on the encoded state, without the peer's names and path.
const FIXED_LEN: usize = 768;

#[derive(Clone, Debug, PartialEq)]
pub struct TicketState {
    pub origin: TicketOrigin,
    pub psk: Secret,
    /// When this side issued or received it.
    pub born: SystemTime,
    pub expires: SystemTime,
    pub age_add: u32,
    pub max_early_data: u32,
}

impl TicketState {
    pub fn hash(&self) -> Hash {
        self.origin.suite.hash()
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

    /// What a server seals in the ticket.
    pub fn to_contents(&self, id: Option<&TicketId>) -> Secret {
        self.encode(CONTENTS_VERSION, size_of::<TicketId>(), |out| id.iter().for_each(|id| out.put(*id)))
    }

    pub fn from_contents(contents: &[u8]) -> Option<(Self, Option<TicketId>)> {
        let read = read_versioned(contents, CONTENTS_VERSION, |from| {
            let state = Self::decode(from, Layout::Second)?;
            let id = (state.max_early_data > 0).then(|| from.array()).transpose()?;
            Ok((state, id))
        });
        read.ok()
    }

    /// A version byte, the state, then what `rest` writes, of up to `rest_len` bytes.
    pub fn encode(&self, version: u8, rest_len: usize, rest: impl FnOnce(&mut Vec<u8>)) -> Secret {
        // Growing the buffer would leave a copy of the key behind.
        let mut out = Vec::with_capacity(FIXED_LEN + self.origin.peer_len() + rest_len);
        out.push(version);
        self.origin.encode(&mut out);
        put_time(&mut out, self.born);
        put_time(&mut out, self.expires);
        out.put_u32(self.age_add);
        out.put_u32(self.max_early_data);
        out.put(self.psk.expose());
        rest(&mut out);
        out.into()
    }

    pub fn decode(from: &mut Reader<'_>, layout: Layout) -> Result<Self> {
        let origin = TicketOrigin::decode(from, layout)?;
        let (born, expires, age_add, max_early_data) =
            (read_time(from)?, read_time(from)?, from.u32()?, from.u32()?);
        let psk = Secret::new(from.take(origin.suite.hash().output_len())?);
        Ok(Self { origin, psk, born, expires, age_add, max_early_data })
    }
}
