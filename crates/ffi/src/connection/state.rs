//! The state behind a connection's handle, and the requests that it passes to the caller.

use std::time::SystemTime;

use kemward_net::Driver;
use kemward_tls::{ChainError, Connection, Event, Incompatible, PeerOffer, Request, Secret, ServerConfig};

use super::{KemwardEvent, KemwardReceived};
use crate::context::Shared;
use crate::memory::KemwardOutput;
use crate::settings::Settings;
use crate::status::{Result, invalid};
use crate::tickets;

/// One side of a TLS connection, for one thread at a time.
pub struct KemwardConnection {
    context: Shared,
    pub settings: Settings,
    driver: Option<Driver>,
    /// The options have been used, and can change nothing more.
    is_configured: bool,
    /// The request that waits for the caller's answer.
    request: Option<Request>,
    pub output: Vec<u8>,
}

const NOT_STARTED: &str = "the connection has not been started";
const KEY_WITHHELD: &str = "the caller refused the use of its key";

pub enum Verdict {
    Accept,
    Reject,
}

fn started(driver: &mut Option<Driver>) -> Result<&mut Driver> {
    driver.as_mut().ok_or_else(|| invalid(NOT_STARTED))
}

impl KemwardConnection {
    pub fn new(context: Shared) -> Self {
        Self {
            context,
            settings: Settings::default(),
            driver: None,
            is_configured: false,
            request: None,
            output: Vec::new(),
        }
    }

    pub fn connect(&mut self) -> Result<()> {
        self.check_not_started()?;
        let name =
            self.settings.server_name.clone().ok_or_else(|| invalid("a client needs a server_name"))?;
        let config = self.settings.client(&self.context)?;
        let (now, output) = (SystemTime::now(), &mut self.output);
        self.driver = Some(Driver::new(match self.settings.early_data.take() {
            Some(data) => Connection::client_with_early_data(&config, name, data.expose(), now, output)?,
            None => Connection::client(&config, name, now, output)?,
        }));
        self.is_configured = true;
        Ok(())
    }

    pub fn listen(&mut self) -> Result<()> {
        self.check_not_started()?;
        self.settings.check_asking(&self.context)?;
        let asks = self.settings.asks;
        let config =
            if asks { ServerConfig::selecting(|_| None) } else { self.settings.server(&self.context)? };
        (self.driver, self.is_configured) = (Some(Driver::new(Connection::server(&config))), !asks);
        Ok(())
    }

    fn check_not_started(&self) -> Result<()> {
        self.driver.as_ref().map_or(Ok(()), |_| Err(invalid("the connection has been started already")))
    }

    pub fn set(&mut self, option: &str, value: &[u8]) -> Result<()> {
        if self.is_configured {
            return Err(invalid(format!("it is too late to set {option:?}: the handshake has its options")));
        }
        self.settings.set(option, value)
    }

    pub fn engine(&mut self) -> Result<(&mut Connection, &mut Vec<u8>)> {
        Ok((&mut started(&mut self.driver)?.connection, &mut self.output))
    }

    pub fn receive(&mut self, input: &mut [u8]) -> Result<KemwardReceived> {
        let (driver, mut consumed) = (started(&mut self.driver)?, 0);
        loop {
            let start = consumed;
            let (len, event) = driver.receive(&mut input[start..], &mut self.output)?;
            consumed += len;
            let (event, data) = match event {
                Event::Request(request) => {
                    let event = match request {
                        Request::Configure(_) | Request::Credentials(_) => KemwardEvent::Offer,
                        Request::CheckChain(_) if self.settings.asks => KemwardEvent::Chain,
                        Request::Sign(_) | Request::Decapsulate(_) if self.settings.defers_keys => {
                            KemwardEvent::Key
                        }
                        _ => {
                            driver.perform(request, &mut self.output)?;
                            continue;
                        }
                    };
                    self.request = Some(request);
                    (event, 0..0)
                }
                Event::Established => (KemwardEvent::Established, 0..0),
                Event::Data(range) => (KemwardEvent::Data, range),
                Event::EarlyData(range) => (KemwardEvent::EarlyData, range),
                Event::Closed => (KemwardEvent::Closed, 0..0),
                _ => (KemwardEvent::NeedInput, 0..0),
            };
            let (data_offset, data_len) = (start + data.start, data.len());
            return Ok(KemwardReceived { consumed, data_offset, data_len, event });
        }
    }

    pub fn answer(&mut self, verdict: Verdict) -> Result<()> {
        let (now, accepts) = (SystemTime::now(), matches!(verdict, Verdict::Accept));
        // Settings that do not work leave the request open, so that the caller can still turn the client away.
        let is_hello = matches!(self.request, Some(Request::Configure(_)));
        let config = (accepts && is_hello).then(|| self.settings.server(&self.context)).transpose()?;
        let answer = match self.request.take() {
            Some(Request::Configure(hello)) => {
                self.is_configured = true;
                hello.answer(config.ok_or(self.settings.refusal.unwrap_or(Incompatible::SignatureScheme)))
            }
            Some(Request::Credentials(request)) => {
                request.answer(self.settings.credentials.iter().filter(|_| accepts).cloned())
            }
            Some(Request::CheckChain(request)) if accepts => {
                let outcome = self.context.trust.vouch_for(request.chain().to_vec(), now);
                request.answer(outcome)
            }
            Some(Request::CheckChain(request)) => request.answer(Err(ChainError::Rejected)),
            Some(request) if accepts => {
                return Ok(started(&mut self.driver)?.perform(request, &mut self.output)?);
            }
            Some(Request::Sign(request)) => request.answer(Err(KEY_WITHHELD.into())),
            Some(Request::Decapsulate(request)) => request.answer(Err(KEY_WITHHELD.into())),
            _ => return Err(invalid("the connection has asked nothing")),
        };
        Ok(started(&mut self.driver)?.connection.answer(answer, now, &mut self.output)?)
    }

    fn offer(&self) -> Result<&PeerOffer> {
        match &self.request {
            Some(Request::Configure(hello)) => Ok(hello.offer()),
            Some(Request::Credentials(request)) => Ok(request.offer()),
            _ => Err(invalid("no offer waits for an answer")),
        }
    }

    pub unsafe fn get(&mut self, what: &str, value: &mut KemwardOutput) -> Result<()> {
        if what != "ticket" {
            return unsafe { value.put(&self.public_value(what)?) };
        }
        let mut sessions = self.settings.tickets.sessions();
        let ticket = sessions.last().map(|session| session.to_bytes());
        unsafe { value.put(ticket.as_ref().map_or(&[], Secret::expose)) }?;
        sessions.pop();
        Ok(())
    }

    fn public_value(&self, what: &str) -> Result<Vec<u8>> {
        let engine = self.driver.as_ref().map(|driver| &driver.connection);
        let protection = engine.and_then(Connection::protection);
        Ok(match what {
            "report" => protection.and_then(|report| serde_json::to_vec(report).ok()).unwrap_or_default(),
            "alpn" => protection.and_then(|report| report.alpn.clone()).unwrap_or_default(),
            "groups" => self.settings.group_names().into(),
            "signature_schemes" => self.settings.scheme_names().into(),
            "peer_chain" => {
                let chain = match &self.request {
                    Some(Request::CheckChain(request)) => request.chain(),
                    _ => engine.map_or(&[][..], Connection::peer_certificates),
                };
                chain.iter().flat_map(|der| der.iter().copied()).collect()
            }
            "peer_ocsp_responses" => {
                let Some(Request::CheckChain(request)) = &self.request else {
                    return Err(invalid("no chain waits for an answer"));
                };
                let with_length = |der: &Vec<u8>| [&(der.len() as u16).to_be_bytes(), &der[..]].concat();
                request.ocsp_responses().iter().flat_map(with_length).collect()
            }
            "early_data_accepted" => {
                let engine = engine.ok_or_else(|| invalid(NOT_STARTED))?;
                engine.early_data_accepted()?.to_string().into()
            }
            "offered_server_name" => self.offer()?.server_name.clone().unwrap_or_default().into(),
            "offered_alpn" => {
                self.offer()?.alpn.iter().flat_map(|name| [&[name.len() as u8], &name[..]].concat()).collect()
            }
            "offered_keys" => {
                let keys = self.offer()?.keys.iter().filter(|key| self.settings.allows_own(**key));
                keys.map(|key| key.name()).collect::<Vec<_>>().join(",").into()
            }
            "offered_authorities" => self.offer()?.authorities.concat(),
            "offered_session_id" => {
                let ticket = self.offer()?.ticket.as_ref();
                ticket
                    .and_then(|ticket| tickets::id_in(ticket, &self.context.ticket_keys))
                    .map(Vec::from)
                    .unwrap_or_default()
            }
            other => return Err(invalid(format!("a connection has no {other:?}"))),
        })
    }
}
