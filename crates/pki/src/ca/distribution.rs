//! The CRL distribution point in leaves (RFC 5280, section 4.2.1.13), and the DER files that it names.
//!
//! What a point names must be one list, from the leaf's issuer. So a URL that ends in a slash names a folder with a
//! file for each intermediate, which goes on working after a renewal.

use std::path::{Path, PathBuf};

use der::asn1::Ia5String;
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::CrlDistributionPoints;
use x509_cert::ext::pkix::crl::dp::DistributionPoint;
use x509_cert::ext::pkix::name::{DistributionPointName, GeneralName};

use super::folder::{CRL_URL, Folder, read_line};
use super::index::Index;
use super::{Registry, check_free, encode, parse};
use crate::files::{self, IfExists};
use crate::x509::cert::Cert;
use crate::{Crl, Error, text};

const MAX_URL: usize = 1024;

pub(super) fn check_url(url: &str) -> Result<(), String> {
    let rest = url.strip_prefix("http://").or(url.strip_prefix("https://"));
    let host = rest.and_then(|rest| rest.split(['/', '?', '#']).next()).unwrap_or_default();
    let is_plain = url.len() <= MAX_URL && url.bytes().all(|byte| byte.is_ascii_graphic());
    match is_plain && !host.is_empty() && !host.contains('@') {
        true => Ok(()),
        false => Err(format!(
            "the CRL's URL must be like http://pki.example/crl/, in at most {MAX_URL} ASCII characters with no space or \
             user name, and \"{}\" is not",
            text::printable(url)
        )),
    }
}

/// The URL that the folder's authority puts in leaves, if it has one.
pub(super) fn url(folder: &Folder) -> Result<Option<String>, Error> {
    let path = folder.path().join(CRL_URL);
    if path.symlink_metadata().is_err() {
        return Ok(None);
    }
    let url = read_line(&path)?;
    check_url(&url).map_err(|reason| Error::file(&path, reason))?;
    Ok(Some(url))
}

pub(super) fn set_url(folder: &Folder, url: &str) -> Result<(), Error> {
    files::write_public(folder.path().join(CRL_URL), format!("{url}\n").as_bytes())
}

fn file_name(issuer: &Cert<'_>) -> String {
    format!("{}.crl", hex::encode(issuer.serial))
}

pub(super) fn extension(url: &str, issuer: &Cert<'_>) -> der::Result<Extension> {
    let url = if url.ends_with('/') { format!("{url}{}", file_name(issuer)) } else { url.into() };
    let name = GeneralName::UniformResourceIdentifier(Ia5String::new(&url)?);
    let distribution_point = Some(DistributionPointName::FullName(vec![name]));
    let point = DistributionPoint { distribution_point, reasons: None, crl_issuer: None };
    encode::extension(&CrlDistributionPoints(vec![point]))
}

impl Registry {
    /// Copies lists from `crls`, which [`Registry::write_crls`] wrote, to the DER files that leaves point to.
    ///
    /// If the authority's URL ends in a slash, `out` is a folder, with a file for each intermediate. Otherwise it is
    /// one file, with the present intermediate's list. Returns the files. Others are replaced as `write_crls` does.
    pub fn write_der_crls(
        &self,
        crls: impl AsRef<Path>,
        out: impl AsRef<Path>,
        if_exists: IfExists,
    ) -> Result<Vec<PathBuf>, Error> {
        let (out, folder) = (out.as_ref(), self.folder.lock_strictly()?);
        let (index, lists) = (Index::read(&folder)?, Crl::load(crls)?);
        let is_folder = url(&self.folder)?.is_some_and(|url| url.ends_with('/'));
        if is_folder && !out.is_dir() {
            self.folder.check_not_own_file(&PathBuf::from_iter(out.components()))?;
            std::fs::create_dir(out).map_err(Error::io("create", out))?;
        }
        let mut written = Vec::new();
        for intermediate in index.intermediates.iter().take(if is_folder { usize::MAX } else { 1 }) {
            let issuer = parse(&intermediate.certificate)?;
            let path = if is_folder { out.join(file_name(&issuer)) } else { out.into() };
            self.folder.check_not_own_file(&path)?;
            let is_earlier = path.is_file() && files::holds_only_crls(&path);
            match lists.iter().find(|list| list.names(&issuer)) {
                Some(list) => {
                    check_free(&path, if is_earlier { IfExists::Replace } else { if_exists })?;
                    files::write_public(&path, list.der())?;
                    written.push(path);
                }
                // The old list of a revoked intermediate would go on vouching for its leaves.
                None if is_earlier => std::fs::remove_file(&path).map_err(Error::io("remove", &path))?,
                None => {}
            }
        }
        Ok(written)
    }
}
