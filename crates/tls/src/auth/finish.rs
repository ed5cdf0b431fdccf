//! The steps that end a handshake in which the server's Finished comes first (RFC 8446, section 4.4.4),
//! and those that follow both Finished messages in any handshake.

use kemward_pki::ServerName;

use super::{Authenticated, FinishedChecked, Keys};
use crate::error::Result;
use crate::established::Established;
use crate::hello::Negotiated;
use crate::qkd::first::{Confirmed, Ready};
use crate::schedule::{ExporterSecret, FinishedKey, MainSecret, TrafficSecret};
use crate::state::{Link, Next, State};
use crate::ticket::{Collector, Issuer};
use crate::wire::{Kind, Message};
use crate::{ClientConfig, ServerConfig, cache, hqrt, qkd};

/// The main secret, and the keys of both Finished messages.
pub(super) struct Ending {
    pub main: MainSecret,
    pub client: FinishedKey,
    pub server: FinishedKey,
}

impl Ending {
    pub fn standard(keys: &Keys) -> Box<Self> {
        let (client, server) = (keys.traffic.client.finished_key(), keys.traffic.server.finished_key());
        Box::new(Self { main: keys.secret.main_secret(), client, server })
    }
}

/// What a client carries from state to state.
pub struct ClientHandshake {
    pub config: ClientConfig,
    pub name: ServerName<'static>,
    pub keys: Keys,
    pub negotiated: Negotiated,
    pub ticket_key: Option<hqrt::TicketKey>,
    pub early_data_accepted: Option<usize>,
}

/// A client that has checked the server's Finished, and has yet to send its own.
pub(super) struct ClientFinishing {
    pub handshake: Box<ClientHandshake>,
    ending: Box<Ending>,
    own_traffic: TrafficSecret,
    established: Box<Established>,
}

impl ClientHandshake {
    /// Policy runs here, so a server that falls short never sees the client's certificate.
    pub(super) fn check_finished(
        mut self: Box<Self>,
        (ending, authenticated): (Box<Ending>, Authenticated),
        message: Message<'_>,
        link: &mut Link<'_>,
    ) -> Result<ClientFinishing> {
        let established = self.establish(&ending, authenticated, message, link)?;
        let own_traffic = self.keys.client_application(&ending.main);
        Ok(ClientFinishing { handshake: self, ending, own_traffic, established })
    }

    /// Checks the server's Finished, and changes to the server's application key.
    pub(super) fn establish(
        &mut self,
        ending: &Ending,
        authenticated: Authenticated,
        finished: Message<'_>,
        link: &mut Link<'_>,
    ) -> Result<Box<Established>> {
        let checked = self.keys.check_finished(&ending.server, finished)?;
        let (traffic, exporter) = self.keys.server_application(&ending.main);
        link.inbound.expect_data(&traffic)?;
        Established::new(&self.negotiated, (authenticated, checked), &self.config.common().policy, exporter)
    }

    /// The transcript must hold both Finished messages.
    pub(super) fn conclude(
        self,
        main: &MainSecret,
        established: Box<Established>,
        link: &mut Link<'_>,
    ) -> Result<Next> {
        let Self { config, name, keys, negotiated, ticket_key, early_data_accepted } = self;
        let (store, scope) = (config.side().sessions.clone(), config.side().scope);
        let confirmed = confirmed((established, main), (&keys, &negotiated), store.is_some(), true);
        qkd::first::run(config.common(), confirmed, link, move |(mut established, secret): Ready, link| {
            let collector = store.zip(secret).map(|(store, secret)| {
                cache::remember(&*store, &name, &established, scope);
                let hqrt_kem = ticket_key.as_ref().map(hqrt::TicketKey::kem);
                let provenance = established.provenance(scope, (negotiated.ticket, hqrt_kem));
                Collector::new(store, &name, negotiated.group, (provenance, secret), ticket_key, link.now)
            });
            established.expect_tickets(collector);
            established.early_data_accepted = early_data_accepted;
            established.expire(link.now);
            Ok(Next::Established(established))
        })
    }
}

fn confirmed(
    (established, main): (Box<Established>, &MainSecret),
    (keys, negotiated): (&Keys, &Negotiated),
    has_tickets: bool,
    is_client: bool,
) -> Confirmed {
    let resumption = has_tickets.then(|| main.resumption(&keys.transcript.hash()));
    let base = negotiated.qkd.is_on().then(|| main.qkd_base(&keys.transcript.hash()));
    Confirmed { ready: (established, resumption), base, is_client }
}

impl ClientFinishing {
    pub fn finish(self, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut handshake, ending, own_traffic, established } = self;
        handshake.keys.send_finished(&ending.client, link);
        link.outbound.set_key(&own_traffic, link.out)?;
        handshake.conclude(&ending.main, established, link)
    }
}

/// What a server carries from state to state.
pub struct ServerHandshake {
    pub config: ServerConfig,
    pub keys: Keys,
    pub negotiated: Negotiated,
    /// How many tickets to issue.
    pub tickets: u8,
    pub client_kem: Option<hqrt::ClientKey>,
}

/// A server that has sent its Finished.
pub(super) struct ServerFinishing {
    pub handshake: Box<ServerHandshake>,
    ending: Box<Ending>,
    client_traffic: TrafficSecret,
    exporter: ExporterSecret,
}

impl ServerHandshake {
    pub(super) fn finish_first(
        mut self: Box<Self>,
        ending: Box<Ending>,
        link: &mut Link<'_>,
    ) -> Result<ServerFinishing> {
        let exporter = self.send_finished(&ending, link)?;
        let client_traffic = self.keys.client_application(&ending.main);
        Ok(ServerFinishing { handshake: self, ending, client_traffic, exporter })
    }

    /// Also changes to the server's application key.
    pub(super) fn send_finished(&mut self, ending: &Ending, link: &mut Link<'_>) -> Result<ExporterSecret> {
        self.keys.send_finished(&ending.server, link);
        let (traffic, exporter) = self.keys.server_application(&ending.main);
        link.outbound.set_key(&traffic, link.out)?;
        Ok(exporter)
    }

    /// The transcript must hold both Finished messages.
    pub(super) fn conclude(
        self,
        (main, exporter): (&MainSecret, ExporterSecret),
        proofs: (Authenticated, FinishedChecked),
        link: &mut Link<'_>,
    ) -> Result<Next> {
        let Self { config, keys, negotiated, tickets, client_kem } = self;
        let established = Established::new(&negotiated, proofs, &config.common().policy, exporter)?;
        let confirmed = confirmed((established, main), (&keys, &negotiated), tickets > 0, false);
        qkd::first::run(
            config.clone().common(),
            confirmed,
            link,
            move |(established, secret): Ready, link| {
                let Some(secret) = secret else { return Ok(Next::Established(established)) };
                let hqrt_kem = client_kem.as_ref().map(hqrt::ClientKey::kem);
                let provenance = established.provenance(config.side().scope, (negotiated.ticket, hqrt_kem));
                Issuer { config, count: tickets, provenance, secret, client_kem }.issue(established, link)
            },
        )
    }
}

pub(super) struct ExpectClientFinished(pub ServerFinishing, pub Authenticated);

impl State for ExpectClientFinished {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::FINISHED]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self(ServerFinishing { mut handshake, ending, client_traffic, exporter }, authenticated) = *self;
        let checked = handshake.keys.check_finished(&ending.client, message)?;
        link.inbound.expect_data(&client_traffic)?;
        handshake.conclude((&ending.main, exporter), (authenticated, checked), link)
    }
}
