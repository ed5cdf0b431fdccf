//! What is wrong with a file's certificates, taken as one chain.

use crate::ChainError;
use crate::files::blocks::{Block, CERTIFICATE};
use crate::x509::cert::Cert;
use crate::x509::chain::{lowest, put_issuers_in_order, size_warning};

/// A longer list is not treated as a chain, because ordering it could take a verification for every pair.
const MAX_CHAIN: usize = 16;

pub(super) fn warnings(blocks: &[&Block]) -> Vec<String> {
    let certificates = blocks.iter().filter(|block| block.label == CERTIFICATE);
    let in_file: Vec<_> = certificates.filter_map(|block| block.contents().ok()).collect();
    if in_file.len() > MAX_CHAIN {
        return vec![];
    }
    let distinct = in_file.iter().enumerate().filter(|(at, der)| !in_file[..*at].contains(der));
    let mut certs: Vec<_> = distinct.filter_map(|(_, der)| Cert::parse(der).ok()).collect();
    let [leaf] = lowest(&certs)[..] else { return vec![] };
    certs[..=leaf].rotate_right(1);
    let length = put_issuers_in_order(&mut certs);
    let path = &certs[..length];

    let mut warnings = Vec::new();
    if !path.iter().map(|cert| cert.der).eq(in_file.iter().copied().take(length)) {
        warnings.push(format!(
            "the chain is out of order; Kemward sorts it, but other programs want \"{}\" first and each \
             issuer after what it signed",
            path[0].describe()
        ));
    }
    for (at, cert) in path.iter().enumerate() {
        let issuer = path.get(at + 1).or(cert.is_self_issued().then_some(cert));
        if let Some(issuer) =
            issuer.filter(|issuer| matches!(cert.check_signed_by(issuer), Err(ChainError::BadSignature)))
        {
            let (subject, issuer) = (cert.describe(), issuer.describe());
            warnings.push(format!("the signature on \"{subject}\" does not match the key of \"{issuer}\""));
        }
    }
    // Nobody presents a CA's own certificate, unless it doubles as a server's.
    if !path[0].is_ca() || !path[0].names().is_empty() {
        let spare = |cert: &Cert<'_>| format!("\"{}\" is not on the leaf's path", cert.describe());
        warnings.extend(certs[length..].iter().map(spare));
        warnings.extend(size_warning(&certs));
    }
    warnings
}
