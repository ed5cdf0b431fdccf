use kemward_crypto::KeyHandle;
use kemward_pki::VerifiedChain;

use super::{authenticate, decapsulate, encapsulate, ending};
use crate::Protection;
use crate::auth::certificate::client::Reply;
use crate::auth::finish::Ending;
use crate::auth::{Authenticated, ClientHandshake, Identities, Method};
use crate::error::Result;
use crate::schedule::AuthenticatedSecret;
use crate::state::{Link, Next, State, expect};
use crate::wire::{Kind, Message};

pub(in crate::auth) fn start(
    mut handshake: Box<ClientHandshake>,
    reply: Reply,
    chain: VerifiedChain,
    link: &mut Link<'_>,
) -> Result<Next> {
    link.inbound.check_record_has_ended()?;
    let ClientHandshake { config, keys, negotiated, .. } = &mut *handshake;
    let method = Method::Kem(chain.public_key().algorithm());
    let identities = Identities::seen_by_client(&chain, method, reply.verdict(), link.now);
    // A server that falls short gets no encapsulation, no certificate and no data.
    let protection = config.common().policy.admit(Protection::new(negotiated, Some(&identities)))?;

    let server_kem = encapsulate(chain.public_key(), keys, link)?;
    let (secret, traffic) = authenticate(keys, &server_kem);
    link.outbound.set_key(&traffic.client, link.out)?;
    link.inbound.expect_handshake(&traffic.server)?;
    let own = reply.send(keys, link);
    let implicit = Implicit {
        handshake,
        authenticated: Authenticated { identities, peer_chain: Some(chain) },
        protection,
    };
    match own {
        Some(own) => {
            expect(ExpectEncapsulation { implicit, secret, key: own.presenter.credential.key().clone() })
        }
        None => implicit.send_finished(ending(secret.main_secret(None)), link),
    }
}

/// A client whose keys only the right server can share, and which does not know yet that the server does.
struct Implicit {
    handshake: Box<ClientHandshake>,
    authenticated: Authenticated,
    protection: Protection,
}

impl Implicit {
    fn send_finished(self, ending: Box<Ending>, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut handshake, authenticated, protection } = self;
        handshake.keys.send_finished(&ending.client, link);
        link.outbound.set_key(&handshake.keys.client_application(&ending.main), link.out)?;
        if handshake.config.side().writes_before_confirmation && !handshake.negotiated.qkd.is_on() {
            *link.early_protection = Some(Box::new(Protection { peer_names: Vec::new(), ..protection }));
            *link.peer_basis = authenticated.identities.peer_basis.clone();
        }
        expect(ExpectFinished { handshake, ending, authenticated })
    }
}

struct ExpectEncapsulation {
    implicit: Implicit,
    secret: Box<AuthenticatedSecret>,
    key: KeyHandle,
}

impl State for ExpectEncapsulation {
    fn expects(&self) -> &'static [Kind] {
        const { &[Kind::KEM_ENCAPSULATION.before_key_change()] }
    }

    fn handle(self: Box<Self>, message: Message<'_>, _: &mut Link<'_>) -> Result<Next> {
        let Self { mut implicit, secret, key } = *self;
        implicit.handshake.keys.transcript.add(message.bytes);
        decapsulate(message, key, move |client_kem, link| {
            implicit.send_finished(ending(secret.main_secret(Some(&client_kem))), link)
        })
    }
}

struct ExpectFinished {
    handshake: Box<ClientHandshake>,
    ending: Box<Ending>,
    authenticated: Authenticated,
}

impl State for ExpectFinished {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::FINISHED]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut handshake, ending, authenticated } = *self;
        let established = handshake.establish(&ending, authenticated, message, link)?;
        handshake.conclude(&ending.main, established, link)
    }
}
