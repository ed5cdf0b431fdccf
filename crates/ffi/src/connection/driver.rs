//! The engine behind a connection's handle, and the questions that it passes to the caller.

use std::pin::pin;
use std::task::{Context, Poll, Waker};
use std::time::SystemTime;

use kemward_tls::{
    Answer, ChainError, Connection, Event, Incompatible, PeerOffer, Request, Secret, ServerConfig,
};

use super::{KemwardEvent, KemwardReceived};
use crate::context::KemwardContext;
use crate::memory::KemwardOutput;
use crate::settings::Settings;
use crate::status::{KemwardStatus, Result, invalid};
use crate::tickets;

/// One side of a TLS connection, for one thread at a time.
pub struct KemwardConnection {
    context: KemwardContext,
    pub settings: Settings,
    engine: Option<Connection>,
    /// The options have been used, and can change nothing more.
    is_configured: bool,
    question: Option<Request>,
    pub output: Vec<u8>,
}

/// Only an outside store or key manager makes a request wait, and this interface configures neither.
fn perform(request: Request) -> Result<Answer> {
    match pin!(request.perform()).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(answer) => Ok(answer),
        Poll::Pending => Err(KemwardStatus::Internal.because("a request of the engine would wait")),
    }
}

fn started(engine: &mut Option<Connection>) -> Result<&mut Connection> {
    engine.as_mut().ok_or_else(|| invalid("the connection has not been started"))
}

impl KemwardConnection {
    pub fn new(context: KemwardContext) -> Self {
        Self {
            context,
            settings: Settings::default(),
            engine: None,
            is_configured: false,
            question: None,
            output: Vec::new(),
        }
    }

    pub fn start(&mut self, is_client: bool) -> Result<()> {
        if self.engine.is_some() {
            return Err(invalid("the connection has been started already"));
        }
        self.engine = Some(if is_client {
            let name =
                self.settings.server_name.clone().ok_or_else(|| invalid("a client needs a server_name"))?;
            Connection::client(
                &self.settings.client(&self.context)?,
                name,
                SystemTime::now(),
                &mut self.output,
            )?
        } else if self.settings.asks {
            Connection::server(&ServerConfig::selecting(|_| None))
        } else {
            Connection::server(&self.settings.server(&self.context)?)
        });
        self.is_configured = is_client || !self.settings.asks;
        Ok(())
    }

    pub fn set(&mut self, option: &str, value: &[u8]) -> Result<()> {
        if self.is_configured {
            return Err(invalid(format!("it is too late to set {option:?}: the handshake has its options")));
        }
        self.settings.set(option, value)
    }

    pub fn engine(&mut self) -> Result<(&mut Connection, &mut Vec<u8>)> {
        Ok((started(&mut self.engine)?, &mut self.output))
    }

    pub fn receive(&mut self, input: &mut [u8]) -> Result<KemwardReceived> {
        let (engine, now, mut consumed) = (started(&mut self.engine)?, SystemTime::now(), 0);
        loop {
            let start = consumed;
            let (len, event) = engine.receive(&mut input[start..], now, &mut self.output)?;
            consumed += len;
            let (event, data) = match event {
                Event::Request(request) => {
                    let event = match request {
                        Request::Configure(_) | Request::Credentials(_) => KemwardEvent::Offer,
                        Request::CheckChain(_) if self.settings.asks => KemwardEvent::Chain,
                        _ => {
                            engine.answer(perform(request)?, now, &mut self.output)?;
                            continue;
                        }
                    };
                    self.question = Some(request);
                    (event, 0..0)
                }
                Event::Established => (KemwardEvent::Established, 0..0),
                Event::Data(range) => (KemwardEvent::Data, range),
                Event::Closed => (KemwardEvent::Closed, 0..0),
                _ => (KemwardEvent::NeedInput, 0..0),
            };
            return Ok(KemwardReceived {
                consumed,
                data_offset: start + data.start,
                data_len: data.len(),
                event,
            });
        }
    }

    pub fn answer(&mut self, accepts: bool) -> Result<()> {
        let now = SystemTime::now();
        // Settings that do not work leave the question open, so that the caller can still turn the client away.
        let is_hello = matches!(self.question, Some(Request::Configure(_)));
        let config = (accepts && is_hello).then(|| self.settings.server(&self.context)).transpose()?;
        let answer = match self.question.take() {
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
            _ => return Err(invalid("the connection has asked nothing")),
        };
        Ok(started(&mut self.engine)?.answer(answer, now, &mut self.output)?)
    }

    fn offer(&self) -> Result<&PeerOffer> {
        match &self.question {
            Some(Request::Configure(hello)) => Ok(hello.offer()),
            Some(Request::Credentials(request)) => Ok(request.offer()),
            _ => Err(invalid("no offer waits for an answer")),
        }
    }

    pub unsafe fn get(&mut self, what: &str, value: &mut KemwardOutput) -> Result<()> {
        if what != "ticket" {
            return unsafe { value.put(&self.public_value(what)?) };
        }
        let mut sessions = self.settings.mailbox.sessions();
        let ticket = sessions.last().map(|session| session.to_bytes());
        unsafe { value.put(ticket.as_ref().map_or(&[], Secret::expose)) }?;
        sessions.pop();
        Ok(())
    }

    fn public_value(&self, what: &str) -> Result<Vec<u8>> {
        let protection = self.engine.as_ref().and_then(Connection::protection);
        Ok(match what {
            "report" => protection.and_then(|report| serde_json::to_vec(report).ok()).unwrap_or_default(),
            "alpn" => protection.and_then(|report| report.alpn.clone()).unwrap_or_default(),
            "groups" => self.settings.group_names().into(),
            "signature_schemes" => self.settings.scheme_names().into(),
            "peer_chain" => {
                let chain = match (&self.question, &self.engine) {
                    (Some(Request::CheckChain(request)), _) => request.chain(),
                    (_, engine) => engine.as_ref().map_or(&[][..], Connection::peer_certificates),
                };
                chain.iter().flat_map(|der| der.iter().copied()).collect()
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
