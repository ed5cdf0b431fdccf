//! What an authority's records say, read so that a damaged one affects no other and never counts as good.

use std::time::SystemTime;

use rustls_pki_types::CertificateDer;

use super::folder::{Intermediate, Locked, UnreadableIntermediate};
use super::{Kind, Reason, Record, Revocation, parse};
use crate::Error;
use crate::x509::cert::Cert;

pub(super) struct Index<'a> {
    folder: &'a Locked<'a>,
    /// The intermediates that can be read, the present one first.
    pub intermediates: Vec<Intermediate>,
    /// The retired intermediates that cannot be read.
    pub unreadable: Vec<UnreadableIntermediate>,
}

/// What is on record under one serial number.
pub(super) struct Entry {
    pub serial: Vec<u8>,
    pub certificate: Result<(CertificateDer<'static>, Kind), String>,
    /// Its own revocation, and not its intermediate's.
    pub revocation: Option<Revocation>,
    /// Why the date and reason of that revocation are only a guess.
    revocation_damage: Option<String>,
}

impl<'a> Index<'a> {
    pub fn read(folder: &'a Locked<'a>) -> Result<Self, Error> {
        let (intermediates, unreadable) = folder.intermediates()?;
        Ok(Self { folder, intermediates, unreadable })
    }

    pub fn entry(&self, serial: &[u8]) -> Entry {
        let has_serial = |ca: &&Intermediate| parse(&ca.certificate).is_ok_and(|cert| cert.serial == serial);
        let lost = self.unreadable.iter().find(|(lost, _)| lost == serial);
        let certificate = match (self.intermediates.iter().find(has_serial), lost) {
            (Some(intermediate), _) => Ok((intermediate.certificate.clone(), intermediate.kind)),
            (None, Some((_, error))) => Err(error.to_string()),
            (None, None) => self.leaf(serial).map_err(|error| error.to_string()),
        };
        // It is the file's presence that revokes. Its contents give only the date and the reason.
        let (revocation, revocation_damage) = match self.folder.revocation(serial) {
            Ok(revocation) => (revocation, None),
            Err(error) => {
                let time = self.folder.revocation_written(serial).unwrap_or_else(SystemTime::now);
                (Some(Revocation { time, reason: Reason::UNSPECIFIED }), Some(error.to_string()))
            }
        };
        Entry { serial: serial.into(), certificate, revocation, revocation_damage }
    }

    /// A changed issuer or date would still parse, and could take the leaf off its CRL. So the signature is checked.
    fn leaf(&self, serial: &[u8]) -> Result<(CertificateDer<'static>, Kind), Error> {
        let (der, path) = self.folder.issued(serial)?;
        let cert = parse(&der)?;
        if cert.serial != serial {
            return Err(Error::file(&path, "it holds a certificate with another serial number"));
        }
        if !self.has_signed(&cert) {
            return Err(Error::file(&path, "no intermediate in the folder signed it"));
        }
        let kind = Kind::of_leaf(&cert);
        Ok((der, kind))
    }

    /// Returns the record, and whether this call revoked it.
    pub fn revoke(&self, serial: &[u8], reason: Reason) -> Result<(Record, bool), Error> {
        // An imported root may be the issuing CA itself.
        if self
            .entry(serial)
            .certificate
            .is_ok_and(|(der, _)| self.folder.root().is_ok_and(|root| root == der))
        {
            return Err(Error::file(
                self.folder.path(),
                "a root cannot be revoked; remove it from each peer's trust file",
            ));
        }
        // A folder that cannot be read must fail here, and not pass for an earlier revocation.
        let is_new = self.folder.revocation_written(serial).is_none();
        if is_new {
            self.folder.revoke(serial, Revocation { time: SystemTime::now(), reason })?;
        }
        let entry = self.entry(serial);
        // A key may leak after its certificate was revoked for another reason.
        if let Some(cert) = entry.cert().filter(|_| reason == Reason::KEY_COMPROMISE) {
            self.folder.mark_compromised(&cert)?;
        }
        Ok((entry.record(), is_new))
    }

    pub fn has_signed(&self, cert: &Cert<'_>) -> bool {
        self.issuer_of(cert).is_some()
    }

    pub fn issuer_of(&self, cert: &Cert<'_>) -> Option<&Intermediate> {
        let signed = |issuer: Cert<'_>| is_issuer(&issuer, cert);
        self.intermediates.iter().find(|intermediate| parse(&intermediate.certificate).is_ok_and(signed))
    }
}

/// An imported CA's successor may have the same name, so only the signature tells.
pub(super) fn is_issuer(ca: &Cert<'_>, cert: &Cert<'_>) -> bool {
    ca.subject == cert.issuer && cert.check_signed_by(ca).is_ok()
}

impl Entry {
    pub fn cert(&self) -> Option<Cert<'_>> {
        parse(&self.certificate.as_ref().ok()?.0).ok()
    }

    /// Names each damaged file, and says what is wrong with it.
    pub fn damage(&self) -> Option<String> {
        let faults = self.certificate.as_ref().err().into_iter().chain(&self.revocation_damage);
        faults.cloned().reduce(|first, second| format!("{first}; {second}"))
    }

    pub fn record(&self) -> Record {
        let known = match (self.cert(), &self.certificate) {
            (Some(cert), Ok((_, kind))) => Record::of(&cert, *kind),
            _ => Record::unknown(&self.serial),
        };
        Record { revocation: self.revocation, damage: self.damage(), ..known }
    }
}
