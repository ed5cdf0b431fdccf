//! Lets one process at a time work on a PREFIX. The other files are replaced, so none of them can carry the lock.

use std::fs::{self, File, TryLockError};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::thread;
use std::time::{Duration, Instant};

use super::error::{Error, Result};

/// It allows for the holder's order and its `--exec`.
const TIMEOUT: Duration = Duration::from_secs(15 * 60);
const PAUSE: Duration = Duration::from_millis(50);

/// It ends when dropped, or with the process. Its file is removed, so that root leaves none in a service's folder.
pub(super) struct Lock {
    path: PathBuf,
    _file: File,
}

impl Lock {
    pub fn take(path: PathBuf) -> Result<Self> {
        let (deadline, mut has_waited) = (Instant::now() + TIMEOUT, false);
        while Instant::now() < deadline {
            match Self::try_take(&path) {
                Ok(Some(_file)) => return Ok(Self { path, _file }),
                Ok(None) if std::mem::replace(&mut has_waited, true) => thread::sleep(PAUSE),
                Ok(None) => tracing::info!("waiting for the process that holds {}", path.display()),
                Err(error) => {
                    return Err(Error::new(format_args!("cannot create {}: {error}", path.display()))
                        .with_hint("the folder must exist, and this user must be able to write to it"));
                }
            }
        }
        Err(Error::new(format_args!("another process has held {} for 15 minutes", path.display())))
    }

    fn try_take(path: &PathBuf) -> io::Result<Option<File>> {
        let file = match File::create_new(path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                if path.symlink_metadata().is_ok_and(|about| !about.is_file()) {
                    return Err(io::Error::other("something that is not a regular file is there"));
                }
                // NFS locks only a file that is open for writing, and another user's can only be read.
                match File::options().write(true).open(path).or_else(|_| File::open(path)) {
                    Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
                    opened => opened?,
                }
            }
            created => created?,
        };
        match file.try_lock() {
            Ok(()) => {
                // The last holder may have removed this file since it was opened.
                let locked = file.metadata()?;
                let is_in_place = |now: fs::Metadata| (now.dev(), now.ino()) == (locked.dev(), locked.ino());
                Ok(path.metadata().is_ok_and(is_in_place).then_some(file))
            }
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}
