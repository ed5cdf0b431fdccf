//! A tunnel's servers, and failover among them.
//!
//! No byte of a caller may reach two servers. So bytes go ahead of the handshake's end, as 0-RTT data or under KEMTLS,
//! only to a server whose last handshake worked or to the last one left, and then no other server is tried.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use kemward_net::ClientConfig;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::time::Instant;

use super::client::{Client, DialError, Dialled};
use super::connection::Connection;
use crate::accept::pending::Slot;
use crate::config::Tunnel;
use crate::telemetry::cause::Cause;
use crate::telemetry::error::{ConnectionError, Side};
use crate::telemetry::event::Event;
use crate::upstream::penalty::Penalty;
use crate::upstream::socket::Socket;

pub(crate) struct Servers {
    pub(super) settings: Tunnel,
    /// There is at least one.
    members: Vec<Server>,
}

struct Server {
    client: Client,
    penalty: Penalty,
    worked_last_time: AtomicBool,
}

impl Servers {
    /// `configs` has one for each `--to`.
    pub(super) fn new(settings: &Tunnel, configs: &[ClientConfig]) -> Self {
        let server = |(own, config): (Tunnel, &ClientConfig)| Server {
            client: Client::new(&own, config.clone()),
            penalty: Penalty::default(),
            worked_last_time: false.into(),
        };
        Self {
            settings: settings.clone(),
            members: settings.each_server().zip(configs).map(server).collect(),
        }
    }

    /// The roots, CRLs and pinned key are the same for every server.
    pub(super) fn config(&self) -> &ClientConfig {
        &self.members[0].client.config
    }

    /// As [`Client::dial`], to the first server with which a handshake succeeds. Each gets the whole timeout.
    pub(super) async fn dial(
        &self,
        early: &[u8],
        (caller, from): (&mut Socket, SocketAddr),
        slot: &mut Slot,
        connection: &mut Connection<'_>,
    ) -> Result<Dialled, DialError> {
        if let [only] = &self.members[..] {
            return only.client.dial(early, caller, slot, Some(connection)).await;
        }
        let (limit, now) = (connection.limits.handshake_timeout, Instant::now());
        let mut order = Vec::from_iter(&self.members);
        order.sort_by_cached_key(|server| server.penalty.is_running(now));
        let mut at = 0;
        loop {
            let (Server { client, penalty, worked_last_time }, is_last) = (order[at], at + 1 == order.len());
            let (attempt, sends_ahead) = (penalty.attempt(limit), is_last || worked_last_time.load(Relaxed));
            let ((ahead, withheld), allowance) =
                if sends_ahead { ((early, &[][..]), u64::MAX) } else { ((&[][..], early), 0) };
            let mut plain = (&mut *caller).take(allowance);
            let DialError { error, server } =
                match client.dial(ahead, &mut plain, slot, Some(connection)).await {
                    Ok(dialled) => {
                        attempt.succeeded();
                        worked_last_time.store(true, Relaxed);
                        return send(withheld, dialled, slot, connection).await;
                    }
                    Err(failed) => failed,
                };
            worked_last_time.store(false, Relaxed);
            let is_news = attempt.failed();
            let error = if server.is_some() { error.about(&client.target) } else { error };
            let may_have_sent = server.is_some() && (!ahead.is_empty() || plain.limit() < allowance);
            // An evicted caller gets no other server. The penalty stands, or under load a silent one would never get any.
            if is_last || may_have_sent || error.cause == Cause::Overload {
                return Err(DialError { error, server });
            }
            if is_news {
                connection.listener.record(Event::failover(server, error).called_from(from));
            }
            connection.unregister();
            slot.restart_clock();
            at += 1;
        }
    }
}

async fn send(
    bytes: &[u8],
    mut dialled: Dialled,
    slot: &mut Slot,
    connection: &Connection<'_>,
) -> Result<Dialled, DialError> {
    if bytes.is_empty() {
        return Ok(dialled);
    }
    let error =
        match slot.run(connection.limits.handshake_timeout, Box::pin(dialled.tls.write_all(bytes))).await {
            Ok(Ok(())) => return Ok(dialled),
            Ok(Err(error)) => ConnectionError::handshake(&error, Side::Client),
            Err(stopped) => stopped.into_error(Side::Client),
        };
    Err(DialError { error, server: Some(dialled.server) })
}
