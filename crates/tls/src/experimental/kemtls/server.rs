//! A server, from its own Certificate on.

use kemward_crypto::{KeyHandle, Secret};
use kemward_pki::{Trust, VerifiedChain};

use super::{AuthenticatedSecret, ENCAPSULATION, authenticate, decapsulate, encapsulate, finished_keys};
use crate::error::Result;
use crate::handshake::certificate::check_client;
use crate::handshake::{Authenticated, Context, Established, FinishedKeys, Next, expect};
use crate::hooks::Server;
use crate::identity::Identities;
use crate::wire::HandshakeType;
use crate::wire::certificate::parse_chain;
use crate::{Error, Protection};

pub fn after_certificate(
    mut handshake: Box<impl Server>,
    key: KeyHandle,
    identities: Identities,
    client_trust: Option<Trust>,
) -> Result<Next> {
    expect(&[ENCAPSULATION], move |message, _| {
        handshake.keys().transcript.add(message.bytes);
        decapsulate(message, key, move |server_kem, cx| {
            let (secret, traffic) = authenticate(handshake.keys(), &server_kem);
            cx.inbound.expect_handshake(&traffic.client)?;
            cx.outbound.set_key(&traffic.server, cx.out)?;
            if let Some(trust) = client_trust {
                return expect_certificate(handshake, secret, identities, trust);
            }
            let finished = finished_keys(secret.main_secret(None));
            expect_finished(handshake, finished, Authenticated::anonymous_client(identities))
        })
    })
}

fn expect_certificate(
    mut handshake: Box<impl Server>,
    secret: Box<AuthenticatedSecret>,
    identities: Identities,
    trust: Trust,
) -> Result<Next> {
    expect(&[HandshakeType::CERTIFICATE], move |message, cx| {
        handshake.keys().transcript.add(message.bytes);
        if handshake.admits_anonymous() && parse_chain(message)?.is_empty() {
            let finished = finished_keys(secret.main_secret(None));
            return expect_finished(handshake, finished, Authenticated::anonymous_client(identities));
        }
        check_client(message, trust, cx, move |chain, cx| {
            let (authenticated, client_kem) = challenge(&mut *handshake, identities, chain, cx)?;
            let finished = finished_keys(secret.main_secret(Some(&client_kem)));
            expect_finished(handshake, finished, authenticated)
        })
    })
}

/// Encapsulates to a client's validated key, if policy would admit its holder.
pub fn challenge(
    handshake: &mut impl Server,
    identities: Identities,
    chain: VerifiedChain,
    cx: &mut Context<'_>,
) -> Result<(Authenticated, Secret)> {
    let ((config, negotiated, keys), key) = (handshake.parts(), chain.public_key().clone());
    if key.algorithm().authentication_code().is_none() {
        return Err(Error::Illegal("its certificate holds no KEM key that was asked for"));
    }
    let authenticated = Authenticated::by_kem(identities.with_client(&chain), Some(chain));
    config.policy.admit_unconfirmed(Protection::new(negotiated, Some(&authenticated.identities)))?;
    Ok((authenticated, encapsulate(&key, keys, cx)?))
}

fn expect_finished(
    mut handshake: Box<impl Server>,
    finished: Box<FinishedKeys>,
    authenticated: Authenticated,
) -> Result<Next> {
    expect(&[HandshakeType::FINISHED], move |message, cx| {
        let checked = handshake.keys().check_finished(&finished.client, message)?;
        cx.inbound.expect_data(&handshake.keys().client_application(&finished.main))?;
        let exporter = handshake.send_finished(&finished, cx)?;
        let (config, negotiated, _) = handshake.parts();
        let established = Established::new(negotiated, authenticated, checked, &config.policy, exporter)?;
        handshake.conclude(&finished.main, established, cx)
    })
}
