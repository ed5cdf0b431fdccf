//! One waker for both halves of a stream, since a transport remembers only the last that waited on it.

use std::sync::{Arc, Mutex, PoisonError};
use std::task::{Wake, Waker};

/// Wakes both the task that reads and the task that writes.
#[derive(Default)]
pub(super) struct SharedWaker(Mutex<[Option<Waker>; 2]>);

#[derive(Clone, Copy)]
pub(crate) enum Half {
    Read,
    Write,
}

impl SharedWaker {
    /// Registers a half's own waker, and returns the one that they share.
    pub(super) fn register(self: &Arc<Self>, half: Half, own: &Waker) -> Waker {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)[half as usize] = Some(own.clone());
        self.clone().into()
    }
}

impl Wake for SharedWaker {
    fn wake(self: Arc<Self>) {
        let wakers = std::mem::take(&mut *self.0.lock().unwrap_or_else(PoisonError::into_inner));
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}
