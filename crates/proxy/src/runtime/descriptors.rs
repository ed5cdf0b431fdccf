//! How many connections the process has descriptors for.

use std::fs;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

/// A client's socket, and the one to its backend.
const PER_CONNECTION: usize = 2;
/// What a Tokio runtime opens to wait for its sockets and to be woken.
const PER_RUNTIME: usize = 4;
const MAX_SPARE: usize = 256;

/// Raises the soft limit to the hard one, and returns it.
pub(crate) fn raise_limit() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let current = if raised.is_ok() { limit.maximum } else { limit.current };
    current.and_then(|current| current.try_into().ok()).unwrap_or(usize::MAX)
}

/// Leaves a share spare, so that clients cannot keep a new CRL from being read, or the log from being opened.
pub(crate) fn connection_capacity(workers: usize, listeners: usize) -> usize {
    // `--admin` has a runtime too, and each accept loop holds one connection while it waits for a permit.
    let planned = (workers + 1) * PER_RUNTIME + workers * listeners;
    let (limit, open) = (raise_limit(), fs::read_dir("/dev/fd").map_or(0, Iterator::count));
    let free = limit.saturating_sub(open + planned);
    ((free - MAX_SPARE.min(free / 4)) / PER_CONNECTION).max(1)
}
