//! A thread with its own runtime, so that callers need none and are never blocked.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, JoinHandle};

use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::Error;

/// Dropping it ends the thread and its tasks.
pub(crate) struct Worker {
    pub runtime: Handle,
    stop: oneshot::Sender<()>,
    thread: JoinHandle<()>,
}

impl Worker {
    pub fn start(name: &str) -> Result<Self, Error> {
        let failed = |cause| Error(format!("cannot start a thread for QKD: {cause}"));
        let (stop, stopped) = oneshot::channel::<()>();
        let (started, handle) = std::sync::mpsc::channel();
        // Built on its own thread, since a runtime may not be dropped inside the caller's.
        let run = move || match Builder::new_current_thread().enable_all().build() {
            Ok(runtime) => {
                let _ = started.send(Ok(runtime.handle().clone()));
                let _ = runtime.block_on(stopped);
            }
            Err(cause) => drop(started.send(Err(cause))),
        };
        let thread = thread::Builder::new().name(name.into()).spawn(run).map_err(failed)?;
        let runtime = handle.recv().map_err(std::io::Error::other).flatten().map_err(failed)?;
        Ok(Self { runtime, stop, thread })
    }

    /// Ends the thread, and waits until its sockets are closed.
    pub fn join(self) {
        drop(self.stop);
        let _ = self.thread.join();
    }
}

pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
