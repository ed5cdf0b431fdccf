//! The parts of a signing request (PKCS#10) that both the CA and `inspect` read.

use std::collections::BTreeSet;

use der::oid::ObjectIdentifier;

use super::names::Host;
use super::tlv::{OID, SEQUENCE, SET, Value, Values};

/// extensionRequest (RFC 2985, section 5.4.2).
pub(crate) const EXTENSION_REQUEST: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.2.840.113549.1.9.14");
/// The attribute in which older Windows, and devices that imitate it, put the same list.
const MICROSOFT_EXTENSIONS: ObjectIdentifier = ObjectIdentifier::new_unwrap("1.3.6.1.4.1.311.2.1.14");
const COMMON_NAME: &[u8] = &[0x55, 4, 3];
const BMP_STRING: u8 = 0x1e;

pub(crate) const MALFORMED_REQUEST: &str = "it is not a well-formed signing request";
const TWO_LISTS: &str =
    "the request has two lists of extensions that differ, in the standard attribute and in Microsoft's";

/// The extensions among the fields after a request's key. A second list or extension that could say something
/// else is an error, since a reader who sees one list of names might then certify another.
pub(crate) fn requested_extensions(mut fields: Values<'_>) -> Result<Option<Value<'_>>, &'static str> {
    let attributes = Values(fields.tagged(0xa0).map_or(&[], |attributes| attributes.contents));
    let list = |id| extensions_in(attributes.clone(), id).ok_or(MALFORMED_REQUEST);
    match (list(EXTENSION_REQUEST)?, list(MICROSOFT_EXTENSIONS)?) {
        (Some(standard), Some(microsoft)) if standard.whole != microsoft.whole => Err(TWO_LISTS),
        (standard, microsoft) => Ok(standard.or(microsoft)),
    }
}

/// The list in the attribute `id`, unless it is absent or empty.
fn extensions_in(attributes: Values<'_>, id: ObjectIdentifier) -> Option<Option<Value<'_>>> {
    let mut lists = Vec::new();
    for attribute in attributes {
        let mut parts = attribute.children();
        if parts.tagged(OID)?.contents == id.as_bytes() {
            let values = parts.tagged(SET)?.contents;
            if !values.is_empty() {
                lists.push(Value::only(values, SEQUENCE)?);
            }
        }
    }
    let (list, mut seen) = (lists.pop().filter(|list| !list.contents.is_empty()), BTreeSet::new());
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
        Host::parse(&ascii(parts.next()?)?).ok()
    })
}

/// The text of a DirectoryString, if it is all ASCII, as a host's name is.
fn ascii(string: Value<'_>) -> Option<String> {
    let width = if string.tag == BMP_STRING { 2 } else { 1 };
    let character = |bytes: &[u8]| {
        let (last, high) = bytes.split_last().filter(|_| bytes.len() == width)?;
        (last.is_ascii() && high.iter().all(|byte| *byte == 0)).then_some(char::from(*last))
    };
    string.contents.chunks(width).map(character).collect()
}
