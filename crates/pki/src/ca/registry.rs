//! An authority's records: listing and revoking, which need no key.

use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use rustls_pki_types::CertificateDer;

use super::folder::{Folder, Locked};
use super::{Reason, Revocation, parse};
use crate::cert::Cert;
use crate::trust::Purpose;
use crate::{Error, files, text};

/// The records of the authority in a folder, and its upkeep.
#[derive(Debug)]
pub struct Registry {
    pub(super) folder: Folder,
    pub(super) root_key: Option<PathBuf>,
}

/// What a certificate is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Kind {
    /// The trust anchor.
    Root,
    /// The intermediate that signs new certificates.
    Intermediate,
    /// An intermediate that a renewal replaced. It still signs CRLs.
    Retired,
    /// A server's.
    Server,
    /// A client's.
    Client,
}

/// One certificate of an authority.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Record {
    /// The serial number, in lower-case hexadecimal.
    pub serial: String,
    /// What it is for.
    pub kind: Kind,
    /// Its subject, escaped for a terminal.
    pub subject: String,
    /// Its issuer, escaped for a terminal.
    pub issuer: String,
    /// Its DNS, IP and URI alternative names.
    pub names: Vec<String>,
    /// The algorithm of its key, unless this build lacks it.
    pub algorithm: Option<KeyAlgorithm>,
    /// The start of its validity.
    pub not_before: SystemTime,
    /// The end of its validity.
    pub not_after: SystemTime,
    /// Its own revocation, or else that of its intermediate.
    pub revocation: Option<Revocation>,
}

impl Record {
    fn of(cert: &Cert<'_>, kind: Kind, revocation: Option<Revocation>) -> Self {
        Self {
            serial: hex::encode(cert.serial),
            kind,
            subject: cert.describe(),
            issuer: text::distinguished_name(cert.issuer),
            names: cert.names(),
            algorithm: cert.public_key().ok().map(|key| key.algorithm()),
            not_before: cert.validity.not_before,
            not_after: cert.validity.not_after,
            revocation,
        }
    }
}

impl Registry {
    /// Opens the records in `dir`. No key is read.
    pub fn open(dir: impl AsRef<Path>) -> Result<Self, Error> {
        let folder = Folder::at(dir.as_ref());
        folder.lock()?;
        Ok(Self { folder, root_key: None })
    }

    /// Reads the root's key, when it is needed, from `path` instead of the folder.
    #[must_use]
    pub fn root_key(self, path: impl AsRef<Path>) -> Self {
        Self { root_key: Some(path.as_ref().into()), ..self }
    }

    /// The root, the intermediates, and then every leaf, the soonest to expire first.
    pub fn list(&self) -> Result<Vec<Record>, Error> {
        let folder = self.folder.lock()?;
        let mut records = vec![Record::of(&parse(&folder.root()?)?, Kind::Root, None)];
        let mut fallen = Vec::new();
        for tier in folder.intermediates()? {
            let cert = parse(&tier.certificate)?;
            let revocation = folder.revocation(cert.serial)?;
            fallen.extend(revocation.map(|revocation| (cert.subject.to_vec(), revocation)));
            records.push(Record::of(&cert, tier.kind, revocation));
        }
        let authorities = records.len();
        for serial in folder.issued_serials()? {
            let der = folder.issued(&serial)?;
            let cert = parse(&der)?;
            let inherited = fallen.iter().find(|(subject, _)| subject == cert.issuer).map(|(_, why)| *why);
            records.push(Record::of(&cert, kind_of_leaf(&cert), folder.revocation(&serial)?.or(inherited)));
        }
        records[authorities..].sort_by_key(|record| record.not_after);
        Ok(records)
    }

    /// Revokes the leaf in a file, or the intermediate if the file holds no leaf.
    ///
    /// Returns its record, and whether this call revoked it: the first revocation stands.
    pub fn revoke(&self, path: impl AsRef<Path>, reason: Reason) -> Result<(Record, bool), Error> {
        let path = path.as_ref();
        let mut found = files::read_certificates(path)?;
        let rank =
            |der: &CertificateDer<'_>| parse(der).ok().map(|cert| (cert.is_ca(), cert.is_self_issued()));
        let lowest = found.iter().map(rank).min().flatten();
        found.retain(|der| rank(der) == lowest);
        found.dedup();
        let [der] = &found[..] else {
            return Err(Error::file(path, "it holds several certificates; revoke them one at a time"));
        };
        let (cert, folder) = (parse(der)?, self.folder.lock()?);
        let tiers = folder.intermediates()?;
        if let Some(tier) = tiers.iter().find(|tier| tier.certificate == *der) {
            return revoke(&folder, &cert, tier.kind, reason);
        }
        if folder.root()? == *der {
            return Err(Error::file(path, "a root cannot be revoked; remove it from each peer's trust file"));
        }
        let signed =
            |issuer: Cert<'_>| issuer.subject == cert.issuer && cert.check_signed_by(&issuer).is_ok();
        if !tiers.iter().any(|tier| parse(&tier.certificate).is_ok_and(signed)) {
            return Err(Error::file(path, format!("\"{}\" is not from this authority", cert.describe())));
        }
        // A folder that was restored from a backup may lack the record.
        match folder.record(der) {
            Ok(()) | Err(Error::Exists { .. }) => revoke(&folder, &cert, kind_of_leaf(&cert), reason),
            Err(error) => Err(error),
        }
    }

    /// Like [`Registry::revoke`], by a serial number in hexadecimal, with or without colons.
    pub fn revoke_serial(&self, serial: &str, reason: Reason) -> Result<(Record, bool), Error> {
        let folder = self.folder.lock()?;
        let wanted = hex::decode(serial.trim().replace(':', "")).unwrap_or_default();
        for tier in folder.intermediates()? {
            let cert = parse(&tier.certificate)?;
            if cert.serial == wanted {
                return revoke(&folder, &cert, tier.kind, reason);
            }
        }
        if !folder.issued_serials()?.contains(&wanted) {
            let reason = format!("no leaf or intermediate has the serial number {}", text::printable(serial));
            return Err(Error::file(self.folder.path(), reason));
        }
        let der = folder.issued(&wanted)?;
        let cert = parse(&der)?;
        revoke(&folder, &cert, kind_of_leaf(&cert), reason)
    }
}

fn revoke(folder: &Locked<'_>, cert: &Cert<'_>, kind: Kind, reason: Reason) -> Result<(Record, bool), Error> {
    let is_new = folder.revocation(cert.serial)?.is_none();
    if is_new {
        folder.revoke(cert.serial, Revocation { time: SystemTime::now(), reason })?;
    }
    Ok((Record::of(cert, kind, folder.revocation(cert.serial)?), is_new))
}

fn kind_of_leaf(cert: &Cert<'_>) -> Kind {
    if cert.extensions.allows_purpose(Purpose::Server.oid()) { Kind::Server } else { Kind::Client }
}
