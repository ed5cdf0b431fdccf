use std::time::SystemTime;

use kemward_crypto::{CipherSuite, KeyHandle, Secret};
use kemward_pki::{Trust, VerifiedChain};

use super::{EARLY_CERTIFICATE_LEN, early_traffic, key_fingerprint};
use crate::auth::certificate::server::check_client;
use crate::auth::finish::ExpectClientFinished;
use crate::auth::kem::ending;
use crate::auth::kem::server::challenge;
use crate::auth::{Authenticated, Identities, Method};
use crate::cache::Fingerprint;
use crate::error::Result;
use crate::hello::reply::Reply;
use crate::schedule::EarlySecret;
use crate::state::{Link, Next, State, expect};
use crate::ticket::ServerIdentity;
use crate::wire::extension::{Extension, Extensions};
use crate::wire::hello::ClientHello;
use crate::wire::{Kind, Message};
use crate::{DecapsulateRequest, Error, ServerConfig, request};

/// A private key that clients may have stored the public half of.
#[derive(Clone)]
pub struct HeldKey {
    fingerprint: Fingerprint,
    pub key: KeyHandle,
    /// This side's verdict on the key's chain. A bare key has none to weaken it.
    is_quantum_safe: bool,
}

impl HeldKey {
    pub fn new(key: KeyHandle, is_quantum_safe: bool) -> Self {
        Self { fingerprint: key_fingerprint(key.public_key()), key, is_quantum_safe }
    }

    pub fn identity(&self) -> ServerIdentity {
        ServerIdentity::of_stored_key(&self.fingerprint)
    }
}

/// A stored key that the server will accept.
pub struct Acceptance {
    held: HeldKey,
    ciphertext: Vec<u8>,
    /// The roots for the early certificate, if the server reads it.
    client_trust: Option<Trust>,
}

/// The suite of the early certificate, if one comes and the server would read it. It is worth selecting.
pub fn early_suite(config: &ServerConfig, hello: &ClientHello<'_>) -> Option<CipherSuite> {
    let is_wanted = hello.extensions.has(Extension::EarlyAuth) && config.side().client_trust.is_some();
    CipherSuite::from_code(hello.suites.first()?)
        .filter(|suite| is_wanted && config.common().suites.contains(suite))
}

/// How much to skip after this first hello, if its early certificate is not read.
pub fn bytes_to_skip(extensions: &Extensions<'_>) -> Option<usize> {
    extensions.has(Extension::EarlyAuth).then_some(EARLY_CERTIFICATE_LEN)
}

impl Acceptance {
    /// `None` declines the offer, if there was one, and leaves a full handshake.
    pub fn new(
        config: &ServerConfig,
        hello: &ClientHello<'_>,
        is_second_hello: bool,
    ) -> Result<Option<Self>> {
        let extensions = &hello.extensions;
        let offer = extensions.get(Extension::StoredAuthKey, |body| {
            Ok((body.filled::<1>()?.bytes(), body.filled::<2>()?.bytes()))
        })?;
        let has_early_auth = extensions.flag(Extension::EarlyAuth)?;
        let Some((fingerprint, ciphertext)) = offer else {
            return if has_early_auth { Err(Extension::StoredAuthKey.missing()) } else { Ok(None) };
        };
        if extensions.has(Extension::PreSharedKey) || extensions.has(Extension::EarlyData) {
            return Err(Error::Illegal("it offers a stored key beside a ticket or early data"));
        }
        let client_trust = config.side().client_trust.clone();
        if client_trust.is_some() && (is_second_hello || early_suite(config, hello).is_none()) {
            return Ok(None);
        }
        let held = config.side().held_keys.iter().find(|held| held.fingerprint == fingerprint);
        Ok(held.map(|held| Self { held: held.clone(), ciphertext: ciphertext.into(), client_trust }))
    }

    pub fn identities(&self, now: SystemTime) -> Identities {
        let method = Method::StoredKem(self.held.key.algorithm());
        Identities {
            server: self.held.identity(),
            ..Identities::of_server(method, self.held.is_quantum_safe, now)
        }
    }

    /// Its extensions in the ServerHello.
    pub fn encode(&self, out: &mut Vec<u8>) {
        Extension::StoredAuthKey.encode(out, |_| {});
        if self.client_trust.is_some() {
            Extension::EarlyAuth.encode(out, |_| {});
        }
    }
}

/// The ServerHello waits for the stored key's secret, and for the early certificate if that is to be read.
pub fn start(mut reply: Box<Reply>, acceptance: Acceptance, link: &Link<'_>) -> Result<Next> {
    let identities = acceptance.identities(link.now);
    let Acceptance { held, ciphertext, client_trust } = acceptance;
    request::decapsulate(DecapsulateRequest { key: held.key, ciphertext }, |server_kem, link| {
        let Some(trust) = client_trust else { return finish(reply, &server_kem, identities, None, link) };
        let traffic =
            early_traffic(reply.negotiated.suite, &server_kem, &reply.transcript.hash(), &reply.log);
        link.inbound.expect_handshake(&traffic)?;
        reply.bytes_to_skip = None;
        expect(ExpectEarlyCertificate { reply, server_kem, identities, trust })
    })
}

struct ExpectEarlyCertificate {
    reply: Box<Reply>,
    server_kem: Secret,
    identities: Identities,
    trust: Trust,
}

impl State for ExpectEarlyCertificate {
    fn expects(&self) -> &'static [Kind] {
        const { &[Kind::CERTIFICATE.before_key_change()] }
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self { mut reply, server_kem, identities, trust } = *self;
        reply.transcript.add(message.bytes);
        check_client(message, trust, link, move |chain, link| {
            finish(reply, &server_kem, identities, Some(chain), link)
        })
    }
}

fn finish(
    reply: Box<Reply>,
    server_kem: &Secret,
    identities: Identities,
    client_chain: Option<VerifiedChain>,
    link: &mut Link<'_>,
) -> Result<Next> {
    let early = EarlySecret::new(reply.negotiated.suite.hash(), server_kem.expose());
    let mut handshake = reply.send(Some(&early), false, link)?;
    let (authenticated, client_kem) = match client_chain {
        Some(chain) => {
            challenge(&mut handshake, identities, chain, link).map(|(proof, secret)| (proof, Some(secret)))?
        }
        None => (Authenticated::anonymous_client(identities), None),
    };
    let ending = ending(handshake.keys.secret.main_secret_with(client_kem.as_ref()));
    expect(ExpectClientFinished(handshake.finish_first(ending, link)?, authenticated))
}
