//! What the CAs above a leaf ask of it. Each function takes their path, from the issuer up to the root.

use std::time::SystemTime;

use rustls_pki_types::CertificateDer;

use super::{constraints, parse};
use crate::x509::cert::Cert;
use crate::x509::dn;
use crate::x509::names::{DIRECTORY, Host, Name};
use crate::x509::purpose::Purpose;
use crate::x509::tlv::{OID, SEQUENCE, Value, Values};
use crate::{Error, Trust};

/// anyPolicy, 2.5.29.32.0, with its tag and length.
const ANY_POLICY: &[u8] = b"\x06\x04\x55\x1d\x20\x00";
/// commonName, 2.5.4.3.
const COMMON_NAME: &[u8] = b"\x55\x04\x03";

/// When the first of the CAs expires.
pub(super) fn expiry(path: &[Cert<'_>]) -> SystemTime {
    path.iter().map(|ca| ca.validity.not_after).min().unwrap_or(SystemTime::UNIX_EPOCH)
}

/// A CA's EKU must name the purpose itself, since OpenSSL does not take anyExtendedKeyUsage for it.
pub(super) fn check_purpose(path: &[Cert<'_>], purpose: Purpose) -> Result<(), String> {
    match path.iter().find(|ca| !ca.extensions.allows_purpose(purpose.oid())) {
        Some(ca) => {
            Err(format!("the extended key usage (EKU) of \"{}\" lacks {}", ca.describe(), purpose.name()))
        }
        None => Ok(()),
    }
}

/// The entries of a SEQUENCE OF SEQUENCE, each as its fields.
fn entries(value: Option<&[u8]>) -> impl Iterator<Item = Values<'_>> {
    let list = value.and_then(|value| Value::only(value, SEQUENCE));
    list.into_iter().flat_map(Value::children).map(Value::children)
}

/// A directory name that every CA permits, if any of them limits those. A subject has to start with it.
pub(super) fn subject_base<'a>(path: &[Cert<'a>]) -> Option<&'a [u8]> {
    let permitted = |ca: &Cert<'a>| -> Vec<&'a [u8]> {
        let value = ca.extensions.name_constraints.and_then(|value| Value::only(value, SEQUENCE));
        let subtrees =
            value.and_then(|value| value.children().tagged(0xa0)).into_iter().flat_map(Value::children);
        subtrees.filter_map(|subtree| Some(subtree.children().tagged(DIRECTORY)?.contents)).collect()
    };
    let limits: Vec<_> = path.iter().map(permitted).filter(|bases| !bases.is_empty()).collect();
    let holds = |base: &[u8], name: &[u8]| dn::canonical(name).starts_with(&dn::canonical(base));
    let suits_all = |name: &&[u8]| limits.iter().all(|bases| bases.iter().any(|base| holds(base, name)));
    limits.iter().flatten().copied().find(suits_all)
}

/// The encoded OIDs of the policies that hold along the whole path (RFC 5280, sections 6.1.3 and 6.1.4).
///
/// A policy can grant rights, as in Active Directory, so there are none unless a CA requires an explicit one.
pub(super) fn policies<'a>(path: &[Cert<'a>]) -> Vec<&'a [u8]> {
    let requires_policy = |ca: &Cert<'_>| {
        ca.extensions
            .policy_constraints
            .and_then(|value| Value::only(value, SEQUENCE)?.children().tagged(0x80))
            .is_some()
    };
    if !path.iter().any(requires_policy) {
        return Vec::new();
    }
    let mut valid = vec![ANY_POLICY];
    // The root stands for any policy.
    for ca in path.iter().rev().skip(1) {
        let own = entries(ca.extensions.policies).filter_map(|mut fields| Some(fields.tagged(OID)?.whole));
        let own: Vec<_> = own.collect();
        let covers = |list: &[&[u8]], id: &[u8]| list.contains(&ANY_POLICY) || list.contains(&id);
        let mut kept: Vec<_> =
            valid.iter().chain(&own).copied().filter(|id| covers(&valid, id) && covers(&own, id)).collect();
        let mappings = entries(ca.extensions.policy_mappings)
            .filter_map(|mut fields| Some((fields.tagged(OID)?.whole, fields.tagged(OID)?.whole)));
        let mappings: Vec<_> = mappings.filter(|(from, _)| covers(&kept, from)).collect();
        kept.retain(|id| mappings.iter().all(|(from, _)| from != id));
        kept.extend(mappings.iter().map(|(_, to)| to));
        kept.sort_unstable();
        kept.dedup();
        valid = kept;
    }
    if valid.len() > 1 {
        valid.retain(|id| *id != ANY_POLICY);
    }
    valid
}

/// Validates a new chain as a peer will, before it is recorded or handed out.
pub(super) fn check_chain(
    chain: &[CertificateDer<'_>],
    path: &[Cert<'_>],
    trust: &Trust,
) -> Result<(), Error> {
    let leaf = parse(&chain[0])?;
    if path.iter().any(|ca| ca.is_namesake_of(&leaf)) {
        return Err(Error::issue("its subject is that of a CA above it"));
    }
    // With no DNS name among the SANs, OpenSSL holds a common name that looks like one against the constraints.
    if !leaf.names().iter().any(|name| matches!(Host::parse(name), Ok(Host::Dns(_)))) {
        let is_host_like = |name: &str| {
            name.contains('.')
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
        };
        let hosts =
            dn::values(leaf.subject, COMMON_NAME).filter_map(dn::text).filter(|name| is_host_like(name));
        let hosts: Vec<_> = hosts.map(|name| Name::Host(Host::Dns(name.into_owned()))).collect();
        path.iter().try_for_each(|ca| constraints::check(ca, &hosts))?;
    }
    let when = SystemTime::now().max(leaf.validity.not_before).min(leaf.validity.not_after);
    let outcome = trust.verify_any_use(chain, None, when);
    outcome.map(drop).map_err(|cause| Error::issue(format!("peers would refuse it: {cause}")))
}
