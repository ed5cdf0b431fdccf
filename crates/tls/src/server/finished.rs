//! The server's Finished, and the client's EndOfEarlyData and Finished (RFC 8446, sections 4.4.4 and 4.5).

use super::ServerHandshake;
use super::ticket::Issuer;
use crate::config::Common;
use crate::error::Result;
use crate::handshake::{
    Authenticated, Confirmed, Context, Established, FinishedKeys, Keys, Negotiated, Next, expect,
};
use crate::hooks::{Handshake, Server};
use crate::record::Role;
use crate::schedule::{ExporterSecret, MainSecret, TrafficSecret};
use crate::ticket::TicketState;
use crate::wire::HandshakeType;
use crate::{Protection, experimental};

/// A server that has sent its Finished.
pub struct Finishing {
    pub handshake: Box<ServerHandshake>,
    finished: Box<FinishedKeys>,
    client_traffic: TrafficSecret,
    exporter: ExporterSecret,
}

impl Finishing {
    /// Sends the server's Finished.
    pub fn start(
        finished: Box<FinishedKeys>,
        mut handshake: Box<ServerHandshake>,
        cx: &mut Context<'_>,
    ) -> Result<Self> {
        let exporter = handshake.send_finished(&finished, cx)?;
        let client_traffic = handshake.keys.client_application(&finished.main);
        Ok(Self { handshake, finished, client_traffic, exporter })
    }
}

impl Server for ServerHandshake {
    fn admits_anonymous(&self) -> bool {
        self.config.side().admits_anonymous
    }

    fn send_finished(&mut self, finished: &FinishedKeys, cx: &mut Context<'_>) -> Result<ExporterSecret> {
        self.keys.send_finished(&finished.server, cx);
        let (traffic, exporter) = self.keys.server_application(&finished.main);
        cx.outbound.set_key(&traffic, cx.out)?;
        Ok(exporter)
    }

    fn finish(
        self: Box<Self>,
        finished: Box<FinishedKeys>,
        client: Authenticated,
        cx: &mut Context<'_>,
    ) -> Result<Next> {
        expect_finished(Finishing::start(finished, self, cx)?, client)
    }
}

/// On resumption, Finished follows EncryptedExtensions. `early` is the key of early data that the server accepts.
pub fn resume(
    handshake: Box<ServerHandshake>,
    ticket: &TicketState,
    early: Option<TrafficSecret>,
    cx: &mut Context<'_>,
) -> Result<Next> {
    let client = Authenticated::by_ticket(&ticket.origin);
    let finishing = Finishing::start(handshake.keys.finished_keys(), handshake, cx)?;
    let Some(early) = early else { return expect_finished(finishing, client) };

    let ServerHandshake { config, keys, negotiated, .. } = &*finishing.handshake;
    let protection =
        config.common().policy.admit_unconfirmed(Protection::new(negotiated, Some(&client.identities)))?;
    cx.progress.allow_early_writes(protection, &client.identities);
    keys.log.early(&early);
    cx.inbound.expect_early_data(&early, ticket.max_early_data as usize)?;
    expect_end_of_early_data(finishing, client)
}

fn expect_end_of_early_data(mut finishing: Finishing, authenticated: Authenticated) -> Result<Next> {
    expect(&[HandshakeType::END_OF_EARLY_DATA], move |message, cx| {
        message.body().all(|_| Ok(()))?;
        let keys = &mut finishing.handshake.keys;
        keys.transcript.add(message.bytes);
        cx.inbound.expect_handshake(&keys.traffic.client)?;
        expect_finished(finishing, authenticated)
    })
}

pub fn expect_finished(finishing: Finishing, client: Authenticated) -> Result<Next> {
    expect(&[HandshakeType::FINISHED], move |message, cx| {
        let Finishing { mut handshake, finished, client_traffic, exporter } = finishing;
        let checked = handshake.keys.check_finished(&finished.client, message)?;
        cx.inbound.expect_data(&client_traffic)?;
        let policy = &handshake.config.common().policy;
        let established = Established::new(&handshake.negotiated, client, checked, policy, exporter)?;
        handshake.conclude(&finished.main, established, cx)
    })
}

impl Handshake for ServerHandshake {
    const ROLE: Role = Role::Server;

    fn parts(&mut self) -> (&Common, &Negotiated, &mut Keys) {
        (self.config.common(), &self.negotiated, &mut self.keys)
    }

    fn conclude(
        mut self,
        main: &MainSecret,
        established: Box<Established>,
        cx: &mut Context<'_>,
    ) -> Result<Next> {
        let extension = experimental::after_finished(&mut self, &established, main, cx.now)?;
        let Self { config, keys, negotiated, tickets, ticket_key } = self;
        let resumption = (tickets > 0).then(|| main.resumption(&keys.transcript.hash()));
        let open = move |Confirmed { established, resumption }, cx: &mut Context<'_>| {
            let Some(secret) = resumption else { return Ok(Next::Established(established)) };
            let kem = ticket_key.as_ref().map(|key| key.kem);
            let origin = established.ticket_origin(config.common().digest, negotiated.ticket, kem);
            Issuer { config, count: tickets, origin, secret, ticket_key }.issue(established, cx)
        };
        match extension {
            None => open(Confirmed { established, resumption }, cx),
            Some(extension) => extension.run(Confirmed { established, resumption }, cx, open),
        }
    }
}
