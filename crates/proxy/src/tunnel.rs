//! `tunnel`: one plain connection, carried to a TLS server.

use std::net::SocketAddr;

use crate::Client;
use crate::event::Event;
use crate::fault::Role;
use crate::pending::Place;
use crate::relay::relay;
use crate::socket::Socket;
use crate::worker::Worker;

pub(crate) async fn handle(
    client: &Client,
    worker: &Worker,
    mut caller: Socket,
    from: SocketAddr,
    mut place: Place,
) {
    let dialled = Box::pin(client.dial(&mut place, worker.limits.handshake_timeout)).await;
    worker.pending.release(place);
    worker.log.record(&Event::dialled(&dialled).called_from(from));
    if let Ok((mut tls, server)) = dialled {
        let end = relay(&mut tls, &mut caller, worker.limits.idle_timeout).await;
        worker.finish(end, [caller, tls.into_inner()], server, Role::Client).await;
    }
}
