use kemward_pki::{Trust, VerifiedChain};

use super::{Choice, Signed, check_signature, encode_verifiable, present, send_signature};
use crate::auth::finish::{ExpectClientFinished, ServerFinishing};
use crate::auth::keys::Sender;
use crate::auth::{Authenticated, Identities, ServerHandshake};
use crate::error::Result;
use crate::state::{Link, Next, State, expect};
use crate::wire::certificate::parse_chain;
use crate::wire::extension::Offered;
use crate::wire::{Kind, Message, Write};
use crate::{ChainRequest, Error, request};

/// Enough for a company's roots, and too little for a public store.
const AUTHORITIES_LEN: usize = 8 * 1024;

pub fn start(mut handshake: Box<ServerHandshake>, own: Choice, link: &mut Link<'_>) -> Result<Next> {
    let client_trust = handshake.config.side().client_trust.clone();
    if let Some(trust) = &client_trust {
        handshake.keys.send(Kind::CERTIFICATE_REQUEST, link, |out| {
            out.opaque::<1>(&[]);
            out.vector::<2>(|out| {
                encode_verifiable(
                    out,
                    &mut Offered::default(),
                    handshake.config.common(),
                    (trust, AUTHORITIES_LEN),
                )
            });
        });
    }
    request::sign(present(&own, Sender::Server, &mut handshake.keys, link), move |signature, link| {
        send_signature(own.scheme, &signature, &mut handshake.keys, link);
        let finishing = handshake.send_finished(link)?;
        let identities = Identities::of_own_server(&own, link.now);
        match client_trust {
            Some(trust) => expect(ExpectCertificate { finishing, identities, trust }),
            None => expect(ExpectClientFinished(finishing, Authenticated { identities, peer_chain: None })),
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
        let chain = parse_chain(message)?;
        if chain.is_empty() {
            return Err(Error::CertificateRequired);
        }
        let check = ChainRequest { trust, chain, server: None, now: link.now };
        request::check_chain(check, |chain, _| {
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
        let Signed { chain, .. } = check_signature(chain, Sender::Client, message, (config.common(), keys))?;
        let identities = Identities {
            peer_names: chain.names().to_vec(),
            client_is_quantum_safe: Some(chain.is_quantum_safe()),
            expires: identities.expires.min(chain.expires()),
            ..identities
        };
        expect(ExpectClientFinished(finishing, Authenticated { identities, peer_chain: Some(chain) }))
    }
}
