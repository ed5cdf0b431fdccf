//! The fields of a certificate that validation needs, borrowed from its DER.
//!
//! This runs during handshakes, so parsing allocates nothing. It checks structure, not profile.

use std::sync::OnceLock;
use std::time::{Duration, SystemTime};

use der::Decode;
use kemward_crypto::{KeyAlgorithm, PublicKey, SignatureAlgorithm, SignatureScheme};

use super::purpose::{ANY_PURPOSE, Purpose};
use super::tlv::{BIT_STRING, BOOLEAN, INTEGER, OCTET_STRING, OID, SEQUENCE, Value, Values};
use super::{dn, names};
use crate::{ChainError, text};

// Bits in the first byte of keyUsage (RFC 5280, section 4.2.1.3).
const DIGITAL_SIGNATURE: u8 = 0x80;
const KEY_ENCIPHERMENT: u8 = 0x20;
const KEY_CERT_SIGN: u8 = 0x04;
const CRL_SIGN: u8 = 0x02;

/// When a certificate is valid, both ends included.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Validity {
    pub not_before: SystemTime,
    pub not_after: SystemTime,
}

impl Validity {
    pub fn check(&self, now: SystemTime, subject: impl FnOnce() -> String) -> Result<(), ChainError> {
        let Self { not_before, not_after } = *self;
        if now < not_before {
            Err(ChainError::NotYetValid { subject: subject(), not_before })
        } else if now >= not_after + Duration::from_secs(1) {
            Err(ChainError::Expired { subject: subject(), not_after })
        } else {
            Ok(())
        }
    }
}

/// The envelope that certificates, CRLs and signing requests share.
pub(crate) struct Signed<'a> {
    pub contents: Value<'a>,
    /// The contents of the AlgorithmIdentifier.
    pub algorithm: &'a [u8],
    signature: &'a [u8],
}

impl<'a> Signed<'a> {
    pub fn read(der: &'a [u8]) -> Option<Self> {
        let mut fields = Value::only(der, SEQUENCE)?.children();
        Self::take(&mut fields).filter(|_| fields.is_empty())
    }

    /// Takes the three fields, which in an OCSP response others follow.
    pub fn take(fields: &mut Values<'a>) -> Option<Self> {
        let contents = fields.tagged(SEQUENCE)?;
        let algorithm = fields.tagged(SEQUENCE)?.contents;
        let signature = fields.tagged(BIT_STRING)?.contents.get(1..)?;
        Some(Self { contents, algorithm, signature })
    }

    pub fn has_known_algorithm(&self) -> bool {
        SignatureAlgorithm::from_id(self.algorithm).is_some()
    }

    /// Checks the signature with the key in a SubjectPublicKeyInfo.
    pub fn verify(&self, spki: &[u8]) -> Result<(), ChainError> {
        self.verify_as(SignatureAlgorithm::from_id(self.algorithm), spki)
    }

    /// Checks a signing request's signature, which may use SHA-1 because it vouches for nothing.
    pub fn verify_possession(&self, key: &PublicKey) -> Result<(), ChainError> {
        self.verify_as(SignatureAlgorithm::for_proof_of_possession(self.algorithm), &key.to_spki())
    }

    fn verify_as(&self, algorithm: Option<SignatureAlgorithm>, spki: &[u8]) -> Result<(), ChainError> {
        let mut spki = Value::only(spki, SEQUENCE).ok_or(ChainError::BadSignature)?.children();
        let (Some(key_algorithm), Some([0, key @ ..])) =
            (spki.tagged(SEQUENCE), spki.tagged(BIT_STRING).map(|bits| bits.contents))
        else {
            return Err(ChainError::BadSignature);
        };
        let unsupported = || ChainError::unsupported_signature(self.algorithm);
        match algorithm.ok_or_else(unsupported)?.verify(
            key_algorithm.contents,
            key,
            self.contents.whole,
            self.signature,
        ) {
            Err(kemward_crypto::Error::WrongScheme) => Err(unsupported()),
            outcome => outcome.map_err(|_| ChainError::BadSignature),
        }
    }
}

pub(crate) struct Cert<'a> {
    pub der: &'a [u8],
    signed: Signed<'a>,
    /// The encoded version, which is empty for version 1.
    version: &'a [u8],
    has_extensions: bool,
    /// The copy of the signature's algorithm that the signature covers.
    signed_algorithm: &'a [u8],
    canonical_issuer: OnceLock<Vec<u8>>,
    canonical_subject: OnceLock<Vec<u8>>,
    pub serial: &'a [u8],
    /// Names and the key keep their SEQUENCE header.
    pub issuer: &'a [u8],
    pub subject: &'a [u8],
    pub spki: &'a [u8],
    pub validity: Validity,
    pub extensions: Extensions<'a>,
}

#[derive(Default)]
pub(crate) struct Extensions<'a> {
    pub key_id: Option<&'a [u8]>,
    pub authority_key_id: Option<&'a [u8]>,
    pub key_usage: Option<u8>,
    pub alternative_names: Option<&'a [u8]>,
    constraints: Option<BasicConstraints>,
    purposes: Option<&'a [u8]>,
    pub name_constraints: Option<&'a [u8]>,
    pub crl_points: Option<&'a [u8]>,
    pub policies: Option<&'a [u8]>,
    pub policy_mappings: Option<&'a [u8]>,
    pub policy_constraints: Option<&'a [u8]>,
    pub inhibit_any_policy: Option<&'a [u8]>,
    has_unknown_critical: bool,
    has_critical_key_id: bool,
}

type BasicConstraints = (bool, Option<u32>);

impl<'a> Extensions<'a> {
    fn parse(mut list: Values<'a>) -> Option<Self> {
        // RFC 5280, section 4.2: a second instance could hide a restriction in the first.
        fn once<T>(slot: &mut Option<T>, value: T) -> Option<()> {
            slot.replace(value).is_none().then_some(())
        }

        let mut found = Self::default();
        while !list.is_empty() {
            let (id, is_critical, value) = extension_fields(&mut list)?;
            let contents = |tag| Some(Value::only(value, tag)?.contents);
            // 55 1D is id-ce, 2.5.29.
            found.has_critical_key_id |= is_critical && matches!(id, [0x55, 0x1d, 14 | 35]);
            match id {
                [0x55, 0x1d, 14] => once(&mut found.key_id, contents(OCTET_STRING).unwrap_or(value))?,
                [0x55, 0x1d, 15] => once(&mut found.key_usage, first_bits(contents(BIT_STRING)?)?)?,
                [0x55, 0x1d, 17] => once(&mut found.alternative_names, whole_list(contents(SEQUENCE)?)?)?,
                [0x55, 0x1d, 19] => once(&mut found.constraints, constraints(contents(SEQUENCE)?)?)?,
                [0x55, 0x1d, 30] => once(&mut found.name_constraints, value)?,
                [0x55, 0x1d, 31] => once(&mut found.crl_points, contents(SEQUENCE).unwrap_or_default())?,
                [0x55, 0x1d, 37] => once(&mut found.purposes, contents(SEQUENCE)?)?,
                [0x55, 0x1d, 35] => {
                    let id = contents(SEQUENCE).and_then(|fields| Values(fields).tagged(0x80));
                    found.authority_key_id = id.map(|id| id.contents);
                }
                [0x55, 0x1d, 32] => once(&mut found.policies, value)?,
                [0x55, 0x1d, 33] => once(&mut found.policy_mappings, value)?,
                [0x55, 0x1d, 36] => once(&mut found.policy_constraints, value)?,
                [0x55, 0x1d, 54] => once(&mut found.inhibit_any_policy, value)?,
                // The issuer's other names restrict nothing.
                [0x55, 0x1d, 18] => {}
                _ => found.has_unknown_critical |= is_critical,
            }
        }
        Some(found)
    }

    fn allows(&self, usage: u8) -> bool {
        self.key_usage.is_none_or(|bits| bits & usage != 0)
    }

    /// How many CAs may stand between this one and a leaf.
    pub fn path_length(&self) -> Option<u32> {
        self.constraints?.1
    }

    pub fn allows_purpose(&self, oid: &[u8]) -> bool {
        self.purposes.is_none() || self.lists_purpose(oid)
    }

    pub fn lists_purpose(&self, oid: &[u8]) -> bool {
        self.purposes.is_some_and(|list| Values(list).any(|id| id.tag == OID && id.contents == oid))
    }
}

/// Takes the next extension from `list`: its OID, whether it is critical, and its value.
pub(crate) fn extension_fields<'a>(list: &mut Values<'a>) -> Option<(&'a [u8], bool, &'a [u8])> {
    let mut fields = list.tagged(SEQUENCE)?.children();
    let id = fields.tagged(OID)?.contents;
    let is_critical = fields.tagged(BOOLEAN).is_some_and(|flag| flag.contents != [0]);
    Some((id, is_critical, fields.tagged(OCTET_STRING)?.contents))
}

/// A value that cannot be read would hide those after it from name constraints.
fn whole_list(contents: &[u8]) -> Option<&[u8]> {
    let mut values = Values(contents);
    values.by_ref().for_each(drop);
    values.is_empty().then_some(contents)
}

/// The first eight bits of a BIT STRING, with any padding cleared.
fn first_bits(contents: &[u8]) -> Option<u8> {
    match *contents {
        [0] => Some(0),
        [unused @ 0..8, bits] => Some(bits & (0xff << unused)),
        [0..8, bits, ..] => Some(bits),
        _ => None,
    }
}

fn constraints(contents: &[u8]) -> Option<BasicConstraints> {
    let mut fields = Values(contents);
    let is_ca = fields.tagged(BOOLEAN).is_some_and(|flag| flag.contents == [0xff]);
    let path_length = fields.tagged(INTEGER).map(|length| u32::from_der(length.whole)).transpose().ok()?;
    // A path length that cannot be read must not pass for none.
    fields.is_empty().then_some((is_ca, path_length))
}

impl<'a> Cert<'a> {
    pub fn parse(der: &'a [u8]) -> Result<Self, ChainError> {
        Self::read(der).ok_or_else(|| ChainError::malformed("it is not a well-formed X.509 certificate"))
    }

    fn read(der: &'a [u8]) -> Option<Self> {
        let signed = Signed::read(der)?;
        let mut fields = signed.contents.children();
        let version = fields.tagged(0xa0).map_or(&[][..], |version| version.contents);
        let serial = fields.tagged(INTEGER)?.contents;
        let signed_algorithm = fields.tagged(SEQUENCE)?.contents;
        let issuer = fields.tagged(SEQUENCE)?.whole;
        let mut dates = fields.tagged(SEQUENCE)?.children();
        let validity = Validity { not_before: dates.time()?, not_after: dates.time()? };
        let subject = fields.tagged(SEQUENCE)?.whole;
        let spki = fields.tagged(SEQUENCE)?.whole;
        let _unique_ids = (fields.tagged(0x81), fields.tagged(0x82));
        let has_extensions = !fields.is_empty();
        let extensions = match fields.tagged(0xa3) {
            Some(wrapper) => Extensions::parse(Value::only(wrapper.contents, SEQUENCE)?.children())?,
            None => Extensions::default(),
        };
        fields.is_empty().then_some(Self {
            der,
            signed,
            version,
            has_extensions,
            signed_algorithm,
            canonical_issuer: OnceLock::new(),
            canonical_subject: OnceLock::new(),
            serial,
            issuer,
            subject,
            spki,
            validity,
            extensions,
        })
    }

    /// The subject, fit for a message.
    pub fn describe(&self) -> String {
        text::distinguished_name(self.subject)
    }

    pub fn names(&self) -> Vec<String> {
        names::presented(self.extensions.alternative_names.unwrap_or_default())
    }

    pub fn public_key(&self) -> Result<PublicKey, ChainError> {
        PublicKey::from_spki(self.spki).map_err(|cause| {
            let algorithm = text::algorithm(self.key_algorithm_id());
            let reason = format!("the key of \"{}\" (algorithm {algorithm}): {cause}", self.describe());
            match cause {
                kemward_crypto::Error::InvalidPublicKey => ChainError::malformed(reason),
                _ => ChainError::Unsupported { reason },
            }
        })
    }

    /// The contents of the key's AlgorithmIdentifier.
    pub fn key_algorithm_id(&self) -> &'a [u8] {
        let identifier = Value::only(self.spki, SEQUENCE).and_then(|spki| spki.children().next());
        identifier.map_or(&[], |identifier| identifier.contents)
    }

    /// Fails unless both the certificate's key and its signature are of an `allowed` algorithm.
    pub fn check_uses_only(&self, allowed: &[KeyAlgorithm]) -> Result<(), ChainError> {
        let is_allowed = |id: &[u8]| allowed.iter().any(|algorithm| algorithm.id() == id);
        let (part, algorithm) = if !is_allowed(self.key_algorithm_id()) {
            ("key", KeyAlgorithm::from_id(self.key_algorithm_id()))
        } else if !self.schemes().any(|scheme| is_allowed(scheme.key_algorithm().id())) {
            ("signature", self.schemes().next().map(SignatureScheme::key_algorithm))
        } else {
            return Ok(());
        };
        Err(ChainError::Unsupported {
            reason: format!(
                "the {part} of \"{}\" is {}, which is not among the algorithms allowed here ({})",
                self.describe(),
                algorithm.map_or("of an unknown kind", KeyAlgorithm::name),
                text::list(allowed.iter().map(KeyAlgorithm::to_string), ", "),
            ),
        })
    }

    pub fn canonical_subject(&self) -> &[u8] {
        self.canonical_subject.get_or_init(|| dn::canonical(self.subject))
    }

    pub fn canonical_issuer(&self) -> &[u8] {
        self.canonical_issuer.get_or_init(|| dn::canonical(self.issuer))
    }

    pub fn names_as_issuer(&self, issuer: &Cert<'_>) -> bool {
        self.issuer == issuer.subject || self.canonical_issuer() == issuer.canonical_subject()
    }

    pub fn is_namesake_of(&self, other: &Cert<'_>) -> bool {
        self.canonical_subject() == other.canonical_subject()
    }

    pub fn is_self_issued(&self) -> bool {
        self.names_as_issuer(self)
    }

    /// RFC 5280, sections 4.1.1 and 4.1.2.1.
    pub fn check_form(&self) -> Result<(), ChainError> {
        let unused_bits = self.der.iter().rev().nth(self.signed.signature.len());
        if self.signed_algorithm != self.signed.algorithm || unused_bits != Some(&0) {
            return Err(ChainError::BadSignature);
        }
        match (self.version, self.has_extensions) {
            ([INTEGER, 1, 2], _) | ([] | [INTEGER, 1, 0 | 1], false) => Ok(()),
            _ => Err(ChainError::malformed(format!("the version of \"{}\" is wrong", self.describe()))),
        }
    }

    /// RFC 5280, section 6.1.4 (k).
    pub fn is_marked_as_ca(&self) -> bool {
        self.extensions.constraints.is_some_and(|(is_ca, _)| is_ca)
    }

    /// Whether its authority key identifier is that of `issuer`, or `None` unless both have one.
    pub fn names_key_of(&self, issuer: &Cert<'_>) -> Option<bool> {
        Some(self.extensions.authority_key_id? == issuer.extensions.key_id?)
    }

    /// A self-issued version 1 certificate counts as a CA, because that version has no extensions and old roots use it.
    pub fn is_ca(&self) -> bool {
        self.is_marked_as_ca() || (self.version.is_empty() && !self.has_extensions && self.is_self_issued())
    }

    /// The schemes that could have made this certificate's signature.
    pub fn schemes(&self) -> impl Iterator<Item = SignatureScheme> {
        schemes_for(self.signed.algorithm)
    }

    pub fn has_known_signature(&self) -> bool {
        self.signed.has_known_algorithm()
    }

    pub fn has_quantum_safe_signature(&self) -> bool {
        is_quantum_safe_signature(self.signed.algorithm)
    }

    pub fn check_dates(&self, now: SystemTime) -> Result<(), ChainError> {
        self.validity.check(now, || self.describe())
    }

    /// RFC 8446, section 4.4.2.2, and for a KEM key RFC 9935.
    pub fn check_authenticates(&self, key: KeyAlgorithm) -> Result<(), ChainError> {
        match key.is_kem() {
            true => self.check_usage(KEY_ENCIPHERMENT, "keyEncipherment"),
            false => self.check_usage(DIGITAL_SIGNATURE, "digitalSignature"),
        }
    }

    /// RFC 5280, section 6.3.3 (f).
    pub fn check_signs_crls(&self) -> Result<(), ChainError> {
        self.check_usage(CRL_SIGN, "cRLSign")
    }

    /// RFC 5280, section 6.1.4 (n).
    pub fn check_signs_certificates(&self) -> Result<(), ChainError> {
        self.check_usage(KEY_CERT_SIGN, "keyCertSign")
    }

    /// `openssl req -x509` marks every certificate as a CA, also one that is made for a server or a client.
    fn is_a_ca_by_default_only(&self) -> bool {
        let Extensions { key_usage, alternative_names, name_constraints, .. } = self.extensions;
        (key_usage, name_constraints, self.extensions.path_length()) == (None, None, None)
            && alternative_names.is_some()
            && self.is_self_issued()
            && !self.names().is_empty()
    }

    /// A CA's extended key usage limits what it certifies, as in OpenSSL.
    pub fn check_issues_for(&self, purpose: Option<Purpose>) -> Result<(), ChainError> {
        let allows = |oid| self.extensions.allows_purpose(oid);
        match purpose {
            _ if self.is_a_ca_by_default_only() => Err(ChainError::WrongUsage {
                reason: format!(
                    "\"{}\" is a peer's self-signed certificate, with a SAN and no keyCertSign, so it vouches only for itself",
                    self.describe()
                ),
            }),
            Some(purpose) if !allows(purpose.oid()) && !allows(ANY_PURPOSE) => Err(ChainError::WrongUsage {
                reason: format!("the extended key usage of \"{}\" lacks {}", self.describe(), purpose.name()),
            }),
            _ => Ok(()),
        }
    }

    /// RFC 5280, section 4.2: such an extension may be a restriction, which we could not keep.
    pub fn check_critical_extensions(&self) -> Result<(), ChainError> {
        let what = match self.extensions {
            Extensions { has_unknown_critical: true, .. } => "an unknown critical extension",
            Extensions { has_critical_key_id: true, .. } => {
                "a critical key identifier, which RFC 5280 forbids"
            }
            _ => return Ok(()),
        };
        Err(ChainError::Unsupported { reason: format!("\"{}\" has {what}", self.describe()) })
    }

    fn check_usage(&self, usage: u8, name: &str) -> Result<(), ChainError> {
        if self.extensions.allows(usage) {
            return Ok(());
        }
        Err(ChainError::WrongUsage {
            reason: format!("the key usage of \"{}\" lacks {name}", self.describe()),
        })
    }

    pub fn check_signed_by(&self, issuer: &Cert<'_>) -> Result<(), ChainError> {
        self.signed.verify(issuer.spki)
    }
}

fn schemes_for(identifier: &[u8]) -> impl Iterator<Item = SignatureScheme> {
    SignatureAlgorithm::from_id(identifier).into_iter().flat_map(SignatureAlgorithm::schemes)
}

/// An unknown algorithm is not quantum-safe.
pub(crate) fn is_quantum_safe_signature(identifier: &[u8]) -> bool {
    schemes_for(identifier).next().is_some_and(|scheme| scheme.key_algorithm().is_quantum_safe())
}
