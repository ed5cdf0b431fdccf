//! Which certificates of a chain file a peer needs, on its way from the leaf to the leaf's own root.

use std::time::SystemTime;

use crate::text::DAY;
use crate::x509::cert::Cert;

/// The places of the leaf, `certs[0]`, and of the intermediates above it, in order.
///
/// A cross-signed root looks like an intermediate, and counts as one unless the file shows otherwise: by the
/// root's self-signed certificate, or because it ends before the CA under it, which no CA lets happen to its own.
pub(super) fn needed(certs: &[Cert<'_>], now: SystemTime) -> Vec<usize> {
    let is_root = |cert: &Cert<'_>| cert.is_self_issued() && cert.check_signed_by(cert).is_ok();
    // What an authority issues must not outlast its root either.
    let is_authority = certs[0].is_ca() && certs[0].names().is_empty();
    let (mut path, mut last) = (vec![0], &certs[0]);
    if last.is_self_issued() {
        return path;
    }
    loop {
        let named =
            (1..certs.len()).rev().filter(|at| certs[*at].subject == last.issuer && !path.contains(at));
        let is_ambiguous = named.clone().nth(1).is_some();
        let best = named.max_by_key(|&at| {
            let cert = &certs[at];
            let has_signed = is_ambiguous && last.check_signed_by(cert).is_ok();
            let is_current = cert.check_dates(now).is_ok();
            (
                has_signed,
                is_current,
                is_root(cert),
                cert.has_quantum_safe_signature(),
                cert.validity.not_after,
            )
        });
        let Some(at) = best else { return path };
        if is_root(&certs[at]) {
            path.extend(is_authority.then_some(at));
            return path;
        }
        // Tiers that are made one after another with the same lifetime end a little apart.
        if !is_authority && path.len() > 1 && certs[at].validity.not_after + DAY < last.validity.not_after {
            return path;
        }
        path.push(at);
        last = &certs[at];
    }
}

/// Moves a root behind its cross-signed copy, since OpenSSL gives up at the first root that it does not trust.
pub(super) fn put_cross_signed_roots_last(certs: &mut [Cert<'_>]) {
    let issued: Vec<_> =
        certs.iter().filter(|cert| !cert.is_self_issued()).map(|cert| (cert.subject, cert.spki)).collect();
    certs[1..].sort_by_key(|cert| cert.is_self_issued() && issued.contains(&(cert.subject, cert.spki)));
}
