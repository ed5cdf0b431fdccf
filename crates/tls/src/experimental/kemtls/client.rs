//! A client, from the server's Certificate on.

use kemward_crypto::KeyHandle;
use kemward_pki::VerifiedChain;

use super::{AuthenticatedSecret, ENCAPSULATION, authenticate, decapsulate, encapsulate, finished_keys};
use crate::Protection;
use crate::error::Result;
use crate::handshake::certificate::ClientCertificate;
use crate::handshake::{Authenticated, Context, FinishedKeys, Next, expect};
use crate::hooks::Client;
use crate::identity::{Identities, Method};
use crate::wire::HandshakeType;

pub fn after_certificate<H: Client>(
    mut handshake: Box<H>,
    certificate: ClientCertificate,
    chain: VerifiedChain,
    cx: &mut Context<'_>,
) -> Result<Next> {
    cx.inbound.check_record_has_ended()?;
    let (config, negotiated, keys) = handshake.parts();
    let method = Method::Kem(chain.public_key().algorithm());
    let identities = Identities::seen_by_client(&chain, method, certificate.is_quantum_safe(), cx.now);
    // A server that falls short gets no encapsulation, no certificate and no data.
    let protection = config.policy.admit(Protection::new(negotiated, Some(&identities)))?;

    let server_kem = encapsulate(chain.public_key(), keys, cx)?;
    let (secret, traffic) = authenticate(keys, &server_kem);
    cx.outbound.set_key(&traffic.client, cx.out)?;
    cx.inbound.expect_handshake(&traffic.server)?;
    let own = certificate.send(keys, cx);
    let implicit =
        Implicit { handshake, authenticated: Authenticated::by_kem(identities, Some(chain)), protection };
    match own {
        Some(own) => expect_encapsulation(implicit, secret, own.certified.credential.key().clone()),
        None => implicit.send_finished(finished_keys(secret.main_secret(None)), cx),
    }
}

/// The server is implicitly authenticated: nobody else can have the keys, but it has not shown yet that it has them.
struct Implicit<H> {
    handshake: Box<H>,
    authenticated: Authenticated,
    protection: Protection,
}

impl<H: Client> Implicit<H> {
    fn send_finished(self, finished: Box<FinishedKeys>, cx: &mut Context<'_>) -> Result<Next> {
        let Self { mut handshake, authenticated, protection } = self;
        let (config, negotiated, keys) = handshake.parts();
        keys.send_finished(&finished.client, cx);
        cx.outbound.set_key(&keys.client_application(&finished.main), cx.out)?;
        if config.writes_before_confirmation && !negotiated.experimental.defers_data() {
            let protection = Protection { peer_names: Vec::new(), ..protection };
            cx.progress.allow_early_writes(protection, &authenticated.identities);
        }
        expect_finished(handshake, finished, authenticated)
    }
}

fn expect_encapsulation(
    mut implicit: Implicit<impl Client>,
    secret: Box<AuthenticatedSecret>,
    key: KeyHandle,
) -> Result<Next> {
    expect(&[ENCAPSULATION], move |message, _| {
        implicit.handshake.keys().transcript.add(message.bytes);
        decapsulate(message, key, move |client_kem, cx| {
            implicit.send_finished(finished_keys(secret.main_secret(Some(&client_kem))), cx)
        })
    })
}

fn expect_finished(
    mut handshake: Box<impl Client>,
    finished: Box<FinishedKeys>,
    authenticated: Authenticated,
) -> Result<Next> {
    expect(&[HandshakeType::FINISHED], move |message, cx| {
        let established = handshake.receive_finished(&finished, authenticated, message, cx)?;
        handshake.conclude(&finished.main, established, cx)
    })
}
