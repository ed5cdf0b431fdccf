//! Reads a distinguished name as people type it: in the form of RFC 4514, or in OpenSSL's with slashes.

use std::iter::Peekable;
use std::str::Chars;

use const_oid::db::{rfc3280, rfc4519};
use der::asn1::{Any, Ia5StringRef, ObjectIdentifier, PrintableStringRef, SetOfVec};
use der::{Decode, Encode, Tag};
use x509_cert::attr::AttributeTypeAndValue;

use crate::{Error, text};

/// The names of each attribute, its string type, and its most characters (RFC 5280, appendix A.1).
const ATTRIBUTES: [(&[&str], ObjectIdentifier, Tag, usize); 15] = [
    (&["CN", "commonName"], rfc4519::CN, Tag::Utf8String, 64),
    (&["O", "organizationName"], rfc4519::O, Tag::Utf8String, 64),
    (&["OU", "organizationalUnitName"], rfc4519::OU, Tag::Utf8String, 64),
    (&["C", "countryName"], rfc4519::C, Tag::PrintableString, 2),
    (&["ST", "S", "stateOrProvinceName"], rfc4519::ST, Tag::Utf8String, 128),
    (&["L", "localityName"], rfc4519::L, Tag::Utf8String, 128),
    (&["DC", "domainComponent"], rfc4519::DC, Tag::Ia5String, 63),
    (&["emailAddress", "E", "email"], rfc3280::EMAIL_ADDRESS, Tag::Ia5String, 255),
    (&["UID", "userId"], rfc4519::UID, Tag::Utf8String, 256),
    (&["serialNumber"], rfc4519::SERIAL_NUMBER, Tag::PrintableString, 64),
    (&["street", "streetAddress"], rfc4519::STREET, Tag::Utf8String, 128),
    (&["postalCode"], rfc4519::POSTAL_CODE, Tag::Utf8String, 40),
    (&["title", "T"], rfc4519::TITLE, Tag::Utf8String, 64),
    (&["GN", "G", "givenName"], rfc4519::GIVEN_NAME, Tag::Utf8String, 128),
    (&["SN", "surname"], rfc4519::SN, Tag::Utf8String, 128),
];
const MAX_OTHER_LEN: usize = 1024;

/// The DER of the name. The slash form lists its parts in the certificate's order, and RFC 4514 in the reverse.
pub(super) fn parse(typed: &str) -> Result<Vec<u8>, Error> {
    read(typed.trim_start()).map_err(|cause| {
        Error::issue(format!(
            "the subject \"{}\" {cause}; write it as CN=web,O=Example or /O=Example/CN=web",
            text::printable(typed)
        ))
    })
}

fn read(typed: &str) -> Result<Vec<u8>, String> {
    let (separator, rest) = typed.strip_prefix('/').map_or((',', typed), |rest| ('/', rest));
    let (mut rest, mut parts, mut attributes) = (rest.chars().peekable(), Vec::new(), Vec::new());
    loop {
        let name: String = rest.by_ref().take_while(|&letter| letter != '=').collect();
        let (attribute, end) = attribute(name.trim(), &mut rest, separator)?;
        attributes.push(attribute);
        if end != Some('+') {
            let part = SetOfVec::try_from(std::mem::take(&mut attributes));
            parts.push(part.map_err(|_| "repeats an attribute within one part")?);
        }
        // OpenSSL allows a slash at the end.
        if end.is_none() || end == Some('/') && rest.peek().is_none() {
            break;
        }
    }
    if separator == ',' {
        parts.reverse();
    }
    parts.to_der().map_err(|error| error.to_string())
}

/// Takes the value of the attribute `name`. Also returns the character that ended it.
fn attribute(
    name: &str,
    rest: &mut Peekable<Chars<'_>>,
    separator: char,
) -> Result<(AttributeTypeAndValue, Option<char>), String> {
    let shown = text::printable(name);
    let dotted = ObjectIdentifier::new(name.strip_prefix("OID.").unwrap_or(name)).ok();
    let known = ATTRIBUTES.iter().find(|(names, oid, ..)| {
        dotted == Some(*oid) || names.iter().any(|known| known.eq_ignore_ascii_case(name))
    });
    let (oid, tag, max) = match (known, dotted) {
        (Some(&(_, oid, tag, max)), _) => (oid, tag, max),
        (None, Some(oid)) => (oid, Tag::Utf8String, MAX_OTHER_LEN),
        _ if name.is_empty() => return Err("has an empty part".into()),
        _ => {
            return Err(format!(
                "has \"{shown}\" where an attribute such as CN belongs (a value's own {separator} or + needs a backslash)"
            ));
        }
    };
    while rest.next_if_eq(&' ').is_some() {}
    let is_hex = separator == ',' && rest.next_if_eq(&'#').is_some();
    let (value, end) = value(rest, separator)?;
    if is_hex {
        let value = hex::decode(value).ok().and_then(|der| Any::from_der(&der).ok());
        let value = value.ok_or_else(|| format!("has no DER in hexadecimal after {shown}=#"))?;
        return Ok((AttributeTypeAndValue { oid, value }, end));
    }
    let is_of_type = match tag {
        Tag::PrintableString => PrintableStringRef::new(&value).is_ok(),
        Tag::Ia5String => Ia5StringRef::new(&value).is_ok(),
        _ => true,
    };
    match value.chars().count() {
        0 => return Err(format!("has no value for {shown}")),
        len if oid == rfc4519::C && len != 2 => return Err("needs a country code of two letters".into()),
        len if len > max => return Err(format!("has over {max} characters in {shown}")),
        _ if !is_of_type || value.contains(char::is_control) => {
            return Err(format!("has a character that {shown} cannot hold"));
        }
        _ => {}
    }
    let value = Any::new(tag, value.as_bytes()).map_err(|error| error.to_string())?;
    Ok((AttributeTypeAndValue { oid, value }, end))
}

/// Undoes the escapes of RFC 4514, section 2.4, and the quotes that keytool and Windows print.
fn value(rest: &mut Peekable<Chars<'_>>, separator: char) -> Result<(String, Option<char>), String> {
    let mut is_quoted = separator == ',' && rest.next_if_eq(&'"').is_some();
    // Spaces at the end count only if they are escaped or quoted.
    let (mut bytes, mut len) = (Vec::new(), 0);
    let push = |bytes: &mut Vec<u8>, letter: char| bytes.extend(letter.encode_utf8(&mut [0; 4]).bytes());
    let end = loop {
        match rest.next() {
            None if is_quoted => return Err("has a quote that is never closed".into()),
            None => break None,
            Some('"') if is_quoted => is_quoted = false,
            Some('\\') => match rest.next().ok_or("ends in a backslash")? {
                high if separator == ',' && high.is_ascii_hexdigit() => {
                    let pair =
                        hex::decode(String::from_iter([Some(high), rest.next()].into_iter().flatten()));
                    bytes.extend(pair.map_err(|_| "has a backslash before a single hexadecimal digit")?);
                }
                letter => push(&mut bytes, letter),
            },
            Some(letter) if !is_quoted && (letter == separator || letter == '+') => break Some(letter),
            Some(' ') if !is_quoted => {
                bytes.push(b' ');
                continue;
            }
            Some(letter) => push(&mut bytes, letter),
        }
        len = bytes.len();
    };
    bytes.truncate(len);
    Ok((String::from_utf8(bytes).map_err(|_| "has escapes that are not UTF-8")?, end))
}
