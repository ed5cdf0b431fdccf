//! Finds PEM blocks in text, wherever its lines break.

use base64ct::{Base64Unpadded, Encoding};
use zeroize::Zeroizing;

use super::blocks::{Block, Bytes, COMMENTED_OUT};

const LEGACY_ENCRYPTION: &str = "it has OpenSSL's old kind of passphrase protection, which is weak; \
     convert it with `openssl pkcs8 -topk8 -in FILE -out NEW`";

const MAX_LABEL: usize = 64;
/// Five, before a word processor has joined some and a hasty selection has lost another.
const FEWEST_DASHES: usize = 2;

/// A `-----BEGIN LABEL-----` or `-----END LABEL-----`, anywhere in a line.
struct Marker {
    begins: bool,
    label: String,
    line: usize,
    is_commented_out: bool,
    start: usize,
    end: usize,
}

fn dashes(text: &[u8]) -> usize {
    text.iter().take_while(|byte| **byte == b'-').count()
}

/// Reads what follows a run of dashes: whether it begins a block, its label, and its length.
fn marker(text: &[u8]) -> Option<(bool, String, usize)> {
    let rest = text.strip_prefix(b" ").unwrap_or(text);
    let begins = rest.starts_with(b"BEGIN");
    let rest = rest.strip_prefix(if begins { &b"BEGIN"[..] } else { b"END" })?;
    let length =
        rest.windows(FEWEST_DASHES).take(MAX_LABEL).position(|next| dashes(next) == FEWEST_DASHES)?;
    // YAML folds long lines at any space, even one inside a label.
    let label = String::from_utf8_lossy(&rest[..length]).split_whitespace().collect::<Vec<_>>().join(" ");
    Some((begins, label, text.len() - rest.len() + length + dashes(&rest[length..])))
}

fn markers(text: &[u8]) -> Vec<Marker> {
    let mut markers = Vec::new();
    let (mut line, mut first_in_line) = (1, None);
    for (start, &byte) in text.iter().enumerate() {
        if byte == b'\n' {
            (line, first_in_line) = (line + 1, None);
        } else if !byte.is_ascii_whitespace() && byte != b'>' {
            first_in_line.get_or_insert(byte);
        }
        if byte != b'-' || text[..start].ends_with(b"-") {
            continue;
        }
        let run = dashes(&text[start..]);
        if run >= FEWEST_DASHES
            && let Some((begins, label, length)) = marker(&text[start + run..])
        {
            let (is_commented_out, end) = (first_in_line == Some(b'#'), start + run + length);
            markers.push(Marker { begins, label, line, is_commented_out, start, end });
        }
    }
    markers
}

pub(super) fn blocks(text: &[u8]) -> Option<Vec<Block>> {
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
        let label = if first.is_commented_out { first.label + COMMENTED_OUT } else { first.label };
        blocks.push(Block { label, line: Some(first.line), der, settings: Default::default() });
    }
    (!blocks.is_empty()).then_some(blocks)
}

fn body(text: &[u8]) -> Result<Bytes, String> {
    // Signed mail puts "- " before a line that starts with a dash (RFC 9580, section 7.2).
    base64(text.strip_suffix(b"- ").unwrap_or(text)).map_err(|cause| {
        let is_legacy = text.windows(b"DEK-Info:".len()).any(|word| word == b"DEK-Info:");
        if is_legacy { LEGACY_ENCRYPTION.into() } else { cause }
    })
}

/// Decodes base64 among spaces, a reply's quoting, soft line breaks and the quotes of a list of lines.
pub(super) fn base64(text: &[u8]) -> Result<Bytes, String> {
    let is_noise = |byte: &u8| byte.is_ascii_whitespace() || b"=>\"',\x1a".contains(byte);
    let mut digits = Zeroizing::new(Vec::with_capacity(text.len()));
    digits.extend(text.iter().filter(|byte| !is_noise(byte)));
    let length = Base64Unpadded::decode_in_place(&mut digits).map_err(|_| "its base64 is damaged")?.len();
    digits.truncate(length);
    Ok(digits)
}
