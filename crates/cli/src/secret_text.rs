//! Decodes a file that holds a password, however an editor saved it, and leaves no copy unwiped.

use kemward_crypto::Secret;

/// Drops a byte order mark, and turns UTF-16, which Windows PowerShell's `>` writes, into UTF-8.
/// Other bytes stay as they are.
pub fn decode(bytes: &[u8]) -> Result<Secret, &'static str> {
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
