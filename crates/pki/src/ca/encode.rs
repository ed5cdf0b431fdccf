//! Writes certificates in the profile of RFC 5280, and the parts that CRLs and requests share with them.

use std::time::SystemTime;

use der::asn1::{AnyRef, BitStringRef, GeneralizedTime, Ia5String, OctetString, UintRef, UtcTime};
use der::oid::{AssociatedOid, ObjectIdentifier};
use der::{DateTime, Decode, Encode, Sequence, Tag};
use kemward_crypto::{Hash, KeyHandle, PublicKey, random};
use rustls_pki_types::CertificateDer;
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, CertificatePolicies, ExtendedKeyUsage, KeyUsage, KeyUsages,
    NameConstraints, SubjectAltName, SubjectKeyIdentifier,
};
use x509_cert::time::Time;

use crate::Error;
use crate::x509::cert::{Cert, Validity};
use crate::x509::names::{Host, Name};
use crate::x509::purpose::Purpose;

const VERSION_3: u8 = 2;
/// rustls reads no larger certificate.
const MAX_CERTIFICATE: usize = 0xffff;
/// ub-common-name (RFC 5280, appendix A.1).
const MAX_COMMON_NAME: usize = 64;

// x509-cert's own builder signs only through the RustCrypto traits, with the algorithm fixed by type.
#[derive(Sequence)]
struct ToBeSigned<'a> {
    #[asn1(context_specific = "0", tag_mode = "EXPLICIT")]
    version: u8,
    serial: UintRef<'a>,
    algorithm: AnyRef<'a>,
    issuer: AnyRef<'a>,
    validity: Vec<Time>,
    subject: AnyRef<'a>,
    key: AnyRef<'a>,
    #[asn1(context_specific = "3", tag_mode = "EXPLICIT")]
    extensions: Vec<Extension>,
}

#[derive(Sequence)]
struct Signed<'a> {
    contents: AnyRef<'a>,
    algorithm: AnyRef<'a>,
    signature: BitStringRef<'a>,
}

/// A CA with no `purpose` has no extended key usage, and may issue for any.
#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    Root {
        id: &'a str,
        purpose: Option<Purpose>,
    },
    Intermediate {
        id: &'a str,
        purpose: Option<Purpose>,
    },
    /// Each of `policies` is an encoded OID.
    Leaf {
        purposes: &'a [Purpose],
        names: &'a [Name],
        subject: Subject<'a>,
        policies: &'a [&'a [u8]],
        crl_url: Option<&'a str>,
    },
}

/// A leaf's subject, from the DER of a name.
#[derive(Clone, Copy)]
pub(super) enum Subject<'a> {
    Exactly(&'a [u8]),
    /// The usual common name, after the parts of this name.
    Under(Option<&'a [u8]>),
}

/// A certificate before it has a serial number and a signature.
pub(super) struct Template<'a> {
    pub role: Role<'a>,
    pub key: &'a PublicKey,
    pub validity: Validity,
    /// The value of the name constraints: a CA's own, or those that a leaf is under.
    pub constraints: Option<&'a [u8]>,
}

impl Template<'_> {
    /// With no `issuer`, the certificate is self-signed.
    pub fn sign(&self, issuer: Option<&Cert<'_>>, key: &KeyHandle) -> Result<CertificateDer<'static>, Error> {
        let mut serial = random::array::<16>().map_err(Error::issue)?;
        // The serial number is positive, and always has the same length.
        serial[0] = serial[0] & 0x7f | 0x40;
        let validity = vec![time(self.validity.not_before)?, time(self.validity.not_after)?];
        let certificate = signed(key, |algorithm| {
            let subject = self.subject(&serial)?;
            ToBeSigned {
                version: VERSION_3,
                serial: UintRef::new(&serial)?,
                algorithm,
                issuer: AnyRef::from_der(issuer.map_or(&subject, |issuer| issuer.subject))?,
                validity,
                subject: AnyRef::from_der(&subject)?,
                key: AnyRef::from_der(&self.key.to_spki())?,
                extensions: self.extensions(issuer)?,
            }
            .to_der()
        })?;
        match certificate.len() {
            ..=MAX_CERTIFICATE => Ok(certificate.into()),
            size => Err(Error::issue(format!(
                "it would take {size} bytes, and peers read {MAX_CERTIFICATE} at most"
            ))),
        }
    }

    fn subject(&self, serial: &[u8]) -> der::Result<Vec<u8>> {
        let own = || subject(&self.common_name(serial));
        match self.role {
            Role::Leaf { subject: Subject::Exactly(name), .. } => Ok(name.into()),
            Role::Leaf { subject: Subject::Under(Some(base)), .. } => {
                let parts = [AnyRef::from_der(base)?.value(), AnyRef::from_der(&own()?)?.value()].concat();
                AnyRef::new(Tag::Sequence, &parts)?.to_der()
            }
            _ => own(),
        }
    }

    fn common_name(&self, serial: &[u8]) -> String {
        let authority = |role| {
            let full = format!("Kemward {} {role}", self.key.algorithm());
            if full.len() <= MAX_COMMON_NAME { full } else { format!("Kemward {role}") }
        };
        match self.role {
            Role::Root { id, .. } => authority(format!("root {id}")),
            Role::Intermediate { id, .. } => authority(format!("intermediate {id}")),
            // With no DNS name, OpenSSL holds a common name such as 10.0.0.5 against the DNS constraints.
            Role::Leaf { names, .. } => common_name(names)
                .filter(|name| self.constraints.is_none() || name.parse::<std::net::IpAddr>().is_err())
                .unwrap_or_else(|| hex::encode(serial)),
        }
    }

    fn extensions(&self, issuer: Option<&Cert<'_>>) -> der::Result<Vec<Extension>> {
        let signs_certificates = KeyUsages::KeyCertSign | KeyUsages::CRLSign;
        let (ca, path_len_constraint, usage) = match self.role {
            Role::Root { .. } => (true, None, signs_certificates),
            Role::Intermediate { .. } => (true, Some(0), signs_certificates),
            Role::Leaf { .. } if self.key.algorithm().is_kem() => {
                (false, None, KeyUsages::KeyEncipherment.into())
            }
            Role::Leaf { .. } => (false, None, KeyUsages::DigitalSignature.into()),
        };
        // RFC 7093, section 2, method 1.
        let key_id = OctetString::new(&Hash::Sha256.digest(self.key.as_bytes())[..20])?;
        let mut extensions = vec![
            critical(&BasicConstraints { ca, path_len_constraint })?,
            critical(&KeyUsage(usage))?,
            extension(&SubjectKeyIdentifier(key_id))?,
        ];
        extensions.extend(issuer.map(authority_key_id).transpose()?.flatten());
        let purposes = match &self.role {
            Role::Root { purpose, .. } | Role::Intermediate { purpose, .. } => purpose.as_slice(),
            Role::Leaf { purposes, .. } => purposes,
        };
        if !purposes.is_empty() {
            let ids = purposes.iter().map(|purpose| ObjectIdentifier::from_bytes(purpose.oid()));
            extensions.push(extension(&ExtendedKeyUsage(ids.collect::<Result<_, _>>()?))?);
        }
        if let Role::Leaf { names, policies, .. } = self.role {
            extensions.push(alternative_names(names)?);
            if !policies.is_empty() {
                extensions.push(certificate_policies(policies)?);
            }
        } else if let Some(value) = self.constraints {
            let extn_value = OctetString::new(value)?;
            extensions.push(Extension { extn_id: NameConstraints::OID, critical: true, extn_value });
        }
        if let (Role::Leaf { crl_url: Some(url), .. }, Some(issuer)) = (self.role, issuer) {
            extensions.push(super::distribution::extension(url, issuer)?);
        }
        Ok(extensions)
    }
}

/// Signs what `contents` makes, which is given the AlgorithmIdentifier of the signature.
///
/// The thread waits for a key that lives in a device.
pub(super) fn signed(
    key: &KeyHandle,
    contents: impl FnOnce(AnyRef<'static>) -> der::Result<Vec<u8>>,
) -> Result<Vec<u8>, Error> {
    let scheme = key.public_key().try_default_scheme().map_err(Error::issue)?;
    let algorithm = AnyRef::new(Tag::Sequence, scheme.certificate_id()).map_err(Error::issue)?;
    let contents = contents(algorithm).map_err(Error::issue)?;
    let signature = pollster::block_on(key.sign(scheme, &contents)).map_err(Error::issue)?;
    let wrap = || {
        let signature = BitStringRef::from_bytes(&signature)?;
        Signed { contents: AnyRef::from_der(&contents)?, algorithm, signature }.to_der()
    };
    wrap().map_err(Error::issue)
}

/// Of the characters that RFC 4514 escapes, a host or an algorithm's name can hold only the plus sign.
pub(super) fn subject(common_name: &str) -> der::Result<Vec<u8>> {
    format!("CN={}", common_name.replace('+', r"\+")).parse::<x509_cert::name::Name>()?.to_der()
}

/// The first host that fits.
pub(super) fn common_name(names: &[Name]) -> Option<String> {
    let hosts = names.iter().filter(|name| matches!(name, Name::Host(_)));
    hosts.map(Name::to_string).find(|name| name.len() <= MAX_COMMON_NAME)
}

pub(super) fn authority_key_id(issuer: &Cert<'_>) -> der::Result<Option<Extension>> {
    let Some(id) = issuer.extensions.key_id else { return Ok(None) };
    let key_identifier = Some(OctetString::new(id)?);
    extension(&AuthorityKeyIdentifier { key_identifier, ..Default::default() }).map(Some)
}

pub(super) fn alternative_names(names: &[Name]) -> der::Result<Extension> {
    extension(&SubjectAltName(names.iter().map(general_name).collect::<der::Result<_>>()?))
}

/// The OIDs are copied, since Active Directory's are too long for the library's type.
fn certificate_policies(ids: &[&[u8]]) -> der::Result<Extension> {
    let list = ids.iter().map(|id| AnyRef::new(Tag::Sequence, id)).collect::<der::Result<Vec<_>>>()?;
    Ok(Extension {
        extn_id: CertificatePolicies::OID,
        critical: false,
        extn_value: OctetString::new(list.to_der()?)?,
    })
}

pub(super) fn extension<T: AssociatedOid + Encode>(value: &T) -> der::Result<Extension> {
    Ok(Extension { extn_id: T::OID, critical: false, extn_value: OctetString::new(value.to_der()?)? })
}

pub(super) fn critical<T: AssociatedOid + Encode>(value: &T) -> der::Result<Extension> {
    Ok(Extension { critical: true, ..extension(value)? })
}

fn general_name(name: &Name) -> der::Result<GeneralName> {
    match name {
        Name::Host(Host::Dns(name)) => Ia5String::new(name).map(GeneralName::DnsName),
        Name::Host(Host::Ip(address)) => Ok((*address).into()),
        Name::Uri(uri) => Ia5String::new(uri).map(GeneralName::UniformResourceIdentifier),
    }
}

/// RFC 5280, section 4.1.2.5: UTCTime through 2049, and GeneralizedTime after that.
pub(super) fn time(time: SystemTime) -> Result<Time, Error> {
    let date = DateTime::from_system_time(time).map_err(|_| date_out_of_range())?;
    Ok(UtcTime::from_date_time(date)
        .map_or_else(|_| Time::GeneralTime(GeneralizedTime::from_date_time(date)), Time::UtcTime))
}

pub(super) fn date_out_of_range() -> Error {
    Error::issue("its dates must lie in the years 1970 to 9999")
}
