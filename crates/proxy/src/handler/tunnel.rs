//! `tunnel`: one plain connection, carried to a TLS server.

use std::net::IpAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use ipnet::IpNet;
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use super::client::{Client, DialError, Dialled, handshake_event};
use super::connection::{Connection, PeerKind};
use super::relay::{RelayError, relay};
use crate::accept::Incoming;
use crate::telemetry::error::{ConnectionError, Side};
use crate::telemetry::event::Event;

/// The wait for a caller's first bytes is short, since the protocol may be one in which the server speaks first.
const FIRST_BYTES_WAIT: Duration = Duration::from_millis(25);
const FIRST_BYTES_LEN: usize = 16 * 1024;

pub(super) async fn handle(client: Arc<Client>, connection: &mut Connection<'_>, incoming: Incoming) {
    let (Incoming { socket: mut caller, peer: from, mut slot }, listener) = (incoming, connection.listener);
    if !admits(&client.settings.allow_from, from.ip()) {
        return listener.record(
            Event::handshake(None, Err(&ConnectionError::caller_not_allowed(from.ip()))).called_from(from),
        );
    }
    let mut early = Vec::new();
    if client.settings.early_data == Some(true) {
        early.reserve_exact(FIRST_BYTES_LEN);
        // The relay will read an end or an error again.
        let _ = Box::pin(timeout(FIRST_BYTES_WAIT, caller.read_buf(&mut early))).await;
    }
    let dialled = Box::pin(client.dial(&early, &mut caller, &mut slot, Some(connection))).await;
    drop((early, client, slot));
    listener.record(handshake_event(&dialled).called_from(from));
    let Dialled { mut tls, server } = match dialled {
        Ok(dialled) => dialled,
        Err(DialError { error, server: Some(server) }) if error.withdrawn.is_some() => {
            return listener.record(Event::abort(server, error).called_from(from));
        }
        Err(_) => return,
    };
    tls.forget_peer_certificates();
    let on_rekey = |status: &_| listener.record(Event::rekey(server, status).called_from(from));
    let end = match connection.register(|| tls.peer(), PeerKind::Server).map_err(Box::new) {
        Ok(()) => {
            let relay = pin!(relay(&mut tls, &mut caller, connection.limits.idle_timeout, None, on_rekey));
            connection.run_relay(relay).await
        }
        Err(error) => Err(RelayError::Withdrawn(error)),
    };
    let abort = |error| Event::abort(server, error).called_from(from);
    connection.finish(end, caller, tls.into_inner(), Side::Client, abort).await;
}

/// An empty list admits anyone. An IPv4 caller of an IPv6 listener has a mapped address,
/// and a network may be written either way.
fn admits(networks: &[IpNet], caller: IpAddr) -> bool {
    let holds = |network: &IpNet| match (network, caller.to_canonical()) {
        // `::/0` spans the mapped addresses too, but whoever writes it means IPv6.
        (IpNet::V6(network), IpAddr::V4(caller)) => {
            network.prefix_len() >= 96 && network.contains(&caller.to_ipv6_mapped())
        }
        (_, caller) => network.contains(&caller),
    };
    networks.is_empty() || networks.iter().any(holds)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_callers_from_the_networks_are_admitted_however_their_address_is_written() {
        for (networks, caller, is_admitted) in [
            ("", "192.0.2.1", true),
            ("192.0.2.0/24", "192.0.2.1", true),
            ("192.0.2.0/24", "::ffff:192.0.2.1", true),
            ("::ffff:192.0.2.0/120", "192.0.2.1", true),
            ("192.0.2.0/24 2001:db8::/32", "2001:db8::1", true),
            ("192.0.2.0/24", "192.0.3.1", false),
            ("192.0.2.0/24", "127.0.0.1", false),
            ("::/0", "::ffff:192.0.2.1", false),
            ("0.0.0.0/0", "2001:db8::1", false),
        ] {
            let parsed: Vec<_> =
                networks.split_whitespace().map(|network| network.parse().unwrap()).collect();
            assert_eq!(admits(&parsed, caller.parse().unwrap()), is_admitted, "{caller} in {networks}");
        }
    }
}
