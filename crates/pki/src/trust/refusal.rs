//! Turns the reason why a path was refused into a [`ChainError`].

use std::time::{Duration, UNIX_EPOCH};

use rustls_pki_types::{CertificateDer, UnixTime};

use super::{Purpose, search};
use crate::x509::cert::Cert;
use crate::{ChainError, text};

impl ChainError {
    pub(super) fn distrusted(subject: &str, purpose: Option<Purpose>) -> Self {
        let purpose = purpose.map_or("TLS", Purpose::name);
        Self::WrongUsage { reason: format!("the trust settings of \"{subject}\" do not allow {purpose}") }
    }

    /// Adds the facts that webpki leaves out. Only a refused chain pays for this.
    pub(super) fn explain(error: webpki::Error, chain: &[CertificateDer<'_>], purpose: &str) -> Self {
        use webpki::Error as E;

        let certs: Vec<_> = chain.iter().filter_map(|der| Cert::parse(der).ok()).take(33).collect();
        let system_time = |time: UnixTime| UNIX_EPOCH + Duration::from_secs(time.as_secs());
        let subject_of = |is_it: &dyn Fn(&Cert<'_>) -> bool| {
            certs.iter().find(|cert| is_it(cert)).map(Cert::describe).unwrap_or_default()
        };
        let unsupported = |reason: &str| Self::Unsupported { reason: reason.into() };
        match error {
            E::UnknownIssuer => Self::UnknownIssuer { issuer: last_issuer(&certs) },
            // `openssl req -x509` makes such certificates. The useful message is that it is not trusted.
            E::CaUsedAsEndEntity if certs.first().is_some_and(Cert::is_self_issued) => {
                Self::UnknownIssuer { issuer: last_issuer(&certs) }
            }
            E::CertExpired { not_after, .. } => {
                let not_after = system_time(not_after);
                Self::Expired { subject: subject_of(&|cert| cert.validity.not_after == not_after), not_after }
            }
            E::CertNotValidYet { not_before, .. } => {
                let not_before = system_time(not_before);
                let subject = subject_of(&|cert| cert.validity.not_before == not_before);
                Self::NotYetValid { subject, not_before }
            }
            E::InvalidSignatureForPublicKey
            | E::SignatureAlgorithmMismatch
            | E::UnsupportedSignatureAlgorithmForPublicKeyContext(_) => Self::BadSignature,
            E::UnsupportedSignatureAlgorithmContext(context) => {
                Self::unsupported_signature(&context.signature_algorithm_id)
            }
            E::UnsupportedCertVersion => unsupported("it is not X.509 version 3"),
            E::UnsupportedCriticalExtension => unsupported("it has an unknown critical extension"),
            E::RequiredEkuNotFoundContext(_) | E::EmptyEkuExtension => Self::missing_purpose(purpose),
            E::CaUsedAsEndEntity => Self::invalid("its first certificate is a CA's"),
            E::EndEntityUsedAsCa => Self::invalid("an issuer in it is not a CA"),
            E::PathLenConstraintViolated => Self::invalid("it is longer than one of its CAs allows"),
            E::NameConstraintViolation => Self::invalid("it holds a name that its CA may not certify"),
            E::InvalidCertValidity => Self::invalid("a certificate expires before it starts"),
            E::MaximumPathDepthExceeded => Self::invalid("it has more than 6 intermediates"),
            spent if search::is_exhausted(&spent) => Self::invalid("it takes too much work to check"),
            E::BadDer | E::BadDerTime | E::TrailingData(_) => Self::malformed("it is not valid DER"),
            E::MalformedExtensions | E::ExtensionValueInvalid => Self::malformed("an extension is invalid"),
            other => Self::invalid(text::printable(&other.to_string())),
        }
    }
}

/// Follows issuer names from the leaf as far as the chain goes.
fn last_issuer(certs: &[Cert<'_>]) -> String {
    let mut issuer = certs.first().map_or(&[][..], |leaf| leaf.issuer);
    for _ in certs {
        match certs.iter().find(|cert| cert.subject == issuer) {
            Some(cert) => issuer = cert.issuer,
            None => break,
        }
    }
    text::distinguished_name(issuer)
}
