//! Certificate and CertificateRequest (RFC 8446, sections 4.3.2 and 4.4.2).

use kemward_pki::CertificateDer;

use super::extension::{Extension, Extensions, Offered, Place};
use super::hello::Authorities;
use super::{Codes, Message, Reader, Write};
use crate::Error;
use crate::error::Result;
use crate::limits::CHAIN_CERTIFICATES;

/// A peer's chain, leaf first. It may be empty.
pub fn parse_chain(message: Message<'_>) -> Result<Vec<CertificateDer<'static>>> {
    parse_stapled_chain(message, false).map(|(chain, _)| chain)
}

/// A chain, and the OCSP response of each certificate, which is empty where none is stapled (section 4.4.2.1).
pub fn parse_stapled_chain(
    message: Message<'_>,
    requested_ocsp: bool,
) -> Result<(Vec<CertificateDer<'static>>, Vec<Vec<u8>>)> {
    let list = message.body().all(|body| {
        empty_context(body)?;
        body.vector::<3>()
    })?;
    let (mut chain, mut responses, mut offered) = (Vec::new(), Vec::new(), Offered::default());
    if requested_ocsp {
        offered.permit(Extension::StatusRequest);
    }
    list.each(|list| {
        if chain.len() == CHAIN_CERTIFICATES {
            return Err(Error::TooMany { what: "certificates", limit: CHAIN_CERTIFICATES });
        }
        chain.push(list.filled::<3>()?.bytes().to_vec().into());
        let extensions = Extensions::split(list.vector::<2>()?)?.reply(Place::Certificate, offered)?;
        let response = extensions.get(Extension::StatusRequest, |body| match body.u8()? {
            OCSP => Ok(body.filled::<3>()?.bytes().to_vec()),
            _ => Err(body.malformed()),
        })?;
        responses.push(response.unwrap_or_default());
        Ok(())
    })?;
    Ok((chain, responses))
}

/// The CertificateStatusType of OCSP (RFC 6066, section 8).
const OCSP: u8 = 1;

pub fn encode_chain(out: &mut Vec<u8>, chain: &[CertificateDer<'_>]) {
    encode_stapled_chain(out, chain, None);
}

/// Section 4.4.2.1: the leaf's entry carries the response.
pub fn encode_stapled_chain(
    out: &mut Vec<u8>,
    chain: &[CertificateDer<'_>],
    mut ocsp_response: Option<&[u8]>,
) {
    out.opaque::<1>(&[]);
    out.vector::<3>(|out| {
        for certificate in chain {
            out.opaque::<3>(certificate);
            out.vector::<2>(|out| {
                if let Some(response) = ocsp_response.take() {
                    Extension::StatusRequest.encode(out, |out| {
                        out.push(OCSP);
                        out.opaque::<3>(response);
                    });
                }
            });
        }
    });
}

/// It names no responders, and has no extensions.
pub fn encode_ocsp_request(out: &mut Vec<u8>) {
    out.push(OCSP);
    out.opaque::<2>(&[]);
    out.opaque::<2>(&[]);
}

pub fn asks_for_ocsp(hello: &Extensions<'_>) -> Result<bool> {
    let kind = hello.get(Extension::StatusRequest, |body| {
        let kind = body.u8()?;
        body.take(body.bytes().len())?;
        Ok(kind)
    })?;
    Ok(kind == Some(OCSP))
}

/// Only authentication after the handshake has a context, and this engine does not offer it.
fn empty_context(body: &mut Reader<'_>) -> Result<()> {
    if body.vector::<1>()?.is_empty() { Ok(()) } else { Err(body.malformed()) }
}

/// What a ClientHello or CertificateRequest says that its sender can verify.
pub struct Verifiable<'a> {
    pub schemes: Codes<'a>,
    pub certificate_schemes: Codes<'a>,
    pub authorities: Option<Authorities<'a>>,
}

impl<'a> Verifiable<'a> {
    pub fn from_extensions(extensions: &Extensions<'a>) -> Result<Self> {
        let schemes = extensions.need(Extension::SignatureAlgorithms, Reader::codes::<2>)?;
        let for_certificates = extensions.get(Extension::SignatureAlgorithmsCert, Reader::codes::<2>)?;
        let authorities = extensions.get(Extension::CertificateAuthorities, Authorities::parse)?;
        Ok(Self { schemes, certificate_schemes: for_certificates.unwrap_or(schemes), authorities })
    }

    pub fn from_request(message: Message<'a>) -> Result<Self> {
        let block = message.body().all(|body| {
            empty_context(body)?;
            body.vector::<2>()
        })?;
        Self::from_extensions(&Extensions::split(block)?.request(Place::CertificateRequest)?)
    }
}
