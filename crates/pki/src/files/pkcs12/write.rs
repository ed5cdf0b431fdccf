//! Writes a key and its chain as a PKCS#12 file that OpenSSL and Java read.

use std::error::Error;

use der::Encode;
use der::asn1::ObjectIdentifier;
use kemward_crypto::{Hash, KeyForm, PrivateKey, Secret, random};
use rustls_pki_types::CertificateDer;

use super::ber::encode as value;
use super::protection::{SHA256, wide_forms};
use super::{BAG, DATA};
use crate::files::blocks::Bytes;
use crate::files::encrypted;
use crate::x509::tlv::{OCTET_STRING, OID, SEQUENCE, SET};

/// The MAC and the key take the same number, since a guess at the passphrase can be tried against either.
/// Readers cap it, and a server tries the empty passphrase first at each load.
const ITERATIONS: u32 = 100_000;

const BMP_STRING: u8 = 0x1e;
const NULL: &[u8] = &[5, 0];
const X509_CERTIFICATE: &str = "1.2.840.113549.1.9.22.1";
const FRIENDLY_NAME: &str = "1.2.840.113549.1.9.20";
const LOCAL_KEY_ID: &str = "1.2.840.113549.1.9.21";
const SHA256_ID: &str = "2.16.840.1.101.3.4.2.1";

/// The key is under PBES2 with AES-256, and the certificates are in the clear. Java knows the entry as `alias`.
pub(crate) fn encode(
    chain: &[CertificateDer<'_>],
    key: &PrivateKey,
    alias: &str,
    passphrase: &Secret,
) -> Result<Bytes, Box<dyn Error>> {
    let password = wide_forms(passphrase).into_iter().next().ok_or("the passphrase is not UTF-8")?;
    // JDK 25 reads an ML-DSA or ML-KEM key only in its expanded form.
    let pkcs8 = key.to_pkcs8_as(KeyForm::Expanded).unwrap_or_else(|_| key.to_pkcs8());
    let shrouded = encrypted::encrypt_with(pkcs8.expose(), passphrase, ITERATIONS)?;

    let alias: Vec<_> = alias.encode_utf16().flat_map(u16::to_be_bytes).collect();
    let key_id = Hash::Sha256.digest(key.public_key().as_bytes());
    let attribute =
        |id, tag, bytes: &[u8]| value(SEQUENCE, &[&oid(id), &value(SET, &[&value(tag, &[bytes])])]).to_vec();
    let mut attributes =
        [attribute(FRIENDLY_NAME, BMP_STRING, &alias), attribute(LOCAL_KEY_ID, OCTET_STRING, &key_id[..20])];
    attributes.sort();
    let attributes = value(SET, &[&attributes.concat()]);

    let mut certificates = Vec::new();
    for (at, der) in chain.iter().enumerate() {
        let bag = typed(X509_CERTIFICATE, &value(OCTET_STRING, &[der]), &[]);
        certificates.extend(typed(&format!("{BAG}3"), &bag, if at == 0 { &attributes } else { &[] }).iter());
    }
    let key_bag = typed(&format!("{BAG}2"), &shrouded, &attributes);
    let data = |contents: &[u8]| typed(DATA, &value(OCTET_STRING, &[contents]), &[]);
    let safes =
        value(SEQUENCE, &[&data(&value(SEQUENCE, &[&certificates])), &data(&value(SEQUENCE, &[&key_bag]))]);

    let salt = random::array::<16>()?;
    let mac = value(OCTET_STRING, &[&SHA256.mac(&password, &salt, ITERATIONS, &safes)]);
    let digest_info = value(SEQUENCE, &[&value(SEQUENCE, &[&oid(SHA256_ID), NULL]), &mac]);
    let mac_data = value(SEQUENCE, &[&digest_info, &value(OCTET_STRING, &[&salt]), &ITERATIONS.to_der()?]);
    Ok(value(SEQUENCE, &[&3u8.to_der()?, &data(&safes), &mac_data]))
}

fn oid(dotted: &str) -> Bytes {
    value(OID, &[ObjectIdentifier::new_unwrap(dotted).as_bytes()])
}

/// A ContentInfo, a SafeBag or a CertBag.
fn typed(kind: &str, contents: &[u8], attributes: &[u8]) -> Bytes {
    value(SEQUENCE, &[&oid(kind), &value(0xa0, &[contents]), attributes])
}
