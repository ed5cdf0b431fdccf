//! Judges a path that was validated earlier, under today's roots and CRLs.

use super::path::check_path_lengths;
use super::summary::{CertSummary, IssuerTag, PathSummary, Serial, tag};
use super::{Trust, crl};
use crate::ChainError;
use crate::x509::cert::Cert;
use crate::x509::constraints::{self, Constraints};
use crate::x509::names::Name;

impl Trust {
    /// Checks that a peer which was admitted under other settings has not been shut out since.
    ///
    /// It fails if a CRL lists a certificate on the path, if the path's root or pin is gone, or if the
    /// root's restrictions or [`Trust::only`] now refuse the path. It checks no signature and no date, and
    /// does not ask that a CRL cover the leaf, so it does not stand in for validating a new peer.
    ///
    /// Name constraints that are new to the path fail it if they bind names that the summary lacks: forms
    /// other than DNS names, addresses and URIs, or those of a leaf whose names did not fit.
    pub fn still_trusts(&self, path: &PathSummary) -> Result<(), ChainError> {
        let links = &path.links[..];
        let mut refusal = None;
        for (at, link) in links.iter().enumerate() {
            if !self.roots.allows(&link.identity, path.purpose) {
                return Err(ChainError::distrusted(&link.serial.describe(), path.purpose));
            }
            // The file may now hold a CA from lower on the path, or an issuer of what was the anchor.
            let starts = if at == 0 { &[] } else { self.roots.holding(&link.identity) };
            match self.roots.build_path(starts, |above| self.recheck_top(path, &links[..at], &above)) {
                Some(Ok(())) => return Ok(()),
                Some(Err(error)) => refusal = refusal.or(Some(error)),
                None => {}
            }
            let is_it = |algorithm: &kemward_crypto::KeyAlgorithm| tag(&[algorithm.id()]) == link.algorithm;
            if self.allowed.as_ref().is_some_and(|allowed| !allowed.iter().any(is_it)) {
                let reason = "a key on its path is not among the algorithms allowed here".into();
                return Err(ChainError::Unsupported { reason });
            }
            if let Some(issuer) = links.get(at + 1) {
                crl::check_unlisted(&self.crls, &link.serial, &issuer.as_issuer, || link.serial.describe())?;
            }
        }
        let is_pinned = |pin: &CertSummary| {
            self.roots.pins.get(&pin.identity).into_iter().flatten().any(|der| tag(&[der]) == pin.terms)
        };
        match links {
            [] => Ok(()),
            [pin] if is_pinned(pin) => Ok(()),
            _ => Err(refusal.unwrap_or(ChainError::NoLongerTrusted)),
        }
    }

    /// Checks the file's certificates `above`, which end in an anchor, as issuers of the links `below`.
    fn recheck_top(
        &self,
        path: &PathSummary,
        below: &[CertSummary],
        above: &[Cert<'_>],
    ) -> Result<(), ChainError> {
        let pairs = path.links.windows(2).take(below.len()).skip(1);
        let depth = pairs.filter(|pair| pair[0].as_issuer.name != pair[1].as_issuer.name).count();
        check_path_lengths(above, depth)?;
        for cert in above {
            self.roots.check_settings(cert, path.purpose)?;
            cert.check_issues_for(path.purpose)?;
            self.check_algorithms(cert)?;
            recheck_names(path, cert)?;
        }
        above.last().map_or(Ok(()), |anchor| crl::check_anchor(&self.crls, anchor))?;
        above.iter().zip(&above[1..]).try_for_each(|(cert, issuer)| {
            let issuer = IssuerTag::new(issuer.canonical_subject(), issuer.extensions.key_id);
            crl::check_unlisted(&self.crls, &Serial::new(cert.serial), &issuer, || cert.describe())
        })
    }
}

fn recheck_names(path: &PathSummary, issuer: &Cert<'_>) -> Result<(), ChainError> {
    let Some(terms) = issuer.extensions.name_constraints.map(|terms| tag(&[terms])) else { return Ok(()) };
    if path.links[1..].iter().any(|link| link.terms == terms) {
        return Ok(());
    }
    let limits = Constraints::of(issuer).map_err(ChainError::invalid)?;
    match path.names.as_deref().filter(|_| !limits.is_some_and(|limits| limits.binds_more_than_hosts())) {
        Some(names) => {
            let names: Vec<_> =
                names.split_whitespace().map(|name| Name::from_presented(name.into())).collect();
            constraints::check(issuer, &names).map_err(ChainError::invalid)
        }
        None => {
            Err(ChainError::invalid(format!("the name constraints of \"{}\" are new", issuer.describe())))
        }
    }
}
