//! Text for messages. What comes from a peer or a file is escaped and bounded here.

use std::path::Path;
use std::time::{Duration, SystemTime};

use der::{DateTime, Decode};

pub(crate) const DAY: Duration = Duration::from_secs(24 * 60 * 60);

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
    escape(path.to_string_lossy().chars())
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

/// A DER distinguished name in the form of RFC 4514.
pub(crate) fn distinguished_name(der: &[u8]) -> String {
    match x509_cert::name::Name::from_der(der) {
        Ok(name) if name.is_empty() => "(no name)".into(),
        Ok(name) => {
            // `to_string` would panic if the library's formatter refused an odd attribute.
            let mut text = String::new();
            let _ = std::fmt::write(&mut text, format_args!("{name}"));
            printable(&text)
        }
        Err(_) => "(unreadable name)".into(),
    }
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
