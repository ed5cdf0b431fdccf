//! The one writer of whole files. A reader sees the old file or the new one, never part of either, and
//! success means that the new one is on disk. docs/guide/keys.md gives the rules.

mod access;
mod folder;
mod hidden;
mod pair;
mod system;

use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

pub use self::access::Access;
pub use self::folder::create_folder;
pub(crate) use self::folder::{create_private_folder, lock_folder, place};
use self::folder::{folder_of, sync_folder};
pub use self::hidden::remove_leftovers;
pub(crate) use self::pair::{recover_pair, write_pair};
use crate::Error;

/// The disk is set to work after each such stretch, so that the final sync has little left to wait for.
const WRITEBACK_LEN: u64 = 8 << 20;
/// Space is reserved this far ahead at most, so a file that is given up early never fills the disk.
const RESERVE_LEN: u64 = 64 << 20;

/// What a write does if its destination exists.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum IfExists {
    /// It fails with [`Error::Exists`].
    Fail,
    /// It replaces the file.
    Replace,
}

impl IfExists {
    /// Gives [`Replace`](Self::Replace) if a flag such as `--force` is set.
    pub fn replace_if(force: bool) -> Self {
        if force { Self::Replace } else { Self::Fail }
    }
}

/// Writes a file with [`Access::Secret`].
pub fn write_secret(path: impl AsRef<Path>, contents: &[u8], if_exists: IfExists) -> Result<(), Error> {
    AtomicFile::holding(path.as_ref(), contents, Access::Secret)?.finish(if_exists)
}

/// Writes a file with [`Access::Public`], replacing any that exists.
pub fn write_public(path: impl AsRef<Path>, contents: &[u8]) -> Result<(), Error> {
    write(path, contents, Access::Public)
}

/// Writes a file as an [`AtomicFile`], replacing any that exists.
pub(super) fn write(path: impl AsRef<Path>, contents: &[u8], access: Access) -> Result<(), Error> {
    AtomicFile::holding(path.as_ref(), contents, access)?.commit()
}

/// A file that gets its name only once it is whole and on disk. Dropping it leaves the destination as it was.
///
/// On Linux it has no name meanwhile, so even a kill leaves no part of it. Writes are not buffered.
#[derive(Debug)]
#[must_use]
pub struct AtomicFile {
    /// It comes first, so that it is removed while `file` is still locked.
    hidden_name: Option<TempPath>,
    file: File,
    /// The path as given, for messages.
    destination: PathBuf,
    /// The path with its links followed.
    place: PathBuf,
    len: u64,
    written_back: u64,
    expected_len: u64,
    reserved: u64,
}

impl AtomicFile {
    /// Starts a file for `path`, or for its target if it is a link, and removes what a killed writer left there.
    pub fn create(path: impl AsRef<Path>, access: Access) -> Result<Self, Error> {
        let destination = path.as_ref();
        let failed = Error::io("write", destination);
        let old = match destination.metadata() {
            Ok(old) if old.is_file() => Some(old),
            Ok(_) => {
                return Err(Error::file(destination, "it is not a regular file, so it will not be replaced"));
            }
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            Err(error) => return Err(failed(error)),
        };
        let place = place(destination).map_err(&failed)?;
        let old = old.filter(|old| access == Access::Unchanged || !access::is_planted(old, &place));
        hidden::remove_abandoned(&place);

        let mode = if access == Access::Public && old.is_none() { 0o644 } else { 0o600 };
        let (file, hidden_name) = match system::create_unnamed(folder_of(&place), mode) {
            Some(file) => (file, None),
            None => hidden::create(&place, mode).map(|(file, name)| (file, Some(name))).map_err(&failed)?,
        };
        let new = Self {
            hidden_name,
            file,
            destination: destination.into(),
            place,
            len: 0,
            written_back: 0,
            expected_len: 0,
            reserved: 0,
        };
        if let Some(old) = old {
            access.inherit(&new.place, &old, &new.file).map_err(Error::io("replace", destination))?;
        }
        Ok(new)
    }

    fn holding(path: &Path, contents: &[u8], access: Access) -> Result<Self, Error> {
        let mut file = Self::create(path, access)?;
        file.write_all(contents).map_err(Error::io("write", path))?;
        Ok(file)
    }

    /// Says about how long the file will be. Space up to that length is then reserved ahead of the writes,
    /// which makes them cheaper. The file may still turn out longer or shorter.
    pub fn expect_len(&mut self, len: u64) {
        // A short file gains nothing.
        self.expected_len = if len < WRITEBACK_LEN { 0 } else { len };
    }

    fn reserve(&mut self) {
        let len = self.expected_len.saturating_sub(self.reserved).min(RESERVE_LEN);
        if len > 0 && self.len >= self.reserved {
            // The file may fit all the same. If it does not, a write says so.
            if system::reserve(&self.file, self.reserved, len).is_err() {
                self.expected_len = 0;
            }
            // Even a failed call may have taken part of the space.
            self.reserved += len;
        }
    }

    /// Puts the file in place of any other, and returns once that would survive a power cut.
    pub fn commit(self) -> Result<(), Error> {
        self.finish(IfExists::Replace)
    }

    fn finish(mut self, if_exists: IfExists) -> Result<(), Error> {
        if if_exists == IfExists::Fail && self.destination.is_symlink() {
            return Err(Error::Exists { path: self.destination });
        }
        if self.reserved > self.len {
            self.file.set_len(self.len).map_err(|error| self.failure(error))?;
        }
        self.sync_file()?;
        self.take_place(if_exists)?;
        pair::discard_pending(&self.place);
        self.sync_name()
    }

    fn sync_file(&self) -> Result<(), Error> {
        self.file.sync_all().map_err(|error| self.failure(error))
    }

    fn take_place(&mut self, if_exists: IfExists) -> Result<(), Error> {
        let replace = if_exists == IfExists::Replace;
        let name = match self.hidden_name.take() {
            Some(name) => Ok(name),
            // A link cannot replace a file. Only then is a hidden name needed, for the length of one call.
            None => match system::link(&self.file, &self.place) {
                Err(error) if replace && error.kind() == ErrorKind::AlreadyExists => {
                    hidden::link(&self.place, &self.file)
                }
                linked => return linked.map_err(|error| self.failure(error)),
            },
        };
        let moved = name.and_then(|name| {
            Ok(if replace { name.persist(&self.place) } else { name.persist_noclobber(&self.place) }?)
        });
        moved.map_err(|error| self.failure(error))
    }

    fn sync_name(&self) -> Result<(), Error> {
        sync_folder(folder_of(&self.place), Some(&self.file)).map_err(|error| {
            let cause = format!("{error}; the new file is in place, but may not survive a power cut");
            Error::io("sync the folder of", &self.destination)(io::Error::new(error.kind(), cause))
        })
    }

    fn failure(&self, error: io::Error) -> Error {
        match error.kind() {
            ErrorKind::AlreadyExists => Error::Exists { path: self.destination.clone() },
            _ => Error::io("write", &self.destination)(error),
        }
    }
}

impl Write for AtomicFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.reserve();
        let len = self.file.write(bytes)?;
        self.len += len as u64;
        if self.len - self.written_back >= WRITEBACK_LEN {
            system::start_writeback(&self.file, self.written_back, WRITEBACK_LEN);
            self.written_back += WRITEBACK_LEN;
        }
        Ok(len)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
