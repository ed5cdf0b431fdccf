//! Finds roots that no CRL speaks for. Once there is any list, every leaf under such a root is refused.

use std::collections::{BTreeSet, HashSet};

use super::{Crl, Trust};
use crate::text;

impl Trust {
    /// A sentence that names the CAs here which have no CRL, of their own or from an intermediate here that is under them.
    ///
    /// A list does not name its issuer's root. So one from an unknown intermediate counts only for a sole root.
    pub fn missing_crl_warning(&self) -> Option<String> {
        let (mut pending, mut unplaced) = (Vec::new(), BTreeSet::new());
        for list in self.crls.iter() {
            let issuers = self.issuers_of(list);
            unplaced.extend(issuers.is_empty().then(|| format!("\"{}\"", list.issuer())));
            pending.extend(issuers);
        }
        let mut covered = HashSet::new();
        while let Some(place) = pending.pop() {
            if covered.insert(place) {
                pending.extend(self.roots.authorities[place].signers.iter().flatten());
            }
        }
        let is_bare = |place: &usize| {
            let mut signers = self.roots.authorities[*place].signers.iter().flatten();
            // Where a root has no list, it is named in place of the intermediates under it.
            !covered.contains(place) && signers.all(|signer| covered.contains(signer))
        };
        let bare = (0..self.roots.authorities.len()).filter(is_bare);
        let bare: Vec<_> = bare
            .filter_map(|place| Some(format!("\"{}\"", self.roots.cert(place).ok()?.describe())))
            .collect();
        if self.crls.is_empty() || bare.is_empty() || self.roots.anchored.len() == 1 && !unplaced.is_empty() {
            return None;
        }
        let (issuers, advice) = (text::list(bare, ", "), "add the CRL of the CA that issues them");
        let refused = format!("there is no CRL from the CA {issuers}, so certificates under it are refused");
        Some(match unplaced.is_empty() {
            true => format!("{refused}; {advice}"),
            false => format!(
                "{refused}, unless their issuer is {}; {advice}, or if that is there, add that CA's certificate to this file",
                text::list(unplaced, " or ")
            ),
        })
    }

    fn issuers_of(&self, list: &Crl) -> Vec<usize> {
        self.roots
            .named(list.issuer_name())
            .filter(|(_, cert)| list.names(cert))
            .map(|(place, _)| place)
            .collect()
    }
}
