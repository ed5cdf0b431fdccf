//! A server's ServerHello and EncryptedExtensions (RFC 8446, sections 4.1.3 and 4.3.1).

use kemward_crypto::{CipherSuite, Secret, random};

use super::client_hello::{Plan, ServerAuth};
use super::ticket::Redeemed;
use super::{ServerHandshake, certificate, finished};
use crate::error::Result;
use crate::handshake::{Context, Keys, Negotiated, Next, SecretLog, request};
use crate::hooks::{EarlyRecords, UnsentHello};
use crate::schedule::{EarlySecret, Transcript};
use crate::ticket::cached_info;
use crate::wire::extension::Extension;
use crate::wire::hello::{ClientHello, Protocols, ServerHello, Share};
use crate::wire::{HandshakeType, Write};
use crate::{EarlyData, Error, ServerConfig, experimental};

/// Does the key exchange, and goes on as the server has chosen to authenticate.
pub fn accept(
    config: ServerConfig,
    hello: &ClientHello<'_>,
    transcript: Transcript,
    plan: Plan<'_>,
    share: Share<'_>,
    cx: &mut Context<'_>,
) -> Result<Next> {
    let Plan { negotiated, auth, experimental, tickets, bytes_to_skip, .. } = plan;
    let (ciphertext, secret) = share.group.encapsulate(share.bytes).map_err(Error::from_kem)?;
    let (extra, random) = (experimental.answer(tickets)?, random::array()?);
    let mut message = Vec::with_capacity(ciphertext.len() + 128);
    HandshakeType::SERVER_HELLO.encode(&mut message, |out| {
        ServerHello::encode(out, &random, hello.session_id, negotiated.suite, |out| {
            Extension::KeyShare.encode(out, |out| Share { bytes: &ciphertext, ..share }.encode(out));
            match &auth {
                ServerAuth::Certificate(_) => {}
                ServerAuth::Ticket(ticket) => {
                    Extension::PreSharedKey.encode(out, |out| out.put_u16(ticket.index))
                }
                ServerAuth::Experimental(other) => other.encode(out),
            }
            extra.iter().for_each(|answer| answer.encode(out));
        });
    });
    let log = SecretLog::new(config.common(), hello.random);
    let reply = Reply { config, negotiated, transcript, log, bytes_to_skip, tickets, message, secret, extra };
    let reply = Box::new(reply);
    match auth {
        ServerAuth::Certificate(own) => certificate::send(reply.send(None, EarlyRecords::Skip, cx)?, own, cx),
        ServerAuth::Ticket(ticket) => match ticket.early_data_id(&reply.config, &reply.negotiated, cx.now) {
            None => resume(reply, &ticket, EarlyRecords::Skip, cx),
            Some(id) => {
                request::claim(reply.config.side().early_data_store.clone(), id, move |is_first, cx| {
                    resume(
                        reply,
                        &ticket,
                        if is_first { EarlyRecords::Accept } else { EarlyRecords::Skip },
                        cx,
                    )
                })
            }
        },
        ServerAuth::Experimental(other) => other.authenticate(reply, cx),
    }
}

fn resume(reply: Box<Reply>, ticket: &Redeemed, records: EarlyRecords, cx: &mut Context<'_>) -> Result<Next> {
    let early_traffic = (records == EarlyRecords::Accept)
        .then(|| ticket.early.traffic(reply.negotiated.suite, &reply.transcript.hash()));
    finished::resume(reply.send(Some(&ticket.early), records, cx)?, &ticket.state, early_traffic, cx)
}

/// A ServerHello that is not sent yet.
struct Reply {
    config: ServerConfig,
    negotiated: Negotiated,
    /// Up to the ServerHello.
    transcript: Transcript,
    log: SecretLog,
    /// The bound on early records that will not be read, if any follow the hello.
    bytes_to_skip: Option<usize>,
    tickets: u8,
    message: Vec<u8>,
    secret: Secret,
    extra: Option<experimental::server::Answer>,
}

impl UnsentHello for Reply {
    type Server = ServerHandshake;

    fn parts(&mut self) -> (CipherSuite, &mut Transcript, &SecretLog) {
        (self.negotiated.suite, &mut self.transcript, &self.log)
    }

    fn send(
        self: Box<Self>,
        early: Option<&EarlySecret>,
        records: EarlyRecords,
        cx: &mut Context<'_>,
    ) -> Result<Box<ServerHandshake>> {
        let Self { config, mut negotiated, mut transcript, log, tickets, message, secret, extra, .. } = *self;
        transcript.add(&message);
        cx.outbound.server_hello(&message, !negotiated.retry, cx.out);
        let (extra, ticket_key) = extra.map(|answer| (answer.secret, answer.key)).unzip();
        let mut keys = Keys::new(negotiated.suite, transcript, early, log, |hellos| {
            // With no extension, this returns `secret` unchanged.
            experimental::add_secret(negotiated.suite, hellos, secret, extra)
        });
        cx.outbound.set_key(&keys.traffic.server, cx.out)?;
        if records == EarlyRecords::Accept {
            negotiated.early_data = EarlyData::Accepted;
        } else {
            cx.inbound.expect_handshake(&keys.traffic.client)?;
        }
        if let (EarlyRecords::Skip, Some(limit)) = (records, self.bytes_to_skip) {
            cx.inbound.skip_early_data(limit);
        }
        keys.send(HandshakeType::ENCRYPTED_EXTENSIONS, cx, |out| {
            out.vector::<2>(|out| encode_extensions(&negotiated, out))
        });
        Ok(Box::new(ServerHandshake { config, keys, negotiated, tickets, ticket_key }))
    }
}

fn encode_extensions(negotiated: &Negotiated, out: &mut Vec<u8>) {
    // RFC 6066, section 3: the name is acknowledged, except on resumption.
    if negotiated.server_name.is_some() && negotiated.ticket.is_none() {
        Extension::ServerName.encode(out, |_| {});
    }
    if let Some(protocol) = &negotiated.alpn {
        Extension::Alpn.encode(out, |out| Protocols::encode(out, &[protocol]));
    }
    if negotiated.early_data == EarlyData::Accepted {
        Extension::EarlyData.encode(out, |_| {});
    }
    experimental::server::encode_encrypted_extensions(negotiated, out);
    if negotiated.cached_certificate {
        cached_info::acknowledge(out);
    }
}
