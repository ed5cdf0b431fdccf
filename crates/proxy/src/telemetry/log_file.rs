//! Where a log goes: a file, which follows its name when it is rotated, or a standard stream.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use rustix::event::{PollFd, PollFlags, poll};

/// Linux mixes no other write into one of this length to a pipe (`PIPE_BUF`).
const ATOMIC_LEN: usize = 4096;

/// Appends to whatever file has its name. Renaming or removing that is all that rotation takes.
pub(crate) struct LogFile {
    path: PathBuf,
    file: File,
    /// `None` for a standard stream, a pipe or a device, which is opened only once.
    identity: Option<(u64, u64)>,
}

fn identity(about: &Metadata) -> Option<(u64, u64)> {
    about.is_file().then(|| (about.dev(), about.ino()))
}

impl LogFile {
    /// The name of standard output.
    pub(crate) const STANDARD_OUTPUT: &str = "-";

    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        if path == Path::new(Self::STANDARD_OUTPUT) {
            return Self::standard(io::stdout());
        }
        // A socket cannot be opened by a name such as /dev/stdout, and a file would get a second offset.
        let is_alias = ["/dev", "/dev/fd", "/proc/self/fd"].map(Path::new).map(Some).contains(&path.parent());
        let named = fs::metadata(path).ok().filter(|about| is_alias || !about.is_file());
        let is_named = |stream: &Self| {
            let both = named.as_ref().zip(stream.file.metadata().ok());
            both.is_some_and(|(named, own)| (named.dev(), named.ino()) == (own.dev(), own.ino()))
        };
        let streams = [Self::standard(io::stdout()), Self::standard(io::stderr())];
        streams.into_iter().flatten().find(is_named).map_or_else(|| Self::append(path), Ok)
    }

    pub(crate) fn standard(stream: impl AsFd) -> io::Result<Self> {
        Ok(Self { path: PathBuf::new(), file: stream.as_fd().try_clone_to_owned()?.into(), identity: None })
    }

    /// Writes a few whole lines, so that another writer to the same pipe or socket does not cut into one.
    fn write_to_stream(&mut self, lines: &[u8]) -> io::Result<usize> {
        let start = &lines[..lines.len().min(ATOMIC_LEN)];
        let is_end = |byte: &u8| *byte == b'\n';
        let end = start.iter().rposition(is_end).or_else(|| lines.iter().position(is_end));
        loop {
            match self.file.write(end.map_or(lines, |end| &lines[..=end])) {
                // Whoever shares the stream may have made it non-blocking.
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    poll(&mut [PollFd::new(&self.file, PollFlags::OUT)], None)?;
                }
                written => return written,
            }
        }
    }

    fn append(path: &Path) -> io::Result<Self> {
        let file = File::options().append(true).create(true).open(path)?;
        Ok(Self { path: path.into(), identity: identity(&file.metadata()?), file })
    }
}

impl Write for LogFile {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        if self.identity.is_none() {
            return self.write_to_stream(lines);
        }
        let has_moved = |own| {
            fs::metadata(&self.path).map_or(true, |about| identity(&about).is_some_and(|found| found != own))
        };
        // If the new file cannot be opened, the old one is better than none.
        if let Some(Ok(reopened)) = self.identity.is_some_and(has_moved).then(|| Self::append(&self.path)) {
            *self = reopened;
        }
        self.file.write_all(lines).map(|()| lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Read;
    use std::os::unix::net::UnixStream;
    use std::thread;

    use super::*;

    #[test]
    fn two_writers_to_one_socket_that_does_not_block_keep_their_lines_whole() {
        let (mut reader, shared) = UnixStream::pair().unwrap();
        shared.set_nonblocking(true).unwrap();
        let lines = ["a", "b"].map(|letter| letter.repeat(700));
        for line in &lines {
            let (mut log, batch) = (LogFile::standard(&shared).unwrap(), format!("{line}\n").repeat(2000));
            thread::spawn(move || log.write_all(batch.as_bytes()).unwrap());
        }
        drop(shared);
        let mut text = String::new();
        reader.read_to_string(&mut text).unwrap();
        assert_eq!(lines.map(|line| text.lines().filter(|found| *found == line).count()), [2000; 2]);
    }
}
