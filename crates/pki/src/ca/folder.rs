//! An authority's files. docs/reference/ca.md describes the layout.
//!
//! Every file is written whole or not at all, under the folder's lock, and before anything that rests
//! on it leaves the process.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::slice;
use std::time::SystemTime;

use der::DateTime;
use kemward_crypto::{Hash, PublicKey, Secret};
use rustls_pki_types::CertificateDer;

use super::{Kind, Revocation, parse};
use crate::files::{self, IfExists, PassphraseSource, certificates_pem, write_public, write_secret};
use crate::pkcs11::reference;
use crate::x509::cert::Cert;
use crate::{Credential, Error, text};

pub(super) const FORMAT: &str = "format";
pub(super) const ROOT: &str = "root.pem";
pub(super) const ROOT_KEY: &str = "root.key";
pub(super) const ROOT_CRL: &str = "root-crl";
pub(super) const INTERMEDIATE: &str = "intermediate.pem";
pub(super) const INTERMEDIATE_KEY: &str = "intermediate.key";
const RENEWAL: &str = "renewal.pem";
pub(super) const RENEWAL_KEY: &str = "renewal.key";
const ISSUED: &str = "issued";
pub(super) const REVOKED: &str = "revoked";
const COMPROMISED: &str = "compromised";
pub(super) const RETIRED: &str = "retired";
const CRL_NUMBER: &str = "crl-number";
const CRL_DATE: &str = "crl-date";
pub(super) const CRL_URL: &str = "crl-url";
/// The prefix of the numbered subfolders that hold replaced authorities.
pub(super) const REPLACED: &str = "replaced-";
/// `FORMAT` is written last and moved away first, so a folder that has it is complete.
const ENTRIES: [&str; 16] = [
    FORMAT,
    ROOT,
    ROOT_KEY,
    ROOT_CRL,
    INTERMEDIATE,
    INTERMEDIATE_KEY,
    RENEWAL,
    RENEWAL_KEY,
    ISSUED,
    REVOKED,
    COMPROMISED,
    RETIRED,
    CRL_NUMBER,
    CRL_DATE,
    // The accounts of `ca serve`, which a new authority must not inherit.
    "acme",
    CRL_URL,
];

pub(super) const VERSION: &str = "kemward-ca 1";
/// The issuing CA came from elsewhere. Its file also holds the CAs above it, or else it is the root itself.
pub(super) const IMPORTED: &str = "kemward-ca 2";

/// RFC 5280, section 4.1.2.2, with the zero that keeps a number positive.
const MAX_SERIAL: usize = 21;

#[derive(Debug)]
pub(super) struct Folder {
    path: PathBuf,
    /// Where [`Folder::create`] moved an earlier authority's files.
    pub replaced: Option<PathBuf>,
}

impl Folder {
    pub fn at(path: &Path) -> Self {
        Self { path: path.into(), replaced: None }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn create(
        &mut self,
        root: &Credential,
        intermediate: &Credential,
        passphrase: Option<&Secret>,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        let [root_key, key] =
            [root, intermediate].map(|tier| files::key_pem(tier.private_key()?, passphrase));
        let (root_key, key) = (root_key?, key?);
        self.create_from(
            [(root.chain(), Some(&root_key)), (intermediate.chain(), Some(&key))],
            VERSION,
            if_exists,
        )
    }

    /// `tiers` has the certificates of the root and of the intermediate, each with its key's file if it has one.
    pub fn create_from(
        &mut self,
        tiers: [(&[CertificateDer<'static>], Option<&str>); 2],
        format: &str,
        if_exists: IfExists,
    ) -> Result<(), Error> {
        files::create_private_folder(&self.path)?;
        let _lock = files::lock_folder(&self.path);
        let present: Vec<_> = ENTRIES.into_iter().filter(|name| self.holds(name)).collect();
        // The error names another file than `FORMAT` if it can, because a user knows the others.
        match present.iter().find(|name| **name != FORMAT).or(present.first()) {
            Some(name) if if_exists == IfExists::Fail => {
                return Err(Error::Exists { path: self.path.join(name) });
            }
            Some(_) => self.replaced = Some(self.set_aside(&present)?),
            None => {}
        }
        let names = [(ROOT, ROOT_KEY), (INTERMEDIATE, INTERMEDIATE_KEY)];
        for ((certificates, key_pem), (chain, key)) in tiers.into_iter().zip(names) {
            if let Some(key_pem) = key_pem {
                write_secret(self.path.join(key), key_pem.as_bytes(), IfExists::Fail)?;
            }
            write_public(self.path.join(chain), certificates_pem(certificates)?.as_bytes())?;
        }
        write_public(self.path.join(FORMAT), format!("{format}\n").as_bytes())
    }

    pub fn is_imported(&self) -> bool {
        read_line(&self.path.join(FORMAT)).is_ok_and(|format| format == IMPORTED)
    }

    fn holds(&self, name: &str) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    /// Certificates that the old authority issued may still be in use, so its keys and records are kept.
    fn set_aside(&self, names: &[&str]) -> Result<PathBuf, Error> {
        let mut candidates = (1u64..).map(|number| format!("{REPLACED}{number}"));
        let aside = self.path.join(candidates.find(|name| !self.holds(name)).unwrap_or_default());
        files::create_private_folder(&aside)?;
        for name in names {
            let path = self.path.join(name);
            fs::rename(&path, aside.join(name)).map_err(Error::io("move", &path))?;
        }
        Ok(aside)
    }

    /// Makes other commands wait, where the file system has locks.
    pub fn lock(&self) -> Result<Locked<'_>, Error> {
        let locked = Locked { lock: files::lock_folder(&self.path), folder: self };
        self.check_format()?;
        locked.finish_renewal()?;
        Ok(locked)
    }

    /// For changes that take several steps, which are not safe without the lock.
    pub fn lock_strictly(&self) -> Result<Locked<'_>, Error> {
        Some(self.lock()?).filter(|locked| locked.lock.is_some()).ok_or_else(|| {
            Error::file(&self.path, "the folder cannot be locked; move it to a local file system")
        })
    }

    /// The root certificate, and the intermediate with its key.
    pub fn load(
        &self,
        passphrase: &dyn PassphraseSource,
    ) -> Result<(CertificateDer<'static>, Credential), Error> {
        let _locked = self.lock()?;
        let path = self.path.join(INTERMEDIATE);
        let intermediate = load_signer(&path, &self.path.join(INTERMEDIATE_KEY), passphrase)?;
        let issuer = parse(&intermediate.chain()[0])?;
        if !issuer.is_ca() || issuer.check_signs_certificates().is_err() {
            return Err(Error::file(&path, "it is not a CA's certificate"));
        }
        Ok((self.root_of(intermediate.chain(), &path)?, intermediate))
    }

    /// The root to which the chain in `path` leads, with each certificate signed by the next.
    fn root_of(&self, chain: &[CertificateDer<'_>], path: &Path) -> Result<CertificateDer<'static>, Error> {
        let root_path = self.path.join(ROOT);
        let chain = chain.iter().map(|der| parse(der)).collect::<Result<Vec<_>, _>>()?;
        let leads_to = |root: Cert<'_>| {
            // A root's signature on itself may use SHA-1.
            let is_root = |cert: &Cert<'_>| cert.spki == root.spki && cert.subject == root.subject;
            let issuers = chain.iter().skip(1).chain([&root]);
            chain
                .iter()
                .zip(issuers)
                .all(|(cert, issuer)| is_root(cert) || cert.check_signed_by(issuer).is_ok())
        };
        (files::read_certificates(&root_path)?.into_iter())
            .find(|root| parse(root).is_ok_and(leads_to))
            .ok_or_else(|| Error::file(path, format!("it was not signed by {}", text::path(&root_path))))
    }

    fn check_format(&self) -> Result<(), Error> {
        let path = self.path.join(FORMAT);
        if matches!(path.try_exists(), Ok(false)) || self.path.is_file() {
            return Err(Error::NoAuthority { path: self.path.clone() });
        }
        match read_line(&path)?.as_str() {
            VERSION | IMPORTED => Ok(()),
            other => Err(unknown_format(&path, other, IMPORTED)),
        }
    }

    /// Fails if a write to `path` would land on one of the authority's files.
    pub fn check_not_own_file(&self, path: &Path) -> Result<(), Error> {
        match self.owns(&files::place(path).map_err(Error::io("write", path))?) {
            true => Err(Error::file(path, "it belongs to the certificate authority; choose another name")),
            false => Ok(()),
        }
    }

    fn owns(&self, place: &Path) -> bool {
        // Some file systems ignore letter case.
        let is_entry = |name: &std::ffi::OsStr| ENTRIES.iter().any(|entry| name.eq_ignore_ascii_case(entry));
        let inside = self.path.canonicalize().ok().and_then(|folder| place.strip_prefix(folder).ok());
        inside.and_then(|inside| inside.iter().next()).is_some_and(is_entry)
    }
}

/// An intermediate, present or retired.
pub(super) struct Intermediate {
    pub kind: Kind,
    pub certificate: CertificateDer<'static>,
    pub chain: PathBuf,
    pub key: PathBuf,
}

/// The serial number of a retired intermediate that cannot be read, and why.
pub(super) type UnreadableIntermediate = (Vec<u8>, Error);

/// A folder that no other command is using.
pub(super) struct Locked<'a> {
    folder: &'a Folder,
    lock: Option<File>,
}

impl Locked<'_> {
    fn at(&self, name: &str) -> PathBuf {
        self.folder.path.join(name)
    }

    fn numbered(&self, part: &str, serial: &[u8], suffix: &str) -> PathBuf {
        self.at(part).join(hex::encode(serial) + suffix)
    }

    pub fn holds(&self, name: &str) -> bool {
        self.folder.holds(name)
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    pub fn root(&self) -> Result<CertificateDer<'static>, Error> {
        first_certificate(&self.at(ROOT))
    }

    pub fn is_imported(&self) -> bool {
        self.folder.is_imported()
    }

    /// Takes a later certificate for the same name and key.
    pub fn replace_root(&self, root: &CertificateDer<'_>) -> Result<(), Error> {
        write_public(self.at(ROOT), certificates_pem(slice::from_ref(root))?.as_bytes())
    }

    pub fn intermediate(&self) -> Result<Intermediate, Error> {
        self.read_intermediate(Kind::Intermediate, self.at(INTERMEDIATE))
    }

    /// The signature is checked, since a changed serial number would hide a revocation.
    fn read_intermediate(&self, kind: Kind, chain: PathBuf) -> Result<Intermediate, Error> {
        let certificates = files::read_certificates(&chain)?;
        self.folder.root_of(&certificates, &chain)?;
        let certificate =
            certificates.into_iter().next().ok_or_else(|| Error::file(&chain, "it is empty"))?;
        Ok(Intermediate { kind, certificate, key: chain.with_extension("key"), chain })
    }

    /// Returns the intermediates that can be read, with the present one first, and those that cannot.
    pub fn intermediates(&self) -> Result<(Vec<Intermediate>, Vec<UnreadableIntermediate>), Error> {
        let (mut intermediates, mut lost) = (vec![self.intermediate()?], Vec::new());
        for serial in self.serials(RETIRED, ".pem")? {
            match self.read_intermediate(Kind::Retired, self.numbered(RETIRED, &serial, ".pem")) {
                // A renewal that was cut short may have copied the present one.
                Ok(intermediate) if intermediate.certificate == intermediates[0].certificate => {}
                Ok(intermediate) => intermediates.push(intermediate),
                Err(error) => lost.push((serial, error)),
            }
        }
        Ok((intermediates, lost))
    }

    /// Other names are passed over, such as the temporary file of a command that was killed.
    fn serials(&self, part: &str, suffix: &str) -> Result<Vec<Vec<u8>>, Error> {
        let path = self.at(part);
        let entries = match fs::read_dir(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries.map_err(Error::io("read", &path))?,
        };
        let mut serials = Vec::new();
        for entry in entries {
            let name = entry.map_err(Error::io("read", &path))?.file_name();
            serials.extend(name.to_str().and_then(|name| hex::decode(name.strip_suffix(suffix)?).ok()));
        }
        // A list with a number that is no DER INTEGER of RFC 5280's size would not load everywhere.
        serials.retain(|serial| !matches!(serial[..], [] | [0, ..0x80, ..]) && serial.len() <= MAX_SERIAL);
        serials.sort();
        Ok(serials)
    }

    pub fn issued_serials(&self) -> Result<Vec<Vec<u8>>, Error> {
        self.serials(ISSUED, ".pem")
    }

    pub fn revoked_serials(&self) -> Result<Vec<Vec<u8>>, Error> {
        self.serials(REVOKED, "")
    }

    pub fn issued(&self, serial: &[u8]) -> Result<(CertificateDer<'static>, PathBuf), Error> {
        let path = self.numbered(ISSUED, serial, ".pem");
        Ok((first_certificate(&path)?, path))
    }

    /// Keeps a copy under its serial number. With [`IfExists::Fail`], the write fails if that number was ever used.
    pub fn record(&self, certificate: &CertificateDer<'_>, if_exists: IfExists) -> Result<(), Error> {
        self.make_part(ISSUED)?;
        let path = self.numbered(ISSUED, parse(certificate)?.serial, ".pem");
        write_secret(path, certificates_pem(slice::from_ref(certificate))?.as_bytes(), if_exists)
    }

    fn make_part(&self, part: &str) -> Result<(), Error> {
        if !self.holds(part) {
            files::create_private_folder(&self.at(part))?;
            self.sync();
        }
        Ok(())
    }

    /// Makes new names survive a crash. Not every file system can sync a folder.
    fn sync(&self) {
        let _ = self.lock.as_ref().map(File::sync_all);
    }

    /// Anything but a plain "no such file" counts as a revocation.
    pub fn is_revoked(&self, serial: &[u8]) -> bool {
        !self
            .numbered(REVOKED, serial, "")
            .symlink_metadata()
            .is_err_and(|error| error.kind() == ErrorKind::NotFound)
    }

    pub fn revocation_written(&self, serial: &[u8]) -> Option<SystemTime> {
        let written = self.numbered(REVOKED, serial, "").symlink_metadata().ok()?.modified().ok()?;
        Some(written.clamp(SystemTime::UNIX_EPOCH, SystemTime::now()))
    }

    pub fn revocation(&self, serial: &[u8]) -> Result<Option<Revocation>, Error> {
        let path = self.numbered(REVOKED, serial, "");
        if !self.is_revoked(serial) {
            return Ok(None);
        }
        let revocation = Revocation::from_line(&read_line(&path)?);
        revocation.map(Some).ok_or_else(|| Error::file(&path, "it does not hold a date and a reason"))
    }

    pub fn revoke(&self, serial: &[u8], revocation: Revocation) -> Result<(), Error> {
        self.make_part(REVOKED)?;
        write_secret(self.numbered(REVOKED, serial, ""), revocation.to_line().as_bytes(), IfExists::Fail)
    }

    fn compromised(&self, key: &PublicKey) -> PathBuf {
        self.numbered(COMPROMISED, &Hash::Sha256.digest(&key.to_spki()), "")
    }

    pub fn is_compromised(&self, key: &PublicKey) -> Result<bool, Error> {
        let path = self.compromised(key);
        path.try_exists().map_err(Error::io("read", &path))
    }

    /// Bars a certificate's key from new certificates. The file's presence does that, and its text says why.
    pub fn mark_compromised(&self, cert: &Cert<'_>) -> Result<(), Error> {
        // A key that cannot be read cannot be certified either.
        let Ok(key) = cert.public_key() else { return Ok(()) };
        if self.is_compromised(&key)? {
            return Ok(());
        }
        self.make_part(COMPROMISED)?;
        write_public(self.compromised(&key), (hex::encode(cert.serial) + "\n").as_bytes())
    }

    /// The number is spent before it is used, so a kill can skip one but never repeat one.
    pub fn next_crl_number(&self) -> Result<u64, Error> {
        let path = self.at(CRL_NUMBER);
        let last = if self.holds(CRL_NUMBER) { read_line(&path)?.parse::<u64>().ok() } else { Some(0) };
        let next = (last.and_then(|last| last.checked_add(1)))
            .ok_or_else(|| Error::file(&path, "it does not hold the number of the last CRL"))?;
        write_public(&path, format!("{next}\n").as_bytes())?;
        Ok(next)
    }

    /// When lists were last published, if that is known.
    pub fn crl_date(&self) -> Option<SystemTime> {
        Some(read_line(&self.at(CRL_DATE)).ok()?.parse::<DateTime>().ok()?.to_system_time())
    }

    pub fn set_crl_date(&self, time: SystemTime) -> Result<(), Error> {
        write_public(self.at(CRL_DATE), format!("{}\n", text::date(&time)).as_bytes())
    }

    /// Takes effect when `RENEWAL` is written: whoever next holds the lock completes it.
    pub fn replace_intermediate(&self, chain: &[CertificateDer<'_>], key_pem: &str) -> Result<(), Error> {
        let old = self.intermediate()?;
        let retired = self.numbered(RETIRED, parse(&old.certificate)?.serial, ".pem");
        self.make_part(RETIRED)?;
        if old.key.exists() {
            write_secret(retired.with_extension("key"), &files::read(&old.key)?, IfExists::Replace)?;
        }
        write_public(retired, &files::read(&old.chain)?)?;
        write_secret(self.at(RENEWAL_KEY), key_pem.as_bytes(), IfExists::Replace)?;
        write_public(self.at(RENEWAL), certificates_pem(chain)?.as_bytes())?;
        self.finish_renewal()
    }

    fn finish_renewal(&self) -> Result<(), Error> {
        // This key's certificate was never written, so nothing depends on it.
        if self.lock.is_some() && !self.holds(RENEWAL) {
            let _ = fs::remove_file(self.at(RENEWAL_KEY));
        }
        for (from, to) in [(RENEWAL_KEY, INTERMEDIATE_KEY), (RENEWAL, INTERMEDIATE)] {
            if self.holds(RENEWAL) && self.holds(from) {
                fs::rename(self.at(from), self.at(to)).map_err(Error::io("move", &self.at(from)))?;
                self.sync();
            }
        }
        Ok(())
    }
}

/// A CA's chain and key. The key's file may hold the URI of a key in a token.
pub(super) fn load_signer(
    chain: &Path,
    key: &Path,
    passphrase: &dyn PassphraseSource,
) -> Result<Credential, Error> {
    Credential::load_with(chain, reference::follow(key)?, passphrase)
}

fn first_certificate(path: &Path) -> Result<CertificateDer<'static>, Error> {
    files::read_certificates(path)?.into_iter().next().ok_or_else(|| Error::file(path, "it is empty"))
}

pub(super) fn unknown_format(path: &Path, found: &str, known: &str) -> Error {
    Error::file(
        path,
        format!("the format is \"{}\", and this Kemward reads \"{known}\"", text::printable(found)),
    )
}

pub(super) fn read_line(path: &Path) -> Result<String, Error> {
    Ok(files::read_text(path)?.trim().into())
}
