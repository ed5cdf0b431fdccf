//! The servers' chains that one [`Trust`](super::Trust) has validated, so that meeting one again costs a comparison.
//!
//! Validation depends on the chain's bytes, the `Trust` and the time. The bytes are compared in full, a changed
//! `Trust` starts empty, and the time counts only by where it falls among the dates of certificates and CRLs.

use std::collections::VecDeque;
use std::sync::{PoisonError, RwLock};
use std::time::{Duration, SystemTime};

use rustls_pki_types::CertificateDer;

use super::verified::PeerIdentity;
use crate::x509::cert::Validity;

const MAX_CHAINS: usize = 64;
const MAX_CHAIN_LEN: usize = 64 * 1024;
/// Bounds what a chain of very short certificates takes beyond its bytes.
const MAX_CERTIFICATES: usize = 1 + super::search::MAX_CANDIDATES;

/// A stretch of time in which no certificate or CRL that a validation could consult starts or ends.
#[derive(Clone, Copy, Default)]
pub(super) struct Period {
    start: Option<SystemTime>,
    end: Option<SystemTime>,
}

impl Period {
    /// Shrinks around `now`, so that `validity` starts and ends outside it.
    pub fn narrow(&mut self, validity: Validity, now: SystemTime) {
        for change in [validity.not_before, validity.not_after + Duration::from_secs(1)] {
            match change <= now {
                true => self.start = self.start.max(Some(change)),
                false => self.end = Some(self.end.map_or(change, |end| end.min(change))),
            }
        }
    }

    fn contains(self, now: SystemTime) -> bool {
        self.start.is_some_and(|start| start <= now) && self.end.is_some_and(|end| now < end)
    }
}

struct Entry {
    chain: Vec<CertificateDer<'static>>,
    period: Period,
    facts: PeerIdentity,
}

/// The newest comes first, and the oldest makes room.
#[derive(Default)]
pub(super) struct Remembered(RwLock<VecDeque<Entry>>);

impl Remembered {
    pub fn get(&self, chain: &[CertificateDer<'static>], now: SystemTime) -> Option<PeerIdentity> {
        let entries = self.0.read().unwrap_or_else(PoisonError::into_inner);
        let entry = entries.iter().find(|entry| entry.chain == chain)?;
        entry.period.contains(now).then(|| entry.facts.clone())
    }

    pub fn put(&self, chain: &[CertificateDer<'static>], period: Period, facts: &PeerIdentity) {
        if chain.len() > MAX_CERTIFICATES || chain.iter().map(|der| der.len()).sum::<usize>() > MAX_CHAIN_LEN
        {
            return;
        }
        let entry = Entry { chain: chain.to_vec(), period, facts: facts.clone() };
        let mut entries = self.0.write().unwrap_or_else(PoisonError::into_inner);
        entries.retain(|other| other.chain != chain);
        entries.truncate(MAX_CHAINS - 1);
        entries.push_front(entry);
    }
}

#[cfg(test)]
mod tests {
    use kemward_crypto::KeyAlgorithm;

    use super::*;
    use crate::Trust;
    use crate::ca::{Authority, Leaf, Options};

    type Chain = Vec<CertificateDer<'static>>;

    fn site() -> (Trust, Chain) {
        let key = KeyAlgorithm::P256;
        let authority = Authority::generate(&Options::new(key).root_algorithm(key)).unwrap();
        let server = authority.issue(&Leaf::server(["db.example"]).algorithm(key)).unwrap();
        (authority.trust(), server.chain().to_vec())
    }

    fn meet(trust: &Trust, chain: &Chain) -> bool {
        trust.verify_server(chain.clone(), &"db.example".try_into().unwrap(), SystemTime::now()).is_ok()
    }

    #[test]
    fn a_second_meeting_is_answered_from_memory() {
        let (trust, chain) = site();
        assert!(meet(&trust, &chain));
        // Only an answer from memory can lack the name.
        trust.remembered.as_ref().unwrap().0.write().unwrap()[0].facts.names.clear();
        assert!(!meet(&trust.clone(), &chain));
        assert!(meet(&trust.forgetful(), &chain));
        assert!(trust.forgetful().only(&[KeyAlgorithm::P256]).remembered.is_none());
    }

    #[test]
    fn memory_is_bounded() {
        let (trust, chain) = site();
        let is_kept_with = |extras: Vec<Vec<u8>>| {
            let chain: Chain = chain.iter().cloned().chain(extras.into_iter().map(Into::into)).collect();
            assert!(meet(&trust, &chain));
            trust.remembered.as_ref().unwrap().get(&chain, SystemTime::now()).is_some()
        };
        assert!((1..2 * MAX_CHAINS).all(|len| is_kept_with(vec![vec![0; len]])));
        assert_eq!(trust.remembered.as_ref().unwrap().0.read().unwrap().len(), MAX_CHAINS);
        assert!(!is_kept_with(vec![vec![0; MAX_CHAIN_LEN]]));
        assert!(!is_kept_with(vec![vec![0]; MAX_CERTIFICATES]));
    }
}
