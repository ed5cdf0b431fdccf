//! OCSP responses (RFC 6960), as far as a server needs to read one to staple it.

use std::path::Path;
use std::sync::Arc;
use std::time::SystemTime;

use der::Decode;
use kemward_crypto::{Hash, insecure_sha1};
use x509_cert::time::Time;

use crate::cert::Cert;
use crate::tlv::{INTEGER, OCTET_STRING, OID, SEQUENCE, Value};
use crate::{Credential, Error, files};

const ENUMERATED: u8 = 0x0a;
const EXPLICIT_0: u8 = 0xa0;
const GOOD: u8 = 0x80;
/// What the extensions of a TLS CertificateEntry have room for.
const MAX_LEN: usize = u16::MAX as usize - 8;

/// A successful OCSP response. Its signature is not checked: that is for the clients that get it. Cloning is cheap.
#[derive(Clone, Debug)]
pub struct OcspResponse {
    der: Arc<[u8]>,
    statuses: Arc<[(CertId, OcspStatus)]>,
}

#[derive(Debug)]
struct CertId {
    issuer_name_hash: Vec<u8>,
    serial: Vec<u8>,
}

impl CertId {
    /// CAs that count their serial numbers all use the same ones.
    fn names(&self, leaf: &Cert<'_>) -> bool {
        let hashes = [Hash::Sha256, Hash::Sha384, Hash::Sha512].map(|hash| hash.digest(leaf.issuer));
        self.serial == leaf.serial
            && hashes
                .iter()
                .chain([&insecure_sha1(leaf.issuer)])
                .any(|hash| hash[..] == self.issuer_name_hash)
    }
}

/// What a response says about one certificate.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct OcspStatus {
    /// Whether it is neither revoked nor unknown.
    pub is_good: bool,
    /// The response's nextUpdate.
    pub expires: Option<SystemTime>,
}

impl OcspResponse {
    /// Reads a file, as `openssl ocsp -respout` writes it, or in PEM.
    pub fn load(path: impl AsRef<Path>) -> Result<Self, Error> {
        let path = path.as_ref();
        let bytes = files::read(path)?;
        let blocks = files::blocks::split(&bytes);
        let mut forms =
            [&bytes[..]].into_iter().chain(blocks.iter().filter_map(|block| block.contents().ok()));
        let Some((der, statuses)) = forms.find_map(|der| Some((der, statuses(der)?))) else {
            return Err(Error::file(path, "it is not a successful OCSP response, or is cut short"));
        };
        if der.len() > MAX_LEN {
            return Err(Error::file(
                path,
                format!("it has {} bytes, and TLS can staple {MAX_LEN}", der.len()),
            ));
        }
        Ok(Self { der: der.into(), statuses: statuses.into() })
    }

    /// The encoding.
    pub fn der(&self) -> &[u8] {
        &self.der
    }

    /// What it says about the leaf of `credential`, found by its issuer's name and its serial number.
    pub fn status_of(&self, credential: &Credential) -> Option<OcspStatus> {
        let leaf = Cert::parse(credential.chain().first()?).ok()?;
        self.statuses.iter().find(|(id, _)| id.names(&leaf)).map(|(_, status)| *status)
    }
}

/// Section 4.2.1.
fn statuses(der: &[u8]) -> Option<Vec<(CertId, OcspStatus)>> {
    let mut response = Value::only(der, SEQUENCE)?.children();
    response.tagged(ENUMERATED).filter(|status| status.contents == [0])?;
    let mut typed = Value::only(response.tagged(EXPLICIT_0)?.contents, SEQUENCE)?.children();
    typed.tagged(OID)?;
    let data = Value::only(typed.tagged(OCTET_STRING)?.contents, SEQUENCE)?.children().tagged(SEQUENCE)?;
    let singles = data.children().find(|field| field.tag == SEQUENCE)?;
    let read = |single: Value<'_>| {
        let mut fields = single.children();
        let mut id = fields.tagged(SEQUENCE)?.children();
        let issuer_name_hash = id.find(|field| field.tag == OCTET_STRING)?.contents.to_vec();
        let serial = id.find(|field| field.tag == INTEGER)?.contents.to_vec();
        let (status, _this_update) = (fields.next()?, fields.next()?);
        let expires = fields.tagged(EXPLICIT_0).map(|time| Time::from_der(time.contents)).transpose().ok()?;
        let expires = expires.map(|time| time.to_system_time());
        Some((CertId { issuer_name_hash, serial }, OcspStatus { is_good: status.tag == GOOD, expires }))
    };
    singles.children().map(read).collect()
}
