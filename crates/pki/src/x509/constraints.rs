//! Holds names against a CA's name constraints (RFC 5280, section 4.2.1.10).
//!
//! RFC 5280 lets a constraint on domains leave URIs free. Access rules match URIs too, so here a URI
//! is judged by its host.

use std::net::IpAddr;

use der::Decode;
use x509_cert::ext::pkix::NameConstraints;
use x509_cert::ext::pkix::name::GeneralName;

use super::cert::Cert;
use super::names::{Host, Name};
use crate::text;

/// Fails, with the reason, if `authority` may not certify one of `names`.
pub(crate) fn check(authority: &Cert<'_>, names: &[Name]) -> Result<(), String> {
    let Some(value) = authority.extensions.name_constraints.filter(|_| !names.is_empty()) else {
        return Ok(());
    };
    let refuse = |what: &str| format!("the name constraints of \"{}\" {what}", authority.describe());
    let constraints = NameConstraints::from_der(value).map_err(|_| refuse("cannot be read"))?;
    let permitted = || constraints.permitted_subtrees.iter().flatten().map(|subtree| &subtree.base);
    let excluded = || constraints.excluded_subtrees.iter().flatten().map(|subtree| &subtree.base);
    let has = |kind: fn(&GeneralName) -> bool| permitted().chain(excluded()).any(kind);
    let limits_hosts = has(|base| matches!(base, GeneralName::DnsName(_) | GeneralName::IpAddress(_)));
    let limits_uris = has(|base| matches!(base, GeneralName::UniformResourceIdentifier(_)));
    let allows_host = |host: &Host| {
        permitted().filter_map(|base| holds(base, host)).max().unwrap_or(true)
            && !excluded().any(|base| holds(base, host) == Some(true) || reaches(host, base))
    };
    let allows = |name: &Name| match name {
        Name::Host(host) => allows_host(host),
        // As in webpki, a subtree of URIs is not matched, so it allows none.
        Name::Uri(_) if limits_uris => false,
        Name::Uri(uri) => host_of(uri).map_or(!limits_hosts, |host| allows_host(&host)),
    };
    match names.iter().find(|name| !allows(name)) {
        Some(name) => Err(refuse(&format!("do not allow {}", text::printable(&name.to_string())))),
        None => Ok(()),
    }
}

/// Whether `authority` limits distinguished names. webpki cannot match those, and refuses every path.
pub(crate) fn limits_subjects(authority: &Cert<'_>) -> bool {
    let constraints = authority.extensions.name_constraints.map(NameConstraints::from_der);
    constraints.and_then(Result::ok).is_some_and(|constraints| {
        let mut subtrees =
            constraints.permitted_subtrees.iter().chain(&constraints.excluded_subtrees).flatten();
        subtrees.any(|subtree| matches!(subtree.base, GeneralName::DirectoryName(_)))
    })
}

fn host_of(uri: &str) -> Option<Host> {
    let authority = uri.split_once(':')?.1.strip_prefix("//")?.split(['/', '?', '#']).next()?;
    let without_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    Host::parse(without_port.map_or(authority, |(host, _)| host)).ok()
}

pub(crate) fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

/// Whether `host` lies within `base`, or `None` if they are different kinds of name.
fn holds(base: &GeneralName, host: &Host) -> Option<bool> {
    match (base, host) {
        (GeneralName::DnsName(base), Host::Dns(name)) => {
            let base = base.as_str().to_ascii_lowercase();
            let is_boundary = |head: &str| head.is_empty() || head.ends_with('.') || base.starts_with('.');
            Some(base.is_empty() || name.strip_suffix(&base).is_some_and(is_boundary))
        }
        (GeneralName::IpAddress(base), Host::Ip(address)) => {
            let (address, base) = (octets(*address), base.as_bytes());
            let (network, mask) = base.split_at(base.len() / 2);
            let agrees = |at: usize| (address[at] ^ network[at]) & mask[at] == 0;
            Some(network.len() == address.len() && (0..address.len()).all(agrees))
        }
        _ => None,
    }
}

/// Whether `host` is a wildcard that could stand for `base`.
fn reaches(host: &Host, base: &GeneralName) -> bool {
    let (Host::Dns(name), GeneralName::DnsName(base)) = (host, base) else { return false };
    let parents = name.strip_prefix("*.").zip(base.as_str().split_once('.'));
    parents.is_some_and(|(parent, (_, other))| parent.eq_ignore_ascii_case(other))
}
