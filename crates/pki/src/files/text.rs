//! Turns the bytes of a file into text: configuration, PEM, passphrases and passwords.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use encoding_rs::{Encoding, UTF_8};
use kemward_crypto::Secret;
use zeroize::Zeroizing;

use crate::{Error, text};

/// The environment variable that holds a key's passphrase.
pub const PASSPHRASE_VARIABLE: &str = "KEMWARD_PASSPHRASE";
/// OpenSSL reads no more of a passphrase file.
const MAX_PASSPHRASE_LEN: usize = 1023;
const MAX_FILE_LEN: usize = 4096;

pub(super) const NO_BYTE_ORDER_MARK: &str =
    "it is UTF-16 with no byte order mark, or mixes encodings; save the file as UTF-8";

/// Decodes UTF-8, or UTF-16 with a byte order mark, as Windows PowerShell's `>` writes it.
///
/// The mark is dropped, and a malformed sequence becomes U+FFFD. The text is wiped on drop.
pub fn decode_text(bytes: &[u8]) -> Zeroizing<String> {
    let mut decoder = UTF_8.new_decoder();
    // With room for the longest result, one call decodes everything and the string never moves.
    let mut text = String::with_capacity(decoder.max_utf8_buffer_length(bytes.len()).unwrap_or_default());
    let _ = decoder.decode_to_string(bytes, &mut text, true);
    text.into()
}

/// The lines of a text, trimmed. A lone CR ends a line only in a text that has no LF.
pub(super) fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.split(if text.contains('\n') { '\n' } else { '\r' }).map(trim)
}

/// Files that `cat` has joined have a byte order mark at each seam.
pub(super) fn trim(line: &str) -> &str {
    line.trim_ascii().trim_start_matches('\u{feff}').trim_ascii_start()
}

pub(super) fn lacks_byte_order_mark(bytes: &[u8]) -> bool {
    matches!(bytes, [1..=127, 0, 1..=127, 0, ..] | [0, 1..=127, 0, 1..=127, ..])
}

/// Reads a text file as [`decode_text`] does, with `\n` between its lines.
pub fn read_text(path: impl AsRef<Path>) -> Result<String, Error> {
    let bytes = super::read(path.as_ref())?;
    if lacks_byte_order_mark(&bytes) {
        return Err(Error::file(path.as_ref(), NO_BYTE_ORDER_MARK));
    }
    Ok(decode_text(&bytes).replace("\r\n", "\n").replace('\r', "\n"))
}

/// The value of [`PASSPHRASE_VARIABLE`], unless it is unset or empty.
pub fn passphrase_in_environment() -> Option<Secret> {
    std::env::var_os(PASSPHRASE_VARIABLE)
        .filter(|value| !value.is_empty())
        .map(|value| value.into_encoded_bytes().into())
}

/// The first line of a file, which may be a pipe.
pub fn read_passphrase(path: &Path) -> Result<Secret, String> {
    let first_line = |text: Secret| match text.expose().split(|byte| matches!(byte, b'\r' | b'\n')).next() {
        Some(line) if line.len() <= MAX_PASSPHRASE_LEN => Ok(Secret::new(line)),
        _ => Err(format!("its first line is over {MAX_PASSPHRASE_LEN} bytes")),
    };
    (read_start(path).and_then(|bytes| first_line(decode(&bytes[..bytes.len().min(MAX_FILE_LEN)])?)))
        .map_err(|cause| format!("cannot read a passphrase from {}: {cause}", text::path(path)))
}

/// The whole of a short file, as UTF-8 if it was UTF-16. An error gives only the cause.
pub fn read_secret_text(path: &Path) -> Result<Secret, String> {
    match read_start(path)? {
        bytes if bytes.len() > MAX_FILE_LEN => Err(format!("it is longer than {MAX_FILE_LEN} bytes")),
        bytes => Ok(decode(&bytes)?),
    }
}

fn read_start(path: &Path) -> Result<Zeroizing<Vec<u8>>, String> {
    // With room to spare, the buffer never moves.
    let mut bytes = Zeroizing::new(Vec::with_capacity(2 * MAX_FILE_LEN));
    let read = File::open(path).and_then(|file| file.take(MAX_FILE_LEN as u64 + 1).read_to_end(&mut bytes));
    read.map(|_| bytes).map_err(|error| error.to_string())
}

/// Only UTF-16 is decoded, because a passphrase may hold bytes that are not UTF-8 and these must not change.
fn decode(bytes: &[u8]) -> Result<Secret, &'static str> {
    match Encoding::for_bom(bytes).unwrap_or((UTF_8, 0)) {
        (encoding, mark_len) if encoding == UTF_8 => Ok(Secret::new(&bytes[mark_len..])),
        _ => match decode_text(bytes) {
            text if text.contains('\u{fffd}') => Err("it starts as UTF-16, but is damaged"),
            text => Ok(Secret::new(text.as_bytes())),
        },
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_encoding_gives_the_same_bytes() {
        let text = "pä€🔑\r\n";
        let marked = format!("\u{feff}{text}");
        let wide = |order: fn(u16) -> [u8; 2]| marked.encode_utf16().flat_map(order).collect();
        for saved in
            [text.into(), marked.clone().into_bytes(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)]
        {
            assert_eq!(decode(&saved).unwrap().expose(), text.as_bytes());
        }
    }

    #[test]
    fn bytes_that_are_not_utf_8_stay_as_they_are() {
        for saved in [&b"caf\xe9"[..], b"\xef\xbb\xbfcaf\xe9"] {
            assert_eq!(decode(saved).unwrap().expose(), b"caf\xe9");
        }
    }

    #[test]
    fn half_a_letter_is_refused() {
        assert!(decode(&[0xff, 0xfe, b'a', 0, 0x3d, 0xd8, b'b', 0]).is_err());
    }
}
