//! How many connections the process has descriptors for.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A client's socket, and the one to its backend.
const PER_CONNECTION: usize = 2;
const MOST_SPARE: usize = 256;

/// Raises the soft limit to the hard one, and returns it.
pub(crate) fn raise_limit() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let current = if raised.is_ok() { limit.maximum } else { limit.current };
    current.and_then(|current| current.try_into().ok()).unwrap_or(usize::MAX)
}

/// Leaves a share spare, so that clients cannot keep a new CRL from being read, or the log from being opened.
///
/// `planned` is how many more the process will open for itself.
pub(crate) fn connection_capacity(planned: usize) -> usize {
    let (limit, open) = (raise_limit(), fs::read_dir("/dev/fd").map_or(0, Iterator::count));
    let free = limit.saturating_sub(open + planned);
    ((free - MOST_SPARE.min(free / 4)) / PER_CONNECTION).max(1)
}
