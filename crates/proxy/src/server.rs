//! `serve`: one connection from its handshake to the backend.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::pin::Pin;
use std::task::Poll;

use kemward_net::ServerConfig;
use kemward_net::tokio::{TlsStream, accept};
use tokio::io::AsyncBufRead;
use tokio::time::timeout;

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
        let handshake = match place.run(limit, Box::pin(accept(&self.config, &mut socket))).await {
            Ok(ended) => ended.map_err(|error| Fault::handshake(&error, Role::Server)),
            Err(stopped) => Err(Fault::stopped(&stopped, Role::Server)),
        };
        worker.log.record(&Event::handshake(Some(peer), handshake.as_ref().map(TlsStream::protection)));
        let Ok(mut tls) = handshake else {
            drop(handshake);
            let _ = place.run(limit, Box::pin(socket.linger())).await;
            return worker.pending.release(place);
        };
        worker.pending.release(place);

        let Some(target) = &self.backend else {
            prompt(&mut tls).await;
            if let Ok(Ok(())) = timeout(limit, Box::pin(page::serve(&mut tls, peer))).await {
                Box::pin(socket.linger()).await;
            }
            return;
        };
        let reached = timeout(limit, Box::pin(target.connect())).await;
        match reached.unwrap_or_else(|_| Err(ErrorKind::TimedOut.into())) {
            Ok((mut backend, _)) => {
                prompt(&mut tls).await;
                let end = relay(&mut tls, &mut backend, worker.limits.idle_timeout).await;
                worker.finish(end, [backend, socket], peer, Role::Server).await;
            }
            Err(error) => worker.log.record(&Event::backend(peer, Fault::backend(target, &error))),
        }
    }
}

/// Nothing answers a client's Finished, so under Nagle's algorithm its request waits for a delayed ACK.
async fn prompt(tls: &mut TlsStream<&mut Socket>) {
    // A failure shows again at the next read.
    if poll_fn(|cx| Poll::Ready(Pin::new(&mut *tls).poll_fill_buf(cx).is_pending())).await {
        tls.get_ref().acknowledge();
    }
}
