//! The keys that seal tickets. docs/guide/resumption.md gives the formats.

use std::fmt;
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use kemward_crypto::{Aead, AeadKey, Error, Hash, HmacKey, NONCE_LEN, Secret, TAG_LEN, random};

use super::{FormatError, read_versioned};

const VERSION: u8 = 1;
const KEY_LEN: usize = 32;
const NAME_LEN: usize = 4;
const HEADER_LEN: usize = NAME_LEN + 20;
const CHECKSUM_LEN: usize = 8;

/// Protects what a ticket holds. An implementation can keep its keys in a hardware module.
pub trait TicketSealer: Send + Sync {
    /// Encrypts and authenticates `contents`. With `None`, no ticket is issued.
    fn seal(&self, contents: &[u8], now: SystemTime) -> Option<Vec<u8>>;

    /// The contents of a ticket that was sealed under a key still in use. `ticket` comes from the peer.
    fn open(&self, ticket: &[u8], now: SystemTime) -> Option<Secret>;
}

#[derive(Clone)]
struct Key {
    secret: Secret,
    deriver: HmacKey,
    name: [u8; NAME_LEN],
}

impl Key {
    fn new(secret: Secret) -> Self {
        let deriver = HmacKey::new(Hash::Sha256, secret.expose());
        let digest = deriver.mac(b"kemward ticket key name");
        Self { secret, deriver, name: std::array::from_fn(|at| digest.expose()[at]) }
    }

    fn generate() -> Result<Self, Error> {
        Secret::random(KEY_LEN).map(Self::new)
    }

    /// Each ticket has a key of its own, so no count of tickets wears a fleet's key out.
    fn for_ticket(&self, header: &[u8; HEADER_LEN]) -> Result<AeadKey, Error> {
        AeadKey::new(Aead::Aes256Gcm, self.deriver.mac(header).expose())
    }

    fn seal(&self, contents: &[u8]) -> Result<Vec<u8>, Error> {
        let mut header = random::array::<HEADER_LEN>()?;
        header[..NAME_LEN].copy_from_slice(&self.name);
        let mut ticket = Vec::with_capacity(HEADER_LEN + contents.len() + TAG_LEN);
        ticket.extend_from_slice(&header);
        self.for_ticket(&header)?.seal([0; NONCE_LEN], &[], contents, &[], &mut ticket)?;
        Ok(ticket)
    }

    fn open(&self, ticket: &[u8]) -> Option<Secret> {
        let (header, sealed) =
            ticket.split_first_chunk().filter(|(header, _)| header.starts_with(&self.name))?;
        let mut sealed = Secret::new(sealed);
        let contents = self.for_ticket(header).ok()?.open([0; NONCE_LEN], &[], sealed.expose_mut()).ok()?;
        Some(Secret::new(contents))
    }
}

/// The previous, current and next keys. The current one seals, and all three open.
#[derive(Clone)]
struct Ring([Key; 3]);

impl Ring {
    fn generate() -> Result<Self, Error> {
        Ok(Self([Key::generate()?, Key::generate()?, Key::generate()?]))
    }

    fn rotate(&mut self) -> Result<(), Error> {
        self.0[0] = Key::generate()?;
        self.0.rotate_left(1);
        Ok(())
    }

    fn seal(&self, contents: &[u8]) -> Option<Vec<u8>> {
        self.0[1].seal(contents).ok()
    }

    fn open(&self, ticket: &[u8]) -> Option<Secret> {
        self.0.iter().find_map(|key| key.open(ticket))
    }
}

/// A ring of ticket keys for a fleet: the previous, the current and the next.
///
/// Servers that are one rotation apart open each other's new tickets.
pub struct TicketKeys(RwLock<Ring>);

impl TicketKeys {
    /// Makes a ring of fresh keys.
    pub fn generate() -> Result<Self, crate::Error> {
        Ok(Self(RwLock::new(Ring::generate()?)))
    }

    /// Drops the previous key, starts sealing with the next, and adds a fresh one after it.
    pub fn rotate(&self) -> Result<(), crate::Error> {
        Ok(self.0.write().unwrap_or_else(PoisonError::into_inner).rotate()?)
    }

    /// Takes the keys of `newer`, at once for every server that shares this ring.
    pub fn replace(&self, newer: Self) {
        let newer = newer.0.into_inner().unwrap_or_else(PoisonError::into_inner);
        *self.0.write().unwrap_or_else(PoisonError::into_inner) = newer;
    }

    /// A versioned form for storage. Whoever reads it can open and forge tickets.
    pub fn to_bytes(&self) -> Secret {
        let mut bytes = Vec::with_capacity(1 + 3 * KEY_LEN + CHECKSUM_LEN);
        bytes.push(VERSION);
        self.read(|ring| ring.0.iter().for_each(|key| bytes.extend_from_slice(key.secret.expose())));
        let checksum = Hash::Sha256.digest(&bytes[1..]);
        bytes.extend_from_slice(&checksum[..CHECKSUM_LEN]);
        bytes.into()
    }

    /// Reads what [`TicketKeys::to_bytes`] wrote.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FormatError> {
        read_versioned(bytes, VERSION, |from| {
            let keys = from.take(3 * KEY_LEN)?;
            // A server with one damaged key would fail to resume, and nothing would say why.
            if from.take(CHECKSUM_LEN)? != &Hash::Sha256.digest(keys)[..CHECKSUM_LEN] {
                return Err(from.malformed());
            }
            let key = |at: usize| Key::new(Secret::new(&keys[at * KEY_LEN..][..KEY_LEN]));
            Ok(Self(RwLock::new(Ring(std::array::from_fn(key)))))
        })
    }

    fn read<T>(&self, with: impl FnOnce(&Ring) -> T) -> T {
        with(&self.0.read().unwrap_or_else(PoisonError::into_inner))
    }
}

impl TicketSealer for TicketKeys {
    fn seal(&self, contents: &[u8], _: SystemTime) -> Option<Vec<u8>> {
        self.read(|ring| ring.seal(contents))
    }

    fn open(&self, ticket: &[u8], _: SystemTime) -> Option<Secret> {
        self.read(|ring| ring.open(ticket))
    }
}

impl fmt::Debug for TicketKeys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("TicketKeys").finish_non_exhaustive()
    }
}

/// A ring that lives in memory, and rotates once in each ticket lifetime.
pub struct RotatingKeys {
    period: Duration,
    /// With the time of its next rotation. It is made at first use, since the engine has no clock before.
    ring: RwLock<Option<(Ring, SystemTime)>>,
}

impl RotatingKeys {
    /// A ring for tickets that last `period` at most.
    pub fn new(period: Duration) -> Self {
        Self { period, ring: RwLock::new(None) }
    }

    fn read<T>(&self, now: SystemTime, with: impl FnOnce(&Ring) -> Option<T>) -> Option<T> {
        if let Some((ring, due)) = &*self.ring.read().unwrap_or_else(PoisonError::into_inner)
            && now < *due
        {
            return with(ring);
        }
        let mut slot = self.ring.write().unwrap_or_else(PoisonError::into_inner);
        match &mut *slot {
            Some((_, due)) if now < *due => {}
            Some((ring, due)) if now < *due + self.period => {
                ring.rotate().ok()?;
                *due += self.period;
            }
            // Every ticket under the old keys has expired.
            _ => *slot = Some((Ring::generate().ok()?, now + self.period)),
        }
        with(&slot.as_ref()?.0)
    }
}

impl TicketSealer for RotatingKeys {
    fn seal(&self, contents: &[u8], now: SystemTime) -> Option<Vec<u8>> {
        self.read(now, |ring| ring.seal(contents))
    }

    fn open(&self, ticket: &[u8], now: SystemTime) -> Option<Secret> {
        self.read(now, |ring| ring.open(ticket))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_in_memory_opens_for_one_period_after_its_last_ticket_and_is_then_gone() {
        let at = |seconds| SystemTime::UNIX_EPOCH + Duration::from_secs(seconds);
        for is_busy in [true, false] {
            let keys = RotatingKeys::new(Duration::from_secs(100));
            let first = keys.seal(b"first", at(0)).unwrap();
            let last = keys.seal(b"last", at(99)).unwrap();
            if is_busy {
                assert_eq!(keys.open(&last, at(198)).unwrap().expose(), b"last");
                assert_ne!(keys.seal(b"next", at(198)).unwrap()[..NAME_LEN], first[..NAME_LEN]);
            }
            assert_eq!(keys.open(&last, at(200)), None);
        }
    }
}
