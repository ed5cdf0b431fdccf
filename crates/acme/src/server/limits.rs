//! The tables that clients can fill, each with a bound on its size.

use std::collections::{HashMap, HashSet};
use std::hash::Hash;
use std::mem;
use std::net::{IpAddr, Ipv6Addr};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use kemward_crypto::random;

use super::{jws, lock};

const MAX_ENTRIES: usize = 1 << 16;

/// One host usually has a whole IPv6 /64, so that counts as one address.
pub(super) fn source(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() >> 64 << 64).into(),
        address => address,
    }
}

/// A rate limit for each key, by the generic cell rate algorithm.
pub(super) struct Rate<K> {
    interval: Duration,
    burst: u32,
    /// When each key will have its whole burst again.
    rested: Mutex<HashMap<K, Instant>>,
}

impl<K: Eq + Hash> Rate<K> {
    pub fn new(count: u32, period: Duration, burst: u32) -> Self {
        Self { interval: period / count.max(1), burst: burst.max(1), rested: Mutex::default() }
    }

    /// Counts one use, or says how long to wait.
    pub fn take(&self, key: K) -> Result<(), Duration> {
        let (mut table, now) = (lock(&self.rested), Instant::now());
        if table.len() >= MAX_ENTRIES {
            table.retain(|_, rested| *rested > now);
            // Refusing new keys would let a crowd shut everyone out, so the crowd is forgotten.
            if table.len() >= MAX_ENTRIES / 2 {
                table.clear();
            }
        }
        let rested = table.entry(key).or_insert(now);
        let next = now.max(*rested) + self.interval;
        match (next - now).checked_sub(self.interval * self.burst) {
            Some(wait) if !wait.is_zero() => Err(wait),
            _ => {
                *rested = next;
                Ok(())
            }
        }
    }
}

/// How many of something each key holds at once.
pub(super) struct Shares<K> {
    most: usize,
    held: Arc<Mutex<HashMap<K, usize>>>,
}

/// It is given back when dropped.
pub(super) struct Share<K: Eq + Hash> {
    key: K,
    held: Arc<Mutex<HashMap<K, usize>>>,
}

impl<K: Clone + Eq + Hash> Shares<K> {
    pub fn new(most: usize) -> Self {
        Self { most, held: Arc::default() }
    }

    pub fn take(&self, key: K) -> Option<Share<K>> {
        let mut held = lock(&self.held);
        let count = held.entry(key.clone()).or_default();
        (*count < self.most).then(|| {
            *count += 1;
            Share { key, held: self.held.clone() }
        })
    }
}

impl<K: Eq + Hash> Drop for Share<K> {
    fn drop(&mut self) {
        let mut held = lock(&self.held);
        match held.get_mut(&self.key) {
            Some(count) if *count > 1 => *count -= 1,
            _ => drop(held.remove(&self.key)),
        }
    }
}

/// The unused nonces, in two generations. A client whose nonce is forgotten gets `badNonce` and a new one.
#[derive(Default)]
pub(super) struct Nonces(Mutex<[HashSet<[u8; 16]>; 2]>);

impl Nonces {
    pub fn issue(&self) -> Option<String> {
        let nonce = random::array().ok()?;
        let [new, old] = &mut *lock(&self.0);
        if new.len() >= MAX_ENTRIES {
            *old = mem::take(new);
        }
        new.insert(nonce);
        Some(jws::encode(&nonce))
    }

    pub fn spend(&self, nonce: &str) -> bool {
        let nonce = jws::decode(nonce).unwrap_or_default();
        lock(&self.0).iter_mut().any(|unused| unused.remove(&nonce[..]))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tables_stay_bounded() {
        let (rate, nonces) = (Rate::new(1, Duration::from_secs(3600), 1), Nonces::default());
        let first = nonces.issue().unwrap();
        for key in 0..=2 * MAX_ENTRIES {
            rate.take(key).unwrap();
            nonces.issue().unwrap();
        }
        assert!(lock(&rate.rested).len() <= MAX_ENTRIES);
        assert!(rate.take(2 * MAX_ENTRIES).is_err());
        assert!(!nonces.spend(&first));
    }

    #[test]
    fn an_ipv6_network_is_one_source_and_mapped_addresses_are_not() {
        let of = |text: &str| source(text.parse().unwrap());
        assert_eq!(of("2001:db8::1"), of("2001:db8::2:3"));
        assert_ne!(of("2001:db8::1"), of("2001:db8:0:1::1"));
        assert_ne!(of("::ffff:192.0.2.1"), of("::ffff:192.0.2.2"));
    }
}
