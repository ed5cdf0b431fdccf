//! The earlier lists that stand by for a fetched one whose signature could not be checked yet.

use std::sync::Arc;
use std::time::SystemTime;

use super::{Cert, Crl, Error, Inner, Serial};

const MAX_STANDBYS: usize = 4;

/// The newest comes first. A list from a file has none.
pub(super) type Standbys = Vec<Arc<Inner>>;

impl Crl {
    fn all(&self) -> impl Iterator<Item = &Arc<Inner>> {
        [&self.0].into_iter().chain(&self.1)
    }

    /// This list and then each standby, by itself.
    pub(crate) fn versions(&self) -> impl Iterator<Item = Self> {
        self.all().map(|inner| Self(inner.clone(), Standbys::new()))
    }

    /// The first list always stays, so that a run of forged ones cannot clear the way for one that is older still.
    pub(crate) fn with_standby(&self, earlier: &Self) -> Self {
        let mut standbys: Standbys = earlier.all().cloned().collect();
        if standbys.len() > MAX_STANDBYS {
            standbys.remove(MAX_STANDBYS - 1);
        }
        Self(self.0.clone(), standbys)
    }

    /// The newest version that `issuer` signed, or else this list.
    pub(super) fn version_signed_by(&self, issuer: &Cert<'_>) -> Self {
        let mut named = self.versions().filter(|version| !self.1.is_empty() && version.names(issuer));
        named.find(|version| version.check_signed_by(issuer).is_ok()).unwrap_or_else(|| self.clone())
    }

    pub(super) fn revocation_in_any_version(&self, serial: &Serial) -> Option<SystemTime> {
        self.all().find_map(|inner| inner.revoked.get(serial).copied())
    }

    pub(crate) fn has_issuer_of(&self, other: &Self) -> bool {
        self.0.issuer_tag.matches(&other.0.issuer_tag)
    }

    pub(crate) fn revokes_nothing(&self) -> bool {
        self.all().all(|inner| inner.revoked.is_empty())
    }

    /// Checks the signature with the CAs' keys that `lists` were tried with. Returns whether there was any.
    pub(crate) fn check_with_keys_seen_by<'a>(
        &self,
        lists: impl Iterator<Item = &'a Self>,
    ) -> Result<bool, Error> {
        let keys: Vec<_> = lists.flat_map(Self::all).flat_map(|inner| inner.signers.seen()).collect();
        match keys.is_empty() || keys.iter().any(|key| self.is_signed_by(key)) {
            true => Ok(!keys.is_empty()),
            false => {
                Err(self
                    .blame(format!("the signature on {} does not match that issuer's key", self.describe())))
            }
        }
    }
}
