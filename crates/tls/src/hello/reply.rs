//! A server's ServerHello and EncryptedExtensions (RFC 8446, sections 4.1.3 and 4.3.1).

use kemward_crypto::{Secret, random};

use super::Negotiated;
use crate::auth::{Keys, SecretLog, ServerHandshake};
use crate::error::Result;
use crate::schedule::{EarlySecret, Transcript};
use crate::state::Link;
use crate::wire::extension::Extension;
use crate::wire::hello::{ClientHello, Protocols, ServerHello, Share};
use crate::wire::{Kind, Write};
use crate::{EarlyData, Error, ServerConfig, cache, hqrt};

/// A ServerHello that is ready, and waits for the early secret.
pub struct Reply {
    pub config: ServerConfig,
    pub negotiated: Negotiated,
    /// Up to the ServerHello.
    pub transcript: Transcript,
    pub log: SecretLog,
    /// The bound on early records that will not be read, if any follow the hello.
    pub bytes_to_skip: Option<usize>,
    tickets: u8,
    message: Vec<u8>,
    group_secret: Secret,
    hqrt: Option<hqrt::Answer>,
}

/// The key exchanges that a server has chosen.
pub struct Exchange<'a> {
    pub share: Share<'a>,
    pub hqrt: hqrt::Plan<'a>,
    pub tickets: u8,
}

impl Reply {
    /// `extensions` writes those that say how the server authenticates.
    pub fn new(
        config: ServerConfig,
        (hello, transcript): (&ClientHello<'_>, Transcript),
        (negotiated, exchange): (Negotiated, Exchange<'_>),
        extensions: impl FnOnce(&mut Vec<u8>),
    ) -> Result<Box<Self>> {
        let Exchange { share, hqrt, tickets } = exchange;
        let (ciphertext, group_secret) = share.group.encapsulate(share.bytes).map_err(Error::from_kem)?;
        let (hqrt, random) = (hqrt.answer(tickets)?, random::array()?);
        let mut message = Vec::with_capacity(ciphertext.len() + 128);
        Kind::SERVER_HELLO.encode(&mut message, |out| {
            ServerHello::encode(out, (&random, hello.session_id), negotiated.suite, |out| {
                Extension::KeyShare
                    .encode(out, |out| Share { group: share.group, bytes: &ciphertext }.encode(out));
                extensions(out);
                hqrt.iter().for_each(|answer| answer.encode(out));
            });
        });
        let log = SecretLog::new(config.common(), hello.random);
        Ok(Box::new(Self {
            config,
            negotiated,
            transcript,
            log,
            bytes_to_skip: None,
            tickets,
            message,
            group_secret,
            hqrt,
        }))
    }

    /// Sends the ServerHello and EncryptedExtensions. With `takes_early_data`, the caller sets the reading key.
    pub fn send(
        self: Box<Self>,
        early: Option<&EarlySecret>,
        takes_early_data: bool,
        link: &mut Link<'_>,
    ) -> Result<Box<ServerHandshake>> {
        let Self {
            config,
            mut negotiated,
            mut transcript,
            log,
            bytes_to_skip,
            tickets,
            message,
            group_secret,
            hqrt,
        } = *self;
        transcript.add(&message);
        link.outbound.server_hello(&message, !negotiated.retry, link.out);
        let (hqrt_secret, client_kem) = hqrt.map(hqrt::Answer::into_parts).unzip();
        let mut keys = Keys::new(negotiated.suite, transcript, early, (group_secret, hqrt_secret), log);
        link.outbound.set_key(&keys.traffic.server, link.out)?;
        if takes_early_data {
            negotiated.early_data = EarlyData::Accepted;
        } else {
            link.inbound.expect_handshake(&keys.traffic.client)?;
            bytes_to_skip.into_iter().for_each(|limit| link.inbound.skip_early_data(limit));
        }
        keys.send(Kind::ENCRYPTED_EXTENSIONS, link, |out| {
            out.vector::<2>(|out| encode_extensions(&negotiated, out))
        });
        Ok(Box::new(ServerHandshake { config, keys, negotiated, tickets, client_kem }))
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
    negotiated.qkd.encode(out);
    if negotiated.cached_certificate {
        cache::acknowledge(out);
    }
}
