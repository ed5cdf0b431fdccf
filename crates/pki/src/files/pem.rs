//! Finds the PEM blocks of a text, and has the `pem-rfc7468` crate decode each.
//!
//! Nothing is repaired. A block loads as it is written, or is commented out, or is an error with a cause.
//! That crate takes one block at a time, decodes in constant time, and makes no copy that we could not wipe.

use der::pem::Decoder;
use zeroize::Zeroizing;

use super::blocks::{Block, Bytes, COMMENTED_OUT};
use super::text::{NO_BYTE_ORDER_MARK, lines, trim};

pub(super) const LEGACY_ENCRYPTION: &str = "it has OpenSSL's old kind of passphrase protection, which is weak; \
     convert it with `openssl pkcs8 -topk8 -in FILE -out NEW`";
const NO_END: &str = "it has no END line, so the file may be cut short";
const NO_BEGIN: &str = "it has no BEGIN line; if the whole file is base64, decode it with `base64 -d`";
const NO_LABEL: &str = "no label";
const MAX_LABEL_LEN: usize = 64;
/// How a BEGIN line reads if it is in UTF-16 or UTF-32 and the text is not, or the other way round.
const MISREAD: [&str; 4] = ["B\0E\0G\0I\0N", "B\0\0\0E\0\0\0G", "\u{2d2d}\u{2d2d}", "\u{2d00}\u{2d00}"];

/// A BEGIN or END line, which may be malformed.
struct Boundary<'a> {
    before: &'a str,
    label: &'a str,
    /// What follows it on its line, if it is spelled as RFC 7468 says.
    after: Option<&'a str>,
}

impl<'a> Boundary<'a> {
    fn find(line: &'a str, keyword: &str) -> Option<Self> {
        // The dashes of Windows-1252 are not UTF-8, so they arrive as the replacement character.
        let is_dash = |letter| matches!(letter, '-' | '\u{fffd}') || is_typographic_dash(letter);
        let (start, rest) = line.split_once(&format!("-----{keyword}")).or_else(|| {
            // A heading such as `--- BEGIN our roots ---` is only text.
            let (start, rest) = line.split_once(keyword)?;
            let is_pem = ["CERTIFICATE", "KEY", "CRL"].iter().any(|word| rest.contains(word));
            (is_pem && start.trim_end().ends_with(is_dash)).then_some((start.trim_end(), rest))
        })?;
        let before = start.trim_end_matches(is_dash);
        let is_label = |letter: char| letter.is_ascii_alphanumeric() || " .#_-".contains(letter);
        let label = rest.split(|letter| !is_label(letter)).next()?.split("--").next()?.trim();
        let label = if (1..=MAX_LABEL_LEN).contains(&label.len()) { label } else { NO_LABEL };
        let after = line[before.len()..].strip_prefix(&format!("-----{keyword} {label}-----"));
        Some(Self { before, label, after })
    }

    fn follows_text(&self) -> bool {
        self.before.contains(|letter: char| letter.is_ascii_graphic() || letter.is_alphanumeric())
    }

    fn is_well_formed(&self) -> bool {
        self.before.is_empty() && self.after.is_some()
    }
}

pub(super) fn blocks(text: &str) -> Vec<Block> {
    // The buffer has room for any block, so it never moves and leaves no copy of a key behind.
    let body = Zeroizing::new(String::with_capacity(text.len() + 4 * MAX_LABEL_LEN));
    let mut scanner = Scanner { blocks: Vec::new(), open: None, body, line: 0 };
    let mut rest = "";
    for line in lines(text) {
        scanner.line += 1;
        rest = scanner.read(line);
    }
    // A UTF-16 file can stop in the middle of a character.
    let is_cut = !rest.is_empty() && "-----BEGIN".starts_with(rest.trim_end_matches('\u{fffd}'));
    if is_cut && scanner.open.is_none() && !scanner.blocks.is_empty() {
        scanner.begin(NO_LABEL, Some("the file stops in the middle of its BEGIN line"));
    }
    scanner.close(|_| Err(NO_END.into()));
    scanner.blocks
}

struct Scanner {
    blocks: Vec<Block>,
    /// The block whose END line is still to come.
    open: Option<Block>,
    /// The open block's BEGIN line, and its base64 so far as one line.
    body: Zeroizing<String>,
    line: usize,
}

impl Scanner {
    /// Takes one line, and returns the part of it that follows an END.
    fn read<'a>(&mut self, mut line: &'a str) -> &'a str {
        if self.open.is_some() && line.is_ascii() && !line.contains('-') {
            self.body.push_str(line);
            return line;
        }
        if let Some(end) = Boundary::find(line, "END").filter(|end| !end.before.contains("BEGIN")) {
            self.end(&end, line);
            line = end.after.filter(|_| end.is_well_formed()).map_or(line, trim);
        }
        if let Some(begin) = Boundary::find(line, "BEGIN") {
            let alteration = alteration(&line[begin.before.len()..]);
            let is_comment = line.starts_with(['#', '/', ';', '>']) || alteration != Some(ESCAPED);
            match begin.after {
                // Someone who comments a root out means to stop trusting it.
                _ if begin.follows_text() && is_comment => {
                    self.begin(&[begin.label, COMMENTED_OUT].concat(), None)
                }
                Some("") if begin.is_well_formed() => self.begin(begin.label, None),
                _ => self.begin(
                    begin.label,
                    Some(fault(line, "its BEGIN line is cut short, mistyped or not alone on its line")),
                ),
            }
        } else if MISREAD.iter().any(|mark| line.contains(mark)) {
            self.begin(NO_LABEL, Some(NO_BYTE_ORDER_MARK));
        } else if self.open.is_some() {
            self.body.push_str(line);
        } else if starts_base64_of_der_or_pem(line) {
            self.begin(NO_LABEL, Some(NO_BEGIN));
        }
        line
    }

    fn begin(&mut self, label: &str, fault: Option<&str>) {
        self.close(|_| Err(NO_END.into()));
        let der = fault.map_or(Ok(Bytes::default()), |cause| Err(cause.into()));
        self.open = Some(Block { der, ..Block::new(label, Some(self.line), &[]) });
        self.body.clear();
        self.body.extend(["-----BEGIN ", &label.replace('-', "_"), "-----\n"]);
    }

    fn end(&mut self, end: &Boundary<'_>, line: &str) {
        if self.open.is_none() && !end.follows_text() {
            self.begin(end.label, Some("it has an END line but no BEGIN line"));
        }
        let (number, is_same) = (self.line, self.open.as_ref().is_some_and(|open| open.label == end.label));
        self.close(|body| match end.is_well_formed() {
            true if is_same => decode(body, end.label),
            true => Err(format!("the END on line {number} has another label")),
            false => {
                Err(fault(line, "its END line is cut short, mistyped or not at the start of its line").into())
            }
        });
    }

    /// Ends the open block. One that is commented out is never decoded, and a damaged one keeps its first fault.
    fn close(&mut self, contents: impl FnOnce(&mut String) -> Result<Bytes, String>) {
        let Some(mut block) = self.open.take() else { return };
        if block.der.is_ok() && !block.label.ends_with(COMMENTED_OUT) {
            block.der = contents(&mut self.body);
        }
        self.blocks.push(block);
    }
}

fn decode(body: &mut String, label: &str) -> Result<Bytes, String> {
    // The crate takes no hyphen in a label, although RFC 7468 does.
    body.extend(["\n-----END ", &label.replace('-', "_"), "-----"]);
    let decoded = Decoder::new_wrapped(body.as_bytes(), usize::MAX).and_then(|mut decoder| {
        let mut der = Zeroizing::new(vec![0; decoder.remaining_len()]);
        decoder.decode(&mut der)?;
        Ok(der)
    });
    decoded.map_err(|_| match body.contains("DEK-Info:") {
        true => LEGACY_ENCRYPTION.into(),
        false => fault(body, "its base64 is damaged").into(),
    })
}

const ESCAPED: &str = "it is written with the escapes of JSON, YAML, XML or a URL; save it as plain text";

/// What another program did to a block, if that shows.
fn alteration(text: &str) -> Option<&'static str> {
    if ["\\", "%0", "%2", "%3", "&#", "-\","].iter().any(|escape| text.contains(escape)) {
        Some(ESCAPED)
    } else if text.contains(is_typographic_dash) {
        Some("it has typographic dashes in place of hyphens; copy it again as plain text")
    } else if !text.is_ascii() {
        Some("it has a no-break space or another character that is not ASCII; copy it again as plain text")
    } else {
        None
    }
}

fn fault(text: &str, otherwise: &'static str) -> &'static str {
    alteration(text).unwrap_or(otherwise)
}

fn is_typographic_dash(letter: char) -> bool {
    matches!(letter, '\u{2010}'..='\u{2015}' | '\u{2212}')
}

/// In base64, a DER SEQUENCE starts with `M`, and PEM's dashes with `LS0t`.
fn starts_base64_of_der_or_pem(line: &str) -> bool {
    (line.starts_with('M') || line.starts_with("LS0t"))
        && line.len() >= 60
        && line.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(&byte))
}
