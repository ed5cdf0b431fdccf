//! `serve`: one connection from its handshake to the backend.

use std::future::poll_fn;
use std::io;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::Poll;

use kemward_net::tokio::{Accepted, TlsStream, accept_early};
use kemward_net::{Protection, ServerConfig};
use tokio::io::AsyncBufRead;
use tokio::time::timeout;

use crate::early::Backend;
use crate::event::Event;
use crate::fault::{Fault, Role};
use crate::pending::Place;
use crate::relay::relay;
use crate::socket::Socket;
use crate::worker::Worker;
use crate::{Target, page};

/// A TLS terminator.
pub struct Server {
    config: ServerConfig,
    backend: Option<Target>,
}

impl Server {
    /// With no `backend`, it serves a page that shows each visitor's protection report.
    pub fn new(config: ServerConfig, backend: Option<Target>) -> Self {
        Self { config, backend }
    }

    /// What is not needed while relaying is boxed, so that an idle connection keeps no room for it.
    pub(crate) async fn handle(
        &self,
        worker: &Worker,
        mut socket: Socket,
        peer: SocketAddr,
        mut place: Place,
    ) {
        let limit = worker.limits.handshake_timeout;
        let mut backend = self.backend.as_ref().map(|target| Backend::new(target, limit));
        let mut early = None;
        let handshake = self.handshake(&mut socket, backend.as_mut(), &mut early);
        let handshake = match place.run(limit, Box::pin(handshake)).await {
            Ok(ended) => ended.map_err(|error| Fault::handshake(&error, Role::Server)),
            Err(stopped) => Err(Fault::stopped(&stopped, Role::Server)),
        };
        worker.log.record(&match (&handshake, &early) {
            (Err(fault), Some(protection)) => Event::failed_late(peer, protection, fault),
            _ => Event::handshake(Some(peer), handshake.as_ref().map(TlsStream::protection)),
        });
        drop(early);
        let Ok(mut tls) = handshake else {
            drop((handshake, backend));
            let _ = place.run(limit, Box::pin(socket.linger())).await;
            return worker.pending.release(place);
        };
        worker.pending.release(place);

        let Some(backend) = backend else {
            prompt(&mut tls).await;
            if let Ok(Ok(())) = timeout(limit, Box::pin(page::serve(&mut tls, peer))).await {
                Box::pin(socket.linger()).await;
            }
            return;
        };
        match Box::pin(backend.reached()).await {
            Ok(mut backend) => {
                prompt(&mut tls).await;
                let on_rekey = |status: &_| worker.log.record(&Event::rekey(peer, status));
                let end = relay(&mut tls, &mut backend, worker.limits.idle_timeout, on_rekey).await;
                worker.finish(end, [backend, socket], peer, Role::Server).await;
            }
            Err(fault) => worker.log.record(&Event::backend(peer, fault)),
        }
    }

    /// Sets `early` once early data is accepted, for the log of a handshake that then fails.
    async fn handshake<'a>(
        &self,
        socket: &'a mut Socket,
        backend: Option<&mut Backend<'_>>,
        early: &mut Option<Box<Protection>>,
    ) -> io::Result<TlsStream<&'a mut Socket>> {
        let mut tls = match accept_early(&self.config, socket).await? {
            Accepted::Established(tls) => return Ok(tls),
            Accepted::Early(tls) => tls,
        };
        *early = Some(Box::new(tls.protection().clone()));
        if let Some(backend) = backend {
            backend.exchange_until_finished(&mut tls).await?;
        }
        tls.finish().await
    }
}

/// Nothing answers a client's Finished, so under Nagle's algorithm its request waits for a delayed ACK.
async fn prompt(tls: &mut TlsStream<&mut Socket>) {
    // A failure shows again at the next read.
    if poll_fn(|cx| Poll::Ready(Pin::new(&mut *tls).poll_fill_buf(cx).is_pending())).await {
        tls.get_ref().acknowledge();
    }
}
