//! Why a chain was refused, with the facts that an operator needs.

use std::time::SystemTime;

use crate::text;

/// Why a certificate chain was refused. Its text is escaped and bounded, so it is safe to log.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ChainError {
    /// The chain is empty, or a certificate cannot be parsed.
    #[error("malformed certificate: {reason}")]
    #[non_exhaustive]
    Malformed {
        /// What could not be parsed.
        reason: String,
    },
    /// No path leads to a trusted root.
    #[error("the certificate chain ends at \"{issuer}\", which is not a trusted root")]
    #[non_exhaustive]
    UnknownIssuer {
        /// The last issuer that the chain names.
        issuer: String,
    },
    /// The root or pin that admitted a peer has since left the trust file.
    #[error("the root or pinned certificate that admitted it is no longer trusted")]
    NoLongerTrusted,
    /// A certificate on the path has expired.
    #[error("the certificate \"{subject}\" expired at {}", text::date(not_after))]
    #[non_exhaustive]
    Expired {
        /// That certificate's subject.
        subject: String,
        /// The end of its validity.
        not_after: SystemTime,
    },
    /// A certificate on the path is not valid yet.
    #[error("the certificate \"{subject}\" is not valid until {}", text::date(not_before))]
    #[non_exhaustive]
    NotYetValid {
        /// That certificate's subject.
        subject: String,
        /// The start of its validity.
        not_before: SystemTime,
    },
    /// A CRL lists a certificate on the path.
    #[error("the certificate \"{subject}\" was revoked at {}", text::date(since))]
    #[non_exhaustive]
    Revoked {
        /// That certificate's subject.
        subject: String,
        /// The date of its revocation.
        since: SystemTime,
    },
    /// No CRL covers the leaf, or one for the path is out of date or wrongly signed.
    #[error("cannot check for revocation: {reason}")]
    #[non_exhaustive]
    RevocationUnknown {
        /// Which CRL is missing or unusable, and why.
        reason: String,
    },
    /// The leaf is for other names.
    #[error("the certificate is not for {expected}: {}", holds(names))]
    #[non_exhaustive]
    WrongName {
        /// The name that was asked for.
        expected: String,
        /// The leaf's alternative names.
        names: Vec<String>,
    },
    /// A certificate was not signed by the key of the issuer that it names.
    #[error("a certificate's signature does not match the key of the issuer that it names")]
    BadSignature,
    /// The chain uses an algorithm, version or critical extension that is not supported.
    #[error("unsupported certificate: {reason}")]
    #[non_exhaustive]
    Unsupported {
        /// What is not supported.
        reason: String,
    },
    /// Key usage, extended key usage or a trust setting forbids this use of a certificate.
    #[error("the certificate may not be used this way: {reason}")]
    #[non_exhaustive]
    WrongUsage {
        /// The usage that is missing.
        reason: String,
    },
    /// The caller's own validation turned the chain down, for a reason that has no variant here.
    #[error("the application did not accept the certificate chain")]
    Rejected,
    /// The chain breaks another rule of RFC 5280, or a limit on the search for a path.
    #[error("invalid certificate chain: {reason}")]
    #[non_exhaustive]
    Invalid {
        /// The rule.
        reason: String,
    },
}

fn holds(names: &[String]) -> String {
    if names.is_empty() {
        return "it has no subject alternative name, and a common name does not count".into();
    }
    format!("it is for {}", text::list(names.iter().map(|name| text::printable(name)), ", "))
}

impl ChainError {
    pub(crate) fn malformed(reason: impl Into<String>) -> Self {
        Self::Malformed { reason: reason.into() }
    }

    pub(crate) fn invalid(reason: impl Into<String>) -> Self {
        Self::Invalid { reason: reason.into() }
    }

    pub(crate) fn unsupported_signature(identifier: &[u8]) -> Self {
        let algorithm = text::algorithm(identifier);
        let why = match algorithm.as_str() {
            "1.2.840.113549.1.1.4" => ", whose hash, MD5, lets certificates be forged",
            "1.2.840.113549.1.1.5" | "1.2.840.10045.4.1" | "1.3.14.3.2.29" => {
                ", whose hash, SHA-1, lets certificates be forged"
            }
            _ => "",
        };
        Self::Unsupported { reason: format!("it is signed with the algorithm {algorithm}{why}") }
    }

    pub(crate) fn missing_purpose(purpose: &str) -> Self {
        Self::WrongUsage { reason: format!("its extended key usage lacks {purpose}") }
    }
}
