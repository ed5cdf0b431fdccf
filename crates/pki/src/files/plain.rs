//! Undoes what editors, mail, shells and secret stores do to the text of a file.

use zeroize::Zeroizing;

/// What is found, and what it stands for. The first match counts, and none is longer than what it replaces.
const SUBSTITUTES: &[(&[u8], &[u8])] = &[
    (b"\r\n", b"\n"),
    (b"\r", b"\n"),
    // JSON, YAML, shells and environment files.
    (br"\r\n", b"\n"),
    (br"\n", b"\n"),
    (br"\r", b"\n"),
    (b"\\\r\n", b"\n"),
    (b"\\\n", b"\n"),
    (br"\t", b" "),
    (br"\ ", b" "),
    (br"\/", b"/"),
    (b"\\\"", b"\""),
    // XML and HTML.
    (b"&#13;", b""),
    (b"&#xD;", b""),
    (b"&#10;", b"\n"),
    (b"&#xA;", b"\n"),
    (b"&#43;", b"+"),
    // Quoted-printable mail (RFC 2045, section 6.7).
    (b"=3D", b"="),
    (b"=20", b" "),
    // A byte order mark, a zero-width space, and no-break spaces in UTF-8 and Windows-1252.
    ("\u{feff}".as_bytes(), b""),
    ("\u{200b}".as_bytes(), b""),
    ("\u{202f}".as_bytes(), b" "),
    ("\u{a0}".as_bytes(), b" "),
    (b"\xa0", b" "),
    // The dashes that word processors make of hyphens.
    ("\u{2010}".as_bytes(), b"-"),
    ("\u{2011}".as_bytes(), b"-"),
    ("\u{2013}".as_bytes(), b"--"),
    ("\u{2014}".as_bytes(), b"---"),
    ("\u{2212}".as_bytes(), b"-"),
    (b"\x96", b"-"),
    (b"\x97", b"-"),
];

/// Undoes wide encodings, typography, and the escapes of JSON, XML, URLs and mail.
///
/// PEM is ASCII, so dropping zero bytes and byte order marks decodes UTF-16 and UTF-32 of either
/// order, even where `cat` has joined files in different encodings.
pub(crate) fn plain_text(bytes: &[u8]) -> Zeroizing<Vec<u8>> {
    let mut narrow = Zeroizing::new(Vec::with_capacity(bytes.len()));
    narrow.extend(bytes.iter().filter(|byte| !matches!(byte, 0 | 0xfe | 0xff)));
    let mut text = Zeroizing::new(Vec::with_capacity(narrow.len()));
    let mut rest = &narrow[..];
    loop {
        let length = match *rest {
            [] => return text,
            [byte @ (b'+' | b'/'..=b'9' | b'A'..=b'Z' | b'a'..=b'z'), ..] => {
                text.push(byte);
                1
            }
            // Escaped twice.
            [b'\\', b'\\', ..] => 1,
            [b'\\', b'u', b'0', b'0', high, low, ..] if let Some(byte) = from_hex([high, low]) => {
                text.push(byte);
                6
            }
            [b'%', high, low, ..] if let Some(byte) = from_hex([high, low]) => {
                text.push(byte);
                3
            }
            _ => {
                let unchanged = (&rest[..1], &rest[..1]);
                let (found, meaning) = SUBSTITUTES
                    .iter()
                    .copied()
                    .find(|(found, _)| rest.starts_with(found))
                    .unwrap_or(unchanged);
                text.extend_from_slice(meaning);
                found.len()
            }
        };
        rest = &rest[length..];
    }
}

fn from_hex(digits: [u8; 2]) -> Option<u8> {
    let mut byte = [0];
    hex::decode_to_slice(digits, &mut byte).ok().map(|()| byte[0])
}
