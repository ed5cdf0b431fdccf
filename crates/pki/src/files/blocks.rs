//! Finds the labelled blocks in a file, whatever has happened to its text.

use base64ct::{Base64Unpadded, Encoding};
use zeroize::Zeroizing;

use crate::tlv::{BIT_STRING, INTEGER, OCTET_STRING, OID, SEQUENCE, Value, Values};

pub(super) const ENCRYPTED: &str =
    "the key is protected by a passphrase, which is not supported; decrypt it with `openssl pkey`";

const DASHES: &[u8] = b"-----";
const MAX_LABEL: usize = 64;

type Bytes = Zeroizing<Vec<u8>>;

/// A PEM block, or a DER value with the label that PEM would give it.
pub(super) struct Block {
    pub label: String,
    pub line: Option<usize>,
    /// The contents, or why they cannot be read.
    pub der: Result<Bytes, String>,
}

pub(super) fn split(bytes: &[u8]) -> Vec<Block> {
    let text = plain_text(bytes);
    // DER goes first: a certificate could hold PEM text in one of its fields.
    let found = der_blocks(bytes).or_else(|| pem_blocks(&text)).or_else(|| {
        // Base64 with no armour: of DER, or of a whole PEM file as in a Kubernetes secret.
        let inner = base64(&text).ok()?;
        der_blocks(&inner).or_else(|| pem_blocks(&plain_text(&inner)))
    });
    found.unwrap_or_default()
}

fn der_blocks(bytes: &[u8]) -> Option<Vec<Block>> {
    let mut values = Values(bytes);
    let mut blocks = Vec::new();
    while let Some(value) = values.tagged(SEQUENCE) {
        let der = Ok(Zeroizing::new(value.whole.to_vec()));
        blocks.push(Block { label: der_label(value)?.into(), line: None, der });
        values.0 = values.0.trim_ascii_start();
    }
    if let Some(last) = blocks.last_mut().filter(|_| !values.is_empty()) {
        last.der = Err("it is followed by bytes that are not DER".into());
    }
    (!blocks.is_empty()).then_some(blocks)
}

fn der_label(value: Value<'_>) -> Option<&'static str> {
    let fields: Vec<_> = value.children().take(3).collect();
    let tags: Vec<_> = fields.iter().map(|field| field.tag).collect();
    Some(match tags[..] {
        [SEQUENCE, SEQUENCE, BIT_STRING] => "CERTIFICATE",
        [SEQUENCE, BIT_STRING] => "PUBLIC KEY",
        [SEQUENCE, OCTET_STRING] => "ENCRYPTED PRIVATE KEY",
        [INTEGER, SEQUENCE, ..] if fields[0].contents == [3] => "PKCS12",
        [INTEGER, SEQUENCE | INTEGER | OCTET_STRING, ..] => "PRIVATE KEY",
        [OID, 0xa0] => "PKCS7",
        _ => return None,
    })
}

/// Undoes wide encodings, typographic spaces and the escapes of JSON and environment variables.
///
/// PEM is ASCII, so dropping zero bytes and byte order marks decodes UTF-16 and UTF-32 of either
/// order, even where `cat` has joined files in different encodings.
pub(crate) fn plain_text(bytes: &[u8]) -> Bytes {
    let mut narrow = Zeroizing::new(Vec::with_capacity(bytes.len()));
    narrow.extend(bytes.iter().filter(|byte| !matches!(byte, 0 | 0xfe | 0xff)));
    let mut text = Zeroizing::new(Vec::with_capacity(narrow.len()));
    let mut rest = &narrow[..];
    loop {
        let (byte, length) = match *rest {
            [] => return text,
            [b'\\', b'\\', ..] => (None, 1),
            [b'\\', b'r', b'\\', b'n', ..] | [b'\r', b'\n', ..] => {
                (None, if rest[0] == b'\r' { 1 } else { 2 })
            }
            [b'\\', b'n' | b'r' | b'\n', ..] => (Some(b'\n'), 2),
            [b'\\', b't', ..] => (Some(b' '), 2),
            [b'\\', b'/', ..] => (Some(b'/'), 2),
            [b'\\', b'u', b'0', b'0', high, low, ..] => {
                let mut byte = [b'?'];
                let _ = hex::decode_to_slice([high, low], &mut byte);
                (Some(byte[0]), 6)
            }
            [b'\r', ..] => (Some(b'\n'), 1),
            // A byte order mark, a zero-width space, and a no-break space in UTF-8 and Latin-1.
            [0xef, 0xbb, 0xbf, ..] | [0xe2, 0x80, 0x8b, ..] => (None, 3),
            [0xc2, 0xa0, ..] => (Some(b' '), 2),
            [0xa0, ..] => (Some(b' '), 1),
            [byte, ..] => (Some(byte), 1),
        };
        text.extend(byte);
        rest = &rest[length..];
    }
}

/// A `-----BEGIN LABEL-----` or `-----END LABEL-----`, anywhere in a line.
struct Marker {
    begins: bool,
    label: String,
    line: usize,
    is_commented_out: bool,
    start: usize,
    end: usize,
}

fn markers(text: &[u8]) -> Vec<Marker> {
    let mut markers = Vec::new();
    let (mut line, mut first_in_line) = (1, None);
    for (start, &byte) in text.iter().enumerate() {
        if byte == b'\n' {
            (line, first_in_line) = (line + 1, None);
        } else if !byte.is_ascii_whitespace() {
            first_in_line.get_or_insert(byte);
        }
        let Some(rest) = text[start..].strip_prefix(DASHES) else { continue };
        let begins = rest.starts_with(b"BEGIN");
        let Some(rest) = rest.strip_prefix(if begins { &b"BEGIN"[..] } else { b"END" }) else { continue };
        let Some(length) = rest.windows(DASHES.len()).take(MAX_LABEL).position(|next| next == DASHES) else {
            continue;
        };
        // YAML folds long lines at any space, even one inside a label.
        let label = String::from_utf8_lossy(&rest[..length]).split_whitespace().collect::<Vec<_>>().join(" ");
        let end = text.len() - rest.len() + length + DASHES.len();
        markers.push(Marker {
            begins,
            label,
            line,
            is_commented_out: first_in_line == Some(b'#'),
            start,
            end,
        });
    }
    markers
}

fn pem_blocks(text: &[u8]) -> Option<Vec<Block>> {
    let mut blocks = Vec::new();
    let mut markers = markers(text).into_iter().peekable();
    while let Some(first) = markers.next() {
        let der = match markers.next_if(|next| first.begins && !next.begins) {
            Some(last) if last.label == first.label => {
                body(text.get(first.end..last.start).unwrap_or_default())
            }
            Some(last) => Err(format!("the END on line {} has another label", last.line)),
            None if first.begins => Err("it has no END line, so the file may be cut short".into()),
            None => Err("it has an END line but no BEGIN line".into()),
        };
        // Someone who comments a root out means to stop trusting it.
        let label =
            if first.is_commented_out { format!("{} (commented out)", first.label) } else { first.label };
        blocks.push(Block { label, line: Some(first.line), der });
    }
    (!blocks.is_empty()).then_some(blocks)
}

fn body(text: &[u8]) -> Result<Bytes, String> {
    if text.trim_ascii_start().starts_with(b"Proc-Type:") {
        return Err(ENCRYPTED.into());
    }
    base64(text)
}

fn base64(text: &[u8]) -> Result<Bytes, String> {
    let mut digits = Zeroizing::new(Vec::with_capacity(text.len()));
    digits.extend(text.iter().filter(|byte| !byte.is_ascii_whitespace()));
    while digits.pop_if(|byte| *byte == b'=').is_some() {}
    let length = Base64Unpadded::decode_in_place(&mut digits).map_err(|_| "its base64 is damaged")?.len();
    digits.truncate(length);
    Ok(digits)
}
