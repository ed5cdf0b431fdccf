//! Backends on Unix sockets whose connection was aborted.
//!
//! A Unix socket has no reset, so closing it would tell the backend that an upload is complete. It stays open
//! instead, until the backend gives up by itself or the time is over.

use std::sync::Arc;
use std::time::Duration;

use crate::accept::pending::Pending;
use crate::config::Limits;
use crate::upstream::socket::Socket;

const LONGEST_HOLD: Duration = Duration::from_secs(30);
/// When a listener holds more sockets than this, the one that has been held longest is closed.
const MAX_HELD: usize = 1024;

pub(crate) struct AbortedBackends(Arc<Pending>);

impl AbortedBackends {
    pub(crate) fn new() -> Self {
        Self(Pending::new(MAX_HELD))
    }

    /// How long `backend` must be held, if closing it now would pass for a clean end.
    pub(crate) fn period(backend: &Socket, limits: Limits) -> Option<Duration> {
        backend.lacks_reset().then(|| LONGEST_HOLD.min(limits.idle_timeout))
    }

    pub(crate) async fn hold(&self, backend: Socket, period: Duration) {
        let mut slot = self.0.admit().await;
        let _ = slot.run(period, Box::pin(backend.until_peer_closes())).await;
    }
}

#[cfg(test)]
mod tests {
    use std::io::{ErrorKind, Read};
    use std::os::unix::net::UnixStream;

    use super::*;

    #[tokio::test]
    async fn the_oldest_socket_gives_way_when_too_many_are_held() {
        let aborted = Arc::new(AbortedBackends(Pending::new(2)));
        let [mut oldest, mut second, mut third] = [(); 3].map(|()| {
            let (ours, theirs) = UnixStream::pair().unwrap();
            ours.set_nonblocking(true).and(theirs.set_nonblocking(true)).unwrap();
            let (ours, aborted) = (Socket::from_unix(ours.into()).unwrap(), aborted.clone());
            (theirs, tokio::spawn(async move { aborted.hold(ours, Duration::from_secs(600)).await }))
        });
        tokio::time::timeout(Duration::from_secs(60), &mut oldest.1).await.unwrap().unwrap();
        assert_eq!(oldest.0.read(&mut [0]).unwrap(), 0);
        for (backend, _) in [&mut second, &mut third] {
            assert_eq!(backend.read(&mut [0]).unwrap_err().kind(), ErrorKind::WouldBlock);
        }
    }
}
