//! The server's Finished, and the client's last flight (RFC 8446, sections 4.4 and 4.5).

use super::ClientHandshake;
use super::ticket::Collector;
use crate::config::Common;
use crate::error::Result;
use crate::handshake::certificate::{Choice, ClientCertificate, send_certificate_verify, sign_request};
use crate::handshake::{
    Authenticated, Confirmed, Context, Established, FinishedKeys, Keys, Negotiated, Next, expect, request,
};
use crate::hooks::{Client, Handshake};
use crate::identity::Method;
use crate::record::Role;
use crate::schedule::MainSecret;
use crate::wire::{HandshakeType, Message};
use crate::{EarlyData, experimental};

pub fn expect_finished(
    mut handshake: Box<ClientHandshake>,
    server: Authenticated,
    certificate: ClientCertificate,
) -> Result<Next> {
    expect(&[HandshakeType::FINISHED], move |message, cx| {
        let finished = handshake.keys.finished_keys();
        // Policy runs here, so a server that falls short never sees the client's certificate.
        let established = handshake.receive_finished(&finished, server, message, cx)?;
        let ClientHandshake { keys, negotiated, .. } = &mut *handshake;
        let traffic = keys.client_application(&finished.main);
        if negotiated.early_data == EarlyData::Accepted {
            keys.send(HandshakeType::END_OF_EARLY_DATA, cx, |_| {});
            cx.outbound.set_key(&keys.traffic.client, cx.out)?;
        }
        let finish = move |mut handshake: Box<ClientHandshake>, cx: &mut Context<'_>| {
            handshake.keys.send_finished(&finished.client, cx);
            cx.outbound.set_key(&traffic, cx.out)?;
            handshake.conclude(&finished.main, established, cx)
        };
        let Some(Choice { certified, method: Method::Signature(scheme), .. }) = certificate.send(keys, cx)
        else {
            return finish(handshake, cx);
        };
        request::sign(sign_request(&certified, scheme, Role::Client, keys), move |signature, cx| {
            send_certificate_verify(scheme, &signature, &mut handshake.keys, cx);
            finish(handshake, cx)
        })
    })
}

impl Client for ClientHandshake {
    fn receive_finished(
        &mut self,
        finished: &FinishedKeys,
        server: Authenticated,
        message: Message<'_>,
        cx: &mut Context<'_>,
    ) -> Result<Box<Established>> {
        let checked = self.keys.check_finished(&finished.server, message)?;
        let (traffic, exporter) = self.keys.server_application(&finished.main);
        cx.inbound.expect_data(&traffic)?;
        Established::new(&self.negotiated, server, checked, &self.config.common().policy, exporter)
    }
}

impl Handshake for ClientHandshake {
    const ROLE: Role = Role::Client;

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
        let Self { config, name, keys, negotiated, ticket_key, early_data_accepted } = self;
        let resumption = config.side().sessions.as_ref().map(|_| main.resumption(&keys.transcript.hash()));
        let open = move |Confirmed { mut established, resumption }, cx: &mut Context<'_>| {
            let collect = |secret| {
                Collector::new(&config, &name, &negotiated, &established, secret, ticket_key, cx.now)
            };
            established.ticket_receiver =
                resumption.and_then(collect).map(|collector| Box::new(collector) as _);
            (established.expects_tickets, established.early_data_accepted) = (true, early_data_accepted);
            established.expire(cx.now);
            Ok(Next::Established(established))
        };
        match extension {
            None => open(Confirmed { established, resumption }, cx),
            Some(extension) => extension.run(Confirmed { established, resumption }, cx, open),
        }
    }
}
