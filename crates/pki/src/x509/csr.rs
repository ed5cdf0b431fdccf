//! The parts of a signing request (PKCS#10) that both the CA and `inspect` read.

use std::collections::BTreeSet;

use der::oid::ObjectIdentifier;

use super::names::Host;
use super::tlv::{OID, SEQUENCE, SET, Value, Values};

/// extensionRequest (RFC 2985, section 5.4.2).
pub(crate) const EXTENSION_REQUEST: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.14");
const COMMON_NAME: &[u8] = &[0x55, 4, 3];

/// The extensions among the fields after a request's key. One that repeats makes the request malformed, since a
/// reader who sees one list of names might then certify another.
pub(crate) fn requested_extensions(mut fields: Values<'_>) -> Option<Option<Value<'_>>> {
    let mut lists = Vec::new();
    for attribute in fields.tagged(0xa0).into_iter().flat_map(Value::children) {
        let mut parts = attribute.children();
        if parts.tagged(OID)?.contents == EXTENSION_REQUEST.as_bytes() {
            lists.push(Value::only(parts.tagged(SET)?.contents, SEQUENCE)?);
        }
    }
    let (list, mut seen) = (lists.pop(), BTreeSet::new());
    let mut extensions = list.into_iter().flat_map(Value::children);
    let is_new = |extension: Value<'_>| {
        extension.children().tagged(OID).is_some_and(|id| seen.insert(id.contents.to_vec()))
    };
    (lists.is_empty() && extensions.all(is_new)).then_some(list)
}

/// The first common name that is a host's, which is certified if the request has no usable SAN.
pub(crate) fn common_name(subject: Value<'_>) -> Option<Host> {
    subject.children().flat_map(Value::children).find_map(|attribute| {
        let mut parts = attribute.children();
        parts.tagged(OID).filter(|id| id.contents == COMMON_NAME)?;
        Host::parse(str::from_utf8(parts.next()?.contents).ok()?).ok()
    })
}
