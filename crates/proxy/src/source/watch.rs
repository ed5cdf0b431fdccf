//! Notices when the contents of files change, each file by itself.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};

use kemward_pki::files::trust_files;
use zeroize::Zeroizing;

const MAX_HASHED: u64 = 256 << 20;
/// A larger file is not hashed while its metadata stays the same.
const MAX_ALWAYS_HASHED: u64 = 1 << 20;
/// Two writes within a tick of the file system's clock leave the same times, so hashing goes on for this many polls.
const POLLS_PER_TICK: u8 = 6;
/// A file that is rewritten again and again is read after this many polls, or it would never be.
const MAX_UNSETTLED_POLLS: u8 = 4;

/// A pipe can be read only once, and opening one may wait forever.
pub(super) const NOT_A_FILE: Version = Err(ErrorKind::Unsupported);

/// A hash of a file's contents or of a folder's roots, or why it has none.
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
    stamp: Option<Stamp>,
    /// How many polls in a row have found `stamp`.
    stamp_polls: u8,
}

/// A large file's device, inode, size and time of last change. No program can set that time back.
type Stamp = (u64, u64, u64, i64, i64);

impl Watched {
    /// The version that is there now, from `hash` unless the file is large and untouched.
    fn look(&mut self, path: &Path, hash: impl FnOnce(&Path) -> Version) -> Version {
        let now = stamp(path);
        let is_same = std::mem::replace(&mut self.stamp, now) == now && now.is_some();
        self.stamp_polls = if is_same { self.stamp_polls.saturating_add(1) } else { 0 };
        if self.stamp_polls > POLLS_PER_TICK && self.last_seen.is_ok() { self.last_seen } else { hash(path) }
    }
}

fn stamp(path: &Path) -> Option<Stamp> {
    let about = fs::metadata(path).ok().filter(|about| about.is_file() && about.len() > MAX_ALWAYS_HASHED)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        Some((about.dev(), about.ino(), about.len(), about.ctime(), about.ctime_nsec()))
    }
    #[cfg(not(unix))]
    {
        drop(about);
        None
    }
}

impl Watch {
    /// The version of `path` that should be in use. The file is watched from now on.
    pub fn due(&mut self, path: &Path) -> Version {
        let file = self.files.entry(path.into()).or_insert_with(|| {
            let due = version(path);
            Watched {
                due,
                last_seen: due,
                is_unsettled: false,
                unsettled_polls: 0,
                is_wanted: true,
                stamp: None,
                stamp_polls: 0,
            }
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
            let now = if takes_any_change { version(path) } else { file.look(path, version) };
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

    /// Makes the present version of `path` due at the next poll.
    pub fn take_as_whole(&mut self, path: &Path) {
        if let Some(file) = self.files.get_mut(path) {
            file.last_seen = version(path);
        }
    }

    /// Stops watching the files that nobody has asked about since the last call.
    pub fn forget_unused(&mut self) {
        self.files.retain(|_, file| std::mem::take(&mut file.is_wanted));
    }
}

/// Contents are compared, since a rename, a swapped link or a copy can each leave times and sizes alone.
fn version(path: &Path) -> Version {
    let hash = || -> io::Result<u64> {
        let about = fs::metadata(path)?;
        if about.is_dir() {
            let mut hasher = DefaultHasher::new();
            trust_files(path)?.iter().for_each(|file| (file.file_name(), version(file)).hash(&mut hasher));
            return Ok(hasher.finish());
        }
        if !about.is_file() {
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

    #[cfg(unix)]
    #[test]
    fn a_large_file_is_hashed_only_after_it_is_touched_even_if_its_size_and_date_stay() {
        let folder = tempfile::tempdir().unwrap();
        let (path, mut watch) = (folder.path().join("large"), Watch::default());
        let contents = |byte| vec![byte; MAX_ALWAYS_HASHED as usize + 1];
        fs::write(&path, contents(1)).unwrap();
        let (first, modified, mut hashes) =
            (watch.due(&path), path.metadata().unwrap().modified().unwrap(), 0);
        for _ in 0..300 {
            let count = |_: &Path| {
                hashes += 1;
                first
            };
            assert_eq!(watch.files.get_mut(&path).unwrap().look(&path, count), first);
        }
        assert_eq!(hashes, POLLS_PER_TICK + 1);

        // These polls took no time, so the clock may need a moment to tick.
        let before = stamp(&path);
        kemward_testkit::eventually(|| {
            fs::write(&path, contents(2)).unwrap();
            File::options().write(true).open(&path).unwrap().set_modified(modified).unwrap();
            (stamp(&path) != before).then_some(())
        });
        assert_eq!([watch.poll(false), watch.poll(false)], [false, true]);
    }
}
