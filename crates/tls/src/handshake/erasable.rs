//! A secret that can be erased from another thread, while nothing calls its connection.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use kemward_crypto::EphemeralKey;

type Slot = Mutex<Option<EphemeralKey>>;

/// A key that lasts until it is dropped or its [`Eraser`] is used.
pub(crate) struct ErasableKey(Arc<Slot>);

impl ErasableKey {
    pub(crate) fn new(key: EphemeralKey) -> Self {
        Self(Arc::new(Mutex::new(Some(key))))
    }

    /// The key, unless it has been erased.
    pub(crate) fn lock(&self) -> MutexGuard<'_, Option<EphemeralKey>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn eraser(&self) -> Eraser {
        Eraser(Arc::downgrade(&self.0))
    }
}

/// Erases the key that a connection keeps for tickets that have yet to come. It does not keep that key alive.
pub struct Eraser(Weak<Slot>);

impl Eraser {
    /// Erases the key, if the connection still has it. Tickets that need it are then ignored.
    pub fn erase(self) {
        if let Some(slot) = self.0.upgrade() {
            *ErasableKey(slot).lock() = None;
        }
    }
}
