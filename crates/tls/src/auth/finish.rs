//! The steps that end a handshake, whatever authenticated it (RFC 8446, section 4.4.4).

use kemward_pki::ServerName;

use super::keys::{ApplicationKeys, Sender};
use super::{Authenticated, FinishedChecked, Keys};
use crate::error::Result;
use crate::established::Established;
use crate::hello::Negotiated;
use crate::state::{Link, Next, State};
use crate::ticket::{Collector, Issuer};
use crate::wire::{Kind, Message};
use crate::{ClientConfig, ServerConfig, hqrt};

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
    application: Box<ApplicationKeys>,
    established: Box<Established>,
}

impl ClientHandshake {
    /// Policy runs here, so a server that falls short never sees the client's certificate.
    pub(super) fn check_finished(
        mut self: Box<Self>,
        message: Message<'_>,
        authenticated: Authenticated,
    ) -> Result<ClientFinishing> {
        let checked = self.keys.check_finished(Sender::Server, message)?;
        let application = self.keys.application();
        let established =
            establish(&self.negotiated, (authenticated, checked), self.config.common(), &application)?;
        Ok(ClientFinishing { handshake: self, application, established })
    }
}

impl ClientFinishing {
    pub fn finish(self, link: &mut Link<'_>) -> Result<Next> {
        let Self { handshake, application, mut established } = self;
        let ClientHandshake { config, name, mut keys, negotiated, ticket_key, early_data_accepted } =
            *handshake;
        keys.send_finished(Sender::Client, link);
        link.outbound.set_key(&application.traffic.client, link.out)?;
        link.inbound.expect_data(&application.traffic.server)?;

        let collector = config.side().sessions.clone().map(|store| {
            let secret = application.main.resumption(&keys.transcript.hash());
            let provenance = established.provenance(config.side().scope);
            Collector::new(store, &name, negotiated.group, (provenance, secret), ticket_key, link.now)
        });
        established.expect_tickets(collector);
        established.early_data_accepted = early_data_accepted;
        established.expire(link.now);
        Ok(Next::Established(established))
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
    application: Box<ApplicationKeys>,
}

impl ServerHandshake {
    pub(super) fn send_finished(mut self: Box<Self>, link: &mut Link<'_>) -> Result<ServerFinishing> {
        self.keys.send_finished(Sender::Server, link);
        let application = self.keys.application();
        link.outbound.set_key(&application.traffic.server, link.out)?;
        Ok(ServerFinishing { handshake: self, application })
    }
}

pub(super) struct ExpectClientFinished(pub ServerFinishing, pub Authenticated);

impl State for ExpectClientFinished {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::FINISHED]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self(ServerFinishing { handshake, application }, authenticated) = *self;
        let ServerHandshake { config, mut keys, negotiated, tickets, client_kem } = *handshake;
        let checked = keys.check_finished(Sender::Client, message)?;
        let established = establish(&negotiated, (authenticated, checked), config.common(), &application)?;
        link.inbound.expect_data(&application.traffic.client)?;
        if tickets == 0 {
            return Ok(Next::Established(established));
        }
        let secret = application.main.resumption(&keys.transcript.hash());
        let provenance = established.provenance(config.side().scope);
        Issuer { config, count: tickets, provenance, secret, client_kem }.issue(established, link)
    }
}

fn establish(
    negotiated: &Negotiated,
    proofs: (Authenticated, FinishedChecked),
    config: &crate::config::Common,
    application: &ApplicationKeys,
) -> Result<Box<Established>> {
    Established::new(negotiated, proofs, &config.policy, application.exporter.clone())
}
