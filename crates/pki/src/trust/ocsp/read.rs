//! The fields of an OCSP response (RFC 6960, section 4.2.1), borrowed from its DER.

use std::time::SystemTime;

use kemward_crypto::{Hash, insecure_sha1};

use super::CertStatus;
use crate::x509::cert::{Cert, Signed};
use crate::x509::tlv::{BIT_STRING, INTEGER, OCTET_STRING, OID, SEQUENCE, Value, Values};

const ENUMERATED: u8 = 0x0a;
const EXPLICIT_0: u8 = 0xa0;
/// id-pkix-ocsp-basic
const BASIC: &[u8] = &[0x2b, 6, 1, 5, 5, 7, 48, 1, 1];

/// A BasicOCSPResponse.
pub(super) struct BasicResponse<'a> {
    pub signed: Signed<'a>,
    pub certs: Vec<Cert<'a>>,
    pub singles: Vec<SingleResponse<'a>>,
}

/// A SingleResponse.
pub(super) struct SingleResponse<'a> {
    issuer_name_hash: &'a [u8],
    issuer_key_hash: &'a [u8],
    serial: &'a [u8],
    pub status: CertStatus,
    pub this_update: SystemTime,
    pub next_update: Option<SystemTime>,
}

impl<'a> BasicResponse<'a> {
    pub fn read(der: &'a [u8]) -> Option<Self> {
        let mut response = Value::only(der, SEQUENCE)?.children();
        response.tagged(ENUMERATED).filter(|status| status.contents == [0])?;
        let mut typed = Value::only(response.tagged(EXPLICIT_0)?.contents, SEQUENCE)?.children();
        typed.tagged(OID).filter(|kind| kind.contents == BASIC)?;
        let mut fields = Value::only(typed.tagged(OCTET_STRING)?.contents, SEQUENCE)?.children();
        let signed = Signed::take(&mut fields)?;
        let certs = match fields.tagged(EXPLICIT_0) {
            Some(wrapper) => (Value::only(wrapper.contents, SEQUENCE)?.children())
                .map(|cert| Cert::parse(cert.whole).ok())
                .collect::<Option<_>>()?,
            None => Vec::new(),
        };
        let singles = signed.contents.children().find(|field| field.tag == SEQUENCE)?;
        let singles = singles.children().map(SingleResponse::read).collect::<Option<_>>()?;
        fields.is_empty().then_some(Self { signed, certs, singles })
    }
}

impl<'a> SingleResponse<'a> {
    fn read(single: Value<'a>) -> Option<Self> {
        let time = |der| Values(der).time();
        let mut fields = single.children();
        let mut id = fields.tagged(SEQUENCE)?.children();
        let _hash_algorithm = id.tagged(SEQUENCE)?;
        Some(Self {
            issuer_name_hash: id.tagged(OCTET_STRING)?.contents,
            issuer_key_hash: id.tagged(OCTET_STRING)?.contents,
            serial: id.tagged(INTEGER)?.contents,
            status: match fields.next()?.tag {
                0x80 => CertStatus::Good,
                0xa1 => CertStatus::Revoked,
                0x82 => CertStatus::Unknown,
                _ => return None,
            },
            this_update: time(fields.next()?.whole)?,
            next_update: match fields.tagged(EXPLICIT_0) {
                Some(wrapper) => Some(time(wrapper.contents)?),
                None => None,
            },
        })
    }

    /// Whether this is about `leaf`. The issuer counts too, because two CAs can use the same serial number.
    pub fn names(&self, leaf: &Cert<'_>) -> bool {
        self.serial == leaf.serial && is_hash_of(self.issuer_name_hash, leaf.issuer)
    }

    pub fn names_key_of(&self, issuer: &Cert<'_>) -> bool {
        let bits = Value::only(issuer.spki, SEQUENCE)
            .and_then(|spki| spki.children().find(|field| field.tag == BIT_STRING)?.contents.get(1..));
        bits.is_some_and(|key| is_hash_of(self.issuer_key_hash, key))
    }
}

fn is_hash_of(hash: &[u8], bytes: &[u8]) -> bool {
    insecure_sha1(bytes)[..] == *hash
        || [Hash::Sha256, Hash::Sha384, Hash::Sha512].iter().any(|kind| kind.digest(bytes)[..] == *hash)
}
