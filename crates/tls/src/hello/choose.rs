//! A server's choices among what a ClientHello offers. Each follows the server's order of preference.

use kemward_crypto::{CipherSuite, Group};

use crate::Incompatible;
use crate::config::Common;
use crate::error::Result;
use crate::wire::Reader;
use crate::wire::extension::Extension;
use crate::wire::hello::{ClientHello, Protocols, Share};

pub fn suite(config: &Common, hello: &ClientHello<'_>) -> Result<CipherSuite> {
    let suite = config.suites.iter().find(|suite| hello.suites.contains(suite.code()));
    Ok(*suite.ok_or(Incompatible::CipherSuite)?)
}

/// A post-quantum group is worth a HelloRetryRequest, unless confidentiality `is_covered` by another secret.
pub fn group(
    config: &Common,
    hello: &ClientHello<'_>,
    shares: &[Share<'_>],
    is_covered: bool,
) -> Result<Group> {
    let listed = hello.extensions.need(Extension::SupportedGroups, Reader::codes::<2>)?;
    let weakness = |group: &Group| {
        let (is_classical, needs_retry) =
            (!group.is_quantum_safe(), shares.iter().all(|share| share.group != *group));
        if is_covered { (needs_retry, is_classical) } else { (is_classical, needs_retry) }
    };
    let common = config.groups.iter().copied().filter(|group| listed.contains(group.code()));
    Ok(common.min_by_key(weakness).ok_or(Incompatible::Group)?)
}

/// A side that names no protocol takes no part in ALPN (RFC 7301, section 3.2).
pub fn protocol(config: &Common, hello: &ClientHello<'_>) -> Result<Option<Vec<u8>>> {
    match hello.extensions.get(Extension::Alpn, Protocols::parse)? {
        Some(offered) if !config.alpn.is_empty() => {
            let protocol = config.alpn.iter().find(|protocol| offered.contains(protocol));
            Ok(Some(protocol.ok_or(Incompatible::Alpn)?.clone()))
        }
        _ => Ok(None),
    }
}
