//! An authority's records: listing and revoking, which need no key.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;
use rustls_pki_types::CertificateDer;

use super::folder::Folder;
use super::index::{Index, is_issuer};
use super::{Reason, Revocation, parse};
use crate::files::{self, IfExists};
use crate::x509::cert::Cert;
use crate::x509::purpose::Purpose;
use crate::{Error, text};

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
    /// A server's certificate.
    Server,
    /// A client's certificate.
    Client,
    /// A certificate for both roles.
    ServerAndClient,
    /// The certificate cannot be read; see [`Record::damage`].
    Unknown,
}

impl Kind {
    pub(super) fn of_leaf(cert: &Cert<'_>) -> Self {
        match Purpose::ALL.map(|purpose| cert.extensions.allows_purpose(purpose.oid())) {
            [true, true] => Self::ServerAndClient,
            [true, false] => Self::Server,
            [false, _] => Self::Client,
        }
    }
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
    /// Which of its files is damaged, and how. If the kind is [`Kind::Unknown`], only the serial number and its
    /// own revocation are known: the texts are empty, and both dates are the start of 1970.
    pub damage: Option<String>,
}

impl Record {
    /// Describes a leaf, such as the first of the chain that [`Authority::certify`](super::Authority::certify) returns.
    pub fn of_leaf(der: &CertificateDer<'_>) -> Result<Self, Error> {
        parse(der).map(|cert| Self::of(&cert, Kind::of_leaf(&cert)))
    }

    pub(super) fn of(cert: &Cert<'_>, kind: Kind) -> Self {
        Self {
            serial: hex::encode(cert.serial),
            kind,
            subject: text::whole_distinguished_name(cert.subject),
            issuer: text::whole_distinguished_name(cert.issuer),
            names: cert.names(),
            algorithm: cert.public_key().ok().map(|key| key.algorithm()),
            not_before: cert.validity.not_before,
            not_after: cert.validity.not_after,
            revocation: None,
            damage: None,
        }
    }

    pub(super) fn unknown(serial: &[u8]) -> Self {
        Self {
            serial: hex::encode(serial),
            kind: Kind::Unknown,
            subject: String::new(),
            issuer: String::new(),
            names: Vec::new(),
            algorithm: None,
            not_before: SystemTime::UNIX_EPOCH,
            not_after: SystemTime::UNIX_EPOCH,
            revocation: None,
            damage: None,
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
    ///
    /// A damaged record is listed too, with its [`damage`](Record::damage).
    pub fn list(&self) -> Result<Vec<Record>, Error> {
        let folder = self.folder.lock()?;
        let index = Index::read(&folder)?;
        let mut records = vec![Record::of(&parse(&folder.root()?)?, Kind::Root)];
        let mut others = BTreeSet::from_iter(folder.issued_serials()?);
        others.extend(folder.revoked_serials()?);
        others.extend(index.unreadable.iter().map(|(serial, _)| serial.clone()));
        let mut fallen = Vec::new();
        for intermediate in &index.intermediates {
            let cert = parse(&intermediate.certificate)?;
            let entry = index.entry(cert.serial);
            records.push(entry.record());
            others.remove(cert.serial);
            fallen.extend(entry.revocation.map(|revocation| (cert, revocation)));
        }
        // An imported root may be the issuing CA itself.
        records.dedup_by(|issuer, root| {
            (&issuer.serial, &issuer.issuer, &issuer.subject) == (&root.serial, &root.issuer, &root.subject)
        });
        let authorities = records.len();
        for serial in others {
            let entry = index.entry(&serial);
            let inherited = entry.cert().and_then(|leaf| {
                fallen.iter().find(|(issuer, _)| is_issuer(issuer, &leaf)).map(|(_, why)| *why)
            });
            records.push(Record { revocation: entry.revocation.or(inherited), ..entry.record() });
        }
        records[authorities..].sort_by_key(|record| record.not_after);
        Ok(records)
    }

    /// The intermediate that signs new certificates. No leaf's record is read.
    pub fn intermediate(&self) -> Result<Record, Error> {
        let folder = self.folder.lock()?;
        let index = Index::read(&folder)?;
        Ok(index.entry(parse(&index.intermediates[0].certificate)?.serial).record())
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
        let index = Index::read(&folder)?;
        if index.intermediates.iter().any(|intermediate| intermediate.certificate == *der) {
            return index.revoke(cert.serial, reason);
        }
        if folder.root()? == *der {
            return Err(Error::file(path, "a root cannot be revoked; remove it from each peer's trust file"));
        }
        if !index.has_signed(&cert) {
            return Err(Error::file(path, format!("\"{}\" is not from this authority", cert.describe())));
        }
        // The record may be damaged, or missing from a folder that was restored from a backup. The revocation
        // holds without it, and its result then names the damage.
        if index.entry(cert.serial).certificate.is_err() {
            let _ = folder.record(der, IfExists::Replace);
        }
        index.revoke(cert.serial, reason)
    }

    /// Like [`Registry::revoke`], by a serial number in hexadecimal, with or without colons.
    pub fn revoke_serial(&self, serial: &str, reason: Reason) -> Result<(Record, bool), Error> {
        let folder = self.folder.lock()?;
        let index = Index::read(&folder)?;
        let wanted = hex::decode(serial.trim().replace(':', "")).unwrap_or_default();
        let is_known = index.entry(&wanted).certificate.is_ok()
            || index.unreadable.iter().any(|(lost, _)| *lost == wanted)
            || folder.issued_serials()?.contains(&wanted);
        if !is_known {
            let reason = format!("no leaf or intermediate has the serial number {}", text::printable(serial));
            return Err(Error::file(self.folder.path(), reason));
        }
        index.revoke(&wanted, reason)
    }
}
