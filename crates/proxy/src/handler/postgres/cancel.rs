//! A CancelRequest in the clear, which is how `psql` and pgjdbc send it even for a session under TLS.

use std::collections::HashSet;
use std::io;
use std::net::SocketAddr;
use std::ops::RangeInclusive;
use std::sync::Arc;
use std::time::Duration;

use kemward_tls::{Preference, Require};
use tokio::io::AsyncReadExt;
use tokio::task::JoinSet;
use tokio::time::timeout;
use zeroize::Zeroizing;

use crate::accept::Incoming;
use crate::accept::proxy_protocol::{self, Addresses};
use crate::config::Serve;
use crate::handler::route::Routes;
use crate::handler::{Listener, Service};
use crate::telemetry::cause::Cause;
use crate::telemetry::error::ConnectionError;
use crate::telemetry::event::Event;
use crate::upstream::backends::Endpoint;
use crate::upstream::socket::Socket;

const CODE: [u8; 4] = [0x04, 0xd2, 0x16, 0x2e];
/// The length, the code, a process ID and a key, which has 4 bytes in protocol 3.0 and up to 256 in 3.2.
const LENGTHS: RangeInclusive<u32> = 16..=268;
/// How many backends are asked at a time, which bounds the descriptors that one request takes.
const AT_ONCE: usize = 8;
/// A pooler may drop a request whose sender has closed, so the backend gets this long to close first.
const ANSWER_WAIT: Duration = Duration::from_secs(2);

/// The whole message. Whoever has it can cancel that session's queries.
pub(crate) struct CancelRequest(Zeroizing<Vec<u8>>);

impl CancelRequest {
    /// Reads the rest of the message, and no byte more, if `head` is the start of one.
    pub(super) async fn read(head: [u8; 8], socket: &mut Socket) -> io::Result<Option<Self>> {
        let len = u32::from_be_bytes([head[0], head[1], head[2], head[3]]);
        if head[4..] != CODE || !LENGTHS.contains(&len) {
            return Ok(None);
        }
        let mut bytes = Zeroizing::new(vec![0; len as usize]);
        bytes[..head.len()].copy_from_slice(&head);
        socket.read_exact(&mut bytes[head.len()..]).await?;
        Ok(Some(Self(bytes)))
    }

    /// Passes the request on and logs it. The client takes the close for the sign that the server has acted.
    ///
    /// `destination` is where the client connected to, if a load balancer said so.
    pub(crate) async fn forward(
        self,
        listener: &Listener,
        Incoming { socket, peer, mut slot }: Incoming,
        destination: Option<SocketAddr>,
        limit: Duration,
    ) {
        // A reload may have added a guard while the request was on its way.
        let Service::Serve(routes) = listener.current().service.clone() else { return };
        let Ok(server) = destination.map_or_else(|| socket.local_address(), Ok) else { return };
        let sent = Box::pin(self.send_to_all(routes, Addresses { client: peer, server }));
        let sent = slot.run(limit, sent).await.unwrap_or_else(|_| {
            Err(ConnectionError::new("a backend did not take a cancel request in time")
                .because(Cause::Timeout))
        });
        listener.record(Event::cancel(peer, sent.err()));
        slot.run_until_evicted(socket.linger()).await;
    }

    /// The request names no server, so every backend that may hold its session gets it. The others ignore it.
    async fn send_to_all(self, routes: Routes, addresses: Addresses) -> Result<(), ConnectionError> {
        let (request, mut seen, mut targets) = (Arc::new(self), HashSet::new(), Vec::new());
        for (index, route) in routes.iter().enumerate().filter(|(_, route)| takes_cleartext(&route.settings))
        {
            let unseen =
                route.backends.endpoints().filter(|backend| seen.insert(Arc::as_ptr(backend).addr()));
            targets.extend(unseen.map(|backend| (index, backend.clone())));
        }
        if targets.is_empty() {
            return Err(ConnectionError::hinted(
                "a cancel request came in the clear, which a route with --client-ca or a `require` does not take",
                "connect through `kemward tunnel --starttls postgres`, or call pg_cancel_backend()",
            )
            .because(Cause::Policy));
        }
        let (mut targets, mut sending, mut outcome) = (targets.into_iter(), JoinSet::new(), Ok(()));
        loop {
            for (index, backend) in targets.by_ref().take(AT_ONCE - sending.len()) {
                sending.spawn(request.clone().send(routes.clone(), index, backend, addresses));
            }
            let Some(sent) = sending.join_next().await else { return outcome };
            outcome = outcome.and(sent.unwrap_or_else(|error| Err(ConnectionError::new(error))));
        }
    }

    async fn send(
        self: Arc<Self>,
        routes: Routes,
        index: usize,
        backend: Arc<Endpoint>,
        addresses: Addresses,
    ) -> Result<(), ConnectionError> {
        let route = &routes[index];
        let header = match route.settings.proxy_protocol {
            Some(true) => proxy_protocol::header_without_tls(addresses),
            _ => Vec::new(),
        };
        let bytes = Zeroizing::new([&header[..], &self.0].concat());
        let connected = backend.send(&route.settings, &bytes).await;
        let mut backend = connected.map_err(|error| error.because(Cause::Backend))?;
        // A server answers by closing. Nothing that it might say goes back in the clear.
        let _ = timeout(ANSWER_WAIT, backend.read_u8()).await;
        backend.close();
        Ok(())
    }
}

/// Whether the route asks nothing of its clients that a message in the clear would get round.
fn takes_cleartext(Serve { client_ca, tls, .. }: &Serve) -> bool {
    client_ca.is_none()
        && tls.require.is_none_or(|level| level == Require::None)
        && tls.profile.is_none()
        && ![tls.hqrt, tls.kemtls, tls.qkd].contains(&Some(Preference::Require))
}
