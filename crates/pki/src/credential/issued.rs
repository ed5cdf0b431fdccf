//! What a client of a remote CA needs: taking a chain that has arrived, and renewing one.

use std::path::Path;
use std::time::SystemTime;

use kemward_crypto::PrivateKey;

use super::Credential;
use crate::files::KeyFile;
use crate::files::blocks::CERTIFICATE;
use crate::{Error, files};

impl Credential {
    /// Pairs `key` with the PEM chain that a CA has issued for it, in which each issuer must have signed what it issued.
    pub fn from_issued(pem: &str, key: PrivateKey) -> Result<Self, Error> {
        let file = KeyFile::from_reader(Path::new("the chain"), pem.as_bytes(), None)?;
        let chain = files::certificates_in(&file, &[CERTIFICATE])?;
        let credential = Self::new(chain.into_iter().map(|(der, _)| der).collect(), key)?;
        for (cert, issuer) in credential.path().zip(credential.path().skip(1)) {
            cert.check_signed_by(&issuer).map_err(|cause| Error::Chain { path: None, cause })?;
        }
        Ok(credential)
    }

    /// Completes or undoes a [`Credential::save`] that was killed, so that the two files match.
    pub fn recover(chain_path: impl AsRef<Path>, key_path: impl AsRef<Path>) -> Result<(), Error> {
        files::recover_pair(chain_path.as_ref(), key_path.as_ref())
    }

    /// When the last of the leaf and the intermediates that it needs becomes valid.
    pub fn starts(&self) -> SystemTime {
        self.path().map(|cert| cert.validity.not_before).max().unwrap_or(SystemTime::UNIX_EPOCH)
    }

    /// The leaf's authority key identifier and serial number, by which RFC 9773 names it.
    pub fn renewal_id(&self) -> Option<(&[u8], &[u8])> {
        let leaf = self.certs().next()?;
        Some((leaf.extensions.authority_key_id?, leaf.serial))
    }
}
