//! One connection that waits for its turn. It has been accepted, since the kernel's queue shows nobody's address and
//! lets nobody pass.

use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::Duration;

use tokio::time::timeout;

use super::capacity::Waiter;
use super::pending::Stopped;
use super::{Handler, Incoming, proxy_protocol};
use crate::telemetry::error::{ConnectionError, Side};
use crate::upstream::socket::Socket;

/// Whoever has sent this much is taken to be ready.
const PEEK_LEN: usize = 4096;
const HANDSHAKE_RECORD: u8 = 22;

/// What a client must send before its handshake can start.
pub(crate) struct Opening {
    pub(crate) has_proxy_header: bool,
    pub(crate) timeout: Duration,
}

pub(super) async fn wait(handler: impl Handler, mut waiter: Waiter, socket: Socket, peer: SocketAddr) {
    let mut seen = Seen { client: peer, has_sent: false };
    let turn = async {
        if let Some(opening) = handler.opening(peer.ip()) {
            let sent = socket.peek_until::<PEEK_LEN>(|bytes| seen.is_whole(bytes, opening.has_proxy_header));
            tokio::select! {
                biased;
                // The handshake will meet an end or an error again, and log it.
                sent = timeout(opening.timeout, sent) => {
                    let _ = sent.map_err(|_| Stopped::TimedOut(opening.timeout).into_error(Side::Server))?;
                }
                _ = waiter.turn() => return Err(ConnectionError::queue_full()),
            }
        }
        waiter.ready(seen.client.ip());
        waiter.turn().await.ok_or_else(ConnectionError::queue_full)
    };
    match turn.await {
        Ok((slot, permit)) => handler.start(Incoming { socket, peer, slot }, permit),
        Err(error) => handler.turned_away(seen.client, seen.has_sent, &error),
    }
}

/// What a waiter's first bytes tell.
struct Seen {
    client: SocketAddr,
    /// Anything but a load balancer's header.
    has_sent: bool,
}

impl Seen {
    /// Whether `bytes` hold the first TLS record, or something else that can be answered or refused at once.
    fn is_whole(&mut self, mut bytes: &[u8], has_proxy_header: bool) -> bool {
        if has_proxy_header {
            let header: Poll<io::Result<_>> =
                pin!(proxy_protocol::read_header(&mut bytes)).poll(&mut Context::from_waker(Waker::noop()));
            match header {
                Poll::Ready(Ok(addresses)) => self.client = addresses.map_or(self.client, |ends| ends.client),
                Poll::Ready(Err(error)) if error.kind() == ErrorKind::UnexpectedEof => return false,
                _ => return true,
            }
        }
        self.has_sent = !bytes.is_empty();
        match bytes {
            [HANDSHAKE_RECORD, _, _, high, low, body @ ..] => {
                body.len() >= u16::from_be_bytes([*high, *low]).into()
            }
            [] | [HANDSHAKE_RECORD, ..] => false,
            _ => true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_waiter_is_ready_only_with_its_whole_header_and_record() {
        let (balancer, client) = ("192.0.2.9:1".parse().unwrap(), "192.0.2.1:258".parse().unwrap());
        for (bytes, has_header, expected) in [
            (&b"\x16\x03\x01\0\x02ab"[..], false, balancer),
            (b"G", false, balancer),
            (b"PROXY TCP4 192.0.2.1 192.0.2.2 258 443\r\n\x16\x03\x01\0\x02ab", true, client),
            (b"PROXY UNKNOWN\r\n\x16\x03\x01\0\x02ab", true, balancer),
            (b"not a header", true, balancer),
        ] {
            let mut seen = Seen { client: balancer, has_sent: false };
            assert!((0..bytes.len()).all(|len| !seen.is_whole(&bytes[..len], has_header)));
            assert!(seen.is_whole(bytes, has_header));
            assert_eq!(seen.client, expected);
        }
    }
}
