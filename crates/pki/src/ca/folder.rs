//! An authority's files. docs/certificates.md describes the layout.

use std::fs;
use std::path::{Path, PathBuf};
use std::slice;

use rustls_pki_types::CertificateDer;

use super::parse;
use crate::files::{self, certificates_pem, key_pem, write_public, write_secret};
use crate::{Credential, Error, text};

const FORMAT: &str = "format";
const ROOT: &str = "root.pem";
const ROOT_KEY: &str = "root.key";
const INTERMEDIATE: &str = "intermediate.pem";
const INTERMEDIATE_KEY: &str = "intermediate.key";
const ISSUED: &str = "issued";
/// `FORMAT` is written last and moved away first, so a folder that has it is complete.
const ENTRIES: [&str; 6] = [FORMAT, ROOT, ROOT_KEY, INTERMEDIATE, INTERMEDIATE_KEY, ISSUED];

const VERSION: &str = "kemward-ca 1";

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

    pub fn create(&mut self, root: &Credential, intermediate: &Credential, force: bool) -> Result<(), Error> {
        files::create_private_folder(&self.path)?;
        let _lock = files::lock_folder(&self.path);
        let present: Vec<_> = ENTRIES.into_iter().filter(|name| self.holds(name)).collect();
        // `FORMAT` is the least telling name to report.
        match present.iter().find(|name| **name != FORMAT).or(present.first()) {
            Some(name) if !force => return Err(Error::Exists { path: self.path.join(name) }),
            Some(_) => self.replaced = Some(self.set_aside(&present)?),
            None => {}
        }
        for (credential, chain, key) in
            [(root, ROOT, ROOT_KEY), (intermediate, INTERMEDIATE, INTERMEDIATE_KEY)]
        {
            write_secret(self.path.join(key), key_pem(credential.key())?.as_bytes(), false)?;
            write_public(self.path.join(chain), certificates_pem(credential.chain())?.as_bytes())?;
        }
        write_public(self.path.join(FORMAT), format!("{VERSION}\n").as_bytes())
    }

    fn holds(&self, name: &str) -> bool {
        self.path.join(name).symlink_metadata().is_ok()
    }

    /// Certificates that the old authority issued may still be in use, so its keys and records are kept.
    fn set_aside(&self, names: &[&str]) -> Result<PathBuf, Error> {
        let mut candidates = (1u64..).map(|number| format!("replaced-{number}"));
        let aside = self.path.join(candidates.find(|name| !self.holds(name)).unwrap_or_default());
        files::create_private_folder(&aside)?;
        for name in names {
            let path = self.path.join(name);
            fs::rename(&path, aside.join(name)).map_err(Error::io("move", &path))?;
        }
        Ok(aside)
    }

    /// The root certificate, and the intermediate with its key.
    pub fn load(&self) -> Result<(CertificateDer<'static>, Credential), Error> {
        let _lock = files::lock_folder(&self.path);
        self.check_format()?;
        let (root_path, path) = (self.path.join(ROOT), self.path.join(INTERMEDIATE));
        let roots = files::read_certificates(&root_path)?;
        let intermediate = Credential::load(&path, self.path.join(INTERMEDIATE_KEY))?;
        let issuer = parse(&intermediate.chain()[0])?;
        if !issuer.is_ca() || issuer.check_signs_certificates().is_err() {
            return Err(Error::file(&path, "it is not a CA's certificate"));
        }
        let root = (roots.into_iter())
            .find(|root| parse(root).is_ok_and(|root| issuer.check_signed_by(&root).is_ok()))
            .ok_or_else(|| Error::file(&path, format!("it was not signed by {}", text::path(&root_path))))?;
        Ok((root, intermediate))
    }

    fn check_format(&self) -> Result<(), Error> {
        let path = self.path.join(FORMAT);
        if matches!(path.try_exists(), Ok(false)) || self.path.is_file() {
            return Err(Error::NoAuthority { path: self.path.clone() });
        }
        let text = files::plain_text(&files::read(&path)?);
        match String::from_utf8_lossy(&text).trim() {
            VERSION => Ok(()),
            other => Err(Error::file(
                &path,
                format!("the format is \"{}\", and this Kemward reads \"{VERSION}\"", text::printable(other)),
            )),
        }
    }

    /// Keeps a copy under its serial number. The write fails if that number was ever used.
    pub fn record(&self, certificate: &CertificateDer<'_>) -> Result<(), Error> {
        let issued = self.path.join(ISSUED);
        files::create_private_folder(&issued)?;
        let path = issued.join(hex::encode(parse(certificate)?.serial) + ".pem");
        write_secret(path, certificates_pem(slice::from_ref(certificate))?.as_bytes(), false)
    }

    /// Whether `place`, a path from [`files::place`], is one of the authority's files.
    pub fn owns(&self, place: &Path) -> bool {
        // Some file systems ignore letter case.
        let is_entry = |name: &std::ffi::OsStr| ENTRIES.iter().any(|entry| name.eq_ignore_ascii_case(entry));
        let inside = self.path.canonicalize().ok().and_then(|folder| place.strip_prefix(folder).ok());
        inside.and_then(|inside| inside.iter().next()).is_some_and(is_entry)
    }
}
