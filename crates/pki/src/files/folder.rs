//! A folder of roots, such as `/etc/ssl/certs` or a Kubernetes volume.

use std::ffi::OsStr;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::blocks::{CERTIFICATE, PRIVATE_KEY};
use super::{KeyFile, TrustedCertificate, bundles, warn_if_anyone_can_write};
use crate::Error;

const MAX_FILES: usize = 10_000;
/// Copies such as `root.pem.bak` and `root.pem~` have none of these. Keys are looked at only to be refused.
const EXTENSIONS: [&str; 5] = ["pem", "crt", "cer", "der", "key"];

/// The files that count in a folder of roots, in the order of their names. Subfolders and hidden files do not.
pub fn trust_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    // Kubernetes swaps this link to a whole new version, and only then mends the links beside it.
    let folder = folder.join("..data").canonicalize().unwrap_or_else(|_| folder.into());
    let mut files = Vec::new();
    for entry in folder.read_dir()? {
        let path = entry?.path();
        if !counts(&path) {
            continue;
        }
        match path.metadata() {
            Ok(about) => files.extend(about.is_file().then_some(path)),
            // Removing a root leaves its hashed link behind.
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            // Reading it will give the error its name.
            Err(_) => files.push(path),
        }
        if files.len() > MAX_FILES {
            return Err(io::Error::other(format!("it has more than {MAX_FILES} certificate files")));
        }
    }
    files.sort();
    Ok(files)
}

fn counts(path: &Path) -> bool {
    let [stem, extension] =
        [path.file_stem(), path.extension()].map(|part| part.map_or(&[][..], OsStr::as_encoded_bytes));
    // These are the names that `openssl rehash` gives, such as 9d66eef0.0.
    let is_hashed = stem.len() == 8
        && stem.iter().all(u8::is_ascii_hexdigit)
        && !extension.is_empty()
        && extension.iter().all(u8::is_ascii_digit);
    let is_known = EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known.as_bytes()));
    !stem.starts_with(b".") && (is_hashed || is_known)
}

/// Reads each file of a folder that holds certificates. A damaged file is an error, since it may restrict another.
pub(crate) fn read_trusted_folder(folder: &Path) -> Result<Vec<(PathBuf, Vec<TrustedCertificate>)>, Error> {
    let files = trust_files(folder).map_err(Error::io("read", folder))?;
    files.first().and_then(|file| file.parent()).into_iter().for_each(warn_if_anyone_can_write);
    let mut found = Vec::new();
    for path in files {
        let file = (path.extension().is_none_or(|extension| !extension.eq_ignore_ascii_case("key")))
            .then(|| KeyFile::read(&path))
            .transpose()?;
        let is_key = |file: &KeyFile<'_>| file.blocks.iter().any(|block| block.label.ends_with(PRIVATE_KEY));
        let Some(file) = file.filter(|file| !is_key(file)) else {
            return Err(Error::file(
                &path,
                "a folder with a private key is a CA's or a peer's own, and not all that it holds is meant to be \
                 trusted. Name the root's file, such as root.pem or ca.crt, in place of the folder",
            ));
        };
        // CRLs and Diffie-Hellman parameters are often kept beside the roots.
        let is_other = |block: &super::blocks::Block| {
            !block.is_damaged() && ![CERTIFICATE, bundles::DISTRUSTED].contains(&&*block.label)
        };
        if !file.has_blocks() || !file.blocks.iter().all(is_other) {
            warn_if_anyone_can_write(&path);
            let certificates = super::certificates_in(&file, &[CERTIFICATE, bundles::DISTRUSTED])?;
            found.push((path.clone(), certificates));
        }
    }
    Ok(found)
}
