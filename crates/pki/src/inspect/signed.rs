//! Certificates, signing requests and CRLs.

use std::time::SystemTime;

use kemward_crypto::{PublicKey, SignatureAlgorithm};

use super::algorithm::Algorithm;
use super::{Fact, Item, extensions, keys};
use crate::files::{MALFORMED_CRL, MALFORMED_REQUEST};
use crate::x509::cert::{Cert, Signed};
use crate::x509::csr::{common_name, requested_extensions};
use crate::x509::tlv::{INTEGER, SEQUENCE, Value};
use crate::{ChainError, Crl, text};

pub(super) const CERTIFICATE: &str = "certificate";

pub(super) fn certificate(der: &[u8], now: SystemTime) -> Result<Item, String> {
    let cert = Cert::parse(der).map_err(|error| error.to_string())?;
    let signed = Signed::read(der).ok_or("it is not signed")?;
    let subject = cert.describe();
    let mut item = Item::new(CERTIFICATE);
    item.text("subject", text::whole_distinguished_name(cert.subject));
    item.text("issuer", text::whole_distinguished_name(cert.issuer));
    let role = match (cert.is_ca(), cert.is_self_issued()) {
        (true, true) => "root",
        (true, false) => "intermediate",
        (false, _) => "leaf",
    };
    item.text("role", role);
    item.text("not_before", text::date(&cert.validity.not_before));
    item.text("not_after", text::date(&cert.validity.not_after));
    let wrapper = signed.contents.children().find(|field| field.tag == 0xa3);
    extensions::add(&mut item, wrapper.and_then(|wrapper| wrapper.children().next()));
    keys::add_spki(&mut item, &format!("the key of \"{subject}\""), cert.spki);
    add_signature(
        &mut item,
        &format!("the signature on \"{subject}\""),
        &Algorithm::of_signature(signed.algorithm),
    );
    item.text("serial", serial(cert.serial));
    item.text("sha256", keys::sha256(der));
    item.facts.push(("bytes", Fact::Number(der.len())));
    item.warnings.extend(cert.check_dates(now).err().map(|error| error.to_string()));
    Ok(item)
}

pub(super) fn request(der: &[u8]) -> Result<Item, String> {
    let signed = Signed::read(der).ok_or(MALFORMED_REQUEST)?;
    let mut fields = signed.contents.children();
    let (Some(_version), Some(subject), Some(spki)) =
        (fields.tagged(INTEGER), fields.tagged(SEQUENCE), fields.tagged(SEQUENCE))
    else {
        return Err(MALFORMED_REQUEST.into());
    };
    let mut item = Item::new("request");
    item.text("subject", text::whole_distinguished_name(subject.whole));
    // The subject may show it as hexadecimal, yet `ca sign` certifies it where there is no usable SAN.
    item.facts.extend(common_name(subject).map(|host| ("host_in_subject", Fact::Text(host.to_string()))));
    extensions::add(&mut item, requested_extensions(fields)?);
    let key = PublicKey::from_der(spki.whole).ok();
    keys::add_spki(
        &mut item,
        "the request's key",
        &key.as_ref().map_or(spki.whole.to_vec(), PublicKey::to_spki),
    );
    let is_supported = SignatureAlgorithm::for_proof_of_possession(signed.algorithm).is_some();
    let algorithm = Algorithm { is_supported, ..Algorithm::of_signature(signed.algorithm) };
    add_signature(&mut item, "the request's signature", &algorithm);
    if let Some(Err(ChainError::BadSignature)) = key.map(|key| signed.verify_possession(&key)) {
        item.warnings.push("the request's signature does not match its key".into());
    }
    Ok(item)
}

pub(super) fn crl(der: &[u8], now: SystemTime) -> Result<Item, String> {
    let signed = Signed::read(der).ok_or(MALFORMED_CRL)?;
    let mut fields = signed.contents.children();
    let _version = fields.tagged(INTEGER);
    let (Some(_algorithm), Some(issuer), Some(this_update)) =
        (fields.tagged(SEQUENCE), fields.tagged(SEQUENCE), fields.time())
    else {
        return Err(MALFORMED_CRL.into());
    };
    let issuer = text::whole_distinguished_name(issuer.whole);
    let mut item = Item::new("crl");
    item.text("issuer", &issuer);
    item.text("this_update", text::date(&this_update));
    item.facts.extend(fields.time().map(|date| ("next_update", Fact::Text(text::date(&date)))));
    add_signature(
        &mut item,
        &format!("the signature on the CRL of \"{issuer}\""),
        &Algorithm::of_signature(signed.algorithm),
    );
    let entries = fields.tagged(SEQUENCE).into_iter().flat_map(Value::children);
    let serials = entries.map(|entry| Some(serial(entry.children().tagged(INTEGER)?.contents)));
    let serials = serials.collect::<Option<Vec<_>>>().ok_or(MALFORMED_CRL)?;
    item.facts.push(("revoked", Fact::Number(serials.len())));
    item.list("serials", serials);
    let usable = Crl::from_der(der).and_then(|crl| crl.check_dates(now));
    item.warnings.extend(usable.err().map(|error| error.to_string()));
    Ok(item)
}

fn add_signature(item: &mut Item, link: &str, algorithm: &Algorithm) {
    item.text("signature_algorithm", &algorithm.name);
    item.depends_on(link, algorithm);
    if !algorithm.is_supported {
        item.warnings.push(format!("{link} cannot be checked: {} is not supported", algorithm.name));
    }
}

/// A serial number in hexadecimal, without the zero that keeps an INTEGER positive.
fn serial(contents: &[u8]) -> String {
    let digits = contents.strip_prefix(&[0]).filter(|rest| !rest.is_empty()).unwrap_or(contents);
    hex::encode(digits)
}
