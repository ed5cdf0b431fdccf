//! Name constraints (RFC 5280, section 4.2.1.10): writing them, and keeping to them when issuing.

use der::Encode;
use der::asn1::{Ia5String, OctetString};
use x509_cert::ext::pkix::NameConstraints;
use x509_cert::ext::pkix::constraints::name::GeneralSubtree;
use x509_cert::ext::pkix::name::GeneralName;

use crate::Error;
use crate::x509::cert::Cert;
use crate::x509::constraints::{self, octets};
use crate::x509::names::{Host, Name};

/// The value of the extension, if there is anything to constrain.
pub(super) fn encode(permit: &[String], exclude: &[String]) -> Result<Option<Vec<u8>>, Error> {
    let parse = |typed: &[String]| typed.iter().map(|typed| subtree(typed)).collect::<Result<Vec<_>, _>>();
    let (mut permitted, mut excluded) = (parse(permit)?, parse(exclude)?);
    let (mut permitted_uris, mut excluded_uris) = (uris(&permitted)?, uris(&excluded)?);
    // A kind of name that no permitted subtree mentions would be left unconstrained.
    let is_dns = |base: &GeneralName| matches!(base, GeneralName::DnsName(_));
    if !permitted.is_empty() && permitted.iter().all(is_dns) {
        excluded.extend([subtree("0.0.0.0/0")?, subtree("::/0")?]);
    } else if !permitted.is_empty() && !permitted.iter().any(is_dns) {
        excluded.push(GeneralName::DnsName(Ia5String::new("").map_err(Error::issue)?));
        // OpenSSL has no subtree that holds every URI, so one reserved host is both permitted and excluded.
        permitted_uris.push(uri("invalid")?);
        excluded_uris.push(uri("invalid")?);
    }
    permitted.append(&mut permitted_uris);
    excluded.append(&mut excluded_uris);
    if permitted.is_empty() && excluded.is_empty() {
        return Ok(None);
    }
    value(permitted, excluded).map(Some)
}

/// The subtrees of URIs for the domains among `bases`. One stands for a host, and one for all hosts under it.
fn uris(bases: &[GeneralName]) -> Result<Vec<GeneralName>, Error> {
    let domains = bases.iter().filter_map(|base| match base {
        GeneralName::DnsName(domain) => Some(domain.as_str()),
        _ => None,
    });
    domains.flat_map(|domain| [uri(domain), uri(&format!(".{domain}"))]).collect()
}

fn uri(host: &str) -> Result<GeneralName, Error> {
    Ia5String::new(host).map(GeneralName::UniformResourceIdentifier).map_err(Error::issue)
}

/// Permits this machine alone, in each form of name that holds a host.
///
/// Directory names stay free, since Go and rustls refuse every chain under a constraint on those.
pub(super) fn loopback() -> Result<Vec<u8>, Error> {
    let localhost = || Ia5String::new("localhost").map_err(Error::issue);
    let permitted = vec![
        subtree("localhost")?,
        subtree("127.0.0.0/8")?,
        subtree("::1")?,
        GeneralName::Rfc822Name(localhost()?),
        uri("localhost")?,
    ];
    value(permitted, Vec::new())
}

fn value(permitted: Vec<GeneralName>, excluded: Vec<GeneralName>) -> Result<Vec<u8>, Error> {
    let subtrees = |bases: Vec<GeneralName>| {
        let subtree = |base| GeneralSubtree { base, minimum: 0, maximum: None };
        (!bases.is_empty()).then(|| bases.into_iter().map(subtree).collect())
    };
    let constraints =
        NameConstraints { permitted_subtrees: subtrees(permitted), excluded_subtrees: subtrees(excluded) };
    constraints.to_der().map_err(Error::issue)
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

/// Fails if `authority` may not certify one of `names`.
pub(super) fn check(authority: &Cert<'_>, names: &[Name]) -> Result<(), Error> {
    constraints::check(authority, names).map_err(Error::issue)
}
