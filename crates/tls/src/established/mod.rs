//! A connection after its handshake: the report, exporters, KeyUpdate and incoming tickets.

use std::time::SystemTime;

use kemward_crypto::Group;
use kemward_pki::CertificateDer;

use crate::auth::peer::Basis;
use crate::auth::{Authenticated, FinishedChecked};
use crate::error::Result;
use crate::hello::Negotiated;
use crate::limits::{self, Allowance};
use crate::policy::Policy;
use crate::qkd::{self, Exchange};
use crate::record::Outbound;
use crate::schedule::ExporterSecret;
use crate::state::Link;
use crate::ticket::{Collector, Provenance, Scope, Strength};
use crate::wire::ticket::NewSessionTicket;
use crate::wire::{Kind, Message, Reader};
use crate::{Error, Protection};

pub struct Established {
    protection: Protection,
    authenticated: Authenticated,
    pub exporter: ExporterSecret,
    pub exchange: Option<Box<Exchange>>,
    expects_tickets: bool,
    collector: Option<Box<Collector>>,
    idle_messages: Allowance,
    /// `None` if rejected early data must not be sent again.
    pub early_data_accepted: Option<usize>,
}

impl Established {
    /// The only way to the established state: it takes both proofs, and applies policy.
    pub fn new(
        negotiated: &Negotiated,
        (authenticated, _): (Authenticated, FinishedChecked),
        policy: &Policy,
        exporter: ExporterSecret,
    ) -> Result<Box<Self>> {
        let protection = policy.admit(Protection::new(negotiated, Some(authenticated.identities())))?;
        Ok(Box::new(Self {
            protection,
            authenticated,
            exporter,
            exchange: None,
            expects_tickets: false,
            collector: None,
            idle_messages: limits::IDLE_MESSAGES,
            early_data_accepted: Some(0),
        }))
    }

    /// Lets a client receive tickets. With no collector they are dropped.
    pub fn expect_tickets(&mut self, collector: Option<Collector>) {
        self.expects_tickets = true;
        self.collector = collector.map(Box::new);
    }

    pub fn protection(&self) -> &Protection {
        &self.protection
    }

    /// What the tickets of this connection seal, given the ticket that it `resumed` and its own HQRT KEM.
    pub fn provenance(
        &self,
        scope: Scope,
        (resumed, hqrt_kem): (Option<Strength>, Option<Group>),
    ) -> Provenance {
        let strength = Strength::new(&self.protection, resumed, hqrt_kem);
        Provenance::new(&self.protection, strength, self.authenticated.identities().clone(), scope)
    }

    pub fn peer_basis(&self) -> &Basis {
        &self.authenticated.identities().peer_basis
    }

    pub fn forget_peer_certificates(&mut self) {
        self.authenticated.forget_peer_certificates();
    }

    /// When the peer must authenticate anew.
    pub fn expires(&self) -> SystemTime {
        self.authenticated.identities().expires
    }

    pub fn peer_certificates(&self) -> &[CertificateDer<'static>] {
        self.authenticated.peer_certificates()
    }

    pub fn export(&self, label: &[u8], context: &[u8], output: &mut [u8]) -> Result<()> {
        self.exporter.export(label, context, output)
    }

    pub fn expects(&self) -> &'static [Kind] {
        const KINDS: &[Kind] = &[Kind::NEW_SESSION_TICKET, Kind::KEY_UPDATE, Kind::QKD];
        &KINDS[usize::from(!self.expects_tickets)..2 + usize::from(self.exchange.is_some())]
    }

    /// Runs a step of the QKD exchange, if it is on, and then brings the report up to date and applies policy.
    pub fn with_exchange<T>(&mut self, step: impl FnOnce(&mut Exchange) -> Result<T>) -> Result<Option<T>> {
        let Some(exchange) = &mut self.exchange else { return Ok(None) };
        let value = step(exchange)?;
        self.protection.qkd = exchange.status.state;
        match exchange.status.reason.as_ref().filter(|_| exchange.is_required) {
            Some(reason) => Err(qkd::extension::refusal(self.protection.clone(), reason)),
            None => Ok(Some(value)),
        }
    }

    pub fn handle(&mut self, message: Message<'_>, link: &mut Link<'_>) -> Result<()> {
        if message.kind == Kind::QKD {
            return self.with_exchange(|exchange| exchange.handle(message, link)).map(drop);
        }
        self.idle_messages.spend(1)?;
        if message.kind == Kind::KEY_UPDATE {
            match message.body().all(Reader::u8)? {
                0 => {}
                1 => link.outbound.owe_key_update(),
                _ => return Err(Error::Illegal("its KeyUpdate holds an unknown request")),
            }
            return link.inbound.update_key();
        }
        let (ticket, extensions) = NewSessionTicket::parse(message)?;
        self.expire(link.now);
        if let Some(collector) = &mut self.collector {
            collector.collect(&ticket, &extensions, link.now)?;
        }
        self.expire(link.now);
        Ok(())
    }

    /// Gives the length of the data at the start of a record's `content`.
    pub fn receive_data(&mut self, content: &mut [u8]) -> Result<usize> {
        self.idle_messages.renew();
        Ok(self.with_exchange(|exchange| exchange.receive_data(content))?.unwrap_or(content.len()))
    }

    pub fn send_data(&mut self, data: &[u8], outbound: &mut Outbound, out: &mut Vec<u8>) -> Result<()> {
        self.idle_messages.renew();
        match &mut self.exchange {
            Some(exchange) => exchange.send_data(data, outbound, out),
            None => outbound.data(data, out),
        }
    }

    pub fn deadline(&self) -> Option<SystemTime> {
        let tickets = self.collector.as_ref().and_then(|collector| collector.deadline());
        tickets.into_iter().chain(self.exchange.as_ref().and_then(|exchange| exchange.deadline())).min()
    }

    pub fn eraser(&self) -> Option<(SystemTime, crate::Eraser)> {
        self.collector.as_ref()?.eraser()
    }

    /// Wipes the secrets that only tickets need, once no more can come.
    pub fn expire(&mut self, now: SystemTime) {
        self.collector.take_if(|collector| collector.is_done(now));
    }

    pub fn note_peer_closed(&mut self) {
        self.collector = None;
        self.exchange.iter_mut().for_each(|exchange| exchange.stop());
    }
}
