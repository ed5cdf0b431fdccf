//! Taking turns at a file that is changed by replacing it.

use std::fs::{self, File, Metadata, TryLockError};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{io, thread};

const LOCK_TIMEOUT: Duration = Duration::from_secs(5);
/// Waiters back off, or a crowd of them would starve the holder.
const LONGEST_PAUSE: Duration = Duration::from_millis(64);

/// The right to read a file and replace it once. It ends when dropped, or with the process.
pub struct FileLock {
    /// With links resolved, so that replacing the file keeps them.
    pub path: PathBuf,
    /// Of the file that is locked.
    pub metadata: Metadata,
    /// The file, open for reading.
    pub file: File,
}

impl FileLock {
    /// Waits up to 5 seconds for other processes.
    pub fn take(path: &Path) -> io::Result<Self> {
        let deadline = Instant::now() + LOCK_TIMEOUT;
        let mut pause = Duration::from_millis(1);
        while Instant::now() < deadline {
            let path = path.canonicalize()?;
            if !fs::metadata(&path)?.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            let file = File::open(&path)?;
            match file.try_lock() {
                Ok(()) => {
                    // The last holder may have put another file in this one's place.
                    let (metadata, current) = (file.metadata()?, fs::metadata(&path)?);
                    if (metadata.dev(), metadata.ino()) == (current.dev(), current.ino()) {
                        return Ok(Self { path, metadata, file });
                    }
                }
                Err(TryLockError::WouldBlock) => {
                    thread::sleep(pause);
                    pause = LONGEST_PAUSE.min(pause * 2);
                }
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
        Err(io::Error::other("another process has kept it locked for 5 s"))
    }
}
