//! Bounds on the search for a path, which a peer can start before it has proved anything.

use rustls_pki_types::CertificateDer;

use crate::ChainError;
use crate::x509::cert::Cert;

/// Each step of the search parses every candidate again.
pub(crate) const MAX_CANDIDATES: usize = 16;
/// webpki has the same limit.
pub(crate) const MAX_INTERMEDIATES: usize = 6;
/// How many certificates a search within the trust file visits.
pub(crate) const MAX_VISITS: usize = 256;
/// Issuers that share a subject make the search branch at each of its six levels.
const MAX_SAME_SUBJECT: usize = 3;

/// The certificates that follow a leaf, without repeats, unless they would make the search costly.
pub(crate) fn candidates<'a>(sent: &'a [CertificateDer<'_>]) -> Result<Vec<CertificateDer<'a>>, ChainError> {
    let mut distinct = Vec::new();
    for der in sent.iter().map(|der| CertificateDer::from(&der[..])) {
        if !distinct.contains(&der) {
            distinct.push(der);
        }
        if distinct.len() > MAX_CANDIDATES {
            let reason = format!("it has more than {MAX_CANDIDATES} certificates besides the leaf");
            return Err(ChainError::invalid(reason));
        }
    }
    if distinct.len() > MAX_SAME_SUBJECT {
        let subjects: Vec<_> = distinct.iter().map(|der| Cert::parse(der).map(|cert| cert.subject)).collect();
        // webpki may read a certificate that we cannot, and find any subject in it.
        let unread = subjects.iter().filter(|subject| subject.is_err()).count();
        let read = || subjects.iter().flatten();
        let namesakes = read().map(|subject| read().filter(|other| *other == subject).count()).max();
        if unread + namesakes.unwrap_or(0) > MAX_SAME_SUBJECT {
            let reason =
                format!("more than {MAX_SAME_SUBJECT} of its issuers share a subject or are malformed");
            return Err(ChainError::invalid(reason));
        }
    }
    Ok(distinct)
}

/// Whether webpki gave up because it had spent one of its budgets.
pub(crate) fn is_exhausted(error: &webpki::Error) -> bool {
    use webpki::Error as E;
    matches!(
        error,
        E::MaximumSignatureChecksExceeded
            | E::MaximumPathBuildCallsExceeded
            | E::MaximumNameConstraintComparisonsExceeded
    )
}
