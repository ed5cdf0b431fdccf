//! The folders that files are written to.

use std::fs::{DirBuilder, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use super::system;
use crate::Error;

/// Linux follows no more links than this in one path.
const MAX_LINKS: usize = 40;

/// Where a write to `path` lands. Links are followed, or whoever reads a link's target would keep the old file.
pub(crate) fn place(path: &Path) -> io::Result<PathBuf> {
    let mut path = path.to_owned();
    for _ in 0..MAX_LINKS {
        match path.canonicalize() {
            Err(error) if error.kind() == ErrorKind::NotFound && !path.exists() => {}
            found => return found,
        }
        let folder = folder_of(&path).canonicalize()?;
        match path.read_link() {
            Ok(target) => path = folder.join(target),
            Err(_) if path.as_os_str().as_encoded_bytes().ends_with(b"/") => {
                return Err(ErrorKind::IsADirectory.into());
            }
            Err(_) => return Ok(folder.join(path.file_name().ok_or(ErrorKind::IsADirectory)?)),
        }
    }
    Err(io::Error::other("it leads through too many links"))
}

pub(super) fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Makes other writers in the folder wait, where the file system has locks.
pub(crate) fn lock_folder(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|folder| folder.lock().is_ok())
}

/// Makes the names in a folder survive a power cut. `inside` is an open file on the same file system.
pub(super) fn sync_folder(path: &Path, inside: Option<&File>) -> io::Result<()> {
    match File::open(path).map(|folder| folder.sync_all()) {
        // Some file systems have no such call for folders.
        Ok(Err(error)) if matches!(error.kind(), ErrorKind::InvalidInput | ErrorKind::Unsupported) => Ok(()),
        // A drop folder can be written but not opened.
        Err(error) if error.kind() == ErrorKind::PermissionDenied => {
            inside.map_or(Ok(()), system::sync_file_system)
        }
        synced => synced?,
    }
}

/// Creates a folder and any that are missing above it, and returns once they would survive a power cut.
pub fn create_folder(path: impl AsRef<Path>) -> Result<(), Error> {
    create(path.as_ref(), 0o777)
}

pub(crate) fn create_private_folder(path: &Path) -> Result<(), Error> {
    create(path, 0o700)
}

fn create(path: &Path, mode: u32) -> Result<(), Error> {
    let is_missing = |folder: &&Path| !folder.as_os_str().is_empty() && !folder.exists();
    let missing: Vec<_> = path.ancestors().take_while(is_missing).collect();
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, mode);
    (builder.recursive(true).create(path))
        .and_then(|()| {
            missing.iter().try_for_each(|new| sync_folder(folder_of(new), File::open(new).ok().as_ref()))
        })
        .map_err(Error::io("create the folder", path))
}
