//! Visits everything below a folder once, following links.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub enum Found {
    File,
    /// A pipe, a socket or a device, which is never opened.
    Special,
    Unreadable(io::Error),
    /// A link to a folder that holds the one being walked. It could lead through the whole machine.
    Above,
    /// Another path to what was visited by this one.
    Repeat(PathBuf),
}

/// Of several paths to one file, the least is the one that is visited.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Step {
    /// Kubernetes keeps a volume's files in a folder whose name starts with two dots, and links to them by the names
    /// that people know.
    is_in_volume_data: bool,
    follows_link: bool,
    path: PathBuf,
}

pub fn walk(root: &Path, mut visit: impl FnMut(PathBuf, Found)) {
    let real_root = root.canonicalize().unwrap_or_default();
    let mut visited = HashMap::<PathBuf, PathBuf>::new();
    let mut steps = BinaryHeap::from([Reverse(Step {
        is_in_volume_data: false,
        follows_link: false,
        path: root.into(),
    })]);
    while let Some(Reverse(step)) = steps.pop() {
        let mut take = || -> io::Result<_> {
            let (about, real) = (step.path.metadata()?, step.path.canonicalize()?);
            if let Some(first) = visited.get(&real) {
                return Ok(Some(Found::Repeat(first.clone())));
            } else if real != real_root && real_root.starts_with(&real) {
                return Ok(Some(Found::Above));
            }
            visited.insert(real, step.path.clone());
            if !about.is_dir() {
                return Ok(Some(if about.is_file() { Found::File } else { Found::Special }));
            }
            for child in fs::read_dir(&step.path)? {
                let child = child?;
                steps.push(Reverse(Step {
                    is_in_volume_data: step.is_in_volume_data
                        || child.file_name().as_encoded_bytes().starts_with(b".."),
                    follows_link: step.follows_link || child.file_type().is_ok_and(|kind| kind.is_symlink()),
                    path: child.path(),
                }));
            }
            Ok(None)
        };
        if let Some(found) = take().unwrap_or_else(|error| Some(Found::Unreadable(error))) {
            visit(step.path, found);
        }
    }
}
