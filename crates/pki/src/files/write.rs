//! Atomic writes: a reader sees the old file or the new one, never part of either.

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::Error;

const SECRET: u32 = 0o600;
const PUBLIC: u32 = 0o644;

/// Writes a file that only its owner can read. It replaces an existing one only with `force`.
pub fn write_secret(path: impl AsRef<Path>, contents: &[u8], force: bool) -> Result<(), Error> {
    Staged::new(path.as_ref(), contents, SECRET)?.commit(force)
}

/// Writes a file that holds no secret, replacing any that exists.
pub fn write_public(path: impl AsRef<Path>, contents: &[u8]) -> Result<(), Error> {
    Staged::new(path.as_ref(), contents, PUBLIC)?.commit(true)
}

/// Writes a public file and its secret, or neither.
pub(crate) fn write_pair(public: (&Path, &[u8]), secret: (&Path, &[u8]), force: bool) -> Result<(), Error> {
    let staged_public = Staged::new(public.0, public.1, PUBLIC)?;
    let staged_secret = Staged::new(secret.0, secret.1, SECRET)?;
    if place(public.0).ok() == place(secret.0).ok() {
        return Err(Error::file(secret.0, "the chain and the key need a file each"));
    }
    let _lock = lock_folder(folder_of(public.0));
    if let Some(path) =
        [secret.0, public.0].into_iter().find(|path| !force && path.symlink_metadata().is_ok())
    {
        return Err(Error::Exists { path: path.into() });
    }
    let previous = public.0.exists().then(|| super::read(public.0)).transpose()?;
    // The secret goes last, so that undoing a failure never has to bring an old key back.
    staged_public.commit(force)?;
    staged_secret.commit(force).inspect_err(|_| match previous {
        Some(contents) => drop(write_public(public.0, &contents)),
        None => drop(fs::remove_file(public.0)),
    })
}

/// Where a write to `path` lands. Links are followed, or whoever reads a link's target would keep the old file.
pub(crate) fn place(path: &Path) -> io::Result<PathBuf> {
    path.canonicalize().or_else(|_| {
        Ok(folder_of(path).canonicalize()?.join(path.file_name().ok_or(ErrorKind::IsADirectory)?))
    })
}

/// Makes other writers in the folder wait, where the file system has locks.
pub(crate) fn lock_folder(path: &Path) -> Option<File> {
    File::open(path).ok().filter(|folder| folder.lock().is_ok())
}

pub(crate) fn create_private_folder(path: &Path) -> Result<(), Error> {
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    std::os::unix::fs::DirBuilderExt::mode(&mut builder, 0o700);
    builder.recursive(true).create(path).map_err(Error::io("create the folder", path))
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// A complete file beside its destination. Dropping it removes it.
struct Staged<'a> {
    file: NamedTempFile,
    destination: &'a Path,
    place: PathBuf,
}

impl<'a> Staged<'a> {
    fn new(destination: &'a Path, contents: &[u8], mode: u32) -> Result<Self, Error> {
        if destination.metadata().is_ok_and(|about| !about.is_file()) {
            return Err(Error::file(destination, "it is not a regular file, so it will not be replaced"));
        }
        let failed = Error::io("write", destination);
        let place = place(destination).map_err(&failed)?;
        let mut options = File::options();
        options.write(true).create_new(true);
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
        let mut file = (tempfile::Builder::new().prefix(".kemward-"))
            .make_in(folder_of(&place), |path| options.open(path))
            .map_err(&failed)?;
        file.as_file_mut().write_all(contents).and_then(|()| file.as_file().sync_all()).map_err(&failed)?;
        Ok(Self { file, destination, place })
    }

    fn commit(self, replace: bool) -> Result<(), Error> {
        let Self { file, destination, place } = self;
        let moved = if replace { file.persist(&place) } else { file.persist_noclobber(&place) };
        moved.map_err(|failure| match failure.error.kind() {
            ErrorKind::AlreadyExists => Error::Exists { path: destination.into() },
            _ => Error::io("write", destination)(failure.error),
        })?;
        // Makes the new name survive a crash. Not every file system can sync a folder.
        let _ = File::open(folder_of(&place)).and_then(|folder| folder.sync_all());
        Ok(())
    }
}
