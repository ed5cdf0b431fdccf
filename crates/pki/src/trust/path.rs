//! Validates a path from a leaf to a root (RFC 5280, section 6).

use std::time::SystemTime;

use rustls_pki_types::CertificateDer;

use super::budget::Budget;
use super::remembered::Period;
use super::search::{self, Search};
use super::summary::{IssuerTag, Serial};
use super::verified::PeerIdentity;
use super::{Crl, PathSummary, Purpose, Trust, crl, policies};
use crate::ChainError;
use crate::x509::cert::Cert;
use crate::x509::chain::split_leaf;
use crate::x509::constraints::{Constraints, GeneralName};

/// What a path is validated for.
#[derive(Clone, Copy)]
struct Criteria<'a> {
    purpose: Option<Purpose>,
    now: SystemTime,
    /// The leaf's SANs.
    names: &'a [String],
}

/// What a valid path adds to the facts of its leaf.
struct ValidPath {
    /// The earliest expiry among its certificates and their CRLs.
    expires: SystemTime,
    has_quantum_safe_signatures: bool,
    summary: PathSummary,
}

impl ChainError {
    pub(super) fn distrusted(subject: &str, purpose: Option<Purpose>) -> Self {
        let purpose = purpose.map_or("TLS", Purpose::name);
        Self::WrongUsage { reason: format!("the trust settings of \"{subject}\" do not allow {purpose}") }
    }
}

/// Checks the path length of each of `issuers`, lowest first, when `depth` CAs stand below the first.
pub(super) fn check_path_lengths<'a>(
    issuers: impl IntoIterator<Item = &'a Cert<'a>>,
    mut depth: usize,
) -> Result<(), ChainError> {
    for issuer in issuers {
        if issuer.extensions.path_length().is_some_and(|allowed| depth > allowed as usize) {
            return Err(ChainError::invalid(format!("it is longer than \"{}\" allows", issuer.describe())));
        }
        depth += usize::from(!issuer.is_self_issued());
    }
    Ok(())
}

/// Holds each certificate against the name constraints of every CA above it, the anchor included.
fn check_names(path: &[&Cert<'_>], budget: &Budget) -> Result<(), ChainError> {
    for (height, authority) in path.iter().enumerate().skip(1) {
        let Some(constraints) = Constraints::of(authority).map_err(ChainError::invalid)? else { continue };
        // Section 6.1.3 (b) exempts a self-issued certificate, unless it is the leaf.
        for (at, cert) in
            path[..height].iter().enumerate().filter(|(at, cert)| *at == 0 || !cert.is_self_issued())
        {
            // Normalizing a name costs by its length, and is done again for each path.
            budget.compare(
                4 * (cert.subject.len() + cert.extensions.alternative_names.map_or(0, <[u8]>::len)),
            )?;
            let names = GeneralName::all_of(cert);
            budget.compare((names.len() + 1).saturating_mul(constraints.count() + 1))?;
            constraints.check(&names, at == 0).map_err(|reason| {
                let subject = cert.describe();
                ChainError::invalid(format!(
                    "\"{subject}\" holds a name that its CA may not certify: {reason}"
                ))
            })?;
        }
    }
    Ok(())
}

/// What every certificate that is not itself trusted must pass.
fn check_alone(cert: &Cert<'_>, now: SystemTime) -> Result<(), ChainError> {
    cert.check_form()?;
    cert.check_critical_extensions()?;
    cert.check_dates(now)
}

fn check_purpose(leaf: &Cert<'_>, purpose: Option<Purpose>) -> Result<(), ChainError> {
    match purpose {
        Some(purpose) if !leaf.extensions.allows_purpose(purpose.oid()) => {
            Err(ChainError::missing_purpose(purpose.name()))
        }
        _ => Ok(()),
    }
}

impl Trust {
    /// Also gives the period around `now` in which the outcome is the same.
    pub(super) fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        purpose: Option<Purpose>,
        now: SystemTime,
    ) -> Result<(PeerIdentity, Period), ChainError> {
        let (leaf, sent) = split_leaf(chain)?;
        let leaf = Cert::parse(leaf)?;
        let mut facts = PeerIdentity::of_leaf(&leaf)?;
        let criteria = Criteria { purpose, now, names: &facts.names };
        let mut period = Period::default();
        period.narrow(leaf.validity, now);

        if self.roots.is_pin(&leaf) {
            self.check_pin(&leaf, criteria)?;
            facts.path = PathSummary::new(&[&leaf], purpose, &facts.names);
            return Ok((facts, period));
        }
        check_alone(&leaf, now)?;
        let mut offered = search::candidates(sent)?;
        self.roots.add_intermediates(&leaf, &mut offered)?;
        let search = Search::new(&leaf, &offered, &self.roots);
        if purpose.is_some() && leaf.is_ca() {
            // `openssl req -x509` makes self-signed ones. The useful message is that it is not trusted.
            return Err(match leaf.is_self_issued() {
                true => search.unknown_issuer(),
                false => {
                    ChainError::invalid("its first certificate is a CA's, whose key could certify any peer")
                }
            });
        }
        check_purpose(&leaf, purpose)?;
        let found = search.run(facts.quantum_safe, &|path| self.check_path(path, &search, criteria))?;
        facts.quantum_safe &= found.has_quantum_safe_signatures;
        facts.expires = facts.expires.min(found.expires);
        facts.path = found.summary;
        // Those off the path count too: one may sign a CRL, or open a better path once it is in date.
        let issuers = search.intermediates.iter().chain(&search.anchors).map(|cert| cert.validity);
        let lists = self.crls.iter().flat_map(Crl::versions).map(|list| list.validity());
        issuers.chain(lists).for_each(|validity| period.narrow(validity, now));
        Ok((facts, period))
    }

    fn check_pin(&self, pin: &Cert<'_>, criteria: Criteria<'_>) -> Result<(), ChainError> {
        pin.check_dates(criteria.now)?;
        pin.check_signed_by(pin)?;
        self.check_algorithms(pin)?;
        self.roots.check_settings(pin, criteria.purpose)?;
        check_purpose(pin, criteria.purpose)
    }

    pub(super) fn check_algorithms(&self, cert: &Cert<'_>) -> Result<(), ChainError> {
        self.allowed.as_ref().map_or(Ok(()), |allowed| cert.check_uses_only(allowed))
    }

    /// Checks a path from the leaf to the anchor, whose names chain and whose signatures are right.
    fn check_path<'a>(
        &self,
        path: &[&Cert<'a>],
        search: &Search<'a>,
        criteria: Criteria<'_>,
    ) -> Result<ValidPath, ChainError> {
        let Criteria { purpose, now, names } = criteria;
        let [leaf, intermediates @ .., anchor] = path else {
            return Err(ChainError::invalid("it has no issuer"));
        };
        path.iter().try_for_each(|cert| self.roots.check_settings(cert, purpose))?;
        for cert in intermediates {
            check_alone(cert, now)?;
            if !cert.is_marked_as_ca() {
                return Err(ChainError::invalid(format!("the issuer \"{}\" is not a CA", cert.describe())));
            }
        }
        anchor.check_dates(now)?;
        for issuer in &path[1..] {
            issuer.check_signs_certificates()?;
            issuer.check_issues_for(purpose)?;
        }
        // A CA's own certificate counts as a step, or it would pass where nothing that it signs can.
        check_path_lengths(path[1..].iter().copied(), usize::from(leaf.is_ca() && !leaf.is_self_issued()))?;
        path.iter().try_for_each(|cert| self.check_algorithms(cert))?;
        check_names(path, &search.budget)?;
        policies::check(path, &search.budget)?;

        crl::check_anchor(&self.crls, anchor)?;
        let (mut expires, mut summary) = (anchor.validity.not_after, PathSummary::new(path, purpose, names));
        // From the root down, so that a revoked intermediate is named before its missing CRL.
        for at in (1..path.len()).rev() {
            let (cert, issuer) = (path[at - 1], path[at]);
            expires = expires.min(cert.validity.not_after);
            let other_keys = self.other_crl_signers(&path[at..], search, now);
            if !other_keys.is_empty() {
                summary.links[at].as_issuer = IssuerTag::new(issuer.canonical_subject(), None);
            }
            match crl::check(&self.crls, cert, issuer, &other_keys, now)? {
                Some(next_update) => expires = expires.min(next_update),
                None if self.crls.is_empty() || at > 1 => {}
                None => {
                    let (leaf, issuer) = (leaf.describe(), issuer.describe());
                    let reason = format!("no CRL from \"{issuer}\" covers \"{leaf}\"");
                    return Err(ChainError::RevocationUnknown { reason });
                }
            }
        }
        let has_quantum_safe_signatures =
            path.iter().rev().skip(1).all(|cert| cert.has_quantum_safe_signature());
        Ok(ValidPath { expires, has_quantum_safe_signatures, summary })
    }

    /// The other keys that may sign the CRLs of `issuers[0]` (section 6.3.3 (f)): its older or newer key, or
    /// one for CRLs alone. Each is on the path or certified by a CA on it.
    fn other_crl_signers<'s, 'a>(
        &self,
        issuers: &[&'s Cert<'a>],
        search: &'s Search<'a>,
        now: SystemTime,
    ) -> Vec<&'s Cert<'a>> {
        let is_other_key = |cert: &&Cert<'_>| cert.is_namesake_of(issuers[0]) && cert.spki != issuers[0].spki;
        let is_certified_by = |cert: &Cert<'a>, parent: &Cert<'a>| {
            let any_key = IssuerTag::new(parent.canonical_subject(), None);
            cert.names_as_issuer(parent)
                && crl::check_unlisted(&self.crls, &Serial::new(cert.serial), &any_key, String::new).is_ok()
                && search.check_signature(cert, parent).is_ok()
        };
        // A second CA of the same name, under the same parent, speaks only for what it issued itself.
        let beside = (search.intermediates.iter().filter(is_other_key))
            .filter(|cert| cert.is_self_issued() || !cert.is_ca())
            // A peer's certificate that merely has its CA's name must not sign its CA's lists.
            .filter(|cert| cert.is_ca() || cert.extensions.key_usage.is_some())
            .filter(|cert| check_alone(cert, now).is_ok() && self.check_algorithms(cert).is_ok())
            .filter(|cert| self.roots.check_settings(cert, None).is_ok())
            .filter(|cert| issuers.iter().any(|parent| is_certified_by(cert, parent)));
        issuers.iter().copied().filter(is_other_key).chain(beside).collect()
    }
}
