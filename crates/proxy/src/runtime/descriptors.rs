//! How many connections the process has descriptors for.

use std::fs;
use std::num::NonZeroUsize;
use std::sync::Arc;

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::accept::Capacity;
use crate::config::Process;

/// A client's socket, and the one to its backend.
const PER_CONNECTION: usize = 2;
/// What a Tokio runtime opens to wait for its sockets and to be woken.
const PER_RUNTIME: usize = 4;
const MAX_SPARE: usize = 256;
const MAX_PENDING_HANDSHAKES: usize = 4096;
const MAX_QUEUE_LEN: usize = 4096;

/// Raises the soft limit to the hard one, and returns it.
pub(crate) fn raise_limit() -> usize {
    let limit = getrlimit(Resource::Nofile);
    let raised = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
    let current = if raised.is_ok() { limit.maximum } else { limit.current };
    current.and_then(|current| current.try_into().ok()).unwrap_or(usize::MAX)
}

/// Raises this process's soft limit on file descriptors to the hard one, and says how many more it can open.
pub fn free_descriptors() -> usize {
    raise_limit().saturating_sub(fs::read_dir("/dev/fd").map_or(0, Iterator::count))
}

/// The limits in `process`, lowered to what the descriptors allow.
pub(crate) fn capacity(
    process: &Process,
    workers: usize,
    listeners: usize,
    is_server: bool,
) -> Arc<Capacity> {
    // `--admin` has a runtime too, and each accept loop holds one connection while the queue is full.
    let planned = (workers + 1) * PER_RUNTIME + workers * listeners;
    let most = process.max_connections.map_or(usize::MAX, NonZeroUsize::get);
    let handshakes = process.max_handshakes.map_or(MAX_PENDING_HANDSHAKES, NonZeroUsize::get);
    let free = free_descriptors().saturating_sub(planned);
    let (connections, queue_len) = divide(free, most);
    // A tunnel's handshake is already a connection to its server.
    if !is_server || connections < most {
        return Capacity::new(connections, handshakes, queue_len, None);
    }
    let (unplaced, queue_len) = divide_rest(free, most, handshakes);
    Capacity::new(most + unplaced, handshakes, queue_len, Some(most))
}

/// Gives the numbers of open and of waiting connections. It leaves a share spare, so that clients cannot keep a new
/// CRL from being read, the log from being opened or a health check from being answered.
fn divide(free: usize, max_connections: usize) -> (usize, usize) {
    let (usable, least_queue_len) = usable(free);
    let connections = ((usable - least_queue_len) / PER_CONNECTION).clamp(1, max_connections);
    (connections, usable.saturating_sub(connections * PER_CONNECTION).clamp(1, MAX_QUEUE_LEN))
}

/// Gives the numbers of connections that have no place yet, and so one descriptor each, and of waiting ones.
fn divide_rest(free: usize, places: usize, handshakes: usize) -> (usize, usize) {
    let (usable, least_queue_len) = usable(free);
    let rest = usable.saturating_sub(places * PER_CONNECTION);
    let unplaced = rest.saturating_sub(least_queue_len).min(handshakes);
    (unplaced, (rest - unplaced).clamp(1, MAX_QUEUE_LEN))
}

/// The descriptors that clients may have, and the least of them that the queue gets.
fn usable(free: usize) -> (usize, usize) {
    let usable = free - MAX_SPARE.min(free / 4);
    (usable, usable.div_ceil(16).min(MAX_QUEUE_LEN))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_queue_gets_a_sixteenth_and_what_the_connections_leave() {
        assert_eq!(divide(1024, usize::MAX), (360, 48));
        assert_eq!(divide(1024, 20), (20, 728));
        assert_eq!(divide(1 << 20, usize::MAX), (522_112, 4096));
        assert_eq!(divide(0, 20), (1, 1));
        assert_eq!(divide_rest(1024, 20, 4096), (680, 48));
        assert_eq!(divide_rest(1 << 20, 20, 4096), (4096, 4096));
        assert_eq!(divide_rest(0, 1, 4096), (0, 1));
    }
}
