//! Takes CRLs from a source that anyone on the network may have tampered with, such as an `http` URL.
//!
//! A list is checked at once if its issuer's key is known: from the roots, or from a peer's chain that met an
//! earlier list. Until then nobody can tell a forged list from a true one, so a new list keeps those before it as
//! standbys, and validation takes the newest that the issuer signed.

use std::time::SystemTime;

use super::{Crl, Trust};
use crate::Error;

/// No list that cannot be verified is taken once this many bytes of lists are held, standbys included.
const MAX_HELD: usize = 384 << 20;
/// Of the lists that the source no longer has and that no known key has signed, this many are kept.
const MAX_UNVERIFIED_LOST: usize = 8;

/// What [`Trust::update_crls`] made of the lists that were fetched.
#[derive(Debug)]
#[non_exhaustive]
pub struct CrlUpdate {
    /// The lists to use from now on.
    pub lists: Vec<Crl>,
    /// Why a fetched list is not among them.
    pub refused: Option<Error>,
    /// The lists that were kept although the source no longer has them.
    pub lost: Vec<Crl>,
}

impl Trust {
    /// Replaces each list `in_use` by the `fetched` one of its scope, unless that is wrongly signed, out of date or older.
    ///
    /// Leaving a list out must not take back a revocation. So one that is missing stays, unless `drops_lost` is set,
    /// or it is an intermediate's that has expired and revokes nothing. The caller limits how many are `fetched`.
    pub fn update_crls(
        &self,
        in_use: &[Crl],
        fetched: &[Crl],
        drops_lost: bool,
        now: SystemTime,
    ) -> CrlUpdate {
        let is_genuine = |list: &Crl| -> Result<bool, Error> {
            self.with_crls([list.clone()])?;
            let same_issuer = in_use.iter().filter(|used| used.has_issuer_of(list));
            list.check_with_keys_seen_by(same_issuer.chain([list]))
        };
        let (mut lists, mut refused) = (Vec::<Crl>::new(), None);
        for used in in_use {
            let mut versions = used.versions().map(|version| (is_genuine(&version), version));
            lists.extend(versions.find_map(|(verdict, version)| match verdict {
                Ok(true) => Some(version),
                Ok(false) => Some(used.clone()),
                Err(_) => None,
            }));
        }
        for new in fetched {
            let place = lists.iter().position(|used| used.has_scope_of(new));
            let outcome = is_genuine(new).and_then(|is_verified| {
                new.check_dates(now)?;
                let is_held = place.is_some_and(|place| lists[place].digest() == new.digest());
                let held: usize =
                    lists.iter().flat_map(Crl::versions).map(|version| version.der().len()).sum();
                if !is_verified && !is_held && held + new.der().len() > MAX_HELD {
                    let reason =
                        format!("the CRLs that cannot be verified yet exceed {} MiB", MAX_HELD >> 20);
                    return Err(new.blame(reason));
                }
                match place.map(|place| &mut lists[place]) {
                    Some(_) if is_held => {}
                    // A forged list can have any number and date, so the order is not transitive.
                    Some(used) if used.versions().any(|version| new.is_older_than(&version)) => {
                        return Err(new.blame(format!("{new} is older than the one in use from that issuer")));
                    }
                    Some(used) => *used = if is_verified { new.clone() } else { new.with_standby(used) },
                    None => lists.push(new.clone()),
                }
                Ok(())
            });
            refused = refused.or(outcome.err());
        }

        let mut lost = Vec::new();
        let mut unverified = 0;
        lists.retain(|list| {
            if fetched.iter().any(|new| new.has_scope_of(list)) {
                return true;
            }
            unverified += usize::from(!is_genuine(list).unwrap_or(false));
            let is_from_a_root = self.roots.anchors_named(list.issuer_name()).next().is_some();
            let is_spent = list.expires() < now && list.revokes_nothing() && !is_from_a_root;
            let is_surplus = unverified > MAX_UNVERIFIED_LOST && !is_genuine(list).unwrap_or(false);
            let stays = !is_surplus && (refused.is_some() || !(drops_lost || is_spent));
            lost.extend(stays.then(|| list.clone()));
            stays
        });
        // With no list at all, nothing would be checked.
        if lists.is_empty() {
            lists = in_use.to_vec();
        }
        CrlUpdate { lists, refused, lost }
    }
}
