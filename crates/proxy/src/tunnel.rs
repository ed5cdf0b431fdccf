//! `tunnel`: one plain connection, carried to a TLS server.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::event::Event;
use crate::fault::{Fault, Role};
use crate::pending::Place;
use crate::relay::relay;
use crate::socket::Socket;
use crate::worker::Worker;
use crate::{Client, Limits};

/// How long a caller has to speak first. After that, the protocol may be one in which the server does.
const FIRST_BYTES_WAIT: Duration = Duration::from_millis(25);
const FIRST_BYTES_LEN: usize = 16 * 1024;

pub(crate) async fn handle(
    client: Arc<Client>,
    worker: &Worker,
    limits: Limits,
    (mut caller, from): (Socket, SocketAddr),
    mut place: Place,
) {
    if !client.admits_caller(from.ip()) {
        worker.pending.release(place);
        return worker.record(Event::handshake(None, Err(&Fault::stranger(from.ip()))).called_from(from));
    }
    let mut early = Vec::new();
    if client.sends_early_data {
        early.reserve_exact(FIRST_BYTES_LEN);
        // An end or a failure shows again in the relay.
        let _ = Box::pin(timeout(FIRST_BYTES_WAIT, caller.read_buf(&mut early))).await;
    }
    let dialled = Box::pin(client.dial((&early, &mut caller), &mut place, limits.handshake_timeout)).await;
    drop((early, client));
    worker.pending.release(place);
    worker.record(Event::dialled(&dialled).called_from(from));
    if let Ok((mut tls, server)) = dialled {
        let on_rekey = |status: &_| worker.record(Event::rekey(server, status).called_from(from));
        let end = relay(&mut tls, &mut caller, limits.idle_timeout, on_rekey).await;
        let abort = |cause: &_| Event::abort(server, Fault::broken(cause, Role::Client)).called_from(from);
        worker.finish(end, [caller, tls.into_inner()], abort, limits).await;
    }
}
