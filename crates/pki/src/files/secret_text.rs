//! Reads a passphrase or password, however an editor saved it, and leaves no copy unwiped.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use kemward_crypto::Secret;
use zeroize::Zeroizing;

use crate::text;

/// The environment variable that holds a key's passphrase.
pub const PASSPHRASE_VARIABLE: &str = "KEMWARD_PASSPHRASE";
/// OpenSSL reads no more of a passphrase file.
const MAX_PASSPHRASE_LEN: usize = 1023;
const MAX_FILE_LEN: usize = 4096;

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

/// Drops a byte order mark, and turns UTF-16, which Windows PowerShell's `>` writes, into UTF-8.
/// Other bytes stay as they are.
fn decode(bytes: &[u8]) -> Result<Secret, &'static str> {
    match bytes {
        [0xff, 0xfe, wide @ ..] => from_utf16(wide, u16::from_le_bytes),
        [0xfe, 0xff, wide @ ..] => from_utf16(wide, u16::from_be_bytes),
        [0xef, 0xbb, 0xbf, text @ ..] | text => Ok(Secret::new(text)),
    }
}

fn from_utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Secret, &'static str> {
    let letters = || char::decode_utf16(bytes.as_chunks().0.iter().copied().map(unit));
    if letters().any(|letter| letter.is_err()) {
        return Err("it starts as UTF-16, but is damaged");
    }
    // With room for every letter, the string never moves.
    let mut text = String::with_capacity(2 * bytes.len());
    text.extend(letters().flatten());
    Ok(text.into_bytes().into())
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
    fn half_a_letter_is_refused() {
        assert!(decode(&[0xff, 0xfe, b'a', 0, 0x3d, 0xd8, b'b', 0]).is_err());
    }
}
