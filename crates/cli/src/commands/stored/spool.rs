//! Writing a file on a second thread, while the first reads and encrypts what comes next.

use std::io::{self, Write};
use std::mem;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread::{self, JoinHandle};

use kemward_pki::files::AtomicFile;
use zeroize::Zeroizing;

/// The kernel takes long, aligned writes at less cost than chunks, which straddle pages.
const BLOCK_LEN: usize = 512 << 10;
/// The blocks beside the one being filled. A slow disk holds the first thread up once they are all full.
const SPARE_BLOCKS: usize = 7;

/// It never grows past its capacity, which would leave a copy unwiped.
type Block = Zeroizing<Vec<u8>>;
/// The first failure takes the file's place, so a file with a gap can never be committed.
type Destination = Mutex<io::Result<AtomicFile>>;

/// A failed write is reported by a later one, or by [`finish`](Self::finish).
pub struct Spool {
    destination: Arc<Destination>,
    block: Block,
    /// A file shorter than a block needs none.
    worker: Option<Worker>,
}

struct Worker {
    full: Sender<Block>,
    empty: Receiver<Block>,
    thread: JoinHandle<()>,
}

impl Spool {
    pub fn new(file: AtomicFile) -> Self {
        Self { destination: Arc::new(Mutex::new(Ok(file))), block: new_block(), worker: None }
    }

    /// Gives the file back with everything written to it.
    pub fn finish(mut self) -> io::Result<AtomicFile> {
        self.write_here()?;
        let mut destination = self.destination.lock().unwrap_or_else(PoisonError::into_inner);
        mem::replace(&mut *destination, Err(io::ErrorKind::BrokenPipe.into()))
    }

    fn hand_over(&mut self) -> io::Result<()> {
        if self.worker.is_none() {
            self.worker = Worker::start(self.destination.clone()).ok();
        }
        if let Some(worker) = &self.worker
            && let Ok(empty) = worker.empty.recv()
            && worker.full.send(mem::replace(&mut self.block, empty)).is_ok()
        {
            return Ok(());
        }
        // Either no thread can be had, or it has ended on a failure, which this then reports.
        self.write_here()
    }

    fn write_here(&mut self) -> io::Result<()> {
        self.stop();
        drain(&mut self.block, &self.destination)
    }

    fn stop(&mut self) {
        if let Some(Worker { full, empty: _open_until_joined, thread }) = self.worker.take() {
            drop(full);
            // A panic poisons the lock, and `drain` reports that.
            let _ = thread.join();
        }
    }
}

impl Worker {
    fn start(destination: Arc<Destination>) -> io::Result<Self> {
        let ((full, to_write), (written, empty)) = (channel(), channel());
        let thread = thread::Builder::new().spawn(move || {
            (0..SPARE_BLOCKS).for_each(|_| drop(written.send(new_block())));
            for mut block in to_write {
                if drain(&mut block, &destination).is_err() {
                    return;
                }
                let _ = written.send(block);
            }
        })?;
        Ok(Self { full, empty, thread })
    }
}

fn new_block() -> Block {
    Vec::with_capacity(BLOCK_LEN).into()
}

fn drain(block: &mut Block, destination: &Destination) -> io::Result<()> {
    let mut destination = destination.lock().map_err(|_| io::Error::other("the writing thread failed"))?;
    if let Ok(Err(error)) = destination.as_mut().map(|file| file.write_all(block)) {
        *destination = Err(error);
    }
    block.clear();
    destination.as_ref().map(drop).map_err(|error| io::Error::new(error.kind(), error.to_string()))
}

impl Write for Spool {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.block.len() == BLOCK_LEN {
            self.hand_over()?;
        }
        let len = bytes.len().min(BLOCK_LEN - self.block.len());
        self.block.extend_from_slice(&bytes[..len]);
        Ok(len)
    }

    /// Nobody can read the file before it is committed.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Drop for Spool {
    /// The process must not end before an unfinished file is removed.
    fn drop(&mut self) {
        self.stop();
    }
}
