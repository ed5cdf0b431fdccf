//! What a service asks of an authority's records for each request. No cost here grows with the number of leaves.

use std::fs;
use std::path::Path;
use std::time::SystemTime;

use kemward_crypto::PublicKey;
use rustls_pki_types::CertificateDer;

use super::folder::{INTERMEDIATE, Intermediate, Locked, REVOKED, ROOT_CRL, ROOT_KEY};
use super::index::{Index, is_issuer};
use super::request::CLOCK_SKEW;
use super::{Leaf, Record, Registry, constraints, inherited, parse};
use crate::x509::names::Name;
use crate::{Error, files};

/// A name as a certificate has it: a DNS name in lower case with no final dot, an IP address, or a URI.
pub fn canonical_name(typed: &str) -> Result<String, Error> {
    Name::parse(typed).map(|name| name.to_string())
}

/// A leaf that is on record.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Issued {
    /// What the records say of it, with its intermediate's revocation if it has none of its own.
    pub record: Record,
    /// The leaf, and each CA between it and the root.
    pub chain: Vec<CertificateDer<'static>>,
    /// The key identifier in its authority key identifier, which may be empty.
    pub authority_key_id: Vec<u8>,
    /// When it was signed, which is later than its backdated start.
    pub issued_at: SystemTime,
}

impl Issued {
    /// The chain as PEM.
    pub fn pem(&self) -> Result<String, Error> {
        files::certificates_pem(&self.chain)
    }

    /// The key that it certifies.
    pub fn public_key(&self) -> Result<PublicKey, Error> {
        parse(&self.chain[0])?.public_key().map_err(Error::issue)
    }
}

/// Equal values, taken at two times, show that the files behind the CRLs were not written in between.
///
/// File times are coarse, so two writes close together may share one: see [`Registry::revocation_count`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Revision([Option<SystemTime>; 3]);

impl Registry {
    /// The leaf with this serial number, unless there is none or its record is damaged.
    pub fn find(&self, serial: &[u8]) -> Result<Option<Issued>, Error> {
        let folder = self.folder.lock()?;
        let index = Index::read(&folder)?;
        let entry = index.entry(serial);
        let Some(leaf) = entry.cert().filter(|cert| !cert.is_ca()) else { return Ok(None) };
        for intermediate in &index.intermediates {
            let issuer = parse(&intermediate.certificate)?;
            if is_issuer(&issuer, &leaf) {
                let cas = below_root(&folder, intermediate)?;
                let revocation = entry.revocation.or_else(|| index.entry(issuer.serial).revocation);
                return Ok(Some(Issued {
                    record: Record { revocation, ..entry.record() },
                    chain: [leaf.der.to_vec().into()].into_iter().chain(cas).collect(),
                    authority_key_id: leaf.extensions.authority_key_id.unwrap_or_default().to_vec(),
                    issued_at: (leaf.validity.not_before + CLOCK_SKEW).min(leaf.validity.not_after),
                }));
            }
        }
        Ok(None)
    }

    /// Whether a certificate for `key` was revoked for key compromise, so that it gets no other.
    pub fn is_compromised(&self, key: &PublicKey) -> Result<bool, Error> {
        self.folder.lock()?.is_compromised(key)
    }

    /// Returns `names` as a certificate would have them, or says why this authority cannot certify them.
    pub fn check_names(&self, names: &[String]) -> Result<Vec<String>, Error> {
        let (folder, names) = (self.folder.lock()?, Leaf::server(names).names()?);
        for authority in present_path(&folder)? {
            constraints::check(&parse(&authority)?, &names)?;
        }
        Ok(names.iter().map(Name::to_string).collect())
    }

    /// Fails if a write to `path` would land on one of the authority's files, even one that it has not made yet.
    pub fn check_not_own_file(&self, path: &Path) -> Result<(), Error> {
        self.folder.check_not_own_file(path)
    }

    /// The last time at which a new leaf can be valid: the first expiry among the intermediate and the CAs above it.
    pub fn expiry(&self) -> Result<SystemTime, Error> {
        let path = present_path(&self.folder.lock()?)?;
        Ok(inherited::expiry(&path.iter().map(|der| parse(der)).collect::<Result<Vec<_>, _>>()?))
    }

    /// Changes with a revocation, a renewal, and a list that the root's key signed elsewhere.
    pub fn revision(&self) -> Revision {
        let written = |path: &Path| path.metadata().and_then(|about| about.modified()).ok();
        let at = |name| written(&self.folder.path().join(name));
        // With the root's key at hand, each signing writes the root's list anew.
        Revision([at(REVOKED), at(INTERMEDIATE), at(ROOT_CRL).filter(|_| at(ROOT_KEY).is_none())])
    }

    /// Grows with each revocation. It reads the names of all revocations, and none of the leaves.
    pub fn revocation_count(&self) -> usize {
        fs::read_dir(self.folder.path().join(REVOKED)).map_or(0, Iterator::count)
    }
}

/// An intermediate and the CAs above it, without the root. An imported root that issues directly gives none.
fn below_root(
    folder: &Locked<'_>,
    intermediate: &Intermediate,
) -> Result<Vec<CertificateDer<'static>>, Error> {
    let (root, mut chain) = (folder.root()?, files::read_certificates(&intermediate.chain)?);
    let root = parse(&root)?;
    chain.retain(|der| parse(der).is_ok_and(|ca| ca.spki != root.spki || ca.subject != root.subject));
    Ok(chain)
}

fn present_path(folder: &Locked<'_>) -> Result<Vec<CertificateDer<'static>>, Error> {
    Ok([below_root(folder, &folder.intermediate()?)?, vec![folder.root()?]].concat())
}
