//! The thread on which files are loaded again, so that a slow disk stalls nothing.

use std::sync::Arc;
use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::time::Duration;
use std::{io, thread};

use crate::event::Event;
use crate::{Fault, Log};

const PERIOD: Duration = Duration::from_millis(500);

/// A file that was read again, and why it was not put to use.
pub type Reloaded = (String, Result<(), String>);

/// A message forces a reload, and dropping the sender ends the thread.
pub(crate) fn spawn(
    mut reload: impl FnMut(bool) -> Vec<Reloaded> + Send + 'static,
    log: Arc<Log>,
) -> io::Result<SyncSender<()>> {
    let (sender, requests) = sync_channel(1);
    thread::Builder::new().name("reload".into()).spawn(move || {
        while let woken @ (Ok(()) | Err(RecvTimeoutError::Timeout)) = requests.recv_timeout(PERIOD) {
            for (file, outcome) in reload(woken.is_ok()) {
                log.record(&Event::reload(&file, outcome.err().map(|cause| Fault::reload(&cause))));
            }
        }
    })?;
    Ok(sender)
}
