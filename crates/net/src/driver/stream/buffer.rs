//! A connection's buffers. Each is borrowed from the thread's pool only while it holds bytes, so an idle
//! connection owns none and a busy one allocates nothing.

use std::cell::RefCell;
use std::mem;
use std::ops::Range;
use std::thread::LocalKey;

use kemward_tls::MAX_RECORD_LEN;

/// One read from the transport takes up to eight full records.
const INPUT_LEN: usize = 8 * MAX_RECORD_LEN;
const SPARES_PER_THREAD: usize = 8;

type Pool = RefCell<Vec<Vec<u8>>>;

thread_local! {
    /// Each is `INPUT_LEN` long, so that it is zeroed only once.
    static INPUTS: Pool = const { RefCell::new(Vec::new()) };
    /// Each is empty.
    static OUTPUTS: Pool = const { RefCell::new(Vec::new()) };
}

// A stream may be used while its thread's locals are being destroyed, hence `try_with`.
fn borrow(pool: &'static LocalKey<Pool>) -> Option<Vec<u8>> {
    pool.try_with(|spares| spares.borrow_mut().pop()).ok().flatten()
}

fn give_back(pool: &'static LocalKey<Pool>, buffer: Vec<u8>) {
    let _ = pool.try_with(|spares| {
        let mut spares = spares.borrow_mut();
        if spares.len() < SPARES_PER_THREAD {
            spares.push(buffer);
        }
    });
}

/// Bytes from the peer: first what has been decrypted in place, then what the engine has yet to take.
#[derive(Default)]
pub(crate) struct Input {
    bytes: Vec<u8>,
    plaintext: Range<usize>,
    records: Range<usize>,
}

impl Input {
    pub(crate) fn plaintext(&self) -> &[u8] {
        &self.bytes[self.plaintext.clone()]
    }

    pub(crate) fn consume(&mut self, amount: usize) {
        self.plaintext.start += amount.min(self.plaintext.len());
        if self.records.is_empty() {
            self.shrink();
        }
    }

    pub(crate) fn records(&mut self) -> &mut [u8] {
        &mut self.bytes[self.records.clone()]
    }

    /// Notes that the engine took `taken` bytes of [`Self::records`], and left `data` among them.
    pub(crate) fn advance(&mut self, taken: usize, data: Range<usize>) {
        let data = self.records.start + data.start..self.records.start + data.end;
        self.records.start += taken;
        if self.plaintext.is_empty() {
            self.plaintext = data;
        } else {
            // Closing the gap costs far less than the system call that a second slice would take.
            self.bytes.copy_within(data.clone(), self.plaintext.end);
            self.plaintext.end += data.len();
        }
    }

    /// Puts `data` in front of the records, as plaintext. There must be none yet.
    pub(crate) fn prepend(&mut self, mut data: Vec<u8>) {
        debug_assert!(self.plaintext.is_empty());
        let length = data.len();
        data.extend_from_slice(self.records());
        *self = Self { plaintext: 0..length, records: length..data.len(), bytes: data };
    }

    /// Whether there is too much unread plaintext for [`Self::space`].
    pub(crate) fn is_full(&self) -> bool {
        self.plaintext.len() > INPUT_LEN / 2
    }

    /// Room for the next read, once the engine has taken every whole record.
    pub(crate) fn space(&mut self) -> &mut [u8] {
        debug_assert!(!self.is_full());
        let unread = self.plaintext.len();
        let kept = unread + self.records.len();
        if self.bytes.len() == INPUT_LEN {
            self.bytes.copy_within(self.plaintext.clone(), 0);
            self.bytes.copy_within(self.records.clone(), unread);
        } else {
            let mut bytes = borrow(&INPUTS).unwrap_or_else(|| vec![0; INPUT_LEN]);
            bytes[..unread].copy_from_slice(self.plaintext());
            bytes[unread..kept].copy_from_slice(self.records());
            self.bytes = bytes;
        }
        (self.plaintext, self.records) = (0..unread, unread..kept);
        &mut self.bytes[kept..]
    }

    /// Notes that `amount` bytes of [`Self::space`] were filled.
    pub(crate) fn filled(&mut self, amount: usize) {
        self.records.end += amount;
    }

    /// Keeps only the unfinished record, so that a slow peer ties up no more memory than it has sent.
    pub(crate) fn shrink(&mut self) {
        if self.plaintext.is_empty() && self.bytes.len() == INPUT_LEN {
            let bytes = self.records().to_vec();
            *self = Self { plaintext: 0..0, records: 0..bytes.len(), bytes };
        }
    }
}

impl Drop for Input {
    fn drop(&mut self) {
        if self.bytes.len() == INPUT_LEN {
            give_back(&INPUTS, mem::take(&mut self.bytes));
        }
    }
}

/// Records that the transport has yet to take.
#[derive(Default)]
pub(crate) struct Output {
    bytes: Vec<u8>,
    sent: usize,
    /// Records that wait to go out in front of the next ones.
    deferred: Vec<u8>,
}

impl Output {
    /// Lets the engine append records.
    pub(crate) fn append<R>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> R) -> R {
        if self.bytes.capacity() == 0 {
            self.bytes = borrow(&OUTPUTS).unwrap_or_default();
        }
        let result = write(&mut self.bytes);
        if !self.bytes.is_empty() && !self.deferred.is_empty() {
            // `splice` would move a byte at a time.
            let (deferred, len) = (mem::take(&mut self.deferred), self.bytes.len());
            self.bytes.extend_from_slice(&deferred);
            self.bytes.copy_within(..len, deferred.len());
            self.bytes[..deferred.len()].copy_from_slice(&deferred);
        }
        self.release_if_sent();
        result
    }

    /// Holds back what is unsent until more is appended, or until [`Self::stop_deferring`].
    pub(crate) fn defer(&mut self) {
        self.deferred = self.unsent().to_vec();
        self.advance(self.deferred.len());
    }

    pub(crate) fn is_deferring(&self) -> bool {
        !self.deferred.is_empty()
    }

    pub(crate) fn stop_deferring(&mut self) {
        if !self.deferred.is_empty() {
            let deferred = mem::take(&mut self.deferred);
            self.append(|bytes| bytes.extend(deferred));
        }
    }

    pub(crate) fn unsent(&self) -> &[u8] {
        &self.bytes[self.sent..]
    }

    /// The bytes held, whether sent or not.
    pub(crate) fn len(&self) -> usize {
        self.bytes.len()
    }

    pub(crate) fn advance(&mut self, sent: usize) {
        self.sent += sent;
        self.release_if_sent();
    }

    fn release_if_sent(&mut self) {
        if self.unsent().is_empty() && self.bytes.capacity() > 0 {
            self.sent = 0;
            self.bytes.clear();
            give_back(&OUTPUTS, mem::take(&mut self.bytes));
        }
    }
}
