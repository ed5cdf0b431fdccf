//! The server's CertificateRequest, Certificate and CertificateVerify (RFC 8446, sections 4.3.2, 4.4.2 and 4.4.3).

use kemward_pki::VerifiedChain;

use super::ClientHandshake;
use super::finished::expect_finished;
use crate::config::{Accepted, CertifiedKey};
use crate::error::Result;
use crate::handshake::certificate::{Choice, ClientCertificate, check_certificate_verify};
use crate::handshake::{Authenticated, Context, Next, expect, request};
use crate::identity::{Identities, Method};
use crate::record::Role;
use crate::ticket::KnownChain;
use crate::wire::certificate::{Verifiable, parse_stapled_chain};
use crate::wire::{HandshakeType, Message};
use crate::{ChainRequest, Credential, CredentialsRequest, Error, PeerOffer, experimental};

/// `cached` is the chain that the server has said it will only name. A CertificateRequest is kept as `request`,
/// since it cannot be answered until the server's kind of key is known.
pub fn expect_certificate(
    mut handshake: Box<ClientHandshake>,
    cached: Option<KnownChain>,
    request: Option<Vec<u8>>,
) -> Result<Next> {
    let types: &[_] = match request {
        None => &[HandshakeType::CERTIFICATE_REQUEST, HandshakeType::CERTIFICATE],
        Some(_) => &[HandshakeType::CERTIFICATE],
    };
    expect(types, move |message, cx| {
        handshake.keys.transcript.add(message.bytes);
        if message.kind == HandshakeType::CERTIFICATE_REQUEST {
            Verifiable::from_request(message)?;
            return expect_certificate(handshake, cached, Some(message.bytes.into()));
        }
        let (chain, ocsp_responses) = match cached {
            Some(known) => (known.expand(message)?, Vec::new()),
            None => parse_stapled_chain(message, handshake.config.side().requests_ocsp)?,
        };
        if chain.is_empty() {
            return Err(Error::Malformed("Certificate, which holds no certificate"));
        }
        let trust = handshake.config.side().trust.clone().ok_or(Error::StaleServerKey)?;
        let check =
            ChainRequest { trust, chain, ocsp_responses, server: Some(handshake.name.clone()), now: cx.now };
        request::check_chain(check, |chain, cx| match &request {
            Some(bytes) if handshake.config.side().has_late_credentials => {
                let offer = CredentialsRequest(PeerOffer::of(&verifiable(bytes)?).into());
                request::credentials(offer, |late, cx| accept(handshake, request, late, chain, cx))
            }
            _ => accept(handshake, request, Vec::new(), chain, cx),
        })
    })
}

fn verifiable(request: &[u8]) -> Result<Verifiable<'_>> {
    Verifiable::from_request(Message { kind: HandshakeType::CERTIFICATE_REQUEST, bytes: request })
}

/// Goes on from a valid chain, and chooses the client's own certificate if the server asked for one.
fn accept(
    handshake: Box<ClientHandshake>,
    request: Option<Vec<u8>>,
    late: Vec<Credential>,
    chain: VerifiedChain,
    cx: &mut Context<'_>,
) -> Result<Next> {
    let (config, key) = (handshake.config.common(), chain.public_key().algorithm());
    if !config.accepts_server_key(key) {
        return Err(Error::Illegal("its certificate holds a kind of key that was not offered"));
    }
    let certificate = match &request {
        None => ClientCertificate::NotAsked,
        Some(bytes) => {
            let late = late.into_iter().filter(|own| config.may_present(own)).map(CertifiedKey::new);
            let late: Vec<_> = late.filter(|own| own.validate().is_ok()).collect();
            Choice::best(config, &late, &verifiable(bytes)?, Accepted::same_as(key), None, false)
                .map_or(ClientCertificate::NoCertificate, ClientCertificate::Present)
        }
    };
    if key.is_kem() {
        return experimental::client::after_certificate(handshake, certificate, chain, cx);
    }
    expect_certificate_verify(handshake, certificate, chain)
}

fn expect_certificate_verify(
    mut handshake: Box<ClientHandshake>,
    certificate: ClientCertificate,
    chain: VerifiedChain,
) -> Result<Next> {
    expect(&[HandshakeType::CERTIFICATE_VERIFY], move |message, cx| {
        let ClientHandshake { config, keys, .. } = &mut *handshake;
        let signed = check_certificate_verify(chain, Role::Server, message, config.common(), keys)?;
        let own = if let ClientCertificate::Present(own) = &certificate { Some(own) } else { None };
        let server = Authenticated::by_signature(signed, |chain, scheme| Identities {
            client_scheme: own.and_then(|own| own.method.scheme()),
            ..Identities::seen_by_client(
                chain,
                Method::Signature(scheme),
                certificate.is_quantum_safe(),
                cx.now,
            )
        });
        expect_finished(handshake, server, certificate)
    })
}
