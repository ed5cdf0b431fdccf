//! Remembers which keys signed a CRL, since checking its signature reads the whole list.

use std::sync::OnceLock;

/// Only a CA under a trusted root with the list's name gets this far, so few keys are ever tried.
const MAX_OTHERS: usize = 16;

/// The outcome for each SubjectPublicKeyInfo that was tried. Reading takes no lock.
#[derive(Default)]
pub(super) struct Signers {
    signer: OnceLock<Vec<u8>>,
    tried: [OnceLock<(Vec<u8>, bool)>; MAX_OTHERS],
}

impl Signers {
    /// Whether `key` signed the list. `verify` runs only if that is not yet known.
    pub fn include(&self, key: &[u8], verify: impl Fn() -> bool) -> bool {
        if self.signer.get().is_some_and(|signer| signer == key) {
            return true;
        }
        let mut outcomes = self.tried.iter().map(|slot| slot.get_or_init(|| (key.to_vec(), verify())));
        let has_signed =
            outcomes.find(|(tried, _)| tried == key).map_or_else(&verify, |(_, outcome)| *outcome);
        if has_signed {
            self.signer.get_or_init(|| key.to_vec());
        }
        has_signed
    }

    /// The keys that were tried, whether or not they signed the list.
    pub fn seen(&self) -> impl Iterator<Item = &[u8]> {
        self.known().into_iter().chain(self.tried.iter().filter_map(|slot| Some(&slot.get()?.0[..])))
    }

    /// The key that is known to have signed the list.
    pub fn known(&self) -> Option<&[u8]> {
        self.signer.get().map(Vec::as_slice)
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[test]
    fn each_key_is_tried_once_and_wrong_keys_cannot_crowd_out_the_right_one() {
        let (signers, checks, right) = (Signers::default(), Cell::new(0), MAX_OTHERS);
        for _ in 0..3 {
            for key in 0..=right {
                let verify = || {
                    checks.set(checks.get() + 1);
                    key == right
                };
                assert_eq!(signers.include(&key.to_be_bytes(), verify), key == right);
            }
        }
        assert_eq!(checks.get(), MAX_OTHERS + 1);
    }
}
