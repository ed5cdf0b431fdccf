//! OCSP responses (RFC 6960), as far as a server needs to check one to staple it.

mod read;

use std::path::Path;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use self::read::BasicResponse;
use crate::x509::cert::{Cert, Validity};
use crate::{Credential, Error, files, text};

/// What the extensions of a TLS CertificateEntry have room for.
const MAX_LEN: usize = u16::MAX as usize - 8;
/// id-kp-OCSPSigning
const OCSP_SIGNING: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 3, 9];
/// How far a responder's clock may be ahead of ours. OpenSSL's clients allow as much.
const CLOCK_SKEW: Duration = Duration::from_secs(5 * 60);

/// A successful OCSP response, which [`OcspResponse::check_for`] checks. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct OcspResponse {
    der: Arc<[u8]>,
}

/// What a responder knows of a certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CertStatus {
    /// It is not revoked.
    Good,
    /// It is revoked.
    Revoked,
    /// The responder does not know it. Such a response is never stapled.
    Unknown,
}

/// What a rightly signed response says about one certificate.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct OcspStatus {
    /// The certificate's status.
    pub status: CertStatus,
    /// The response's thisUpdate.
    pub this_update: SystemTime,
    /// The response's nextUpdate.
    pub next_update: Option<SystemTime>,
    /// When it goes out of date: at its nextUpdate, or sooner if its responder's certificate expires.
    pub expires: Option<SystemTime>,
    starts: SystemTime,
}

/// Why an OCSP response cannot be stapled to a certificate.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum OcspError {
    /// It gives no status for this certificate.
    #[error("the OCSP response is about another certificate")]
    OtherCertificate,
    /// Neither the chain nor the response holds the certificate of the leaf's issuer.
    #[error(
        "the OCSP response cannot be checked without the certificate of \"{issuer}\"; add that to the chain file"
    )]
    #[non_exhaustive]
    NoIssuer {
        /// The issuer that the leaf names.
        issuer: String,
    },
    /// It was not signed by the issuer, or by a responder that the issuer authorised.
    #[error("the OCSP response has a bad signature: {reason}")]
    #[non_exhaustive]
    BadSignature {
        /// What is wrong with the signature or the signer.
        reason: String,
    },
    /// It, or its responder's certificate, is not valid yet.
    #[error("the OCSP response is not valid until {}", text::date(.0))]
    NotYetValid(SystemTime),
    /// It, or its responder's certificate, has expired.
    #[error("the OCSP response is out of date since {}", text::date(.0))]
    OutOfDate(SystemTime),
}

impl OcspStatus {
    /// Fails unless the response and its responder's certificate are in date at `now`.
    pub fn check_dates(&self, now: SystemTime) -> Result<(), OcspError> {
        match self.expires {
            Some(expires) if now >= expires => Err(OcspError::OutOfDate(expires)),
            _ if now < self.starts => Err(OcspError::NotYetValid(self.starts.max(self.this_update))),
            _ => Ok(()),
        }
    }
}

impl OcspResponse {
    /// Reads a file, as `openssl ocsp -respout` writes it, or in PEM.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = files::read(path)?;
        let blocks = files::blocks::split(&bytes);
        let mut forms =
            [&bytes[..]].into_iter().chain(blocks.iter().filter_map(|block| block.contents().ok()));
        let Some(der) = forms.find(|der| BasicResponse::read(der).is_some()) else {
            return Err(Error::file(path, "it is not a successful OCSP response, or is cut short"));
        };
        if der.len() > MAX_LEN {
            return Err(Error::file(
                path,
                format!("it has {} bytes, and TLS can staple {MAX_LEN}", der.len()),
            ));
        }
        Ok(Self { der: der.into() })
    }

    /// Takes a response as a responder sent it. `None` unless it is a successful one that TLS can staple.
    pub fn from_der(der: &[u8]) -> Option<Self> {
        (der.len() <= MAX_LEN && BasicResponse::read(der).is_some()).then(|| Self { der: der.into() })
    }

    /// The encoding.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// What it says about the leaf of `credential`, if it is rightly signed and in date at `now`.
    pub fn check_for(&self, credential: &Credential, now: SystemTime) -> Result<OcspStatus, OcspError> {
        let status = self.verify_for(credential)?;
        status.check_dates(now).map(|()| status)
    }

    /// Like [`OcspResponse::check_for`], but leaves the dates to [`OcspStatus::check_dates`].
    ///
    /// The issuer's certificate may be in the chain or in the response. The leaf's signature shows which it is.
    pub fn verify_for(&self, credential: &Credential) -> Result<OcspStatus, OcspError> {
        let chain: Vec<_> = credential.chain().iter().filter_map(|der| Cert::parse(der).ok()).collect();
        let (basic, leaf) =
            BasicResponse::read(&self.der).zip(chain.first()).ok_or(OcspError::OtherCertificate)?;
        if !basic.singles.iter().any(|single| single.names(leaf)) {
            return Err(OcspError::OtherCertificate);
        }
        let issuer = (chain.iter().chain(&basic.certs))
            .find(|cert| cert.subject == leaf.issuer && leaf.check_signed_by(cert).is_ok())
            .ok_or_else(|| OcspError::NoIssuer { issuer: text::distinguished_name(leaf.issuer) })?;
        // Of several answers about one certificate, a good one must not hide the others.
        let single =
            (basic.singles.iter().filter(|single| single.names(leaf) && single.names_key_of(issuer)))
                .min_by_key(|single| single.status == CertStatus::Good)
                .ok_or(OcspError::OtherCertificate)?;
        let responder = signer(&basic, issuer).map_err(|reason| OcspError::BadSignature { reason })?;
        let starts = single.this_update - CLOCK_SKEW;
        Ok(OcspStatus {
            status: single.status,
            this_update: single.this_update,
            next_update: single.next_update,
            expires: single.next_update.into_iter().chain(responder.map(|dates| dates.not_after)).min(),
            starts: responder.map_or(starts, |dates| dates.not_before.max(starts)),
        })
    }
}

/// Section 4.2.2.2. Returns the dates of the delegated responder, or `None` if the issuer itself signed.
fn signer(basic: &BasicResponse<'_>, issuer: &Cert<'_>) -> Result<Option<Validity>, String> {
    if basic.signed.verify(issuer.spki).is_ok() {
        return Ok(None);
    }
    if !basic.signed.has_known_algorithm() {
        return Err(format!("its algorithm, {}, is not supported", text::algorithm(basic.signed.algorithm)));
    }
    let authorised = |responder: &Cert<'_>| {
        let fault = if responder.issuer != issuer.subject || responder.check_signed_by(issuer).is_err() {
            format!("was not certified by \"{}\"", issuer.describe())
        } else if !responder.extensions.lists_purpose(OCSP_SIGNING) {
            "lacks the extended key usage OCSPSigning".into()
        } else {
            return Ok(Some(responder.validity));
        };
        Err(format!("its signer, \"{}\", {fault}", responder.describe()))
    };
    let mut signers: Vec<_> =
        basic.certs.iter().filter(|cert| basic.signed.verify(cert.spki).is_ok()).collect();
    // If there is a responder's certificate and its renewal, the later one is used.
    signers.sort_by_key(|cert| std::cmp::Reverse(cert.validity.not_after));
    signers.into_iter().map(authorised).reduce(Result::or).unwrap_or_else(|| {
        Err(format!("it matches neither the key of \"{}\" nor that of a responder", issuer.describe()))
    })
}
