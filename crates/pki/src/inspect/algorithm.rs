//! Names an algorithm and judges it, whether or not this build can use it.

use const_oid::db::DB;
use der::asn1::{AnyRef, ObjectIdentifier};
use der::{Decode, Encode, Tag};
use kemward_crypto::{Error, KeyAlgorithm, PublicKey, SignatureAlgorithm, SignatureScheme};

use crate::x509::tlv::{OID, Values};

/// RSA, Diffie-Hellman, DSA, elliptic curves, OIW's old signatures, GOST and SM2.
const CLASSICAL_ARCS: [&str; 9] = [
    "1.2.840.113549.1.1",
    "1.2.840.113549.1.3",
    "1.2.840.10046",
    "1.2.840.10040",
    "1.2.840.10045",
    "1.3.132",
    "1.3.14.3.2",
    "1.2.643",
    "1.2.156.10197",
];

pub(super) struct Algorithm {
    pub name: String,
    pub quantum_safe: Option<bool>,
    /// Whether this build can use it.
    pub is_supported: bool,
}

impl From<KeyAlgorithm> for Algorithm {
    fn from(known: KeyAlgorithm) -> Self {
        Self { name: known.name().into(), quantum_safe: Some(known.is_quantum_safe()), is_supported: true }
    }
}

impl Algorithm {
    /// From the contents of a key's AlgorithmIdentifier.
    pub fn of_key(id: &[u8]) -> Self {
        KeyAlgorithm::from_id(id).map_or_else(|| Self::from_oids(id), Self::from)
    }

    /// From the contents of a signature's AlgorithmIdentifier.
    pub fn of_signature(id: &[u8]) -> Self {
        let scheme = SignatureScheme::all().iter().find(|scheme| scheme.certificate_id() == id);
        match scheme.map(|scheme| scheme.key_algorithm()) {
            Some(key) if key.is_quantum_safe() || key.id() == id => key.into(),
            // A classical identifier names a hash, and leaves the curve or the size to the issuer's key.
            _ => Self { is_supported: SignatureAlgorithm::from_id(id).is_some(), ..Self::from_oids(id) },
        }
    }

    fn from_oids(id: &[u8]) -> Self {
        // The second, if any, is a curve's.
        let mut fields = Values(id);
        let mut next = || ObjectIdentifier::from_der(fields.tagged(OID)?.whole).ok();
        let (first, second) = (next(), next());
        let left_out = left_out(id);
        // Only post-quantum algorithms wait behind the feature, and some have OIDs from no registry.
        let is_research = left_out.as_ref().is_some_and(|name| name.contains("`research`"));
        let name = (left_out.and_then(|name| name.split(" (").next().map(str::to_owned)))
            .or_else(|| Some(oid_name(&second.or(first)?)));
        Self {
            name: name.unwrap_or_else(|| "an unreadable algorithm".into()),
            quantum_safe: first.and_then(|oid| judge(&oid.to_string())).or(is_research.then_some(true)),
            is_supported: false,
        }
    }
}

pub(super) fn oid_name(oid: &ObjectIdentifier) -> String {
    match DB.by_oid(oid) {
        Some(name) => name.strip_prefix("id-kp-").or(name.strip_prefix("id-")).unwrap_or(name).into(),
        None => oid.to_string(),
    }
}

/// The table names the algorithms that it leaves out when it refuses one of their keys.
fn left_out(id: &[u8]) -> Option<String> {
    let fields = [AnyRef::new(Tag::Sequence, id).ok()?, AnyRef::new(Tag::BitString, &[0]).ok()?];
    match PublicKey::from_spki(&fields.to_der().ok()?) {
        Err(Error::UnsupportedAlgorithm(name)) if !name.starts_with("OID") => Some(name),
        _ => None,
    }
}

fn judge(oid: &str) -> Option<bool> {
    let (arc, last) = oid.rsplit_once('.')?;
    match (arc, last.parse::<u32>().ok()?) {
        // NIST's signatures: DSA, ECDSA and RSA, then ML-DSA and SLH-DSA, pure and pre-hashed.
        ("2.16.840.1.101.3.4.3", 1..=16) => Some(false),
        ("2.16.840.1.101.3.4.3", 17..=46) => Some(true),
        // ML-KEM; XMSS and the composites; LMS.
        ("2.16.840.1.101.3.4.4", 1..=3) | ("1.3.6.1.5.5.7.6", 34 | 35 | 37..=66) => Some(true),
        ("1.2.840.113549.1.9.16.3", 17) => Some(true),
        // RSA-PSS and ECDSA with SHAKE; the curves of RFC 8410.
        ("1.3.6.1.5.5.7.6", 30..=33) | ("1.3.101", 110..=113) => Some(false),
        _ => CLASSICAL_ARCS.iter().any(|arc| oid.starts_with(&format!("{arc}."))).then_some(false),
    }
}
