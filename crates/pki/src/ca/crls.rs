//! Publishes an authority's revocation lists.

use std::path::Path;
use std::time::{Duration, SystemTime};

use super::folder::{Intermediate, ROOT_CRL, ROOT_KEY, load_signer};
use super::index::{Entry, Index};
use super::revocation::{Coverage, sign_list};
use super::{Kind, Reason, Registry, check_free, parse, request};
use crate::files::blocks::CRL;
use crate::files::{self, IfExists, PassphraseSource};
use crate::text::DAY;
use crate::{Crl, Error, text};

/// The root's CRL lasts long, because signing a new one needs the root's key.
const ROOT_CRL_DAYS: u32 = 365;
/// How long an expired certificate stays listed, for peers whose clocks are behind.
const EXPIRED_DAYS: u32 = 90;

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

impl Registry {
    /// Writes a PEM file with a CRL from each intermediate in use, and one from the root if it can.
    ///
    /// The root's list lasts at least a year, and is kept for the calls that lack the root's key.
    /// No list covers the leaves of a revoked intermediate. An existing file is replaced if it holds only
    /// CRLs, or with [`IfExists::Replace`], and never by one that [`Crl::load`] would refuse.
    pub fn write_crls(
        &self,
        path: impl AsRef<Path>,
        lifetime: Duration,
        passphrase: &dyn PassphraseSource,
        if_exists: IfExists,
    ) -> Result<Published, Error> {
        let path = path.as_ref();
        self.folder.check_not_own_file(path)?;
        let is_replaceable =
            |file: std::fs::Metadata| file.is_file() && (file.len() == 0 || files::holds_only_crls(path));
        check_free(
            path,
            if path.metadata().is_ok_and(is_replaceable) { IfExists::Replace } else { if_exists },
        )?;
        self.publish(path, lifetime, passphrase, files::MAX_CRL_FILE_SIZE)
    }

    fn publish(
        &self,
        path: &Path,
        lifetime: Duration,
        passphrase: &dyn PassphraseSource,
        max_size: usize,
    ) -> Result<Published, Error> {
        // The lock lasts until the file is in place, so that a later list is never replaced by an earlier.
        let (folder, now) = (self.folder.lock_strictly()?, SystemTime::now());
        let (index, validity) = (Index::read(&folder)?, request::starting(now, lifetime)?);
        let is_at_hand = self.root_key.is_some() || folder.holds(ROOT_KEY);
        let root = is_at_hand.then(|| self.load_root(passphrase)).transpose()?;
        let (has_root_key, mut signers) = (root.is_some(), Vec::new());
        let lost = index.unreadable.iter().map(|(_, error)| format!("{error}; no CRL covers what it issued"));
        let mut warnings: Vec<_> = lost.collect();
        for Intermediate { kind, certificate, chain, key } in &index.intermediates {
            let cert = parse(certificate)?;
            let subject = cert.describe();
            if folder.is_revoked(cert.serial) {
                warnings.extend((!has_root_key).then(|| {
                    format!(
                        "\"{subject}\" is revoked, so no CRL covers what it issued; only a CRL from the root can say why"
                    )
                }));
            } else if cert.validity.not_after >= now {
                cert.check_signs_crls().map_err(|cause| Error::file(chain, cause))?;
                match load_signer(chain, key, passphrase) {
                    Ok(signer) => signers.push((signer, validity, Coverage::All)),
                    Err(_) if *kind == Kind::Retired && files::labels(key).is_err() => warnings
                        .push(format!("the key of \"{subject}\" is gone, so no CRL covers what it issued")),
                    Err(error) => return Err(error),
                }
            }
        }
        let root_validity = request::starting(now, lifetime.max(ROOT_CRL_DAYS * DAY))?;
        signers.extend(root.map(|root| (root, root_validity, Coverage::All)));
        // With no new file, peers would go on accepting its leaves under the old one.
        let present = &index.intermediates[0];
        if signers.is_empty() && folder.is_revoked(parse(&present.certificate)?.serial) {
            let signer = load_signer(&present.chain, &present.key, passphrase)?;
            signers.push((signer, validity, Coverage::NoLeaves));
        }
        let Some(expires) = signers.first().map(|(_, validity, _)| validity.not_after) else {
            let reason = match self.is_imported() {
                true => "no issuing CA is valid; `kemward ca import --renew` takes its successor",
                false => "no intermediate is valid, and the root's key is not here; bring it back and renew",
            };
            return Err(Error::file(self.folder.path(), reason));
        };

        // A revocation whose certificate cannot be read goes on every list, since its issuer is unknown.
        let mut own = vec![Vec::new(); signers.len()];
        let issuers = signers.iter().map(|(signer, ..)| parse(&signer.chain()[0]));
        let issuers = issuers.collect::<Result<Vec<_>, _>>()?;
        let (last_published, mut revoked, mut damaged) = (folder.crl_date(), 0, Vec::new());
        for serial in folder.revoked_serials()? {
            let entry = index.entry(&serial);
            damaged.extend(entry.damage());
            let lost = || Error::issue(format!("the revocation of {} cannot be read", hex::encode(&serial)));
            let (revocation, cert) = (entry.revocation.ok_or_else(lost)?, entry.cert());
            // A kill, or version 0.1.0, may have left a revocation without its mark.
            if let Some(cert) = cert.as_ref().filter(|_| revocation.reason == Reason::KEY_COMPROMISE) {
                warnings.extend(folder.mark_compromised(cert).err().map(|error| error.to_string()));
            }
            if last_published.is_some_and(|last| has_lapsed(&entry, last, now)) {
                continue;
            }
            let mut is_listed = false;
            for (issuer, own) in issuers.iter().zip(&mut own) {
                if cert.as_ref().is_none_or(|cert| cert.issuer == issuer.subject) {
                    own.push((serial.clone(), revocation));
                    is_listed = true;
                }
            }
            revoked += usize::from(is_listed);
        }
        if !damaged.is_empty() {
            warnings
                .push(format!("these records are damaged, and stay revoked: {}", text::list(damaged, "; ")));
        }

        let (number, mut lists) = (folder.next_crl_number()?, Vec::new());
        for (((signer, validity, coverage), issuer), own) in signers.iter().zip(&issuers).zip(&own) {
            let der = sign_list(issuer, signer.key(), number, *validity, *coverage, own)?;
            lists.push(files::public_pem(CRL, Crl::from_der(&der)?.der())?);
        }
        let kept = self.folder.path().join(ROOT_CRL);
        if !has_root_key && folder.holds(ROOT_CRL) {
            // A root's CRL that expired before the others would make peers refuse every chain.
            for list in Crl::load(&kept)?.iter().filter(|list| list.expires() >= expires) {
                lists.push(files::public_pem(CRL, list.der())?);
            }
        }
        let size: usize = lists.iter().map(String::len).sum();
        if size > max_size {
            let reason = format!(
                "the lists would take {size} bytes, and Kemward loads {max_size} at most, so the file is unchanged; \
                 renew the intermediate and revoke the old one, whose list then goes"
            );
            return Err(Error::file(path, reason));
        }
        if let Some(list) = lists.last().filter(|_| has_root_key) {
            files::write_public(&kept, list.as_bytes())?;
        }
        files::write_public(path, lists.concat().as_bytes())?;
        // If this date is lost, the only effect is that later CRLs keep expired entries.
        warnings.extend(folder.set_crl_date(now).err().map(|error| error.to_string()));
        let covers_intermediates = has_root_key || lists.len() > signers.len();
        Ok(Published { number, revoked, expires, covers_intermediates, warnings })
    }
}

/// RFC 5280, section 3.3: an entry may go once it has been on a list that was issued after the certificate expired.
///
/// An intermediate stays, since the root's list is not signed every time.
fn has_lapsed(entry: &Entry, last_published: SystemTime, now: SystemTime) -> bool {
    let (Some(cert), Some(revocation)) = (entry.cert(), entry.revocation) else { return false };
    let expiry = cert.validity.not_after;
    !cert.is_ca() && expiry.max(revocation.time) < last_published && expiry + EXPIRED_DAYS * DAY < now
}

#[cfg(test)]
mod tests {
    use std::fs;

    use kemward_crypto::KeyAlgorithm;

    use super::*;
    use crate::ca::{Authority, Leaf, Options};
    use crate::files::encrypted::NoPassphrase;

    #[test]
    fn a_file_over_the_limit_replaces_nothing() {
        let dir = tempfile::tempdir().unwrap();
        let [out, leaf, key, kept] =
            ["crl.pem", "a.pem", "a.key", ROOT_CRL].map(|name| dir.path().join(name));
        let authority = Authority::init(&dir, &Options::new(KeyAlgorithm::ML_DSA_44)).unwrap();
        let registry = Registry::open(&dir).unwrap();
        registry.write_crls(&out, DAY, &NoPassphrase, IfExists::Fail).unwrap();
        let files = || [&out, &kept].map(|path| fs::read(path).unwrap());
        let before = files();
        registry.publish(&out, DAY, &NoPassphrase, before[0].len()).unwrap();

        let before = files();
        authority.issue_to(&Leaf::server(["a"]), &leaf, key, IfExists::Fail).unwrap();
        registry.revoke(leaf, Reason::UNSPECIFIED).unwrap();
        let refusal = registry.publish(&out, DAY, &NoPassphrase, before[0].len()).unwrap_err().to_string();
        assert!(refusal.contains("the file is unchanged"), "{refusal}");
        assert_eq!(files(), before);
    }
}
