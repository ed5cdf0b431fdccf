//! Finds a path from a leaf to a root, and makes the checks on it that webpki leaves out.

use std::cell::Cell;
use std::sync::LazyLock;
use std::time::{SystemTime, UNIX_EPOCH};

use kemward_crypto::certificate_verifiers;
use rustls_pki_types::{CertificateDer, SignatureVerificationAlgorithm, UnixTime};
use webpki::{EndEntityCert, ExtendedKeyUsageValidator, KeyPurposeIdIter, KeyUsage, VerifiedPath};

use super::{Purpose, Trust};
use crate::cert::{Cert, is_quantum_safe_signature};
use crate::names::Name;
use crate::verified::{Facts, split_leaf};
use crate::{ChainError, constraints, crl, search, text};

type Verifier = &'static dyn SignatureVerificationAlgorithm;

static QUANTUM_SAFE_VERIFIERS: LazyLock<Vec<Verifier>> = LazyLock::new(|| {
    let all = certificate_verifiers().iter().copied();
    all.filter(|verifier| is_quantum_safe_signature(&verifier.signature_alg_id())).collect()
});

/// `None` accepts any extended key usage.
struct Wanted<'a>(Option<&'a Purpose>);

impl ExtendedKeyUsageValidator for Wanted<'_> {
    fn validate(&self, listed: KeyPurposeIdIter<'_, '_>) -> Result<(), webpki::Error> {
        self.0.map_or(Ok(()), |purpose| KeyUsage::required_if_present(purpose.oid).validate(listed))
    }
}

enum NoPath {
    Webpki(webpki::Error),
    Refused(ChainError),
}

impl Trust {
    pub(super) fn verify(
        &self,
        chain: &[CertificateDer<'_>],
        purpose: Option<&Purpose>,
        now: SystemTime,
    ) -> Result<Facts, ChainError> {
        let (leaf_der, intermediates) = split_leaf(chain)?;
        let explain = |error| ChainError::explain(error, chain, purpose.map_or("a purpose", |it| it.name));
        let end_entity = EndEntityCert::try_from(leaf_der).map_err(explain);
        if let (Err(error), Some(_)) = (&end_entity, purpose) {
            return Err(error.clone());
        }
        let leaf = Cert::parse(leaf_der)?;
        let mut facts = Facts::of_leaf(&leaf)?;

        if leaf.is_self_issued() && self.roots.self_signed.iter().any(|trusted| trusted == leaf_der) {
            leaf.check_dates(now)?;
            leaf.check_signed_by(&leaf)?;
            self.check_algorithms(&leaf)?;
            return match purpose {
                Some(purpose) if !leaf.extensions.allows_purpose(purpose.oid) => {
                    Err(ChainError::missing_purpose(purpose.name))
                }
                _ => Ok(facts),
            };
        }
        let end_entity = end_entity?;
        let expires = if purpose.is_none() && leaf.is_ca() {
            self.check_authority(leaf, now)?
        } else {
            let intermediates = search::candidates(intermediates)?;
            let find = |verifiers| self.find_path(&end_entity, &intermediates, verifiers, purpose, now);
            // A path found with post-quantum verifiers alone is quantum-safe, and none is missed.
            // webpki checks from the root down, so under a classical root this costs no signature.
            let quantum_safe = match facts.quantum_safe.then(|| find(&QUANTUM_SAFE_VERIFIERS)) {
                Some(Err(NoPath::Webpki(error))) if search::is_exhausted(&error) => {
                    return Err(explain(error));
                }
                outcome => outcome.and_then(Result::ok),
            };
            facts.quantum_safe = quantum_safe.is_some();
            match quantum_safe {
                Some(expires) => expires,
                None => find(certificate_verifiers()).map_err(|failure| match failure {
                    NoPath::Webpki(error) => explain(error),
                    NoPath::Refused(error) => error,
                })?,
            }
        };
        facts.expires = facts.expires.min(expires);
        Ok(facts)
    }

    /// webpki builds no path from a CA's certificate, so this takes the one step to a root.
    fn check_authority(&self, authority: Cert<'_>, now: SystemTime) -> Result<SystemTime, ChainError> {
        authority.check_dates(now)?;
        let check = |root: Cert<'_>| {
            authority.check_signed_by(&root)?;
            self.check_path(&[Cert::parse(authority.der)?, root], now)
        };
        let named = self.roots.issuers().filter(|root| root.subject == authority.issuer);
        named.map(check).reduce(Result::or).unwrap_or_else(|| {
            Err(ChainError::UnknownIssuer { issuer: text::distinguished_name(authority.issuer) })
        })
    }

    fn check_algorithms(&self, cert: &Cert<'_>) -> Result<(), ChainError> {
        self.allowed.as_ref().map_or(Ok(()), |allowed| cert.check_uses_only(allowed))
    }

    fn check_candidate(&self, path: &VerifiedPath<'_>, now: SystemTime) -> Result<SystemTime, ChainError> {
        let (_, anchor) = (self.roots.anchors.iter().zip(&self.roots.issuers))
            .find(|(anchor, _)| std::ptr::eq(*anchor, path.anchor()))
            .ok_or_else(|| ChainError::invalid("its root is not among the trust anchors"))?;
        let mut ders = vec![path.end_entity().der()];
        ders.extend(path.intermediate_certificates().map(|intermediate| intermediate.der()));
        ders.push(CertificateDer::from(&anchor[..]));
        self.check_path(&ders.iter().map(|der| Cert::parse(der)).collect::<Result<Vec<_>, _>>()?, now)
    }

    /// The checks that webpki leaves out, on a path from the leaf to the anchor. Returns the earliest
    /// expiry among its certificates and their CRLs.
    fn check_path(&self, path: &[Cert<'_>], now: SystemTime) -> Result<SystemTime, ChainError> {
        let [leaf, intermediates @ .., anchor] = path else {
            return Err(ChainError::invalid("it has no issuer"));
        };
        anchor.check_dates(now)?;
        intermediates.iter().try_for_each(Cert::check_signs_certificates)?;
        // A CA's own certificate counts as a step, or it would pass where nothing that it signs can.
        let authorities = intermediates.iter().chain(Some(leaf).filter(|leaf| leaf.is_ca()));
        let depth = authorities.filter(|issuer| !issuer.is_self_issued()).count();
        if anchor.extensions.path_length().is_some_and(|allowed| depth > allowed as usize) {
            return Err(ChainError::invalid(format!("it is longer than \"{}\" allows", anchor.describe())));
        }
        path.iter().try_for_each(|cert| self.check_algorithms(cert))?;
        if path[1..].iter().any(|issuer| issuer.extensions.name_constraints.is_some()) {
            // webpki has judged the hosts of a leaf, and never sees a CA's own certificate.
            let is_unjudged = |name: &Name| leaf.is_ca() || matches!(name, Name::Uri(_));
            let names: Vec<_> =
                leaf.names().into_iter().map(Name::from_presented).filter(is_unjudged).collect();
            path[1..]
                .iter()
                .try_for_each(|issuer| constraints::check(issuer, &names))
                .map_err(ChainError::invalid)?;
        }

        let mut expires = self.check_anchor_unrevoked(anchor, now)?;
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
        Ok(expires)
    }

    /// A trust file often holds intermediates beside their root, which may then revoke them.
    fn check_anchor_unrevoked(&self, anchor: &Cert<'_>, now: SystemTime) -> Result<SystemTime, ChainError> {
        let mut expires = anchor.validity.not_after;
        if self.crls.is_empty() {
            return Ok(expires);
        }
        let (mut above, mut step) = (Vec::<Cert<'_>>::new(), Cert::parse(anchor.der)?);
        while !step.is_self_issued() {
            let signs_it = |issuer: &Cert<'_>| {
                issuer.subject == step.issuer
                    && above.iter().all(|seen| seen.der != issuer.der)
                    && step.check_signed_by(issuer).is_ok()
            };
            let Some(issuer) = self.roots.issuers().find(signs_it) else { break };
            expires = crl::check(&self.crls, &step, &issuer, now)?.map_or(expires, |end| end.min(expires));
            above.push(std::mem::replace(&mut step, issuer));
        }
        Ok(expires)
    }

    /// Returns the earliest expiry on the first valid path.
    fn find_path(
        &self,
        leaf: &EndEntityCert<'_>,
        intermediates: &[CertificateDer<'_>],
        verifiers: &[Verifier],
        purpose: Option<&Purpose>,
        now: SystemTime,
    ) -> Result<SystemTime, NoPath> {
        // Refusing a path from inside the search lets webpki go on to the next one.
        let last_checked = Cell::new(None);
        let check = |path: &VerifiedPath<'_>| {
            let outcome = self.check_candidate(path, now);
            let answer = if outcome.is_ok() { Ok(()) } else { Err(webpki::Error::UnknownIssuer) };
            last_checked.set(Some(outcome));
            answer
        };
        let time = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        let (anchors, usage) = (&self.roots.anchors, Wanted(purpose));
        let found = leaf.verify_for_usage(verifiers, anchors, intermediates, time, usage, None, Some(&check));
        match (found, last_checked.take()) {
            (Ok(_), Some(Ok(expires))) => Ok(expires),
            (Err(error), _) if search::is_exhausted(&error) => Err(NoPath::Webpki(error)),
            (_, Some(Err(refusal))) => Err(NoPath::Refused(refusal)),
            (found, _) => Err(NoPath::Webpki(found.err().unwrap_or(webpki::Error::UnknownIssuer))),
        }
    }
}
