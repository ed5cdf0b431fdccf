//! A server that accepts a pre-distributed key.

use std::time::SystemTime;

use kemward_crypto::{CipherSuite, Secret};
use kemward_pki::{Trust, VerifiedChain};

use super::server::challenge;
use super::{EARLY_CERTIFICATE_LEN, early_traffic, finished_keys};
use crate::config::HeldKey;
use crate::error::Result;
use crate::handshake::certificate::check_client;
use crate::handshake::{Authenticated, Context, Next, expect, request};
use crate::hooks::{EarlyRecords, Handshake, Server, UnsentHello};
use crate::identity::{Identities, Method};
use crate::schedule::EarlySecret;
use crate::wire::HandshakeType;
use crate::wire::extension::{Extension, Extensions};
use crate::wire::hello::ClientHello;
use crate::{DecapsulateRequest, Error, ServerConfig};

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
        // A client that has pinned the key and has no certificate could not fall back to a full handshake.
        let is_anonymous = config.side().admits_anonymous && !has_early_auth;
        let client_trust = config.side().client_trust.clone().filter(|_| !is_anonymous);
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
            server_is_quantum_safe: self.held.is_quantum_safe,
            ..Identities::of_server(method, false, now)
        }
    }

    /// Its extensions in the ServerHello.
    pub fn encode(&self, out: &mut Vec<u8>) {
        Extension::StoredAuthKey.encode(out, |_| {});
        if self.client_trust.is_some() {
            Extension::EarlyAuth.encode(out, |_| {});
        }
    }

    /// The ServerHello waits for the stored key's secret, and for the early certificate if that is to be read.
    pub fn authenticate(self, mut reply: Box<impl UnsentHello>, cx: &Context<'_>) -> Result<Next> {
        let identities = self.identities(cx.now);
        let Self { held, ciphertext, client_trust } = self;
        request::decapsulate(DecapsulateRequest { key: held.key, ciphertext }, |server_kem, cx| {
            let Some(trust) = client_trust else { return finish(reply, &server_kem, identities, None, cx) };
            let (suite, transcript, log) = reply.parts();
            cx.inbound.expect_handshake(&early_traffic(suite, &server_kem, &transcript.hash(), log))?;
            expect(const { &[HandshakeType::CERTIFICATE.before_key_change()] }, move |message, cx| {
                let (_, transcript, _) = reply.parts();
                transcript.add(message.bytes);
                check_client(message, trust, cx, move |chain, cx| {
                    finish(reply, &server_kem, identities, Some(chain), cx)
                })
            })
        })
    }
}

fn finish(
    mut reply: Box<impl UnsentHello>,
    server_kem: &Secret,
    identities: Identities,
    client_chain: Option<VerifiedChain>,
    cx: &mut Context<'_>,
) -> Result<Next> {
    let early = EarlySecret::new(reply.parts().0.hash(), server_kem.expose());
    let records = if client_chain.is_some() { EarlyRecords::AlreadyRead } else { EarlyRecords::Skip };
    let mut handshake = reply.send(Some(&early), records, cx)?;
    let (client, client_kem) = match client_chain {
        Some(chain) => {
            challenge(&mut *handshake, identities, chain, cx).map(|(proof, kem)| (proof, Some(kem)))?
        }
        None => (Authenticated::anonymous_client(identities), None),
    };
    let finished = finished_keys(handshake.keys().secret.main_secret_with(client_kem.as_ref()));
    handshake.finish(finished, client, cx)
}
