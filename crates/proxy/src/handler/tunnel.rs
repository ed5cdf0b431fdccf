//! `tunnel`: one plain connection, carried to a TLS server.

use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::accept::pending::Place;
use crate::handler::admission::{Admission, Standing};
use crate::handler::context::Worker;
use crate::handler::relay::{Break, relay};
use crate::telemetry::error::{Fault, Role};
use crate::telemetry::event::Event;
use crate::upstream::socket::Socket;
use crate::{Client, Limits};

/// How long a caller has to speak first. After that, the protocol may be one in which the server does.
const FIRST_BYTES_WAIT: Duration = Duration::from_millis(25);
const FIRST_BYTES_LEN: usize = 16 * 1024;

pub(crate) async fn handle(
    client: Arc<Client>,
    worker: &Worker,
    (limits, generation): (Limits, u64),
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
    let mut admission = Admission::new(&worker.current, generation);
    let dialled = Box::pin(client.dial(
        (&early, &mut caller),
        &mut place,
        limits.handshake_timeout,
        Some(&mut admission),
    ))
    .await;
    drop((early, client));
    worker.pending.release(place);
    worker.record(Event::dialled(&dialled).called_from(from));
    let (mut tls, server) = match dialled {
        Ok(connected) => connected,
        Err((fault, Some(server))) if fault.withdrawn_names().is_some() => {
            return worker.record(Event::abort(server, fault).called_from(from));
        }
        Err(_) => return,
    };
    tls.forget_peer_certificates();
    let on_rekey = |status: &_| worker.record(Event::rekey(server, status).called_from(from));
    let end = match admission.enter(|| tls.peer(), Standing::Server).map_err(Box::new) {
        Ok(()) => {
            let relay = pin!(relay(&mut tls, &mut caller, limits.idle_timeout, on_rekey));
            admission
                .unless_withdrawn(relay)
                .await
                .unwrap_or_else(|fault| Err(Break::Withdrawn(fault.into())))
        }
        Err(fault) => Err(Break::Withdrawn(fault)),
    };
    let abort = |fault| Event::abort(server, fault).called_from(from);
    worker.finish(end, [caller, tls.into_inner()], (Role::Client, abort), (limits, &mut admission)).await;
}
