//! Text for messages. What comes from a peer or a file is escaped and bounded here.

use std::borrow::Cow;
use std::path::Path;
use std::time::{Duration, SystemTime};

use der::asn1::{Any, BmpString, SetOfVec};
use der::{DateTime, Decode, Encode, Tag};
use x509_cert::attr::AttributeTypeAndValue;

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

pub(crate) const PKCS11_SCHEME: &str = "pkcs11:";

const MAX_CHARACTERS: usize = 160;
const MAX_ITEMS: usize = 8;

fn escape(characters: impl Iterator<Item = char>) -> String {
    let mut escaped = String::new();
    for character in characters {
        match character {
            '\'' | '\\' => escaped.push(character),
            _ => escaped.extend(character.escape_debug()),
        }
    }
    escaped
}

/// Makes untrusted text safe for one line of a terminal or log.
pub(crate) fn printable(text: &str) -> String {
    let mut characters = text.chars();
    let shown = escape(characters.by_ref().take(MAX_CHARACTERS));
    if characters.next().is_some() { shown + "..." } else { shown }
}

pub(crate) fn path(path: &Path) -> String {
    escape(without_pin(path).chars())
}

/// Whether what stands in place of a key's path is a PKCS#11 URI.
pub fn is_pkcs11_uri(path: &Path) -> bool {
    let start = path.as_os_str().as_encoded_bytes().trim_ascii_start().get(..PKCS11_SCHEME.len());
    start.is_some_and(|start| start.eq_ignore_ascii_case(PKCS11_SCHEME.as_bytes()))
}

/// A path or a PKCS#11 URI, for a message. A URI is cut off before its query, or before a PIN that is misplaced.
pub fn without_pin(path: &Path) -> Cow<'_, str> {
    let text = path.to_string_lossy();
    let lower = text.to_ascii_lowercase();
    // A mistyped URI is taken for a path, and may have been joined to a folder.
    let marks: &[_] =
        if lower.contains(PKCS11_SCHEME) { &["?", ";pin", ":pin", "pin-value"] } else { &["pin-value="] };
    match marks.iter().filter_map(|mark| lower.find(mark)).min() {
        Some(end) => text[..end].to_owned().into(),
        None => text,
    }
}

/// Joins the first few items, which must be printable already, and counts the rest.
pub(crate) fn list(items: impl IntoIterator<Item = String>, separator: &str) -> String {
    let mut items = items.into_iter();
    let shown = items.by_ref().take(MAX_ITEMS).collect::<Vec<_>>().join(separator);
    match items.count() {
        0 => shown,
        more => format!("{shown} and {more} more"),
    }
}

/// A DNS name, URI or e-mail address in full. These are ASCII with no spaces, so any other byte is escaped.
pub(crate) fn ascii_name(bytes: &[u8]) -> String {
    let show = |byte: &u8| match byte.is_ascii_graphic() && *byte != b'\\' {
        true => char::from(*byte).to_string(),
        false => format!("\\x{byte:02x}"),
    };
    bytes.iter().map(show).collect()
}

/// A DER distinguished name in the form of RFC 4514, cut to fit a message.
pub(crate) fn distinguished_name(der: &[u8]) -> String {
    rfc_4514(der).map_or_else(|| "(unreadable name)".into(), |name| printable(&reveal_lookalikes(&name)))
}

/// Like [`distinguished_name`], with nothing left out, for a listing on which someone decides.
pub(crate) fn whole_distinguished_name(der: &[u8]) -> String {
    let unreadable = || format!("(unreadable name) {}", ascii_name(der));
    rfc_4514(der).map_or_else(unreadable, |name| escape(reveal_lookalikes(&name).chars()))
}

fn rfc_4514(der: &[u8]) -> Option<String> {
    let readable = without_bmp_strings(der);
    let (name, mut text) =
        (x509_cert::name::Name::from_der(readable.as_deref().unwrap_or(der)).ok()?, String::new());
    // `to_string` would panic if the library's formatter refused an odd attribute.
    std::fmt::write(&mut text, format_args!("{name}")).ok()?;
    Some(if name.is_empty() { "(no name)".into() } else { text })
}

/// The same name with UTF-8 in place of each BMPString, which Windows writes and the library shows in hexadecimal.
fn without_bmp_strings(der: &[u8]) -> Option<Vec<u8>> {
    let convert = |mut attribute: AttributeTypeAndValue| {
        if let Ok(text) = attribute.value.decode_as::<BmpString>() {
            attribute.value = Any::new(Tag::Utf8String, text.to_string().into_bytes()).ok()?;
        }
        Some(attribute)
    };
    let parts = Vec::<SetOfVec<AttributeTypeAndValue>>::from_der(der).ok()?.into_iter().map(|part| {
        SetOfVec::try_from(part.into_vec().into_iter().map(convert).collect::<Option<Vec<_>>>()?).ok()
    });
    parts.collect::<Option<Vec<_>>>()?.to_der().ok()
}

/// In a word that has ASCII letters, escapes what could pass for one, such as a Cyrillic a in a host's name.
///
/// The accented letters of Latin-1 stay, and so does a word that is wholly in another script.
fn reveal_lookalikes(name: &str) -> String {
    let mut shown = String::new();
    for word in name.split_inclusive([' ', ',', '=', '+']) {
        let is_mixed = word.contains(|letter: char| letter.is_ascii_alphabetic());
        for character in word.chars() {
            match is_mixed && !matches!(character, '\0'..='\x7f' | '\u{c0}'..='\u{ff}') {
                true => shown.extend(character.escape_unicode()),
                false => shown.push(character),
            }
        }
    }
    shown
}

/// The dotted OID at the start of an AlgorithmIdentifier's contents.
pub(crate) fn algorithm(identifier: &[u8]) -> String {
    match <der::oid::ObjectIdentifier>::from_der_partial(identifier) {
        Ok((oid, _)) => oid.to_string(),
        Err(_) => "(unreadable)".into(),
    }
}

/// A time in the form of RFC 3339.
pub(crate) fn date(time: &SystemTime) -> String {
    DateTime::from_system_time(*time).map_or_else(|_| "a date out of range".into(), |date| date.to_string())
}
