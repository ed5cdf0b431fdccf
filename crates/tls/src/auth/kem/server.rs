use kemward_crypto::{KeyHandle, Secret};
use kemward_pki::{Trust, VerifiedChain};

use super::{authenticate, decapsulate, encapsulate, ending};
use crate::Protection;
use crate::auth::certificate::server::check_client;
use crate::auth::finish::Ending;
use crate::auth::{Authenticated, Identities, ServerHandshake};
use crate::error::Result;
use crate::schedule::AuthenticatedSecret;
use crate::state::{Link, Next, State, expect};
use crate::wire::{Kind, Message};

pub(in crate::auth) fn start(
    handshake: Box<ServerHandshake>,
    key: KeyHandle,
    identities: Identities,
    client_trust: Option<Trust>,
) -> Result<Next> {
    expect(ExpectEncapsulation { handshake, key, identities, client_trust })
}

struct ExpectEncapsulation {
    handshake: Box<ServerHandshake>,
    key: KeyHandle,
    identities: Identities,
    client_trust: Option<Trust>,
}

impl State for ExpectEncapsulation {
    fn expects(&self) -> &'static [Kind] {
        const { &[Kind::KEM_ENCAPSULATION.before_key_change()] }
    }

    fn handle(self: Box<Self>, message: Message<'_>, _: &mut Link<'_>) -> Result<Next> {
        let Self { mut handshake, key, identities, client_trust } = *self;
        handshake.keys.transcript.add(message.bytes);
        decapsulate(message, key, move |server_kem, link| {
            let (secret, traffic) = authenticate(&handshake.keys, &server_kem);
            link.inbound.expect_handshake(&traffic.client)?;
            link.outbound.set_key(&traffic.server, link.out)?;
            match client_trust {
                Some(trust) => expect(ExpectCertificate { handshake, secret, identities, trust }),
                None => {
                    let authenticated = Authenticated::anonymous_client(identities);
                    expect(ExpectFinished {
                        handshake,
                        ending: ending(secret.main_secret(None)),
                        authenticated,
                    })
                }
            }
        })
    }
}

struct ExpectCertificate {
    handshake: Box<ServerHandshake>,
    secret: Box<AuthenticatedSecret>,
    identities: Identities,
    trust: Trust,
}

impl State for ExpectCertificate {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::CERTIFICATE]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut handshake, secret, identities, trust } = *self;
        handshake.keys.transcript.add(message.bytes);
        check_client(message, trust, link, move |chain, link| {
            let (authenticated, client_kem) = challenge(&mut handshake, identities, chain, link)?;
            expect(ExpectFinished {
                handshake,
                ending: ending(secret.main_secret(Some(&client_kem))),
                authenticated,
            })
        })
    }
}

/// Encapsulates to a client's validated key, if policy would admit its holder.
pub(in crate::auth) fn challenge(
    handshake: &mut ServerHandshake,
    identities: Identities,
    chain: VerifiedChain,
    link: &mut Link<'_>,
) -> Result<(Authenticated, Secret)> {
    let (config, key) = (handshake.config.common(), chain.public_key().clone());
    config.kemtls.check_client_key(&key)?;
    let authenticated = Authenticated::client(identities, chain);
    config.policy.admit(Protection::new(&handshake.negotiated, Some(authenticated.identities())))?;
    Ok((authenticated, encapsulate(&key, &mut handshake.keys, link)?))
}

struct ExpectFinished {
    handshake: Box<ServerHandshake>,
    ending: Box<Ending>,
    authenticated: Authenticated,
}

impl State for ExpectFinished {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::FINISHED]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut handshake, ending, authenticated } = *self;
        let checked = handshake.keys.check_finished(&ending.client, message)?;
        link.inbound.expect_data(&handshake.keys.client_application(&ending.main))?;
        let exporter = handshake.send_finished(&ending, link)?;
        handshake.conclude((&ending.main, exporter), (authenticated, checked), link)
    }
}
