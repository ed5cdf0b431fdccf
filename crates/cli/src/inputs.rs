//! The files and shared parts from which configurations are built, kept from one build to the next.
//!
//! A file that can no longer be used leaves its last good contents in place, so it holds up no other file's reload.

use std::any::{Any, TypeId};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::fmt::Display;
use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use kemward_proxy::Reloaded;
use zeroize::Zeroizing;

use crate::failure::Result;
use crate::message::warn;

const MAX_COMPARED: u64 = 64 << 20;
const NOT_A_FILE: Fingerprint = Err(ErrorKind::Unsupported);

type Fingerprint = std::result::Result<u64, ErrorKind>;
pub type Fingerprints = BTreeMap<PathBuf, Fingerprint>;

/// What expires.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Dated {
    Certificate,
    Crl,
    Ocsp,
}

#[derive(Default)]
pub struct Inputs {
    entries: HashMap<(TypeId, Vec<PathBuf>), Entry>,
    /// Each with the last build that used it.
    parts: HashMap<String, (Box<dyn Any + Send>, u64)>,
    warnings: BTreeSet<String>,
    /// What each file held before it was last read.
    seen: Fingerprints,
    /// The rest is about one build. The first is number 0.
    build: u64,
    used: BTreeSet<PathBuf>,
    pub news: Vec<Reloaded>,
    pub expiries: BTreeMap<(Dated, PathBuf), SystemTime>,
}

struct Entry {
    value: Box<dyn Any + Send>,
    build: u64,
    failure: Option<String>,
    /// A file that has changed since it was read. A build that fails may not get as far as reading it.
    changed: Option<PathBuf>,
}

impl Inputs {
    pub fn is_reloading(&self) -> bool {
        self.build > 0
    }

    /// What `read` makes of `paths`. It runs again only if one has changed, or if it failed the last time.
    pub fn load<T: Clone + Send + 'static>(
        &mut self,
        paths: &[&Path],
        read: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        for &path in paths {
            self.seen.entry(path.into()).or_insert_with(|| fingerprint(path));
            self.used.insert(path.into());
        }
        // A pipe can be read only once, and opening one may wait forever.
        let has_pipe = paths.iter().any(|&path| self.seen[path] == NOT_A_FILE);
        let key = (TypeId::of::<T>(), paths.iter().map(|&path| path.into()).collect());
        let Some(entry) = self.entries.get_mut(&key) else {
            if has_pipe && self.is_reloading() {
                return Err(io::Error::other(format!("{} is not a regular file", paths[0].display())).into());
            }
            let value = read()?;
            self.entries.insert(
                key,
                Entry { value: Box::new(value.clone()), build: self.build, failure: None, changed: None },
            );
            return Ok(value);
        };
        let changed = entry.changed.take();
        if entry.build < self.build && (changed.is_some() || entry.failure.is_some()) {
            let outcome = match has_pipe {
                true => Err("it is not a regular file, so it is read only at the start".into()),
                false => read()
                    .map(|value| entry.value = Box::new(value))
                    .map_err(|failure| failure.message().to_owned()),
            };
            let failure = outcome.clone().err();
            if std::mem::replace(&mut entry.failure, failure) != entry.failure || changed.is_some() {
                self.news.push((changed.as_deref().unwrap_or(paths[0]).display().to_string(), outcome));
            }
        }
        entry.build = self.build;
        Ok(entry.value.downcast_ref::<T>().expect("the key holds the type").clone())
    }

    /// Something that outlives reloads, such as ticket keys in memory. `name` says which.
    pub fn part<T: Clone + Send + 'static>(
        &mut self,
        name: String,
        make: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let kept = self.parts.get(&name).and_then(|(part, _)| part.downcast_ref::<T>()).cloned();
        let part = kept.map_or_else(make, Ok)?;
        self.parts.insert(name, (Box::new(part.clone()), self.build));
        Ok(part)
    }

    pub fn parts_of_type<T: Clone + 'static>(&self) -> Vec<T> {
        self.parts.values().filter_map(|(part, _)| part.downcast_ref().cloned()).collect()
    }

    /// Warns, unless it has said the same before.
    pub fn warn(&mut self, warning: impl Display) {
        if self.warnings.insert(warning.to_string()) {
            warn(warning);
        }
    }

    pub fn has_failures(&self) -> bool {
        self.entries.values().any(|entry| entry.failure.is_some())
    }

    pub fn look(&self) -> Fingerprints {
        self.seen.keys().map(|path| (path.clone(), fingerprint(path))).collect()
    }

    pub fn differ_from(&self, found: &Fingerprints) -> bool {
        *found != self.seen
    }

    /// Starts another build, in which the files that have changed are read again, or with `is_forced` all of them.
    pub fn start_build(&mut self, found: Fingerprints, is_forced: bool) {
        let is_due = |path: &&PathBuf| {
            found
                .get(*path)
                .is_some_and(|now| self.seen.get(*path) != Some(now) || is_forced && *now != NOT_A_FILE)
        };
        for ((_, paths), entry) in &mut self.entries {
            entry.changed = paths.iter().find(is_due).cloned().or(entry.changed.take());
        }
        (self.seen, self.build) = (found, self.build + 1);
        self.used.clear();
        self.expiries.clear();
    }

    /// Forgets what this build did not use, which wipes its keys.
    pub fn forget_unused(&mut self) {
        self.entries.retain(|_, entry| entry.build == self.build);
        self.parts.retain(|_, (_, build)| *build == self.build);
        self.seen.retain(|path, _| self.used.contains(path));
    }
}

/// Contents are compared, since a rename, a swapped link or a copy can each leave times and sizes alone.
fn fingerprint(path: &Path) -> Fingerprint {
    let hash = || -> io::Result<u64> {
        if !fs::metadata(path)?.is_file() {
            return Err(ErrorKind::Unsupported.into());
        }
        let (mut file, mut hasher) = (File::open(path)?.take(MAX_COMPARED), DefaultHasher::new());
        let mut buffer = Zeroizing::new([0; 4096]);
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
    fn a_part_lasts_for_as_long_as_builds_use_it() {
        let mut inputs = Inputs::default();
        let mut build = |parts: &[(&str, u8)]| {
            inputs.start_build(inputs.look(), false);
            for &(name, value) in parts {
                assert!(inputs.part(name.into(), || Ok(value)).is_ok());
            }
            inputs.forget_unused();
            BTreeSet::from_iter(inputs.parts_of_type::<u8>())
        };
        assert_eq!(build(&[("kept", 1), ("dropped", 2)]), [1, 2].into());
        assert_eq!(build(&[("kept", 3)]), [1].into());
        assert_eq!(build(&[("kept", 4), ("dropped", 5)]), [1, 5].into());
    }
}
