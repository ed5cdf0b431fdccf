//! Takes a log's lines out of what journald, Docker and Kubernetes wrap them in.
//!
//! These mix in standard error, whose lines can quote a peer. So a prefix is matched only at the start of a line and
//! only once, and JSON is never searched for.

use std::mem;
use std::net::SocketAddr;

use serde::Deserialize;

/// A handshake's line holds a peer's names, which a certificate of 64 KiB bounds.
pub(super) const MAX_LINE: usize = 1 << 20;
/// `journalctl -o short-full` has the most: a weekday, a date, a time, a zone, a host and a program.
const MAX_JOURNAL_WORDS: usize = 6;
/// How those lines of Kemward, systemd, `journalctl` and `kubectl` start that have no time.
const TEXT_STARTS: [&str; 13] = [
    "warning: ",
    "error: ",
    "hint: ",
    "listening on ",
    "health and metrics ",
    "Starting ",
    "Started ",
    "Stopping ",
    "Stopped ",
    "Reloading ",
    "Reloaded ",
    "-- ",
    "Defaulted container ",
];

/// What is known of one file so far.
#[derive(Default)]
pub(super) struct Collected {
    /// The start of a line that was stored in parts, for standard output and for standard error.
    parts: [Vec<u8>; 2],
    /// Whether the file has shown that it holds standard error too. Until then, unknown text is damage.
    is_mixed: bool,
    text_lines: u64,
}

/// A record of Docker's `json-file`, or of `journalctl -o json`.
#[derive(Deserialize)]
struct Record {
    log: Option<String>,
    stream: Option<String>,
    /// It is `null` if it is long and `journalctl` ran without `--all`.
    #[serde(rename = "MESSAGE")]
    message: Option<Message>,
    #[serde(rename = "PRIORITY")]
    priority: Option<String>,
    #[serde(rename = "_LINE_BREAK")]
    line_break: Option<String>,
    #[serde(rename = "CONTAINER_PARTIAL_LAST")]
    is_last: Option<String>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Message {
    Text(String),
    Bytes(Vec<u8>),
}

impl Record {
    /// Its text, whether that came from standard error, and whether it ends a line.
    fn into_part(self) -> Option<(Vec<u8>, bool, bool)> {
        if let Some((log, stream)) = self.log.zip(self.stream) {
            let is_last = log.ends_with('\n');
            return Some((log.into(), stream == "stderr", is_last));
        }
        let text = match self.message? {
            Message::Text(text) => text.into(),
            Message::Bytes(bytes) => bytes,
        };
        let is_cut =
            self.line_break.as_deref() == Some("line-max") || self.is_last.as_deref() == Some("false");
        Some((text, self.priority.as_deref() == Some("3"), !is_cut))
    }
}

impl Collected {
    /// Takes one line of the file.
    pub(super) fn add(&mut self, line: &[u8], visit: &mut impl FnMut(Option<&[u8]>)) {
        // A part may end in a space, so only the line break goes.
        let line = line.strip_suffix(b"\n").or(line.strip_suffix(b"\r")).unwrap_or(line).trim_ascii_start();
        if line.starts_with(b"{") {
            let record = (!line.starts_with(br#"{"event":"#)).then(|| serde_json::from_slice(line).ok());
            return match record.flatten().and_then(Record::into_part) {
                Some((text, is_error, is_last)) => self.join(&text, is_error, is_last, visit),
                None => self.message(line, visit),
            };
        }
        if let Some((text, is_error, is_last)) = cri_part(line) {
            return self.join(text, is_error, is_last, visit);
        }
        let message = after_journal_prefix(line).or_else(|| after_container_prefix(line));
        self.is_mixed |= message.is_some();
        self.message(message.unwrap_or(line), visit);
    }

    /// Counts a line whose last part never came as damage, and gives the number of lines of text.
    pub(super) fn finish(self, visit: &mut impl FnMut(Option<&[u8]>)) -> u64 {
        self.parts.iter().filter(|start| start.starts_with(b"{")).for_each(|_| visit(None));
        self.text_lines
    }

    fn join(&mut self, part: &[u8], is_error: bool, is_last: bool, visit: &mut impl FnMut(Option<&[u8]>)) {
        self.is_mixed = true;
        let line = &mut self.parts[usize::from(is_error)];
        line.extend_from_slice(&part[..part.len().min(MAX_LINE - line.len())]);
        if is_last {
            let line = mem::take(line);
            if line.len() < MAX_LINE { self.message(&line, visit) } else { visit(None) }
        }
    }

    /// Takes one line as the process wrote it.
    fn message(&mut self, line: &[u8], visit: &mut impl FnMut(Option<&[u8]>)) {
        let line = line.trim_ascii();
        match line {
            [] => {}
            [b'{', ..] => visit(Some(line)),
            _ if is_known_text(line) => (self.is_mixed, self.text_lines) = (true, self.text_lines + 1),
            _ if self.is_mixed && !is_remnant(line) => self.text_lines += 1,
            _ => visit(None),
        }
    }
}

fn first_word(line: &[u8]) -> (&[u8], &[u8]) {
    line.iter().position(|&byte| byte == b' ').map_or((line, &[]), |at| (&line[..at], &line[at + 1..]))
}

/// Whether `word` is a time as RFC 3339 has it.
fn is_time(word: &[u8]) -> bool {
    matches!(word, [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T', _, _, b':', ..])
        && word.iter().all(|byte| b"0123456789-+:.TZ".contains(byte))
}

fn is_known_text(line: &[u8]) -> bool {
    let (word, _) = first_word(line);
    is_time(word)
        || word.ends_with(b".service:")
        || TEXT_STARTS.iter().any(|start| line.starts_with(start.as_bytes()))
}

/// Whether this is what is left of a line of JSON, or one behind a prefix that is not known.
fn is_remnant(line: &[u8]) -> bool {
    line.ends_with(b"}") || line.windows(2).any(|pair| pair == b"\":") || str::from_utf8(line).is_err()
}

/// `TIME stdout F TEXT`, as containerd and CRI-O write. `P` marks a part that does not end its line.
fn cri_part(line: &[u8]) -> Option<(&[u8], bool, bool)> {
    let (time, rest) = first_word(line);
    let (stream, rest) = first_word(rest);
    let (tags, text) = first_word(rest);
    let is_cri = is_time(time)
        && matches!(stream, b"stdout" | b"stderr")
        && matches!(tags, [b'F' | b'P'] | [b'F' | b'P', b':', ..]);
    is_cri.then(|| (text, stream == b"stderr", tags.starts_with(b"F")))
}

/// `TIME HOST PROGRAM[PID]: `, with the time in any of `journalctl`'s forms.
fn after_journal_prefix(mut line: &[u8]) -> Option<&[u8]> {
    for _ in 0..MAX_JOURNAL_WORDS {
        let (word, rest) = first_word(line.trim_ascii_start());
        // On standard error, a word such as `failed:` comes before any text of a peer.
        if word.ends_with(b":") || word.contains(&b'"') {
            let program = word.strip_suffix(b"]:")?;
            let pid = &program[program.iter().rposition(|&byte| byte == b'[')? + 1..];
            return pid.iter().all(u8::is_ascii_digit).then_some(rest);
        }
        line = rest;
    }
    None
}

/// `[pod/POD/CONTAINER] ` of `kubectl logs --prefix` or `NAME | ` of Compose, and the time that `--timestamps` adds.
fn after_container_prefix(line: &[u8]) -> Option<&[u8]> {
    let (name, rest) = first_word(line);
    let named = match first_word(rest.trim_ascii_start()) {
        _ if name.starts_with(b"[pod/") && name.ends_with(b"]") => Some(rest),
        (b"|", rest) => Some(rest),
        _ => None,
    };
    // A line of standard error starts with a time of its own, which stays.
    match first_word(named.unwrap_or(line)) {
        (time, rest) if is_time(time) && !is_event_text(rest) => Some(rest),
        _ => named,
    }
}

/// Whether this is what follows the time on standard error, where it may quote a peer: an address or an outcome.
fn is_event_text(text: &[u8]) -> bool {
    let word = str::from_utf8(first_word(text).0).unwrap_or_default();
    word.parse::<SocketAddr>().is_ok()
        || word.strip_suffix(':').is_some_and(|word| word.bytes().all(|byte| byte.is_ascii_lowercase()))
}
