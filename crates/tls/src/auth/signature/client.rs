use kemward_pki::VerifiedChain;

use super::{Choice, Signed, check_signature, present, send_signature};
use crate::auth::keys::Sender;
use crate::auth::{Authenticated, ClientHandshake, Identities};
use crate::error::Result;
use crate::limits::LINEAGE_AGE;
use crate::state::{Link, Next, State, expect};
use crate::wire::certificate::{Verifiable, encode_chain, parse_chain};
use crate::wire::{Kind, Message};
use crate::{ChainRequest, Error, request};

pub fn start(handshake: Box<ClientHandshake>) -> Result<Next> {
    expect(ExpectCertificate { handshake, reply: Reply::NotAsked })
}

/// How the client answers a CertificateRequest.
enum Reply {
    NotAsked,
    NoCertificate,
    Present(Choice),
}

struct ExpectCertificate {
    handshake: Box<ClientHandshake>,
    reply: Reply,
}

impl State for ExpectCertificate {
    fn expects(&self) -> &'static [Kind] {
        match self.reply {
            Reply::NotAsked => &[Kind::CERTIFICATE_REQUEST, Kind::CERTIFICATE],
            _ => &[Kind::CERTIFICATE],
        }
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut handshake, reply } = *self;
        handshake.keys.transcript.add(message.bytes);
        if message.kind == Kind::CERTIFICATE_REQUEST {
            let choice = Choice::best(handshake.config.common(), &Verifiable::from_request(message)?, None);
            return expect(Self { handshake, reply: choice.map_or(Reply::NoCertificate, Reply::Present) });
        }
        let chain = parse_chain(message)?;
        if chain.is_empty() {
            return Err(Error::Malformed("Certificate, which holds no certificate"));
        }
        let trust = handshake.config.side().trust.clone();
        let check = ChainRequest { trust, chain, server: Some(handshake.name.clone()), now: link.now };
        request::check_chain(check, |chain, _| expect(ExpectCertificateVerify { handshake, reply, chain }))
    }
}

struct ExpectCertificateVerify {
    handshake: Box<ClientHandshake>,
    reply: Reply,
    chain: VerifiedChain,
}

impl State for ExpectCertificateVerify {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::CERTIFICATE_VERIFY]
    }

    fn handle(self: Box<Self>, message: Message<'_>, _: &mut Link<'_>) -> Result<Next> {
        let Self { mut handshake, reply, chain } = *self;
        let signed = check_signature(
            chain,
            Sender::Server,
            message,
            (handshake.config.common(), &mut handshake.keys),
        )?;
        expect(ExpectFinished { handshake, reply, signed })
    }
}

struct ExpectFinished {
    handshake: Box<ClientHandshake>,
    reply: Reply,
    signed: Signed,
}

impl State for ExpectFinished {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::FINISHED]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { handshake, reply, signed: Signed { chain, scheme } } = *self;
        let identities = Identities {
            peer_names: chain.names().to_vec(),
            scheme,
            server_is_quantum_safe: chain.is_quantum_safe(),
            client_is_quantum_safe: if let Reply::Present(own) = &reply {
                Some(own.is_quantum_safe())
            } else {
                None
            },
            expires: chain.expires().min(link.now + LINEAGE_AGE),
        };
        let mut finishing =
            handshake.check_finished(message, Authenticated { identities, peer_chain: Some(chain) })?;
        let keys = &mut finishing.handshake.keys;
        match reply {
            Reply::NotAsked => {}
            Reply::NoCertificate => keys.send(Kind::CERTIFICATE, link, |out| encode_chain(out, &[])),
            Reply::Present(own) => {
                return request::sign(present(&own, Sender::Client, keys, link), move |signature, link| {
                    send_signature(own.scheme, &signature, &mut finishing.handshake.keys, link);
                    finishing.finish(link)
                });
            }
        }
        finishing.finish(link)
    }
}
