//! One thread that erases HQRT keys at their deadlines, whatever their connections' owners are doing.

use std::sync::mpsc::{self, Sender};
use std::sync::{Mutex, PoisonError};
use std::time::{Instant, SystemTime};
use std::{process, thread};

use kemward_tls::Eraser;

/// When to erase, and what.
type Entry = (Instant, Eraser);

/// The thread's queue, with the ID of the process that started it, since a forked child has no such thread.
static QUEUE: Mutex<Option<(u32, Sender<Entry>)>> = Mutex::new(None);

/// Every key has the same lifetime, so the queue is in order of deadline and a new entry wakes no sleeping thread.
pub(super) fn schedule(deadline: SystemTime, eraser: Eraser) {
    let due = Instant::now() + deadline.duration_since(SystemTime::now()).unwrap_or_default();
    let mut queue = QUEUE.lock().unwrap_or_else(PoisonError::into_inner);
    queue.take_if(|(owner, _)| *owner != process::id());
    let (_, sender) = queue.get_or_insert_with(|| {
        let (sender, receiver) = mpsc::channel::<Entry>();
        let _ = thread::Builder::new().name("kemward-erasure".into()).spawn(|| {
            for (due, eraser) in receiver {
                thread::sleep(due.saturating_duration_since(Instant::now()));
                eraser.erase();
            }
        });
        (process::id(), sender)
    });
    // With no thread, losing the tickets is safer than keeping the key. The next connection tries again.
    if let Err(mpsc::SendError((_, eraser))) = sender.send((due, eraser)) {
        eraser.erase();
        *queue = None;
    }
}
