use kemward_pki::{Trust, VerifiedChain};

use super::{Accepted, Choice, encode_verifiable};
use crate::auth::{Identities, Method, ServerHandshake, kem, signature};
use crate::error::Result;
use crate::request::{self, Then};
use crate::state::{Link, Next};
use crate::wire::certificate::parse_chain;
use crate::wire::extension::Offered;
use crate::wire::{Kind, Message, Write};
use crate::{ChainRequest, Error};

/// Enough for a company's roots, and too little for a public store.
const AUTHORITIES_LEN: usize = 8 * 1024;

pub fn start(mut handshake: Box<ServerHandshake>, own: Choice, link: &mut Link<'_>) -> Result<Next> {
    let ServerHandshake { config, keys, negotiated, .. } = &mut *handshake;
    let client_trust = config.side().client_trust.clone();
    if let Some(trust) = &client_trust {
        let same_kind = Accepted { signatures: !own.presenter.is_kem(), kems: own.presenter.is_kem() };
        keys.send(Kind::CERTIFICATE_REQUEST, link, |out| {
            out.opaque::<1>(&[]);
            out.vector::<2>(|out| {
                let roots = (Some(trust), AUTHORITIES_LEN);
                encode_verifiable(out, &mut Offered::default(), (config.common(), same_kind), roots);
            });
        });
    }
    match negotiated.cached_certificate {
        true => keys.send(Kind::CERTIFICATE, link, |out| out.opaque::<1>(&own.presenter.fingerprint)),
        false => own.presenter.send(keys, link),
    }
    let identities = Identities {
        server: own.presenter.identity(negotiated.server_name.as_deref()),
        ..Identities::of_server(own.method, own.is_quantum_safe(), link.now)
    };
    let key = own.presenter.credential.key().clone();
    match own.method {
        Method::Signature(scheme) => {
            signature::server::start(handshake, (key, scheme), identities, client_trust)
        }
        Method::Kem(_) | Method::StoredKem(_) => kem::server::start(handshake, key, identities, client_trust),
    }
}

/// Validates a client's Certificate, which may not be empty.
pub(in crate::auth) fn check_client(
    message: Message<'_>,
    trust: Trust,
    link: &Link<'_>,
    then: impl Then<VerifiedChain>,
) -> Result<Next> {
    let chain = parse_chain(message)?;
    if chain.is_empty() {
        return Err(Error::CertificateRequired);
    }
    request::check_chain(ChainRequest { trust, chain, server: None, now: link.now }, then)
}
