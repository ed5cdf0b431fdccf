//! Renews an authority's intermediate.

use std::path::Path;
use std::time::{Duration, SystemTime};

use kemward_crypto::{KeyAlgorithm, Secret};

use super::encode::Role;
use super::folder::{ROOT, ROOT_KEY, load_signer};
use super::{Registry, new_ca, new_id, parse, request};
use crate::files::{self, PassphraseSource};
use crate::{Credential, Error, pkcs11};

impl Registry {
    /// Makes a new intermediate with a new key, which takes the root's key. What the old one issued stays valid.
    ///
    /// By default it has the old one's algorithm and lasts as long as the root. It keeps the name
    /// constraints, and a passphrase protects its key if one protected the old key.
    pub fn renew(
        &self,
        algorithm: Option<KeyAlgorithm>,
        lifetime: Option<Duration>,
        passphrase: &dyn PassphraseSource,
    ) -> Result<(), Error> {
        let (folder, now) = (self.folder.lock_strictly()?, SystemTime::now());
        let root = self.load_root(passphrase)?;
        root.check_dates(now)?;
        let (issuer, old) = (parse(&root.chain()[0])?, folder.intermediate()?);
        if pkcs11::is_uri(&pkcs11::reference::follow(&old.key)?) {
            return Err(Error::file(
                &old.key,
                "its key is in a token, and a renewal would put the new one in a file",
            ));
        }
        let old_cert = parse(&old.certificate)?;
        let root_key = self.root_key.clone().unwrap_or_else(|| self.folder.path().join(ROOT_KEY));
        let secret = passphrase_of(if old.key.exists() { &old.key } else { &root_key }, passphrase)?;

        let left = issuer.validity.not_after.duration_since(now).unwrap_or_default();
        let validity = request::within(now, lifetime.unwrap_or(left), issuer.validity.not_after)?;
        let old_algorithm = || old_cert.public_key().map(|key| key.algorithm()).map_err(Error::issue);
        let algorithm = super::signer(algorithm.map_or_else(old_algorithm, Ok)?)?;
        let role = Role::Intermediate { id: &new_id()?, purpose: None };
        let new = new_ca(role, algorithm, validity, old_cert.extensions.name_constraints, Some(&root))?;
        folder.replace_intermediate(new.chain(), &files::key_pem(new.private_key()?, secret.as_ref())?)
    }

    /// Whether [`Authority::import`](super::Authority::import) made the folder. Its root is then another CA's to use.
    pub fn is_imported(&self) -> bool {
        self.folder.is_imported()
    }

    pub(super) fn load_root(&self, passphrase: &dyn PassphraseSource) -> Result<Credential, Error> {
        // A CRL that we signed for that root would lack what its own CA has revoked.
        if self.is_imported() {
            let reason = "this authority was imported, so Kemward never uses its root's key. The CA above it publishes \
                 its own CRL, and certifies a successor, which `kemward ca import --renew` takes";
            return Err(Error::file(self.folder.path(), reason));
        }
        let usual = self.folder.path().join(ROOT_KEY);
        if self.root_key.is_none() && usual.symlink_metadata().is_err() {
            return Err(Error::RootKeyAbsent { path: usual });
        }
        let key = self.root_key.as_ref().unwrap_or(&usual);
        load_signer(&self.folder.path().join(ROOT), key, passphrase)
    }
}

/// The passphrase that protects the key in `path`, if one does.
pub(super) fn passphrase_of(path: &Path, source: &dyn PassphraseSource) -> Result<Option<Secret>, Error> {
    if pkcs11::is_uri(path) || !files::labels(path)?.iter().any(|label| label.starts_with("ENCRYPTED")) {
        return Ok(None);
    }
    let secret = source.passphrase(path).map_err(|cause| Error::file(path, cause))?;
    // A mistyped passphrase must not lock the new key away.
    files::read_private_key_with(path, &secret)?;
    Ok(Some(secret))
}
