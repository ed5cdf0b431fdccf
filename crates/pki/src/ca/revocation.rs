//! Revocations, as the folder stores them and as a CRL carries them.

use std::fmt;
use std::str::FromStr;
use std::time::SystemTime;

use der::asn1::{AnyRef, IntRef, Uint};
use der::{DateTime, Decode, Encode, Sequence};
use kemward_crypto::KeyHandle;
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::crl::IssuingDistributionPoint;
use x509_cert::ext::pkix::{CrlNumber, CrlReason};
use x509_cert::time::Time;

use super::encode::{self, extension};
use crate::x509::cert::{Cert, Validity};
use crate::{Error, text};

const VERSION_2: u8 = 1;

/// Why a certificate was revoked (RFC 5280, section 5.3.1).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reason(&'static str, CrlReason);

impl Reason {
    /// No reason is given.
    pub const UNSPECIFIED: Self = Self("unspecified", CrlReason::Unspecified);
    /// Someone else may have the key.
    pub const KEY_COMPROMISE: Self = Self("key-compromise", CrlReason::KeyCompromise);
    /// Someone else may have an intermediate's key.
    pub const CA_COMPROMISE: Self = Self("ca-compromise", CrlReason::CaCompromise);
    /// Another certificate took its place.
    pub const SUPERSEDED: Self = Self("superseded", CrlReason::Superseded);
    /// It is no longer needed.
    pub const CESSATION: Self = Self("cessation-of-operation", CrlReason::CessationOfOperation);

    const ALL: [Self; 5] =
        [Self::UNSPECIFIED, Self::KEY_COMPROMISE, Self::CA_COMPROMISE, Self::SUPERSEDED, Self::CESSATION];

    pub(super) fn code(self) -> CrlReason {
        self.1
    }
}

impl FromStr for Reason {
    type Err = String;

    /// OpenSSL's spellings, such as `keyCompromise`, work too.
    fn from_str(name: &str) -> Result<Self, String> {
        let is_it = |reason: &Self| reason.0.replace('-', "").eq_ignore_ascii_case(&name.replace('-', ""));
        (Self::ALL.into_iter().find(is_it))
            .ok_or_else(|| format!("choose from {}", Self::ALL.map(|reason| reason.0).join(", ")))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}

/// When and why a certificate was revoked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Revocation {
    /// When the certificate was revoked.
    pub time: SystemTime,
    /// Why it was revoked.
    pub reason: Reason,
}

impl Revocation {
    pub(super) fn to_line(self) -> String {
        format!("{} {}\n", text::date(&self.time), self.reason)
    }

    pub(super) fn from_line(line: &str) -> Option<Self> {
        let (time, reason) = line.split_once(' ')?;
        Some(Self { time: time.parse::<DateTime>().ok()?.to_system_time(), reason: reason.parse().ok()? })
    }
}

#[derive(Sequence)]
struct List<'a> {
    version: u8,
    algorithm: AnyRef<'a>,
    issuer: AnyRef<'a>,
    this_update: Time,
    next_update: Time,
    entries: Option<Vec<Entry<'a>>>,
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT")]
    extensions: Vec<Extension>,
}

#[derive(Sequence)]
struct Entry<'a> {
    serial: IntRef<'a>,
    time: Time,
    extensions: Option<Vec<Extension>>,
}

/// Which of its issuer's certificates a list speaks for.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Coverage {
    All,
    /// Peers that need a list for each leaf then refuse them all, even those that a stolen key signed.
    NoLeaves,
}

/// A CRL in the profile of RFC 5280, section 5.
pub(super) fn sign_list(
    issuer: &Cert<'_>,
    key: &KeyHandle,
    number: u64,
    validity: Validity,
    coverage: Coverage,
    revoked: &[(Vec<u8>, Revocation)],
) -> Result<Vec<u8>, Error> {
    let (this_update, next_update) = (encode::time(validity.not_before)?, encode::time(validity.not_after)?);
    let mut entries = Vec::new();
    for (serial, Revocation { time, reason }) in revoked {
        let code = (*reason != Reason::UNSPECIFIED).then(|| extension(&reason.1)).transpose();
        entries.push(Entry {
            serial: IntRef::new(serial).map_err(Error::issue)?,
            time: encode::time(*time)?,
            extensions: code.map_err(Error::issue)?.map(|code| vec![code]),
        });
    }
    encode::signed(key, |algorithm| {
        let mut extensions = Vec::from_iter(encode::authority_key_id(issuer)?);
        extensions.push(extension(&CrlNumber(Uint::new(&number.to_be_bytes())?))?);
        if coverage == Coverage::NoLeaves {
            let point = IssuingDistributionPoint {
                distribution_point: None,
                only_contains_user_certs: false,
                only_contains_ca_certs: true,
                only_some_reasons: None,
                indirect_crl: false,
                only_contains_attribute_certs: false,
            };
            extensions.push(encode::critical(&point)?);
        }
        let (issuer, entries) = (AnyRef::from_der(issuer.subject)?, (!entries.is_empty()).then_some(entries));
        List { version: VERSION_2, algorithm, issuer, this_update, next_update, entries, extensions }.to_der()
    })
}
