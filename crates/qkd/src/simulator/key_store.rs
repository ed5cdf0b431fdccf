//! The keys that the two key managers share.

use std::collections::{HashMap, HashSet, VecDeque};
use std::time::Instant;

use kemward_crypto::{Secret, random};

use crate::keys::Id;

pub const KEY_BITS: u64 = 256;
const LEAST_CAPACITY: u64 = 1_000_000;
/// A key is forgotten if this many are drawn after it before it is collected.
const MAX_WAITING: usize = 1 << 17;

/// Only the amount is stored. A key gets its value when it is drawn.
pub struct KeyStore {
    bits: f64,
    pub capacity: u64,
    default_rate: u64,
    updated: Instant,
    /// The keys that were drawn, indexed by the side that may collect each and its ID.
    waiting: HashMap<(usize, Id), Secret>,
    order: VecDeque<(usize, Id)>,
}

impl KeyStore {
    pub fn new(keys: u64, rate: u64) -> Self {
        Self {
            bits: keys as f64 * KEY_BITS as f64,
            capacity: keys.max(LEAST_CAPACITY),
            default_rate: rate,
            updated: Instant::now(),
            waiting: HashMap::new(),
            order: VecDeque::new(),
        }
    }

    /// Adds what the link has made since the last call.
    pub fn produce(&mut self, rate: Option<u64>) {
        let elapsed = std::mem::replace(&mut self.updated, Instant::now()).elapsed();
        let made = elapsed.as_secs_f64() * rate.unwrap_or(self.default_rate) as f64;
        self.bits = (self.bits + made).min(self.capacity as f64 * KEY_BITS as f64);
    }

    pub fn count(&self) -> u64 {
        (self.bits / KEY_BITS as f64) as u64
    }

    pub fn draw(
        &mut self,
        collector: usize,
        number: u64,
        size: u64,
    ) -> Result<Vec<(Id, Secret)>, &'static str> {
        let cost = (number * size) as f64;
        if self.bits < cost {
            return Err("the pool has too few keys");
        }
        let bytes = size as usize / 8;
        let make = |_| Ok((new_id()?, Secret::random(bytes)?));
        let keys: Result<Vec<_>, kemward_crypto::Error> = (0..number).map(make).collect();
        let keys = keys.map_err(|_| "the random generator failed")?;
        self.bits -= cost;
        for (id, key) in &keys {
            self.waiting.insert((collector, *id), Secret::new(key.expose()));
            self.order.push_back((collector, *id));
        }
        for old in self.order.drain(..self.order.len().saturating_sub(MAX_WAITING)) {
            self.waiting.remove(&old);
        }
        Ok(keys)
    }

    /// Removes and returns all of the keys, or none if one is unknown.
    pub fn collect(&mut self, side: usize, ids: &[Id]) -> Option<Vec<(Id, Secret)>> {
        let mut seen = HashSet::new();
        if !ids.iter().all(|id| seen.insert(id) && self.waiting.contains_key(&(side, *id))) {
            return None;
        }
        ids.iter().map(|id| Some((*id, self.waiting.remove(&(side, *id))?))).collect()
    }
}

/// A UUID of version 4 (RFC 9562, section 5.4).
fn new_id() -> Result<Id, kemward_crypto::Error> {
    let mut id: Id = random::array()?;
    id[6] = id[6] & 0x0f | 0x40;
    id[8] = id[8] & 0x3f | 0x80;
    Ok(id)
}
