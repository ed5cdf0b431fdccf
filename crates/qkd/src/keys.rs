//! Keys, their purposes and the limits on their sizes.

use kemward_crypto::Secret;

pub(crate) type Id = [u8; 16];

/// The most IDs in one [`Keys`]: 512 kB in keys of 256 bits.
pub(crate) const MAX_IDS: usize = 16_384;
/// The most that a configuration may ask for at once.
pub(crate) const MAX_WANTED_BYTES: usize = 512 << 10;
/// The most bytes in one [`Keys`], which leaves room to round up to whole keys.
pub(crate) const MAX_BYTES: usize = 2 * MAX_WANTED_BYTES;
/// The most that a configuration may ask the reserve to hold for one peer.
pub(crate) const MAX_TARGET_BYTES: usize = 2 << 20;
pub(crate) const MIN_PAD_BYTES: usize = 256;

/// What keys are for, which decides their size and where they may come from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Purpose {
    /// A connection's key: `key_bits` from the key manager, or else from the reserve.
    Traffic,
    /// A connection's key, drawn after the peer lacked the first one: from the reserve, or else from the key manager.
    Spare,
    /// A one-time pad: `pad_bytes` from the key manager alone.
    Pad,
    /// A few traffic keys from the key manager, for [`Peer::keep`](crate::Peer::keep).
    Reserve,
}

/// Whole keys of one size. Together they can be longer than what the configuration asks for.
#[derive(Debug)]
pub struct Keys {
    /// Their UUIDs, 16,384 at most.
    pub ids: Vec<[u8; 16]>,
    /// The keys, concatenated in the same order.
    pub bytes: Secret,
    /// Whether they came from the reserve, where a restore at both ends can bring a spent key back.
    pub is_from_reserve: bool,
}

impl Keys {
    pub(crate) fn join(keys: &[(Id, Secret)]) -> Self {
        let mut bytes = Vec::with_capacity(keys.iter().map(|(_, key)| key.expose().len()).sum());
        keys.iter().for_each(|(_, key)| bytes.extend_from_slice(key.expose()));
        Self { ids: keys.iter().map(|(id, _)| *id).collect(), bytes: bytes.into(), is_from_reserve: false }
    }
}
