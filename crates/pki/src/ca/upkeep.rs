//! An authority's periodic work: signing CRLs and renewing the intermediate.

use std::path::Path;
use std::time::{Duration, SystemTime};

use der::pem::{LineEnding, encode_string};
use kemward_crypto::KeyAlgorithm;

use super::encode::{Draft, Role};
use super::folder::{Locked, ROOT, ROOT_CRL, ROOT_KEY};
use super::{Registry, Revocation, check_free, new_id, new_key, parse, request, revocation};
use crate::cert::Cert;
use crate::files::{self, PassphraseSource};
use crate::text::DAY;
use crate::{Credential, Crl, Error};

const CRL_LABEL: &str = "X509 CRL";
/// Long, since a new one takes the root's key.
const ROOT_CRL_DAYS: u32 = 365;

/// What [`Registry::write_crls`] wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Published {
    /// The CRL number of the lists that were signed.
    pub number: u64,
    /// How many certificates those lists revoke.
    pub revoked: usize,
    /// When the first list in the file expires.
    pub expires: SystemTime,
    /// Whether the file has a list from the root, which covers the intermediates.
    pub covers_intermediates: bool,
    /// What an operator should know, a sentence each.
    pub warnings: Vec<String>,
}

/// A revoked certificate's issuer and serial number.
type Fallen = (Vec<u8>, Vec<u8>, Revocation);

impl Registry {
    /// Writes a PEM file with a CRL from each intermediate in use, and one from the root if it can.
    ///
    /// The root's list lasts at least a year, and is kept for the calls that lack the root's key.
    /// A revoked intermediate signs none. An existing file is replaced if it holds only CRLs, or with `force`.
    pub fn write_crls(
        &self,
        path: impl AsRef<Path>,
        lifetime: Duration,
        passphrase: &dyn PassphraseSource,
        force: bool,
    ) -> Result<Published, Error> {
        let (path, now) = (path.as_ref(), SystemTime::now());
        self.folder.check_foreign(path)?;
        let holds_crls = || {
            files::labels(path).is_ok_and(|all| !all.is_empty() && all.iter().all(|label| label == CRL_LABEL))
        };
        let is_replaceable = |file: std::fs::Metadata| file.is_file() && (file.len() == 0 || holds_crls());
        check_free(path, force || path.metadata().is_ok_and(is_replaceable))?;
        let validity = request::starting(now, lifetime)?;

        // The lock lasts until the file is in place, so that a later list is never replaced by an earlier.
        let folder = self.folder.lock_strictly()?;
        let fallen = fallen(&folder)?;
        let root = match self.root_key.is_some() || folder.holds(ROOT_KEY) {
            true => Some(self.load_root(passphrase)?),
            false => None,
        };
        let (mut signers, mut warnings) = (Vec::new(), Vec::new());
        for tier in folder.intermediates()? {
            let cert = parse(&tier.certificate)?;
            let subject = cert.describe();
            if folder.revocation(cert.serial)?.is_some() {
                warnings.extend(root.is_none().then(|| {
                    format!(
                        "\"{subject}\" is revoked, so it signs no CRL; only a CRL from the root can say why"
                    )
                }));
            } else if tier.kind == super::Kind::Retired && !tier.key.exists() {
                warnings.push(format!("the key of \"{subject}\" is gone, so no CRL covers what it issued"));
            } else if cert.validity.not_after >= now {
                signers.push((Credential::load_with(&tier.chain, &tier.key, passphrase)?, validity));
            }
        }
        let has_root_key = root.is_some();
        let root_validity = request::starting(now, lifetime.max(ROOT_CRL_DAYS * DAY))?;
        signers.extend(root.map(|root| (root, root_validity)));
        let Some(expires) = signers.first().map(|(_, validity)| validity.not_after) else {
            let reason = "no intermediate is valid, and the root's key is not here; bring it back and renew";
            return Err(Error::file(self.folder.path(), reason));
        };

        let number = folder.next_crl_number()?;
        let (mut lists, mut revoked) = (Vec::new(), 0);
        for (signer, validity) in &signers {
            let issuer = parse(&signer.chain()[0])?;
            let own = fallen.iter().filter(|(name, ..)| name == issuer.subject);
            let own: Vec<_> = own.map(|(_, serial, revocation)| (&serial[..], *revocation)).collect();
            revoked += own.len();
            lists.push(pem(&revocation::sign_list(&issuer, signer.key(), number, *validity, &own)?)?);
        }
        let kept = self.folder.path().join(ROOT_CRL);
        if let Some(list) = lists.last().filter(|_| has_root_key) {
            files::write_public(&kept, list.as_bytes())?;
        } else if folder.holds(ROOT_CRL) {
            // One that expired first would make peers refuse every chain.
            let lasting = Crl::load(&kept)?.into_iter().filter(|list| list.expires() >= expires);
            lists.extend(lasting.map(|list| pem(list.der())).collect::<Result<Vec<_>, _>>()?);
        }
        files::write_public(path, lists.concat().as_bytes())?;
        let covers_intermediates = has_root_key || lists.len() > signers.len();
        Ok(Published { number, revoked, expires, covers_intermediates, warnings })
    }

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
        let old_cert = parse(&old.certificate)?;
        let root_key = self.root_key.clone().unwrap_or_else(|| self.folder.path().join(ROOT_KEY));
        let model = if old.key.exists() { &old.key } else { &root_key };
        let secret = match files::labels(model)?.iter().any(|label| label.starts_with("ENCRYPTED")) {
            true => Some(passphrase.passphrase(model).map_err(|cause| Error::file(model, cause))?),
            false => None,
        };
        if let Some(secret) = &secret {
            // A mistyped passphrase must not lock the new key away.
            files::read_private_key_with(model, secret)?;
        }

        let left = issuer.validity.not_after.duration_since(now).unwrap_or_default();
        let validity = request::within(now, lifetime.unwrap_or(left), issuer.validity.not_after)?;
        let key = new_key(super::signer(algorithm.map_or_else(|| algorithm_of(&old_cert), Ok)?)?)?;
        let role = Role::Intermediate { id: &new_id()? };
        let constraints = old_cert.extensions.name_constraints;
        let draft = Draft { role, key: key.public_key(), validity, constraints };
        let certificate = draft.sign(Some(&issuer), root.key())?;
        folder.replace_intermediate(&certificate, &files::keys::key_pem_with(&key, secret.as_ref())?)
    }

    fn load_root(&self, passphrase: &dyn PassphraseSource) -> Result<Credential, Error> {
        let usual = self.folder.path().join(ROOT_KEY);
        if self.root_key.is_none() && usual.symlink_metadata().is_err() {
            return Err(Error::RootKeyAbsent { path: usual });
        }
        Credential::load_with(
            self.folder.path().join(ROOT),
            self.root_key.as_ref().unwrap_or(&usual),
            passphrase,
        )
    }
}

fn algorithm_of(cert: &Cert<'_>) -> Result<KeyAlgorithm, Error> {
    cert.public_key().map(|key| key.algorithm()).map_err(Error::issue)
}

/// A revocation that cannot be read is an error: a list that left it out would restore the certificate.
fn fallen(folder: &Locked<'_>) -> Result<Vec<Fallen>, Error> {
    let (tiers, mut fallen) = (folder.intermediates()?, Vec::new());
    for serial in folder.revoked_serials()? {
        let tier = tiers.iter().find(|tier| parse(&tier.certificate).is_ok_and(|cert| cert.serial == serial));
        let der = tier.map_or_else(|| folder.issued(&serial), |tier| Ok(tier.certificate.clone()))?;
        let revocation = folder.revocation(&serial)?;
        let lost = || Error::issue(format!("the revocation of {} cannot be read", hex::encode(&serial)));
        fallen.push((parse(&der)?.issuer.to_vec(), serial.clone(), revocation.ok_or_else(lost)?));
    }
    Ok(fallen)
}

fn pem(list: &[u8]) -> Result<String, Error> {
    encode_string(CRL_LABEL, LineEnding::LF, list).map_err(Error::issue)
}
