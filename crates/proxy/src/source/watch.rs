//! Notices when the contents of files change, each file by itself.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use zeroize::Zeroizing;

const MAX_HASHED: u64 = 256 << 20;
/// A file that is rewritten again and again is read after this many polls, or it would never be.
const MAX_UNSETTLED_POLLS: u8 = 4;

/// A pipe can be read only once, and opening one may wait forever.
pub(super) const NOT_A_FILE: Version = Err(ErrorKind::Unsupported);

/// A hash of a file's contents, or why it has none.
pub(super) type Version = Result<u64, ErrorKind>;

#[derive(Default)]
pub(super) struct Watch {
    files: BTreeMap<PathBuf, Watched>,
}

struct Watched {
    /// The version that should be in use.
    due: Version,
    last_seen: Version,
    /// The file was still changing when `due` was taken.
    is_unsettled: bool,
    unsettled_polls: u8,
    is_wanted: bool,
}

impl Watch {
    /// The version of `path` that should be in use. The file is watched from now on.
    pub fn due(&mut self, path: &Path) -> Version {
        let file = self.files.entry(path.into()).or_insert_with(|| {
            let due = version(path);
            Watched { due, last_seen: due, is_unsettled: false, unsettled_polls: 0, is_wanted: true }
        });
        file.is_wanted = true;
        file.due
    }

    /// Whether a writer has started on `path` since it became due, so that what was just read may be half a file.
    pub fn is_being_written(&self, path: &Path) -> bool {
        self.files.get(path).is_some_and(|file| !file.is_unsettled && version(path) != file.due)
    }

    /// Whether any file has a new version due. Half of a file can be valid, so a change must hold still for two polls.
    pub fn poll(&mut self, takes_any_change: bool) -> bool {
        let mut has_changes = false;
        for (path, file) in &mut self.files {
            let now = version(path);
            let holds_still = std::mem::replace(&mut file.last_seen, now) == now;
            file.unsettled_polls = if now == file.due { 0 } else { file.unsettled_polls + 1 };
            if now != file.due
                && (holds_still || takes_any_change || file.unsettled_polls >= MAX_UNSETTLED_POLLS)
            {
                (file.due, file.unsettled_polls, has_changes) = (now, 0, true);
                file.is_unsettled = !holds_still;
            }
            file.is_unsettled &= !holds_still;
        }
        has_changes
    }

    /// Stops watching the files that nobody has asked about since the last call.
    pub fn forget_unused(&mut self) {
        self.files.retain(|_, file| std::mem::take(&mut file.is_wanted));
    }
}

/// Contents are compared, since a rename, a swapped link or a copy can each leave times and sizes alone.
fn version(path: &Path) -> Version {
    let hash = || -> io::Result<u64> {
        if !fs::metadata(path)?.is_file() {
            return Err(ErrorKind::Unsupported.into());
        }
        let (mut file, mut hasher) = (File::open(path)?.take(MAX_HASHED), DefaultHasher::new());
        let mut buffer = Zeroizing::new([0; 16 * 1024]);
        while let length @ 1.. = file.read(&mut *buffer)? {
            hasher.write(&buffer[..length]);
        }
        Ok(hasher.finish())
    };
    hash().map_err(|error| error.kind())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_is_due_once_it_holds_still_whatever_other_files_do_and_a_restless_file_is_due_in_the_end() {
        let folder = tempfile::tempdir().unwrap();
        let [calm, restless] = ["calm", "restless"].map(|name| folder.path().join(name));
        let mut watch = Watch::default();
        let absent = [watch.due(&calm), watch.due(&restless)];
        fs::write(&calm, "new").unwrap();
        let changed = (0..MAX_UNSETTLED_POLLS).map(|poll| {
            fs::write(&restless, [poll]).unwrap();
            watch.poll(false);
            [watch.due(&calm) != absent[0], watch.due(&restless) != absent[1]]
        });
        assert_eq!(Vec::from_iter(changed), [[false, false], [true, false], [true, false], [true, true]]);

        fs::write(&calm, "ne").unwrap();
        assert!(watch.is_being_written(&calm));
    }
}
