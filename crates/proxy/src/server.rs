//! `serve`: one connection from its handshake to the backend.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::sync::{Arc, OnceLock};
use std::task::Poll;

use ipnet::IpNet;
use kemward_net::tokio::{Accepted, TlsStream, accept_early};
use kemward_net::{Protection, ServerConfig};
use tokio::io::AsyncBufRead;
use tokio::time::timeout;

use crate::early_data::Upstream;
use crate::event::Event;
use crate::fault::{Fault, Role};
use crate::pending::Place;
use crate::proxy_protocol::{self, Ends};
use crate::relay::relay;
use crate::socket::{Opening, Socket};
use crate::worker::Worker;
use crate::{Limits, Route, page, route};

/// A TLS terminator. Cloning is cheap.
#[derive(Clone)]
pub struct Server {
    routes: Arc<[Route]>,
    balancers: Arc<[IpNet]>,
}

/// What is known about a client so far, for the log of a handshake that fails.
struct Visitor {
    address: SocketAddr,
    /// Where it connected to, if a load balancer said so.
    destination: Option<SocketAddr>,
    early: Option<Box<Protection>>,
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

    /// What is not needed while relaying is boxed, so that an idle connection keeps no room for it.
    pub(crate) async fn handle(
        self,
        worker: &Worker,
        limits: Limits,
        (mut socket, peer): (Socket, SocketAddr),
        mut place: Place,
    ) {
        let limit = limits.handshake_timeout;
        let mut visitor = Box::new(Visitor { address: peer, destination: None, early: None });
        let handshake = Box::pin(self.handshake(worker, &mut socket, &mut visitor));
        let handshake = (place.run(limit, handshake).await)
            .unwrap_or_else(|stopped| Err(Fault::stopped(&stopped, Role::Server)));
        let peer = visitor.address;
        worker.record(match (&handshake, &visitor.early) {
            (Err(fault), Some(protection)) => Event::failed_late(peer, protection, fault),
            _ => Event::handshake(Some(peer), handshake.as_ref().map(|(tls, _)| tls.protection())),
        });
        drop(visitor);
        let Ok((mut tls, upstream)) = handshake else {
            drop(handshake);
            let _ = place.run(limit, Box::pin(socket.linger())).await;
            return worker.pending.release(place);
        };
        worker.pending.release(place);

        let Some(upstream) = upstream else {
            prompt(&mut tls).await;
            if let Ok(Ok(())) = timeout(limit, Box::pin(page::serve(&mut tls, peer))).await {
                Box::pin(socket.linger()).await;
            }
            return;
        };
        match Box::pin(upstream.reached()).await {
            Ok(mut backend) => {
                prompt(&mut tls).await;
                let on_rekey = |status: &_| worker.record(Event::rekey(peer, status));
                let end = relay(&mut tls, &mut backend, limits.idle_timeout, on_rekey).await;
                let abort = |cause: &_| Event::abort(peer, Fault::broken(cause, Role::Server));
                worker.finish(end, [backend, socket], abort, limits).await;
            }
            Err(fault) => worker.record(Event::backend(peer, fault)),
        }
    }

    /// Takes `self`, so that an open connection does not keep keys that a reload has replaced.
    async fn handshake<'a, 'w>(
        self,
        worker: &'w Worker,
        socket: &'a mut Socket,
        visitor: &mut Visitor,
    ) -> Result<(Tls<'a>, Option<Upstream<'w>>), Fault> {
        if self.balancers.iter().any(|network| network.contains(&visitor.address.ip().to_canonical()))
            && let Some(ends) =
                proxy_protocol::read_header(socket).await.map_err(|error| Fault::proxy_header(&error))?
        {
            (visitor.address, visitor.destination) = (ends.client, Some(ends.server));
        }
        let finished = async {
            let (accepted, route) = self.accept(socket).await?;
            match accepted {
                Accepted::Established(mut tls) => {
                    let opening = opening(&mut tls).await;
                    let upstream =
                        self.upstream(route, worker, (visitor, tls.get_ref()), tls.protection(), opening)?;
                    Ok((tls, upstream))
                }
                Accepted::Early(mut tls) => {
                    visitor.early = Some(Box::new(tls.protection().clone()));
                    let mut upstream = self.upstream(
                        route,
                        worker,
                        (visitor, tls.get_ref()),
                        tls.protection(),
                        Opening::Unknown,
                    )?;
                    if let Some(upstream) = &mut upstream {
                        upstream.exchange_until_finished(&mut tls).await?;
                    }
                    Ok((tls.finish().await?, upstream))
                }
            }
        };
        finished.await.map_err(|error| Fault::handshake(&error, Role::Server))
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
            let index = route::choose(&routes, offer)?;
            noted.set(index).ok().map(|()| routes[index].config.clone())
        });
        let accepted = accept_early(&config, socket).await?;
        Ok((accepted, *chosen.get().ok_or_else(|| io::Error::other("no route was chosen"))?))
    }

    fn upstream<'w>(
        &self,
        route: usize,
        worker: &'w Worker,
        (visitor, socket): (&Visitor, &Socket),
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
