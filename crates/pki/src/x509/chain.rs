//! The order and the size of a list of certificates.

use std::collections::HashSet;

use rustls_pki_types::CertificateDer;

use super::cert::Cert;
use super::purpose::Purpose;
use crate::ChainError;

/// Ten segments of 1,460 bytes (RFC 6928).
const TCP_FIRST_WINDOW: usize = 14_600;
/// A ServerHello with an X25519MLKEM768 share, the small messages, and record overhead.
const REST_OF_FLIGHT: usize = 1_400;
/// The largest handshake message that common peers take by default, largest first.
const PEER_CAPS: [(usize, &str); 2] = [(64 * 1024, "rustls and the JDK"), (32 * 1024, "the JDK")];

pub(crate) fn split_leaf<'a, 'd>(
    chain: &'a [CertificateDer<'d>],
) -> Result<(&'a CertificateDer<'d>, &'a [CertificateDer<'d>]), ChainError> {
    chain.split_first().ok_or_else(|| ChainError::malformed("the chain is empty"))
}

/// The indices of the leaves or, if there are none, of the CAs that issued none of the others.
pub(crate) fn lowest(certs: &[Cert<'_>]) -> Vec<usize> {
    let issuers: HashSet<_> =
        certs.iter().filter(|cert| !cert.is_self_issued()).map(Cert::canonical_issuer).collect();
    let rank = |cert: &Cert<'_>| (cert.is_ca(), issuers.contains(cert.canonical_subject()));
    let lowest = certs.iter().map(rank).min();
    (0..certs.len()).filter(|&at| Some(rank(&certs[at])) == lowest).collect()
}

/// Whether a chain, leaf first, is too large for a common peer or for TCP's first window.
pub(crate) fn size_warning(certs: &[Cert<'_>]) -> Option<String> {
    // The Certificate message: a context and a list, with a length and extensions for each entry.
    let message = 4 + certs.iter().map(|cert| cert.der.len() + 5).sum::<usize>();
    if let Some((cap, peers)) = PEER_CAPS.iter().find(|(cap, _)| message > *cap) {
        return Some(format!("the chain takes {message} bytes, over the {cap} that {peers} will accept"));
    }
    let leaf = certs.first().filter(|leaf| leaf.extensions.allows_purpose(Purpose::Server.oid()))?;
    // A KEM key proves itself in a later flight.
    let signature =
        leaf.public_key().ok().and_then(|key| key.algorithm().sizes().signature).unwrap_or_default();
    let flight = message + signature + REST_OF_FLIGHT;
    (flight > TCP_FIRST_WINDOW).then(|| {
        format!(
            "a server's first flight with this chain is about {flight} bytes, over TCP's usual first window \
             of {TCP_FIRST_WINDOW}, which adds a round trip to each full handshake; ML-DSA-44 is smaller"
        )
    })
}

/// Moves each issuer to just after what it issued, starting from `certs[0]`. Returns the path's length.
pub(crate) fn put_issuers_in_order(certs: &mut [Cert<'_>]) -> usize {
    let mut length = 1;
    loop {
        let last = &certs[length - 1];
        let named = (length..certs.len()).rev().filter(|&at| last.names_as_issuer(&certs[at]));
        let is_ambiguous = named.clone().nth(1).is_some();
        let issuer = named.max_by_key(|&at| {
            (is_ambiguous && last.check_signed_by(&certs[at]).is_ok(), certs[at].validity.not_after)
        });
        match issuer {
            Some(at) if !last.is_self_issued() => certs[length..=at].rotate_right(1),
            _ => return length,
        }
        length += 1;
    }
}
