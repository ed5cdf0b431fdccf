//! Name constraints (RFC 5280, section 4.2.1.10): writing them, and keeping to them when issuing.

use std::net::IpAddr;

use der::asn1::{Ia5String, OctetString};
use der::{Decode, Encode};
use x509_cert::ext::pkix::NameConstraints;
use x509_cert::ext::pkix::constraints::name::GeneralSubtree;
use x509_cert::ext::pkix::name::GeneralName;

use crate::cert::Cert;
use crate::names::{Host, Name};
use crate::{Error, text};

/// The value of the extension, if there is anything to constrain.
pub(super) fn encode(permit: &[String], exclude: &[String]) -> Result<Option<Vec<u8>>, Error> {
    let parse = |typed: &[String]| typed.iter().map(|typed| subtree(typed)).collect::<Result<Vec<_>, _>>();
    let (permitted, mut excluded) = (parse(permit)?, parse(exclude)?);
    // A kind of name that no permitted subtree mentions would be left unconstrained.
    let is_dns = |base: &GeneralName| matches!(base, GeneralName::DnsName(_));
    if !permitted.is_empty() && permitted.iter().all(is_dns) {
        excluded.extend([subtree("0.0.0.0/0")?, subtree("::/0")?]);
    } else if !permitted.is_empty() && !permitted.iter().any(is_dns) {
        excluded.push(GeneralName::DnsName(Ia5String::new("").map_err(Error::issue)?));
    }
    if permitted.is_empty() && excluded.is_empty() {
        return Ok(None);
    }
    let subtrees = |bases: Vec<GeneralName>| {
        let subtree = |base| GeneralSubtree { base, minimum: 0, maximum: None };
        (!bases.is_empty()).then(|| bases.into_iter().map(subtree).collect())
    };
    let constraints =
        NameConstraints { permitted_subtrees: subtrees(permitted), excluded_subtrees: subtrees(excluded) };
    constraints.to_der().map(Some).map_err(Error::issue)
}

/// A domain, an address or a network in CIDR form.
fn subtree(typed: &str) -> Result<GeneralName, Error> {
    let refuse = |reason| Error::Name { name: typed.into(), reason };
    let (host, prefix) =
        typed.trim().split_once('/').map_or((typed, None), |(host, bits)| (host, Some(bits)));
    if host.trim().starts_with(['*', '.']) {
        return Err(refuse("give the domain alone, which covers everything under it"));
    }
    let address = match Host::parse(host)? {
        Host::Dns(domain) if prefix.is_none() => {
            return Ia5String::new(&domain).map(GeneralName::DnsName).map_err(Error::issue);
        }
        Host::Dns(_) => return Err(refuse("only a network takes a slash, as in 10.0.0.0/8")),
        Host::Ip(address) => octets(address),
    };
    let width = 8 * address.len();
    let bits = prefix.map_or(Some(width), |bits| bits.parse().ok().filter(|bits| *bits <= width));
    let bits = bits.ok_or_else(|| refuse("the number after the slash does not fit the address"))?;
    let mask: Vec<_> =
        (0..address.len()).map(|at| (0xff00u16 >> bits.saturating_sub(8 * at).min(8)) as u8).collect();
    if address.iter().zip(&mask).any(|(byte, mask)| byte & !mask != 0) {
        return Err(refuse("give the network's first address, as in 10.0.0.0/8"));
    }
    OctetString::new([address, mask].concat()).map(GeneralName::IpAddress).map_err(Error::issue)
}

fn octets(address: IpAddr) -> Vec<u8> {
    match address {
        IpAddr::V4(address) => address.octets().into(),
        IpAddr::V6(address) => address.octets().into(),
    }
}

/// Fails if `authority` may not certify one of `names`. A URI is judged by its host.
pub(super) fn check(authority: &Cert<'_>, names: &[Name]) -> Result<(), Error> {
    let Some(value) = authority.extensions.name_constraints else { return Ok(()) };
    let constraints = NameConstraints::from_der(value).map_err(Error::issue)?;
    let allows = |host: Host| {
        let permitted = constraints.permitted_subtrees.iter().flatten();
        let mut excluded = constraints.excluded_subtrees.iter().flatten();
        permitted.filter_map(|subtree| holds(&subtree.base, &host)).max().unwrap_or(true)
            && !excluded
                .any(|subtree| holds(&subtree.base, &host) == Some(true) || reaches(&host, &subtree.base))
    };
    match names.iter().find(|name| !host_of(name).is_some_and(allows)) {
        Some(name) => Err(Error::issue(format!(
            "the name constraints of \"{}\" do not allow {}",
            authority.describe(),
            text::printable(&name.to_string())
        ))),
        None => Ok(()),
    }
}

fn host_of(name: &Name) -> Option<Host> {
    let uri = match name {
        Name::Host(host) => return Some(host.clone()),
        Name::Uri(uri) => uri,
    };
    let authority = uri.split_once("://")?.1.split(['/', '?', '#']).next()?;
    let without_port = authority.rsplit_once(':').filter(|(_, port)| port.parse::<u16>().is_ok());
    Host::parse(without_port.map_or(authority, |(host, _)| host)).ok()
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
