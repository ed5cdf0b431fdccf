//! Locks, and threads that end with their owner.

use std::sync::mpsc::{RecvTimeoutError, SyncSender, sync_channel};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};
use std::{io, thread};

/// A thread that is stuck on a disk, a pipe or a resolver must not keep the process from stopping.
pub(crate) const JOIN_TIMEOUT: Duration = Duration::from_secs(2);

/// Ignores poisoning, so that a panic in one connection does not take the others down.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Dropping it waits for the thread to end, for up to [`JOIN_TIMEOUT`].
pub(crate) struct Thread(thread::JoinHandle<()>);

impl Thread {
    pub(crate) fn spawn(name: &str, body: impl FnOnce() + Send + 'static) -> io::Result<Self> {
        thread::Builder::new().name(name.into()).spawn(body).map(Self)
    }
}

impl Drop for Thread {
    fn drop(&mut self) {
        let deadline = Instant::now() + JOIN_TIMEOUT;
        while !self.0.is_finished() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(1));
        }
    }
}

/// A job that runs on its own thread after each period and on request, until this is dropped.
pub(crate) struct Periodic {
    requests: SyncSender<()>,
    _thread: Thread,
}

impl Periodic {
    /// `job` is told whether this run was requested.
    pub(crate) fn spawn(
        name: &str,
        period: Duration,
        mut job: impl FnMut(bool) + Send + 'static,
    ) -> io::Result<Self> {
        let (requests, receiver) = sync_channel(1);
        let run = move || {
            while let woken @ (Ok(()) | Err(RecvTimeoutError::Timeout)) = receiver.recv_timeout(period) {
                job(woken.is_ok());
            }
        };
        Ok(Self { requests, _thread: Thread::spawn(name, run)? })
    }

    pub(crate) fn request(&self) {
        // If the channel is full, a run has been requested already.
        let _ = self.requests.try_send(());
    }
}
