//! Works out which certificates of a trust file issued which.

use std::collections::{HashMap, HashSet};

use super::search::MAX_CANDIDATES;
use crate::x509::cert::Cert;

/// Signature checks for a file, besides two for each of its certificates.
const SPARE_CHECKS: usize = 1000;

/// Where a certificate stands among the others of its file.
pub(super) enum Origin {
    SelfSigned,
    /// Its issuer is not in the file.
    Outside,
    /// Its issuer is in the file, or a self-signed copy of it. These certificates' key is known to have signed it.
    Inside(Vec<usize>),
}

/// A certificate whose issuer is uncertain counts as `Inside`, since that can only refuse more peers.
pub(super) fn origins(certs: &[Cert<'_>]) -> Vec<Origin> {
    let mut by_subject = HashMap::<_, Vec<_>>::new();
    certs
        .iter()
        .enumerate()
        .for_each(|(at, cert)| by_subject.entry(cert.canonical_subject()).or_default().push(at));
    let mut search = Search { certs, checks_left: SPARE_CHECKS + 2 * certs.len() };
    let named = |issuer: &[u8]| by_subject.get(issuer).map_or(&[][..], Vec::as_slice);
    let mut origins: Vec<_> =
        certs.iter().map(|cert| search.origin(cert, named(cert.canonical_issuer()))).collect();
    // As an anchor of its own, a cross-signed copy would shed the limits of the self-signed root.
    let roots: HashSet<_> = (certs.iter().zip(&origins))
        .filter(|(cert, origin)| cert.is_ca() && matches!(origin, Origin::SelfSigned))
        .map(|(cert, _)| (cert.canonical_subject(), cert.spki))
        .collect();
    for (cert, origin) in certs.iter().zip(&mut origins) {
        if matches!(origin, Origin::Outside) && roots.contains(&(cert.canonical_subject(), cert.spki)) {
            *origin = Origin::Inside(Vec::new());
        }
    }
    origins
}

struct Search<'a> {
    certs: &'a [Cert<'a>],
    checks_left: usize,
}

impl Search<'_> {
    fn origin(&mut self, cert: &Cert<'_>, named: &[usize]) -> Origin {
        let certs = self.certs;
        let is_other = |at: &usize| !cert.is_self_issued() || certs[*at].spki != cert.spki;
        let others = || named.iter().copied().filter(is_other);
        // A CA that changes its key certifies the new one under its own name (RFC 5280, section 6.1).
        if cert.is_self_issued() {
            let names_own_key = cert.names_key_of(cert) != Some(false);
            let is_plain = names_own_key && others().next().is_none();
            if is_plain || self.is_signed(cert, cert).unwrap_or(names_own_key) {
                return Origin::SelfSigned;
            }
        }
        // Key identifiers are only hints, so the other namesakes are tried too, but later.
        let (hinted, rest): (Vec<_>, Vec<_>) =
            others().partition(|&at| cert.names_key_of(&certs[at]) == Some(true));
        let mut is_inside = !hinted.is_empty();
        for at in hinted.into_iter().chain(rest) {
            match self.is_signed(cert, &certs[at]) {
                Some(true) => {
                    let twins = others().filter(|&twin| certs[twin].spki == certs[at].spki);
                    return Origin::Inside(twins.take(MAX_CANDIDATES).collect());
                }
                Some(false) => {}
                None if self.checks_left == 0 => return Origin::Inside(Vec::new()),
                None => is_inside |= cert.names_key_of(&certs[at]).is_none(),
            }
        }
        if is_inside { Origin::Inside(Vec::new()) } else { Origin::Outside }
    }

    /// `None` if there is no telling, as with SHA-1 or a key that is not supported.
    fn is_signed(&mut self, cert: &Cert<'_>, issuer: &Cert<'_>) -> Option<bool> {
        self.checks_left = self.checks_left.checked_sub(1)?;
        match cert.check_signed_by(issuer) {
            Ok(()) => Some(true),
            Err(_) => (cert.has_known_signature() && issuer.public_key().is_ok()).then_some(false),
        }
    }
}
