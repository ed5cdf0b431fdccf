//! CertificateRequest, and each side's Certificate and CertificateVerify (RFC 8446, sections 4.3.2, 4.4.2 and 4.4.3).

use kemward_pki::{ServerName, Trust, VerifiedChain};

use super::ServerHandshake;
use super::finished::{Finishing, expect_finished};
use crate::config::Accepted;
use crate::error::Result;
use crate::handshake::certificate::{
    Choice, check_certificate_verify, check_client, encode_verifiable, send_certificate_verify, sign_request,
};
use crate::handshake::{Authenticated, Context, Next, expect, request};
use crate::identity::{Identities, Method};
use crate::record::Role;
use crate::wire::certificate::{Verifiable, parse_chain};
use crate::wire::extension::{Extension, Extensions, Offered};
use crate::wire::{HandshakeType, Write};
use crate::{Incompatible, ServerConfig, experimental};

/// Enough for a company's roots, and too little for a public store.
pub const AUTHORITIES_LEN: usize = 8 * 1024;

/// Chooses the chain for a client that sent these `extensions`.
pub fn choose(
    config: &ServerConfig,
    extensions: &Extensions<'_>,
    server_name: Option<&str>,
) -> Result<Choice> {
    let (common, verifiable) = (config.common(), Verifiable::from_extensions(extensions)?);
    let name = server_name.and_then(|name| ServerName::try_from(name).ok());
    choose_in_rollout(config, extensions, |holds_back_new| {
        Choice::best(common, &[], &verifiable, common.server_authentication(), name.as_ref(), holds_back_new)
    })
}

/// Applies a rollout. `best` gives the best chain, when told whether to hold the new ones back.
pub fn choose_in_rollout(
    config: &ServerConfig,
    extensions: &Extensions<'_>,
    best: impl Fn(bool) -> Option<Choice>,
) -> Result<Choice> {
    let (side, best) = (config.side(), |holds_back| best(holds_back).ok_or(Incompatible::SignatureScheme));
    let is_spared = side.spares_browsers && extensions.has(Extension::TrustAnchors);
    let otherwise = best(is_spared || side.rollout.is_some())?;
    match config.client_in_share().filter(|_| !is_spared && !otherwise.certified.is_new) {
        Some(client) => {
            let own = best(false)?;
            Ok(Choice { trial: own.certified.is_new.then(|| client.clone()), ..own })
        }
        None => Ok(otherwise),
    }
}

/// Sends the rest of the server's flight, through its Finished.
pub fn send(mut handshake: Box<ServerHandshake>, own: Choice, cx: &mut Context<'_>) -> Result<Next> {
    let ServerHandshake { config, keys, negotiated, .. } = &mut *handshake;
    let (key, client_trust) = (own.certified.credential.key(), config.side().client_trust.clone());
    if let Some(trust) = &client_trust {
        let (accepted, offered) = (Accepted::same_as(key.algorithm()), &mut Offered::default());
        keys.send(HandshakeType::CERTIFICATE_REQUEST, cx, |out| {
            out.opaque::<1>(&[]);
            out.vector::<2>(|out| {
                encode_verifiable(out, offered, config.common(), accepted, Some(trust), AUTHORITIES_LEN)
            });
        });
    }
    match negotiated.cached_certificate {
        true => keys.send(HandshakeType::CERTIFICATE, cx, |out| out.opaque::<1>(&own.certified.fingerprint)),
        false => own.send_certificate(keys, cx),
    }
    if let Some(client) = &own.trial {
        client.start_trial();
    }
    let identities = Identities {
        server: own.certified.identity(negotiated.server_name.as_deref()),
        ..Identities::of_server(own.method, own.is_quantum_safe(), cx.now)
    };
    let Method::Signature(scheme) = own.method else {
        return experimental::server::after_certificate(handshake, key.clone(), identities, client_trust);
    };
    request::sign(sign_request(&own.certified, scheme, Role::Server, keys), move |signature, cx| {
        send_certificate_verify(scheme, &signature, &mut handshake.keys, cx);
        let finishing = Finishing::start(handshake.keys.finished_keys(), handshake, cx)?;
        match client_trust {
            Some(trust) => expect_certificate(finishing, identities, trust),
            None => expect_finished(finishing, Authenticated::anonymous_client(identities)),
        }
    })
}

fn expect_certificate(mut finishing: Finishing, identities: Identities, trust: Trust) -> Result<Next> {
    expect(&[HandshakeType::CERTIFICATE], move |message, cx| {
        finishing.handshake.keys.transcript.add(message.bytes);
        if finishing.handshake.config.side().admits_anonymous && parse_chain(message)?.is_empty() {
            return expect_finished(finishing, Authenticated::anonymous_client(identities));
        }
        check_client(message, trust, cx, |chain, _| expect_certificate_verify(finishing, identities, chain))
    })
}

fn expect_certificate_verify(
    mut finishing: Finishing,
    identities: Identities,
    chain: VerifiedChain,
) -> Result<Next> {
    expect(&[HandshakeType::CERTIFICATE_VERIFY], move |message, _| {
        let ServerHandshake { config, keys, .. } = &mut *finishing.handshake;
        let signed = check_certificate_verify(chain, Role::Client, message, config.common(), keys)?;
        let client = Authenticated::by_signature(signed, |chain, scheme| Identities {
            client_scheme: Some(scheme),
            ..identities.with_client(chain)
        });
        expect_finished(finishing, client)
    })
}
