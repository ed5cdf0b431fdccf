//! The pool's threads: one with its own runtime, so that callers need none and are never blocked, and one for warnings.

use std::sync::mpsc::{self, SyncSender};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::Error;

/// How many warnings can wait for a callback that is stuck. Later ones are dropped.
const QUEUED_WARNINGS: usize = 256;

/// A thread that runs a Tokio runtime. Dropping it ends the thread and its tasks.
pub(crate) struct Worker {
    pub runtime: Handle,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Worker {
    pub fn start(name: &str) -> Result<Self, Error> {
        let (stop, stopped) = oneshot::channel::<()>();
        let (started, handle) = mpsc::channel();
        // The new thread builds the runtime, since Tokio panics if one is dropped inside another.
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(cause) => drop(started.send(Err(cause))),
        };
        let thread = thread::Builder::new().name(name.into()).spawn(run).map_err(Error::Thread)?;
        let runtime = handle.recv().map_err(std::io::Error::other).flatten().map_err(Error::Thread)?;
        Ok(Self { runtime, stop, thread })
    }

    /// Ends the thread, and waits until its sockets are closed.
    pub fn join(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

/// Runs the caller's callback on a thread of its own, since one that blocks must not hold up keys.
pub(crate) struct Notifier(SyncSender<String>);

impl Notifier {
    pub fn start(notify: impl Fn(&str) + Send + 'static) -> Result<Self, Error> {
        let (sender, warnings) = mpsc::sync_channel::<String>(QUEUED_WARNINGS);
        let run = move || warnings.iter().for_each(|warning| notify(&warning));
        thread::Builder::new().name("kemward-qkd-log".into()).spawn(run).map_err(Error::Thread)?;
        Ok(Self(sender))
    }

    pub fn send(&self, warning: String) {
        let _ = self.0.try_send(warning);
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
