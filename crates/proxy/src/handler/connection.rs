//! One open connection: how a reload can shut its peer out, and how its end is passed on.
//!
//! The reload thread checks every peer against the new settings. It wakes only the connections that must end, so the
//! others pay nothing and their idle timers run on.

use std::collections::BTreeMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::{Arc, Mutex};
use std::task::Poll;

use kemward_tls::Peer;
use tokio::sync::oneshot;

use super::aborted::AbortedBackends;
use super::relay::RelayError;
use super::{Listener, Service, age, route};
use crate::accept::Permit;
use crate::config::{Limits, Timeout};
use crate::sync::lock;
use crate::telemetry::error::{ConnectionError, Side};
use crate::telemetry::event::Event;
use crate::upstream::socket::Socket;

/// The connections whose peer is known.
#[derive(Default)]
pub(crate) struct OpenConnections(Mutex<Table>);

#[derive(Default)]
struct Table {
    next_id: u64,
    entries: BTreeMap<u64, Arc<Mutex<Entry>>>,
}

struct Entry {
    peer: Peer,
    kind: PeerKind,
    withdrawal: Option<oneshot::Sender<Box<ConnectionError>>>,
}

/// What a connection's peer is to this process.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum PeerKind {
    /// A client whose latest route asks for certificates (mTLS).
    MtlsClient,
    AnonymousClient,
    /// A tunnel's server.
    Server,
}

impl Entry {
    fn check(&mut self, service: &Service) -> Result<(), ConnectionError> {
        let Self { peer, kind, .. } = self;
        let route = match (service, *kind) {
            (Service::Tunnel(client), PeerKind::Server) => {
                let trusted = client.config().still_trusts(peer);
                return trusted.map_err(|lapse| ConnectionError::withdrawn(peer, lapse, Side::Client));
            }
            (Service::Serve(_), PeerKind::Server) => return Ok(()),
            (Service::Serve(routes), _) => route::for_peer(routes, peer),
            (Service::Tunnel(_), _) => None,
        };
        match route {
            Some(route) => {
                *kind = route.kind();
                route
                    .config
                    .still_admits(peer)
                    .map_err(|lapse| ConnectionError::withdrawn(peer, lapse, Side::Server))
            }
            // With no route, no later CRL could revoke this client, so it must go now.
            None if *kind == PeerKind::MtlsClient => Err(ConnectionError::withdrawn(
                peer,
                "its route is gone, and no other takes it",
                Side::Server,
            )),
            None => Ok(()),
        }
    }
}

impl OpenConnections {
    /// Tells each connection that `service` does not admit to end.
    pub(crate) fn recheck(&self, service: &Service) {
        // The table is not locked while the peers are checked, so that handshakes go on.
        let entries: Vec<_> = lock(&self.0).entries.values().cloned().collect();
        for entry in entries {
            let mut entry = lock(&entry);
            if let Err(error) = entry.check(service) {
                entry.withdrawal.take().map(|withdrawal| withdrawal.send(Box::new(error)));
            }
        }
    }
}

/// One connection of a listener. Dropping it takes it out of the [`OpenConnections`].
pub(crate) struct Connection<'a> {
    pub(super) listener: &'a Listener,
    pub(super) limits: Limits,
    pub(super) permit: Permit,
    /// The generation of the settings under which the handshake runs.
    generation: u64,
    id: Option<u64>,
    withdrawal: Option<oneshot::Receiver<Box<ConnectionError>>>,
}

impl<'a> Connection<'a> {
    pub(super) fn new(listener: &'a Listener, limits: Limits, generation: u64, permit: Permit) -> Self {
        Self { listener, limits, permit, generation, id: None, withdrawal: None }
    }

    /// Adds the connection to the open ones, once. Fails if a reload during its handshake has shut the peer out.
    pub(crate) fn register(
        &mut self,
        peer: impl FnOnce() -> Peer,
        kind: PeerKind,
    ) -> Result<(), ConnectionError> {
        if self.id.is_some() {
            return Ok(());
        }
        let (sender, receiver) = oneshot::channel();
        let entry = Arc::new(Mutex::new(Entry { peer: peer(), kind, withdrawal: Some(sender) }));
        let mut table = lock(&self.listener.open.0);
        let id = table.next_id;
        table.next_id += 1;
        table.entries.insert(id, entry.clone());
        drop(table);
        (self.id, self.withdrawal) = (Some(id), Some(receiver));
        // A reload stores its settings before it reads the table, so either it sees this entry or this sees it.
        let newer = Some(self.listener.current())
            .filter(|current| current.generation != self.generation)
            .map(|current| current.service.clone());
        newer.map_or(Ok(()), |service| lock(&entry).check(&service))
    }

    /// Takes the connection out of the open ones, as when a tunnel goes on to another server.
    pub(super) fn unregister(&mut self) {
        self.withdrawal = None;
        if let Some(id) = self.id.take() {
            lock(&self.listener.open.0).entries.remove(&id);
        }
    }

    /// Runs `work` until a reload shuts the peer out.
    pub(crate) fn unless_withdrawn<F: Future + Unpin>(
        &mut self,
        mut work: F,
    ) -> impl Future<Output = Result<F::Output, ConnectionError>> {
        let receiver = &mut self.withdrawal;
        poll_fn(move |cx| {
            if let Some(Poll::Ready(withdrawal)) =
                receiver.as_mut().map(|withdrawal| Pin::new(withdrawal).poll(cx))
            {
                *receiver = None;
                if let Ok(error) = withdrawal {
                    return Poll::Ready(Err(*error));
                }
            }
            Pin::new(&mut work).poll(cx).map(Ok)
        })
    }

    /// Runs `relay` until it ends, reaches `--max-connection-age`, or a reload shuts the peer out.
    ///
    /// The page, the dial and 0-RTT data run outside it, each under [`Self::unless_withdrawn`].
    pub(super) async fn run_relay(
        &mut self,
        relay: impl Future<Output = Result<(), RelayError>> + Unpin,
    ) -> Result<(), RelayError> {
        let relay = age::limit(self.limits.max_connection_age.map(Timeout::get), relay);
        self.unless_withdrawn(relay).await.map_err(|error| RelayError::Withdrawn(error.into()))?
    }

    /// Passes the end of a relay on to both of its sockets. `describe` makes the log's line for an abort, if any.
    pub(super) async fn finish<E: Into<Option<Event<'static>>>>(
        &mut self,
        end: Result<(), RelayError>,
        plain: Socket,
        tls: Socket,
        side: Side,
        describe: impl FnOnce(ConnectionError) -> E,
    ) {
        let Err(cause) = end else { return [plain, tls].into_iter().for_each(Socket::close) };
        let (listener, limits) = (self.listener, self.limits);
        let hold = AbortedBackends::period(&plain, limits).filter(|_| !matches!(cause, RelayError::Plain(_)));
        if let Some(event) = describe(cause.explain(side).with_hold(hold, side)).into() {
            listener.record(event);
        }
        let delivers = !matches!(cause, RelayError::Idle(_) | RelayError::Withdrawn(_));
        let plain = Box::pin(async {
            match hold {
                Some(period) => listener.aborted.hold(plain, period).await,
                None if delivers => plain.abort(limits.idle_timeout).await,
                None => drop(plain),
            }
        });
        let tls = Box::pin(async {
            match delivers {
                true => drop(self.unless_withdrawn(Box::pin(tls.abort(limits.idle_timeout))).await),
                false => drop(tls),
            }
        });
        tokio::join!(plain, tls);
    }
}

impl Drop for Connection<'_> {
    fn drop(&mut self) {
        self.unregister();
    }
}
