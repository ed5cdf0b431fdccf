//! Finds a path from a leaf to a root, and makes the checks on it that webpki leaves out.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use kemward_crypto::certificate_verifiers;
use rustls_pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, KeyUsage, VerifiedPath};

use super::verified::PeerIdentity;
use super::{PathSummary, Purpose, Trust, crl, search};
use crate::x509::cert::{Cert, is_quantum_safe_signature};
use crate::x509::chain::split_leaf;
use crate::x509::constraints;
use crate::x509::names::Name;
use crate::{ChainError, text};

type Verifier = &'static dyn SignatureVerificationAlgorithm;

static QUANTUM_SAFE_VERIFIERS: LazyLock<Vec<Verifier>> = LazyLock::new(|| {
    let all = certificate_verifiers().iter().copied();
    all.filter(|verifier| is_quantum_safe_signature(&verifier.signature_alg_id())).collect()
});

/// `None` accepts any extended key usage.
struct RequiredEku(Option<Purpose>);

impl ExtendedKeyUsageValidator for RequiredEku {
    fn validate(&self, listed: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        self.0.map_or(Ok(()), |purpose| KeyUsage::required_if_present(purpose.oid()).validate(listed))
    }
}

enum NoPath {
    Webpki(webpki::Error),
    Refused(ChainError),
}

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

/// Checks the path length of each of `issuers`, lowest first, when `depth` CAs stand below the first.
pub(super) fn check_path_lengths(issuers: &[Cert<'_>], mut depth: usize) -> Result<(), ChainError> {
    for issuer in issuers {
        if issuer.extensions.path_length().is_some_and(|allowed| depth > allowed as usize) {
            return Err(ChainError::invalid(format!("it is longer than \"{}\" allows", issuer.describe())));
        }
        depth += usize::from(!issuer.is_self_issued());
    }
    Ok(())
}

impl Trust {
    pub(super) fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        purpose: Option<Purpose>,
        now: SystemTime,
    ) -> Result<PeerIdentity, ChainError> {
        let (leaf_der, intermediates) = split_leaf(chain)?;
        let wanted = purpose.map_or("a purpose", Purpose::name);
        let end_entity =
            EndEntityCert::try_from(leaf_der).map_err(|error| ChainError::explain(error, chain, wanted));
        if let (Err(error), Some(_)) = (&end_entity, purpose) {
            return Err(error.clone());
        }
        let leaf = Cert::parse(leaf_der)?;
        let mut facts = PeerIdentity::of_leaf(&leaf)?;
        let criteria = Criteria { purpose, now, names: &facts.names };

        if self.roots.is_pin(&leaf) {
            self.check_pin(&leaf, criteria)?;
            facts.path = PathSummary::new(&[leaf], purpose, &facts.names);
            return Ok(facts);
        }
        let end_entity = end_entity?;
        let found = if purpose.is_none() && leaf.is_ca() {
            self.check_authority(&leaf, criteria)?
        } else {
            let mut intermediates = search::candidates(intermediates)?;
            self.roots.add_intermediates(&leaf, &mut intermediates)?;
            let find = |verifiers| self.find_path(&end_entity, &intermediates, verifiers, criteria);
            // A path found with post-quantum verifiers alone is quantum-safe, and none is missed.
            // webpki checks from the root down, so under a classical root this costs no signature.
            let outcome = match facts.quantum_safe.then(|| find(&QUANTUM_SAFE_VERIFIERS)) {
                Some(Ok(found)) => Ok(found),
                Some(Err(NoPath::Webpki(error))) if search::is_exhausted(&error) => {
                    Err(NoPath::Webpki(error))
                }
                _ => find(certificate_verifiers()),
            };
            outcome.map_err(|failure| match failure {
                NoPath::Webpki(error) => {
                    ChainError::explain(error, &[&chain[..1], &intermediates].concat(), wanted)
                }
                NoPath::Refused(error) => error,
            })?
        };
        facts.quantum_safe &= found.has_quantum_safe_signatures;
        facts.expires = facts.expires.min(found.expires);
        facts.path = found.summary;
        Ok(facts)
    }

    fn check_pin(&self, pin: &Cert<'_>, criteria: Criteria<'_>) -> Result<(), ChainError> {
        pin.check_dates(criteria.now)?;
        pin.check_signed_by(pin)?;
        self.check_algorithms(pin)?;
        self.roots.check_settings(pin, criteria.purpose)?;
        match criteria.purpose {
            Some(purpose) if !pin.extensions.allows_purpose(purpose.oid()) => {
                Err(ChainError::missing_purpose(purpose.name()))
            }
            _ => Ok(()),
        }
    }

    /// webpki builds no path from a CA's certificate, so this builds one from the trust file alone.
    fn check_authority(&self, authority: &Cert<'_>, criteria: Criteria<'_>) -> Result<ValidPath, ChainError> {
        authority.check_dates(criteria.now)?;
        let named: Vec<_> = self.roots.named(authority.issuer).map(|(place, _)| place).collect();
        let found = self.roots.build_path(&named, |issuers| {
            authority.check_signed_by(&issuers[0])?;
            let path: Vec<_> = [Cert::parse(authority.der)?].into_iter().chain(issuers).collect();
            self.check_path(&path, criteria)
        });
        found.unwrap_or_else(|| {
            Err(ChainError::UnknownIssuer { issuer: text::distinguished_name(authority.issuer) })
        })
    }

    pub(super) fn check_algorithms(&self, cert: &Cert<'_>) -> Result<(), ChainError> {
        self.allowed.as_ref().map_or(Ok(()), |allowed| cert.check_uses_only(allowed))
    }

    fn check_candidate(
        &self,
        path: &VerifiedPath<'_>,
        criteria: Criteria<'_>,
    ) -> Result<ValidPath, ChainError> {
        let (_, &anchor) = (self.roots.anchors.iter().zip(&self.roots.anchored))
            .find(|(anchor, _)| std::ptr::eq(*anchor, path.anchor()))
            .ok_or_else(|| ChainError::invalid("its root is not among the trust anchors"))?;
        let mut ders = vec![path.end_entity().der()];
        ders.extend(path.intermediate_certificates().map(|intermediate| intermediate.der()));
        let certs = ders.iter().map(|der| Cert::parse(der)).chain([self.roots.cert(anchor)]);
        self.check_path(&certs.collect::<Result<Vec<_>, _>>()?, criteria)
    }

    /// The checks that webpki leaves out, on a path from the leaf to the anchor.
    fn check_path(&self, path: &[Cert<'_>], criteria: Criteria<'_>) -> Result<ValidPath, ChainError> {
        let Criteria { purpose, now, names } = criteria;
        let [leaf, .., anchor] = path else {
            return Err(ChainError::invalid("it has no issuer"));
        };
        path.iter().try_for_each(|cert| self.roots.check_settings(cert, purpose))?;
        for issuer in &path[1..] {
            issuer.check_dates(now)?;
            issuer.check_signs_certificates()?;
            issuer.check_issues_for(purpose)?;
        }
        // A CA's own certificate counts as a step, or it would pass where nothing that it signs can.
        check_path_lengths(&path[1..], usize::from(leaf.is_ca() && !leaf.is_self_issued()))?;
        path.iter().try_for_each(|cert| self.check_algorithms(cert))?;
        if path[1..].iter().any(|issuer| issuer.extensions.name_constraints.is_some()) {
            // webpki has judged the hosts of a leaf, and never sees a CA's own certificate.
            let is_unjudged = |name: &Name| leaf.is_ca() || matches!(name, Name::Uri(_));
            let names: Vec<_> = names.iter().cloned().map(Name::from_presented).filter(is_unjudged).collect();
            path[1..]
                .iter()
                .try_for_each(|issuer| constraints::check(issuer, &names))
                .map_err(ChainError::invalid)?;
        }

        crl::check_anchor(&self.crls, anchor)?;
        let mut expires = anchor.validity.not_after;
        // From the root down, so that a revoked intermediate is named before its missing CRL.
        for (cert, issuer) in path.iter().zip(&path[1..]).rev() {
            expires = expires.min(cert.validity.not_after);
            match crl::check(&self.crls, cert, issuer, now)? {
                Some(next_update) => expires = expires.min(next_update),
                None if self.crls.is_empty() || cert.der != leaf.der => {}
                None => {
                    let (leaf, issuer) = (leaf.describe(), issuer.describe());
                    let reason = format!("no CRL from \"{issuer}\" covers \"{leaf}\"");
                    return Err(ChainError::RevocationUnknown { reason });
                }
            }
        }
        Ok(ValidPath {
            expires,
            has_quantum_safe_signatures: path.iter().rev().skip(1).all(Cert::has_quantum_safe_signature),
            summary: PathSummary::new(path, purpose, names),
        })
    }

    /// Returns the first valid path.
    fn find_path(
        &self,
        leaf: &EndEntityCert<'_>,
        intermediates: &[CertificateDer<'_>],
        verifiers: &[Verifier],
        criteria: Criteria<'_>,
    ) -> Result<ValidPath, NoPath> {
        let Criteria { purpose, now, .. } = criteria;
        // Refusing a path from inside the search lets webpki go on to the next one.
        let last_checked = Cell::new(None);
        let check = |path: &VerifiedPath<'_>| {
            let outcome = self.check_candidate(path, criteria);
            let answer = if outcome.is_ok() { Ok(()) } else { Err(webpki::Error::UnknownIssuer) };
            last_checked.set(Some(outcome));
            answer
        };
        let time = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        let (anchors, usage) = (&self.roots.anchors, RequiredEku(purpose));
        let found = leaf.verify_for_usage(verifiers, anchors, intermediates, time, usage, None, Some(&check));
        match (found, last_checked.take()) {
            (Ok(_), Some(Ok(found))) => Ok(found),
            (Err(error), _) if search::is_exhausted(&error) => Err(NoPath::Webpki(error)),
            (_, Some(Err(refusal))) => Err(NoPath::Refused(refusal)),
            (found, _) => Err(NoPath::Webpki(found.err().unwrap_or(webpki::Error::UnknownIssuer))),
        }
    }
}
