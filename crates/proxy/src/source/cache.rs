//! What is kept from one load to the next: the last good contents of files, and state such as ticket keys.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::Hash;
use std::path::{Path, PathBuf};

use kemward_pki::pkcs11;

use super::watch::{NOT_A_FILE, Version, Watch};
use crate::config::{Error, Result};

/// What started a load.
#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Trigger {
    #[default]
    Start,
    /// A file changed, and may be half-written.
    Watcher,
    /// The operator asked, as with SIGHUP, and so confirms that the files are complete.
    Operator,
}

/// Why each file's contents are not, or not wholly, in use.
pub(super) type FileErrors = BTreeMap<PathBuf, String>;

/// The files that are watched, and what the present load has found out about them.
#[derive(Default)]
pub(super) struct Files {
    pub watch: Watch,
    pub trigger: Trigger,
    /// Counts the loads.
    pub round: u64,
    /// The files that were read again because they had changed.
    pub changed: BTreeSet<PathBuf>,
    pub errors: FileErrors,
    /// The files that were asked for since this was last taken, each with the round that read its value.
    pub used: BTreeMap<PathBuf, u64>,
}

impl Files {
    /// Whether the operator asked for this load, and `path` was good then. If it was not, what is cached is an earlier
    /// reading, which may be of half a file.
    pub fn is_confirmed(&self, path: &Path) -> bool {
        self.trigger != Trigger::Watcher && !self.errors.contains_key(path)
    }
}

/// Values parsed from files. A file that becomes unusable keeps its last good value, and blocks no other file.
pub(super) struct FileCache<V>(HashMap<Vec<PathBuf>, Entry<V>>);

struct Entry<V> {
    value: V,
    read_in: u64,
    asked_in: u64,
    /// The versions of the files when they were last read.
    versions: Vec<Version>,
    /// The last error, with the file whose change caused it.
    error: Option<(PathBuf, String)>,
}

impl<V> Default for FileCache<V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<V: Clone> FileCache<V> {
    /// What `read` makes of `paths`. It runs again only if one has changed, or if it failed the last time.
    pub fn load(
        &mut self,
        files: &mut Files,
        paths: &[&Path],
        read: impl FnOnce() -> Result<V>,
    ) -> Result<V> {
        let key: Vec<_> = paths.iter().map(PathBuf::from).collect();
        // A key in a token is no file to watch, and its URI may hold a PIN that no log or metric may show.
        let paths = &Vec::from_iter(paths.iter().copied().filter(|path| !pkcs11::is_uri(path)));
        let versions: Vec<_> = paths.iter().map(|path| files.watch.due(path)).collect();
        let has_pipe = versions.contains(&NOT_A_FILE);
        let read = |trigger| match has_pipe && trigger != Trigger::Start {
            true => Err(Error::file(format_args!(
                "{} is not a regular file, so it is read only at the start",
                paths[0].display()
            ))),
            false => read(),
        };
        let entry = match self.0.get_mut(&key) {
            Some(entry) if entry.asked_in == files.round => entry,
            Some(entry) => {
                entry.refresh(files, paths, versions, read);
                entry
            }
            None => {
                let (value, round) = (read(files.trigger)?, files.round);
                let entry = Entry { value, read_in: round, asked_in: round, versions, error: None };
                self.0.entry(key).or_insert(entry)
            }
        };
        files.used.extend(paths.iter().map(|&path| (path.into(), entry.read_in)));
        Ok(entry.value.clone())
    }

    /// Drops what this round did not ask for, which wipes its keys.
    pub fn forget_unused(&mut self, files: &Files) {
        self.0.retain(|_, entry| entry.asked_in == files.round);
    }
}

impl<V> Entry<V> {
    fn refresh(
        &mut self,
        files: &mut Files,
        paths: &[&Path],
        versions: Vec<Version>,
        read: impl FnOnce(Trigger) -> Result<V>,
    ) {
        self.asked_in = files.round;
        let rereads_all = files.trigger == Trigger::Operator && !versions.contains(&NOT_A_FILE);
        let changed = (0..paths.len()).find(|&at| rereads_all || versions[at] != self.versions[at]);
        let blamed = changed.map(|at| paths[at].into()).or(self.error.as_ref().map(|(path, _)| path.clone()));
        if let Some(blamed) = blamed {
            let outcome = read(files.trigger);
            if rereads_all || !paths.iter().any(|path| files.watch.is_being_written(path)) {
                files.changed.extend(changed.map(|_| PathBuf::clone(&blamed)));
                self.versions = versions;
                self.error = match outcome {
                    Ok(value) => {
                        (self.value, self.read_in) = (value, files.round);
                        None
                    }
                    Err(error) => Some((blamed, error.to_string())),
                };
            } else {
                self.error.get_or_insert((blamed, "it changed while it was read".into()));
            }
        }
        files.errors.extend(self.error.clone());
    }
}

/// State that outlives reloads for as long as each asks for it.
pub(super) struct StateCache<K, V>(HashMap<K, (V, u64)>);

impl<K, V> Default for StateCache<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, V: Clone> StateCache<K, V> {
    pub fn get(&mut self, files: &Files, key: K, make: impl FnOnce() -> Result<V>) -> Result<V> {
        let value = self.0.get(&key).map(|(value, _)| value.clone()).map_or_else(make, Ok)?;
        self.0.insert(key, (value.clone(), files.round));
        Ok(value)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.0.values().map(|(value, _)| value)
    }

    pub fn forget_unused(&mut self, files: &Files) {
        self.0.retain(|_, (_, round)| *round == files.round);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn state_lasts_for_as_long_as_loads_ask_for_it() {
        let (mut kept, mut files) = (StateCache::default(), Files::default());
        let mut load = |parts: &[(&'static str, u8)]| {
            files.round += 1;
            for &(name, value) in parts {
                kept.get(&files, name, || Ok(value)).unwrap();
            }
            kept.forget_unused(&files);
            BTreeSet::from_iter(kept.values().copied())
        };
        assert_eq!(load(&[("kept", 1), ("dropped", 2)]), [1, 2].into());
        assert_eq!(load(&[("kept", 3)]), [1].into());
        assert_eq!(load(&[("kept", 4), ("dropped", 5)]), [1, 5].into());
    }
}
