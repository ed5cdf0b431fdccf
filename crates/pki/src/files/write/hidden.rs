//! The hidden names that a file has on its way into place.
//!
//! They follow from the destination's name, so the next writer finds a leftover without listing the folder.
//! A writer keeps its file locked, which tells it from a leftover.

use std::fmt::Display;
use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use kemward_crypto::Hash;
use tempfile::TempPath;

use super::{place, system};

/// This many writers of one destination can have a hidden name at once. Any more wait.
const SLOTS: u8 = 4;
const SLOT_TIMEOUT: Duration = Duration::from_secs(10);

/// A hash stands for the destination's name, which may be too long to add to.
pub(super) fn name(place: &Path, suffix: impl Display) -> PathBuf {
    let hash = Hash::Sha256.digest(place.file_name().unwrap_or_default().as_encoded_bytes());
    place.with_file_name(format!(".kemward-{}-{suffix}", hex::encode(&hash[..8])))
}

/// Gives a file that has no name a hidden one.
pub(super) fn link(place: &Path, file: &File) -> io::Result<TempPath> {
    let _ = file.try_lock();
    claim(place, |name| system::link(file, name)).map(|((), name)| name)
}

/// Creates a hidden file, for a file system that has no unnamed ones.
pub(super) fn create(place: &Path, mode: u32) -> io::Result<(File, TempPath)> {
    let mut options = File::options();
    options.write(true).create_new(true);
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, mode);
    claim(place, |name| {
        let file = options.open(name)?;
        // Until it is locked, another writer can take it for a leftover.
        let is_lost = matches!(file.try_lock(), Err(fs::TryLockError::WouldBlock)) || !has_name(&file, name);
        if is_lost { Err(ErrorKind::AlreadyExists.into()) } else { Ok(file) }
    })
}

fn claim<T>(place: &Path, make: impl Fn(&Path) -> io::Result<T>) -> io::Result<(T, TempPath)> {
    let deadline = Instant::now() + SLOT_TIMEOUT;
    while Instant::now() < deadline {
        for name in (0..SLOTS).map(|slot| name(place, slot)) {
            match make(&name) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                made => return Ok((made?, TempPath::try_from_path(name)?)),
            }
        }
        thread::sleep(Duration::from_millis(5));
        remove_abandoned(place);
    }
    let names = crate::text::path(&name(place, "*")).to_string();
    Err(io::Error::other(format!("other writers hold {names}; delete those files if none is running")))
}

/// Removes any hidden copy of `path` that a killed writer left. Every write does so itself.
pub fn remove_leftovers(path: impl AsRef<Path>) {
    if let Ok(place) = place(path.as_ref()) {
        remove_abandoned(&place);
    }
}

pub(super) fn remove_abandoned(place: &Path) {
    (0..SLOTS).for_each(|slot| remove_if_abandoned(&name(place, slot)));
}

pub(super) fn remove_if_abandoned(name: &Path) {
    let open = |write| {
        let mut options = File::options();
        #[cfg(unix)]
        {
            use rustix::fs::OFlags;
            let flags = OFlags::NOFOLLOW | OFlags::NONBLOCK;
            std::os::unix::fs::OpenOptionsExt::custom_flags(&mut options, flags.bits().cast_signed());
        }
        options.read(true).write(write).open(name)
    };
    // NFS locks only a file that is open for writing.
    if name.is_file()
        && let Ok(file) = open(true).or_else(|_| open(false))
        && file.try_lock().is_ok()
        && has_name(&file, name)
    {
        let _ = fs::remove_file(name);
    }
}

fn has_name(file: &File, name: &Path) -> bool {
    #[cfg(unix)]
    let identity = |about: fs::Metadata| std::os::unix::fs::MetadataExt::ino(&about);
    #[cfg(not(unix))]
    let identity = |about: fs::Metadata| about.created().ok();
    matches!((file.metadata().map(identity), name.symlink_metadata().map(identity)), (Ok(a), Ok(b)) if a == b)
}
