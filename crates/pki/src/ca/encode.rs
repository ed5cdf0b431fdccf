//! Writes certificates in the profile of RFC 5280.

use std::time::SystemTime;

use der::asn1::{AnyRef, BitStringRef, GeneralizedTime, Ia5String, OctetString, UintRef, UtcTime};
use der::oid::{AssociatedOid, ObjectIdentifier};
use der::{DateTime, Decode, Encode, Sequence, Tag};
use kemward_crypto::{Hash, PrivateKey, PublicKey, random};
use rustls_pki_types::CertificateDer;
use x509_cert::ext::Extension;
use x509_cert::ext::pkix::name::GeneralName;
use x509_cert::ext::pkix::{
    AuthorityKeyIdentifier, BasicConstraints, ExtendedKeyUsage, KeyUsage, KeyUsages, SubjectAltName,
    SubjectKeyIdentifier,
};
use x509_cert::name::Name;
use x509_cert::time::Time;

use crate::Error;
use crate::cert::{Cert, Validity};
use crate::names::Host;
use crate::trust::Purpose;

const VERSION_3: u8 = 2;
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

#[derive(Clone, Copy)]
pub(super) enum Role<'a> {
    Root { id: &'a str },
    Intermediate { id: &'a str },
    Leaf { purpose: &'a Purpose, hosts: &'a [Host] },
}

/// A certificate before it has a serial number and a signature.
pub(super) struct Draft<'a> {
    pub role: Role<'a>,
    pub key: &'a PublicKey,
    pub validity: Validity,
}

impl Draft<'_> {
    /// With no `issuer`, the certificate is self-signed.
    pub fn sign(
        &self,
        issuer: Option<&Cert<'_>>,
        key: &PrivateKey,
    ) -> Result<CertificateDer<'static>, Error> {
        let mut serial = random::array::<16>().map_err(Error::issue)?;
        // Positive, and always of the same length.
        serial[0] = serial[0] & 0x7f | 0x40;
        let validity = vec![time(self.validity.not_before)?, time(self.validity.not_after)?];
        let scheme = key.try_default_scheme().map_err(Error::issue)?;
        let algorithm = AnyRef::new(Tag::Sequence, scheme.certificate_id()).map_err(Error::issue)?;
        let to_be_signed = || {
            let subject = format!("CN={}", self.common_name(&serial)).parse::<Name>()?.to_der()?;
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
        };
        let contents = to_be_signed().map_err(Error::issue)?;
        let signature = key.sign(scheme, &contents).map_err(Error::issue)?;
        let signed = || {
            let signature = BitStringRef::from_bytes(&signature)?;
            Signed { contents: AnyRef::from_der(&contents)?, algorithm, signature }.to_der()
        };
        Ok(signed().map_err(Error::issue)?.into())
    }

    /// None of these holds a character that RFC 4514 would need escaped.
    fn common_name(&self, serial: &[u8]) -> String {
        match self.role {
            Role::Root { id } => format!("Kemward {} root {id}", self.key.algorithm()),
            Role::Intermediate { id } => format!("Kemward {} intermediate {id}", self.key.algorithm()),
            Role::Leaf { hosts, .. } => (hosts.iter().map(Host::to_string))
                .find(|name| name.len() <= MAX_COMMON_NAME)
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
        if let Some(id) = issuer.and_then(|issuer| issuer.extensions.key_id) {
            let key_identifier = Some(OctetString::new(id)?);
            extensions.push(extension(&AuthorityKeyIdentifier { key_identifier, ..Default::default() })?);
        }
        if let Role::Leaf { purpose, hosts } = self.role {
            let names = hosts.iter().map(general_name).collect::<der::Result<_>>()?;
            extensions.push(extension(&ExtendedKeyUsage(vec![ObjectIdentifier::from_bytes(purpose.oid)?]))?);
            extensions.push(extension(&SubjectAltName(names))?);
        }
        Ok(extensions)
    }
}

fn extension<T: AssociatedOid + Encode>(value: &T) -> der::Result<Extension> {
    Ok(Extension { extn_id: T::OID, critical: false, extn_value: OctetString::new(value.to_der()?)? })
}

fn critical<T: AssociatedOid + Encode>(value: &T) -> der::Result<Extension> {
    Ok(Extension { critical: true, ..extension(value)? })
}

fn general_name(host: &Host) -> der::Result<GeneralName> {
    match host {
        Host::Dns(name) => Ia5String::new(name).map(GeneralName::DnsName),
        Host::Ip(address) => Ok((*address).into()),
    }
}

/// RFC 5280, section 4.1.2.5: UTCTime through 2049, and GeneralizedTime after that.
fn time(time: SystemTime) -> Result<Time, Error> {
    let date = DateTime::from_system_time(time).map_err(|_| date_out_of_range())?;
    Ok(UtcTime::from_date_time(date)
        .map_or_else(|_| Time::GeneralTime(GeneralizedTime::from_date_time(date)), Time::UtcTime))
}

pub(super) fn date_out_of_range() -> Error {
    Error::issue("its dates must lie in the years 1970 to 9999")
}
