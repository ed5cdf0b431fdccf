use kemward_crypto::{KeyHandle, SignatureScheme};
use kemward_pki::{Trust, VerifiedChain};

use super::{CLIENT, SERVER, Signed, check_signature, send_signature, signed_content};
use crate::auth::certificate::server::check_client;
use crate::auth::finish::{Ending, ExpectClientFinished, ServerFinishing};
use crate::auth::{Authenticated, Identities, ServerHandshake};
use crate::error::Result;
use crate::state::{Link, Next, State, expect};
use crate::wire::certificate::parse_chain;
use crate::wire::{Kind, Message};
use crate::{SignRequest, request};

pub(in crate::auth) fn start(
    mut handshake: Box<ServerHandshake>,
    (key, scheme): (KeyHandle, SignatureScheme),
    identities: Identities,
    client_trust: Option<Trust>,
) -> Result<Next> {
    let message = signed_content(SERVER, &handshake.keys);
    request::sign(SignRequest { key, scheme, message }, move |signature, link| {
        send_signature(scheme, &signature, &mut handshake.keys, link);
        let ending = Ending::standard(&handshake.keys);
        let finishing = handshake.finish_first(ending, link)?;
        match client_trust {
            Some(trust) => expect(ExpectCertificate { finishing, identities, trust }),
            None => expect(ExpectClientFinished(finishing, Authenticated::anonymous_client(identities))),
        }
    })
}

struct ExpectCertificate {
    finishing: ServerFinishing,
    identities: Identities,
    trust: Trust,
}

impl State for ExpectCertificate {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::CERTIFICATE]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut finishing, identities, trust } = *self;
        finishing.handshake.keys.transcript.add(message.bytes);
        if finishing.handshake.config.side().admits_anonymous && parse_chain(message)?.is_empty() {
            return expect(ExpectClientFinished(finishing, Authenticated::anonymous_client(identities)));
        }
        check_client(message, trust, link, |chain, _| {
            expect(ExpectCertificateVerify { finishing, identities, chain })
        })
    }
}

struct ExpectCertificateVerify {
    finishing: ServerFinishing,
    identities: Identities,
    chain: VerifiedChain,
}

impl State for ExpectCertificateVerify {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::CERTIFICATE_VERIFY]
    }

    fn handle(self: Box<Self>, message: Message<'_>, _: &mut Link<'_>) -> Result<Next> {
        let Self { mut finishing, identities, chain } = *self;
        let ServerHandshake { config, keys, .. } = &mut *finishing.handshake;
        let Signed { chain, scheme } = check_signature(chain, CLIENT, message, (config.common(), keys))?;
        let identities = Identities { client_scheme: Some(scheme), ..identities };
        expect(ExpectClientFinished(finishing, Authenticated::client(identities, chain)))
    }
}
