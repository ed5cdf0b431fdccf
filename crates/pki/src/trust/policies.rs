//! Certificate policies, their mappings and their constraints (RFC 5280, section 6.1), through pkix-path.
//!
//! The library gets an outline of the path, which holds only what bears on policies. That keeps it from
//! judging names, where it is too lax, and from refusing Active Directory's long OIDs. It also lets the
//! anchor stand on the path, so that the anchor's own constraints count.

use std::collections::HashMap;
use std::time::Duration;

use pkix_path::{SignatureVerifier, TrustAnchor, ValidationPolicy};
use x509_cert_02::der::asn1::{BitString, ObjectIdentifier, OctetString, UtcTime};
use x509_cert_02::der::oid::AssociatedOid;
use x509_cert_02::der::{Decode, Encode};
use x509_cert_02::ext::Extension;
use x509_cert_02::ext::pkix::certpolicy::PolicyInformation;
use x509_cert_02::ext::pkix::{
    BasicConstraints, CertificatePolicies, InhibitAnyPolicy, PolicyConstraints, PolicyMapping, PolicyMappings,
};
use x509_cert_02::name::Name;
use x509_cert_02::serial_number::SerialNumber;
use x509_cert_02::spki::{
    AlgorithmIdentifierOwned, AlgorithmIdentifierRef, SubjectPublicKeyInfoOwned, SubjectPublicKeyInfoRef,
};
use x509_cert_02::time::Validity;
use x509_cert_02::{Certificate, TbsCertificate, Version};

use super::budget::Budget;
use crate::ChainError;
use crate::x509::cert::Cert;
use crate::x509::tlv::{OID, SEQUENCE, Value, Values};

const ANY_POLICY: ObjectIdentifier = ObjectIdentifier::new_unwrap("2.5.29.32.0");
/// The arc under which an outline numbers its policies.
const EXAMPLE: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.32473");

/// Checks a path, from the leaf to the anchor, whose signatures are known to be right. Any policy will do.
pub(super) fn check(path: &[&Cert<'_>], budget: &Budget) -> Result<(), ChainError> {
    // Only these two extensions can make a path fail when no policy is asked for.
    let is_free =
        |cert: &&Cert<'_>| cert.extensions.policy_constraints.or(cert.extensions.policy_mappings).is_none();
    if path.iter().all(is_free) {
        return Ok(());
    }
    let unreadable = |cert: &Cert<'_>| {
        ChainError::malformed(format!("the policy extensions of \"{}\" cannot be read", cert.describe()))
    };
    let (mut outliner, mut outline) = (Outliner::default(), Vec::new());
    for (at, cert) in path.iter().enumerate().rev() {
        outline.push(outliner.next(cert, at == 0).ok_or_else(|| unreadable(cert))?);
        // The library's work grows with the square of the tree's width, which mappings can multiply.
        budget.compare(outliner.width.saturating_mul(outliner.width))?;
    }
    let Some(top) = outline.first().map(|top| &top.tbs_certificate) else { return Ok(()) };
    let anchor = TrustAnchor::new(top.issuer.clone(), top.subject_public_key_info.clone());
    outline.reverse();
    match pkix_path::validate_path(&outline, &[anchor], &ValidationPolicy::new(0), &AlreadyVerified) {
        Ok(_) => Ok(()),
        Err(pkix_path::Error::PolicyViolation { index }) => Err(ChainError::invalid(format!(
            "the certificate policies of \"{}\" break the policy constraints or mappings of its path",
            path[index].describe()
        ))),
        Err(pkix_path::Error::MalformedCertificate { index }) => Err(unreadable(path[index])),
        Err(other) => Err(ChainError::invalid(other.to_string())),
    }
}

/// The search has verified the certificates, and their outlines have no signatures.
struct AlreadyVerified;

impl SignatureVerifier for AlreadyVerified {
    fn verify_signature(
        &self,
        _: AlgorithmIdentifierRef<'_>,
        _: SubjectPublicKeyInfoRef<'_>,
        _: &[u8],
        _: &[u8],
    ) -> Result<(), signature_2::Error> {
        Ok(())
    }
}

/// Outlines a path from the anchor down.
#[derive(Default)]
struct Outliner<'a> {
    numbers: HashMap<&'a [u8], u32>,
    depth: u8,
    issuer: Name,
    /// An upper bound on the nodes of the policy tree at this depth.
    width: usize,
}

impl<'a> Outliner<'a> {
    fn next(&mut self, cert: &Cert<'a>, is_leaf: bool) -> Option<Certificate> {
        let is_anchor = self.depth == 0;
        self.depth += 1;
        let issuer = self.issuer.clone();
        // Section 6.1.5 (a) counts a leaf even if it is self-issued.
        if is_anchor || is_leaf || !cert.is_self_issued() {
            self.issuer = format!("CN={}", self.depth).parse().ok()?;
        }
        let algorithm = AlgorithmIdentifierOwned { oid: EXAMPLE, parameters: None };
        let (nothing, time) =
            (BitString::from_bytes(&[]).ok()?, UtcTime::from_unix_duration(Duration::ZERO).ok()?);
        let tbs_certificate = TbsCertificate {
            version: Version::V3,
            serial_number: SerialNumber::from(self.depth),
            signature: algorithm.clone(),
            issuer,
            validity: Validity { not_before: time.into(), not_after: time.into() },
            subject: self.issuer.clone(),
            subject_public_key_info: SubjectPublicKeyInfoOwned {
                algorithm: algorithm.clone(),
                subject_public_key: nothing.clone(),
            },
            issuer_unique_id: None,
            subject_unique_id: None,
            extensions: Some(self.extensions(cert, is_anchor)?),
        };
        Some(Certificate { tbs_certificate, signature_algorithm: algorithm, signature: nothing })
    }

    fn extensions(&mut self, cert: &Cert<'a>, is_anchor: bool) -> Option<Vec<Extension>> {
        let found = &cert.extensions;
        // An anchor stands for any policy (section 6.1.2).
        let (policies, mappings) = match is_anchor {
            true => (vec![ANY_POLICY], Vec::new()),
            false => (
                entries(found.policies, |fields| self.policy(fields))?,
                entries(found.policy_mappings, |fields| {
                    let (issuer_domain_policy, subject_domain_policy) =
                        (self.policy(fields)?, self.policy(fields)?);
                    Some(PolicyMapping { issuer_domain_policy, subject_domain_policy })
                })?,
            ),
        };
        let branches = most_repeats(mappings.iter().map(|mapping| mapping.issuer_domain_policy));
        let grown = self.width.saturating_mul(most_repeats(policies.iter().copied())) + policies.len();
        self.width = grown.saturating_mul(branches).saturating_add(mappings.len());

        let policies = policies
            .into_iter()
            .map(|id| PolicyInformation { policy_identifier: id, policy_qualifiers: None });
        let mut extensions = vec![
            extension(&BasicConstraints { ca: true, path_len_constraint: None })?,
            extension(&CertificatePolicies(policies.collect()))?,
            extension(&PolicyMappings(mappings))?,
        ];
        if let Some(value) = found.policy_constraints {
            extensions.push(extension(&PolicyConstraints::from_der(value).ok()?)?);
        }
        if let Some(value) = found.inhibit_any_policy {
            extensions.push(extension(&InhibitAnyPolicy::from_der(value).ok()?)?);
        }
        Some(extensions)
    }

    /// Takes a policy's OID, and returns the short one that stands for it.
    fn policy(&mut self, fields: &mut Values<'a>) -> Option<ObjectIdentifier> {
        let (id, next) = (fields.tagged(OID)?.contents, u32::try_from(self.numbers.len()).ok()?);
        match id == ANY_POLICY.as_bytes() {
            true => Some(ANY_POLICY),
            false => format!("{EXAMPLE}.{}.1", self.numbers.entry(id).or_insert(next)).parse().ok(),
        }
    }
}

/// Reads each SEQUENCE in the SEQUENCE `value`.
fn entries<'a, T>(
    value: Option<&'a [u8]>,
    mut read: impl FnMut(&mut Values<'a>) -> Option<T>,
) -> Option<Vec<T>> {
    let Some(value) = value else { return Some(Vec::new()) };
    let (mut list, mut found) = (Value::only(value, SEQUENCE)?.children(), Vec::new());
    while !list.is_empty() {
        found.push(read(&mut list.tagged(SEQUENCE)?.children())?);
    }
    Some(found)
}

/// How often the commonest of `ids` occurs, and at least 1.
fn most_repeats(ids: impl Iterator<Item = ObjectIdentifier>) -> usize {
    let mut ids: Vec<_> = ids.collect();
    ids.sort_unstable();
    ids.chunk_by(|one, other| one == other).map(<[_]>::len).max().unwrap_or(1)
}

fn extension<T: AssociatedOid + Encode>(value: &T) -> Option<Extension> {
    Some(Extension {
        extn_id: T::OID,
        critical: false,
        extn_value: OctetString::new(value.to_der().ok()?).ok()?,
    })
}
