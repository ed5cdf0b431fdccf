//! The file that a CA's folder keeps in place of a key: one line, with the key's URI.

use std::path::{Path, PathBuf};

use super::{is_uri, parse};
use crate::{Error, files};

/// The contents of such a file. They leave out a `pin-value`.
pub(crate) fn to(uri: &Path) -> Result<String, Error> {
    Ok(parse(uri)?.without_pin + "\n")
}

/// The URI in `key` if it is such a file, and otherwise `key` itself.
pub(crate) fn follow(key: &Path) -> Result<PathBuf, Error> {
    let contents = key.is_file().then(|| files::KeyFile::read(key).ok()).flatten();
    let Some(uri) = contents.as_ref().map(|file| Path::new(file.text().trim())).filter(|text| is_uri(text))
    else {
        return Ok(key.into());
    };
    #[cfg(unix)]
    check_owner(&parse(uri)?.module, key)?;
    Ok(uri.into())
}

/// Whoever can write to a CA's folder must not run code as its next user, so the module must be that user's or root's.
#[cfg(unix)]
fn check_owner(module: &Path, key: &Path) -> Result<(), Error> {
    use std::os::unix::fs::MetadataExt;

    let owners = [0, rustix::process::geteuid().as_raw()];
    let is_exposed = |about: std::fs::Metadata| {
        let is_sticky_folder = about.is_dir() && about.mode() & 0o1000 != 0;
        let anyone_writes = about.mode() & 0o002 != 0 && !about.is_symlink() && !is_sticky_folder;
        anyone_writes || !owners.contains(&about.uid())
    };
    let real = module.canonicalize().map_err(Error::io("find the module", module))?;
    let mut places = module.ancestors().chain(real.ancestors());
    places.find(|at| at.symlink_metadata().is_ok_and(is_exposed)).map_or(Ok(()), |place| {
        let place = crate::text::path(place);
        Err(Error::file(key, format!("its module is not loaded, since another user can change {place}")))
    })
}
