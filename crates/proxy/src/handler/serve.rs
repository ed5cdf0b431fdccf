//! `serve`: one connection from its handshake to the backend.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::{Pin, pin};
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use ipnet::IpNet;
use kemward_net::tokio::{Accepted, TlsStream, accept_early};
use kemward_net::{Protection, ServerConfig};
use kemward_tls::Peer;
use tokio::io::AsyncBufRead;
use tokio::time::timeout;

use crate::accept::pending::Place;
use crate::accept::proxy_protocol::{self, Ends};
use crate::handler::aborted::Withheld;
use crate::handler::admission::{Admission, Standing};
use crate::handler::context::Worker;
use crate::handler::early_data::Upstream;
use crate::handler::relay::{Break, relay};
use crate::telemetry::error::{Fault, Role};
use crate::telemetry::event::Event;
use crate::upstream::socket::{Opening, Socket};
use crate::{Limits, Route, handler::page, handler::route};

/// A TLS terminator. Cloning is cheap.
#[derive(Clone)]
pub struct Server {
    routes: Arc<[Route]>,
    balancers: Arc<[IpNet]>,
}

/// What is known about a client so far, which outlives a handshake that fails.
struct Visitor<'w> {
    address: SocketAddr,
    /// Where it connected to, if a load balancer said so.
    destination: Option<SocketAddr>,
    early: Option<Box<Protection>>,
    /// `None` for a route that serves the page.
    upstream: Option<Upstream<'w>>,
}

type Tls<'a> = TlsStream<&'a mut Socket>;

impl Server {
    /// A client that no route matches is turned away.
    pub fn new(routes: Vec<Route>) -> Self {
        Self { routes: routes.into(), balancers: Arc::new([]) }
    }

    /// Requires a PROXY protocol header of connections from these networks, and believes it.
    pub fn behind(self, balancers: Vec<IpNet>) -> Self {
        Self { balancers: balancers.into(), ..self }
    }

    /// The route that a client which is already connected would get from this server.
    pub(crate) fn route_for(&self, client: &Peer) -> Option<&Route> {
        let index = route::choose(&self.routes, client.server_name(), |protocol| client.offered(protocol))?;
        Some(&self.routes[index])
    }

    /// What is not needed while relaying is boxed, so that an idle connection keeps no room for it.
    pub(crate) async fn handle(
        self,
        worker: &Worker,
        (limits, generation): (Limits, u64),
        (mut socket, peer): (Socket, SocketAddr),
        mut place: Place,
    ) {
        let (limit, mut admission) = (limits.handshake_timeout, Admission::new(&worker.current, generation));
        let mut visitor = Box::new(Visitor { address: peer, destination: None, early: None, upstream: None });
        let handshake = Box::pin(self.handshake(worker, &mut socket, &mut visitor, &mut admission));
        let handshake = (place.run(limit, handshake).await)
            .unwrap_or_else(|stopped| Err(Fault::stopped(&stopped, Role::Server)));
        let peer = visitor.address;
        worker.record(match (&handshake, &visitor.early) {
            (Err(fault), Some(protection)) => Event::failed_late(peer, protection, fault),
            _ => Event::handshake(Some(peer), handshake.as_ref().map(|(tls, _)| tls.protection())),
        });
        let upstream = visitor.upstream.take();
        drop(visitor);
        let Ok((mut tls, standing)) = handshake else {
            let Some(fault) = handshake.err() else { return };
            return Box::pin(turn_away(worker, limits, (socket, peer, place), upstream, fault)).await;
        };
        // With 0-RTT data the client was entered earlier, so no backend has been reached if this fails.
        let entered = admission.enter(|| tls.peer(), standing);
        worker.pending.release(place);
        tls.forget_peer_certificates();
        if let Err(fault) = entered {
            return worker.record(Event::abort(peer, fault));
        }

        let Some(upstream) = upstream else {
            prompt(&mut tls).await;
            let page = Box::pin(timeout(limit, page::serve(&mut tls, peer)));
            let served = admission.unless_withdrawn(page).await;
            return match served {
                Ok(Ok(Ok(()))) => Box::pin(socket.linger()).await,
                Ok(_) => {}
                Err(fault) => worker.record(Event::abort(peer, fault)),
            };
        };
        // A backend that 0-RTT data has reached must get to the relay, which passes an abort on to it.
        let reached = match upstream {
            Upstream::Dialled(reached) => Ok(reached),
            Upstream::Dialling(dial) => admission.unless_withdrawn(dial).await,
        };
        let mut backend = match reached {
            Ok(Ok(backend)) => backend,
            Ok(Err(fault)) => return worker.record(Event::backend(peer, fault)),
            Err(fault) => return worker.record(Event::abort(peer, fault)),
        };
        prompt(&mut tls).await;
        let end = {
            let on_rekey = |status: &_| worker.record(Event::rekey(peer, status));
            let relay = pin!(relay(&mut tls, &mut backend, limits.idle_timeout, on_rekey));
            admission
                .unless_withdrawn(relay)
                .await
                .unwrap_or_else(|fault| Err(Break::Withdrawn(fault.into())))
        };
        let abort = |fault| Event::abort(peer, fault);
        worker.finish(end, [backend, socket], (Role::Server, abort), (limits, &mut admission)).await;
    }

    /// Takes `self`, so that an open connection does not keep keys that a reload has replaced.
    async fn handshake<'a, 'w>(
        self,
        worker: &'w Worker,
        socket: &'a mut Socket,
        visitor: &mut Visitor<'w>,
        admission: &mut Admission<'_>,
    ) -> Result<(Tls<'a>, Standing), Fault> {
        if self.balancers.iter().any(|network| network.contains(&visitor.address.ip().to_canonical()))
            && let Some(ends) =
                proxy_protocol::read_header(socket).await.map_err(|error| Fault::proxy_header(&error))?
        {
            (visitor.address, visitor.destination) = (ends.client, Some(ends.server));
        }
        let failed = |error: io::Error| Fault::handshake(&error, Role::Server);
        let (accepted, route) = self.accept(socket).await.map_err(failed)?;
        let standing = self.routes[route].standing();
        match accepted {
            Accepted::Established(mut tls) => {
                let opening = opening(&mut tls).await;
                visitor.upstream = self
                    .upstream(route, worker, (visitor, tls.get_ref()), tls.protection(), opening)
                    .map_err(failed)?;
                Ok((tls, standing))
            }
            Accepted::Early(mut tls) => {
                visitor.early = Some(Box::new(tls.protection().clone()));
                admission.enter(|| tls.peer(), standing)?;
                visitor.upstream = self
                    .upstream(route, worker, (visitor, tls.get_ref()), tls.protection(), Opening::Unknown)
                    .map_err(failed)?;
                let finished = pin!(async {
                    if let Some(upstream) = &mut visitor.upstream {
                        upstream.exchange_until_finished(&mut tls).await?;
                    }
                    tls.finish().await
                });
                Ok((admission.unless_withdrawn(finished).await?.map_err(failed)?, standing))
            }
        }
    }

    async fn accept<'a>(&self, socket: &'a mut Socket) -> io::Result<(Accepted<&'a mut Socket>, usize)> {
        if let [only] = &*self.routes
            && only.matches_all()
        {
            return Ok((accept_early(&only.config, socket).await?, 0));
        }
        let (routes, chosen) = (self.routes.clone(), Arc::new(OnceLock::new()));
        let noted = chosen.clone();
        let config = ServerConfig::selecting(move |offer| {
            let index = route::choose(&routes, offer.server_name.as_deref(), |protocol| {
                offer.alpn.iter().any(|offered| offered == protocol)
            })?;
            noted.set(index).ok().map(|()| routes[index].config.clone())
        });
        let accepted = accept_early(&config, socket).await?;
        Ok((accepted, *chosen.get().ok_or_else(|| io::Error::other("no route was chosen"))?))
    }

    fn upstream<'w>(
        &self,
        route: usize,
        worker: &'w Worker,
        (visitor, socket): (&Visitor<'_>, &Socket),
        protection: &Protection,
        opening: Opening,
    ) -> io::Result<Option<Upstream<'w>>> {
        if self.routes[route].backends.is_empty() {
            return Ok(None);
        }
        let (routes, client, mut header) = (self.routes.clone(), visitor.address, Vec::new());
        if routes[route].sends_proxy_header {
            let server = visitor.destination.map_or_else(|| socket.local_address(), Ok)?;
            header = proxy_protocol::header(Ends { client, server }, protection);
        }
        Ok(Some(Upstream::Dialling(Box::pin(async move {
            routes[route]
                .backends
                .reach(&header, opening, |fault| worker.record(Event::backend(client, fault)))
                .await
        }))))
    }
}

/// Ends a connection whose handshake failed, and that of the backend which its 0-RTT data reached.
async fn turn_away(
    worker: &Worker,
    limits: Limits,
    (socket, peer, mut place): (Socket, SocketAddr, Place),
    upstream: Option<Upstream<'_>>,
    fault: Fault,
) {
    // Any other backend is dropped here, which resets it.
    let held = upstream
        .and_then(Upstream::into_socket)
        .and_then(|backend| Withheld::period(&backend, limits).map(|period| (backend, period)));
    let is_withdrawn = fault.withdrawn_names().is_some();
    if is_withdrawn || held.is_some() {
        worker.record(Event::abort(peer, fault.withheld(held.as_ref().map(|(_, period)| *period))));
    }
    let client = async {
        match is_withdrawn {
            true => drop(socket),
            false => drop(place.run(limits.handshake_timeout, Box::pin(socket.linger())).await),
        }
        worker.pending.release(place);
    };
    let backend = async {
        if let Some((backend, period)) = held {
            worker.current.withheld().hold(backend, period).await;
        }
    };
    tokio::join!(client, backend);
}

/// Looks whether a request came with the client's Finished. A failure shows again at the next read.
async fn opening(tls: &mut Tls<'_>) -> Opening {
    poll_fn(|cx| match Pin::new(&mut *tls).poll_fill_buf(cx) {
        Poll::Ready(Ok([_, ..])) => Poll::Ready(Opening::WeSpeak),
        _ => Poll::Ready(Opening::Unknown),
    })
    .await
}

/// Nothing answers a client's Finished, so under Nagle's algorithm its request waits for a delayed ACK.
async fn prompt(tls: &mut Tls<'_>) {
    // A failure shows again at the next read.
    if poll_fn(|cx| Poll::Ready(Pin::new(&mut *tls).poll_fill_buf(cx).is_pending())).await {
        tls.get_ref().acknowledge();
    }
}
