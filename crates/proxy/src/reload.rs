//! Loads files again when they change, or when asked to.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hasher};
use std::io::{self, ErrorKind, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::thread;
use std::time::Duration;

use zeroize::Zeroizing;

use crate::event::Event;
use crate::{Fault, Log};

const PERIOD: Duration = Duration::from_secs(1);
const MAX_COMPARED: u64 = 64 << 20;

/// A file, and how to put its contents to use.
pub struct Watch {
    path: PathBuf,
    seen: Result<u64, ErrorKind>,
    load: Box<dyn FnMut() -> Result<(), String> + Send>,
}

impl Watch {
    /// Notes what `path` holds now. Call it before the first load, so that no change falls between the two.
    ///
    /// If `load` fails, it must leave what was last loaded in use. Its message goes to the log.
    pub fn new(path: &Path, load: impl FnMut() -> Result<(), String> + Send + 'static) -> Self {
        Self { path: path.into(), seen: fingerprint(path), load: Box::new(load) }
    }

    fn check(&mut self, is_forced: bool, log: &Log) {
        let found = fingerprint(&self.path);
        if std::mem::replace(&mut self.seen, found) == found && !is_forced {
            return;
        }
        let name = self.path.to_string_lossy();
        let loaded = match found {
            // A pipe can be read only once, and opening one may wait forever.
            Err(ErrorKind::Unsupported) => Err(format!("{name} is not a regular file")),
            _ => (self.load)(),
        };
        log.record(&Event::reload(&name, loaded.err().map(|cause| Fault::reload(&cause))));
    }
}

/// Contents are compared, since a rename, a swapped link or a copy can each leave times and sizes alone.
fn fingerprint(path: &Path) -> Result<u64, ErrorKind> {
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

/// Watches on a thread of its own, so that a slow disk stalls nothing. A message reloads everything, and
/// dropping the sender ends the thread.
pub(crate) fn spawn(mut watches: Vec<Watch>, log: Arc<Log>) -> io::Result<SyncSender<()>> {
    let (sender, requests) = sync_channel(1);
    thread::Builder::new().name("reload".into()).spawn(move || {
        while let woken @ (Ok(()) | Err(RecvTimeoutError::Timeout)) = requests.recv_timeout(PERIOD) {
            watches.iter_mut().for_each(|watch| watch.check(woken.is_ok(), &log));
        }
    })?;
    Ok(sender)
}
