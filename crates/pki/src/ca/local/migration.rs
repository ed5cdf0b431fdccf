//! From version 1 of the local CA, an ordinary authority whose keys could sign for any site.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;
use std::time::SystemTime;

use kemward_crypto::KeyAlgorithm;

use super::presigned::Presigned;
use crate::ca::Authority;
use crate::ca::folder::{INTERMEDIATE_KEY, RENEWAL_KEY, REPLACED, RETIRED, ROOT, ROOT_KEY};
use crate::{Credential, Error};

/// Version 1 staged each file under this prefix, so a kill could leave a key there.
const STAGED: &str = ".kemward-";

/// Presigned certificates under the root in `folder`, or `None` if the folder holds no authority.
pub(super) fn presigned(
    folder: &Path,
    algorithm: KeyAlgorithm,
    now: SystemTime,
) -> Result<Option<Presigned>, Error> {
    // Under a clock that was set back, the presigned leaves would be few or expired, with no key left to sign another.
    let check_started =
        |issuer: &Credential| if now < issuer.expires() { issuer.check_dates(now) } else { Ok(()) };
    let presigned = match Credential::load(folder.join(ROOT), folder.join(ROOT_KEY)) {
        Ok(root) => check_started(&root).and_then(|()| Presigned::under_root(&root, algorithm, now)),
        Err(error) if matches!(&error, Error::Io { cause, .. } if cause.kind() != ErrorKind::NotFound) => {
            Err(error)
        }
        // The root's key was taken away or spoiled, so the old intermediate signs for the last time.
        Err(_) => match Authority::open(folder) {
            Err(Error::NoAuthority { .. }) => return Ok(None),
            old => old.and_then(|old| {
                check_started(&old.intermediate)?;
                Presigned::under_intermediate(&old.intermediate, &old.root, algorithm, now)
            }),
        },
    };
    presigned.map(Some)
}

/// Deletes every CA key of version 1, with those of the authorities that it replaced: their roots may be installed too.
pub(super) fn delete_keys(folder: &Path) -> Result<(), Error> {
    let is_retired = folder.ends_with(RETIRED);
    for entry in fs::read_dir(folder).map_err(Error::io("read", folder))? {
        let entry = entry.map_err(Error::io("read", folder))?;
        let (path, name) = (entry.path(), entry.file_name().to_string_lossy().into_owned());
        if entry.file_type().map_err(Error::io("read", &path))?.is_dir() {
            if name == RETIRED || name.starts_with(REPLACED) {
                delete_keys(&path)?;
            }
        } else if [ROOT_KEY, INTERMEDIATE_KEY, RENEWAL_KEY].contains(&name.as_str())
            || name.starts_with(STAGED)
            || (is_retired && name.ends_with(".key"))
        {
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(Error::io("delete the old key", &path)(error));
                }
                // Not every file system can sync a folder. The next run deletes what a crash brings back.
                _ => drop(File::open(folder).and_then(|folder| folder.sync_all())),
            }
        }
    }
    Ok(())
}
