use kemward_pki::VerifiedChain;

use super::{CLIENT, SERVER, Signed, check_signature, send_signature, signed_content};
use crate::auth::certificate::Choice;
use crate::auth::certificate::client::Reply;
use crate::auth::finish::Ending;
use crate::auth::{Authenticated, ClientHandshake, Identities, Method};
use crate::error::Result;
use crate::state::{Link, Next, State, expect};
use crate::wire::{Kind, Message};
use crate::{SignRequest, request};

pub(in crate::auth) fn start(
    handshake: Box<ClientHandshake>,
    reply: Reply,
    chain: VerifiedChain,
) -> Result<Next> {
    expect(ExpectCertificateVerify { handshake, reply, chain })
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
        let signed =
            check_signature(chain, SERVER, message, (handshake.config.common(), &mut handshake.keys))?;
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
            client_scheme: if let Reply::Present(own) = &reply { own.method.scheme() } else { None },
            ..Identities::seen_by_client(&chain, Method::Signature(scheme), reply.verdict(), link.now)
        };
        let proofs =
            (Ending::standard(&handshake.keys), Authenticated { identities, peer_chain: Some(chain) });
        let mut finishing = handshake.check_finished(proofs, message, link)?;
        let keys = &mut finishing.handshake.keys;
        let Some(Choice { presenter, method: Method::Signature(scheme) }) = reply.send(keys, link) else {
            return finishing.finish(link);
        };
        let (key, message) = (presenter.credential.key().clone(), signed_content(CLIENT, keys));
        request::sign(SignRequest { key, scheme, message }, move |signature, link| {
            send_signature(scheme, &signature, &mut finishing.handshake.keys, link);
            finishing.finish(link)
        })
    }
}
