//! A log's file, which follows its name when it is rotated.

use std::fs::{self, File, Metadata};
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// Appends to whatever file has its name. Renaming or removing that is all that rotation takes.
pub(crate) struct LogFile {
    path: PathBuf,
    file: File,
    /// `None` for a pipe or a device, which is opened only once.
    identity: Option<(u64, u64)>,
}

fn identity(about: &Metadata) -> Option<(u64, u64)> {
    about.is_file().then(|| (about.dev(), about.ino()))
}

impl LogFile {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        Ok(Self { path: path.into(), identity: identity(&file.metadata()?), file })
    }
}

impl Write for LogFile {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let has_moved = |own| {
            fs::metadata(&self.path).map_or(true, |about| identity(&about).is_some_and(|found| found != own))
        };
        // If the new file cannot be opened, the old one is better than none.
        if let Some(Ok(reopened)) = self.identity.is_some_and(has_moved).then(|| Self::open(&self.path)) {
            *self = reopened;
        }
        self.file.write_all(lines).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
