//! The authority as it is now, since `ca renew` may replace its intermediate at any time.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use kemward_crypto::Secret;
use kemward_pki::Error;
use kemward_pki::ca::{Authority, Record, Registry};
use kemward_pki::files::PassphraseSource;

use super::lock;

/// Keeps a shortened certificate inside its intermediate's dates while it waits to be signed.
const MARGIN: Duration = Duration::from_secs(60);

pub(super) struct Issuer {
    pub dir: PathBuf,
    pub registry: Registry,
    passphrase: Option<Secret>,
    /// The authority, under its intermediate's serial number.
    loaded: Mutex<Option<(String, Arc<Authority>)>>,
}

impl Issuer {
    pub fn open(dir: &Path, passphrase: Option<Secret>) -> Result<Self, Error> {
        Ok(Self { dir: dir.into(), registry: Registry::open(dir)?, passphrase, loaded: Mutex::default() })
    }

    /// Returns the authority and its intermediate. A key is read only if the intermediate has changed.
    pub fn current(&self) -> Result<(Arc<Authority>, Record), Error> {
        let mut loaded = lock(&self.loaded);
        let intermediate = self.registry.intermediate()?;
        let authority = match &*loaded {
            Some((serial, authority)) if *serial == intermediate.serial => authority.clone(),
            _ => Arc::new(Authority::open_with(&self.dir, self)?),
        };
        *loaded = Some((intermediate.serial.clone(), authority.clone()));
        Ok((authority, intermediate))
    }

    /// Near the authority's end, a shorter certificate serves its holder better than none.
    pub fn fitting(&self, lifetime: Duration) -> Result<Duration, Error> {
        let left = self.registry.expiry()?.duration_since(SystemTime::now() + MARGIN);
        Ok(left.map_or(lifetime, |left| lifetime.min(left)))
    }
}

impl PassphraseSource for Issuer {
    fn passphrase(&self, _: &Path) -> Result<Secret, String> {
        self.passphrase.clone().ok_or_else(|| "it needs a passphrase; restart the server with one".into())
    }
}
