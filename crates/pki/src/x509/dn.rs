//! Compares distinguished names as RFC 5280, section 7.1, says.

use std::borrow::Cow;

use super::tlv::{OID, SEQUENCE, SET, Value, Values};

/// Starts the canonical form of a name that cannot be read, which then equals only its own bytes.
const UNREADABLE: u8 = 0xff;

/// Bytes that are equal exactly when the names are. A name within a subtree starts with the subtree's bytes.
pub(crate) fn canonical(name: &[u8]) -> Vec<u8> {
    read(name).unwrap_or_else(|| [&[UNREADABLE], name].concat())
}

/// Like [`canonical`], but `None` for a malformed name.
pub(crate) fn read(name: &[u8]) -> Option<Vec<u8>> {
    let (mut parts, mut bytes) =
        (Value::only(name, SEQUENCE)?.children(), Vec::with_capacity(2 * name.len()));
    while !parts.is_empty() {
        append(&mut bytes, parts.tagged(SET)?.children())?;
    }
    Some(bytes)
}

/// Appends one relative distinguished name, in which the order of attributes does not count.
pub(crate) fn append(bytes: &mut Vec<u8>, mut attributes: Values<'_>) -> Option<()> {
    let mut prepared = Vec::new();
    while !attributes.is_empty() {
        let mut fields = attributes.tagged(SEQUENCE)?.children();
        let (id, value) = (fields.tagged(OID)?, fields.next().filter(|_| fields.is_empty())?);
        // No value has the tag 0, so it marks text.
        let (tag, value) = prepare(value).map_or((value.tag, value.contents.into()), |text| (0, text));
        prepared.push((id.whole, tag, value));
    }
    prepared.sort_unstable();
    bytes.push(SET);
    for (id, tag, value) in prepared {
        bytes.extend(id.iter().chain([&tag]).chain(&u32::try_from(value.len()).ok()?.to_be_bytes()));
        bytes.extend(value);
    }
    bytes.push(0);
    Some(())
}

/// The text of a string of any type.
pub(crate) fn text(value: Value<'_>) -> Option<Cow<'_, str>> {
    let units = |width: usize| {
        let unit =
            |bytes: &[u8]| char::from_u32(bytes.iter().fold(0, |code, &byte| code << 8 | u32::from(byte)));
        value.contents.chunks(width).map(|bytes| unit(bytes).filter(|_| bytes.len() == width)).collect()
    };
    match value.tag {
        // UTF8String, PrintableString, IA5String and VisibleString.
        0x0c | 0x13 | 0x16 | 0x1a => str::from_utf8(value.contents).ok().map(Cow::Borrowed),
        // A TeletexString holds Latin-1 in practice.
        0x14 => units(1),
        // BMPString.
        0x1e => units(2),
        _ => None,
    }
}

/// RFC 4518, section 2: folds case, normalises, and drops the spaces that do not count.
fn prepare(value: Value<'_>) -> Option<Vec<u8>> {
    let mut text = text(value)?;
    if !text.bytes().all(|byte| matches!(byte, b' '..=b'~')) {
        // The library does one of the two in a call.
        let folded = stringprep::x520prep(&text, true).ok()?;
        text = stringprep::x520prep(&folded, false).ok()?.into_owned().into();
    }
    let mut bytes = Vec::with_capacity(text.len());
    for word in text.split_ascii_whitespace() {
        bytes.extend((!bytes.is_empty()).then_some(b' '));
        bytes.extend(word.bytes().map(|byte| byte.to_ascii_lowercase()));
    }
    Some(bytes)
}

/// The values of a name's attributes of the type `id`.
pub(crate) fn values<'a>(name: &'a [u8], id: &'a [u8]) -> impl Iterator<Item = Value<'a>> {
    let attributes = Values(name).flat_map(Value::children).flat_map(Value::children);
    attributes.filter_map(move |attribute| {
        let mut fields = attribute.children();
        fields.tagged(OID).filter(|found| found.contents == id).and_then(|_| fields.next())
    })
}
