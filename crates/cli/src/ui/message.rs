//! Messages on standard error.

use std::fmt::Display;
use std::io::Write;
use std::path::Path;

/// Prints a line in one write. A closed standard error is no failure.
pub fn say(line: impl Display) {
    let _ = std::io::stderr().write_all(format!("{line}\n").as_bytes());
}

pub fn warn(warning: impl Display) {
    say(format_args!("warning: {warning}"));
}

/// A path as one word of a shell command, with no control characters.
pub fn word(path: &Path) -> String {
    let text = kemward_pki::pkcs11::without_pin(path).replace(char::is_control, "?");
    let is_plain = text.chars().all(|letter| letter.is_alphanumeric() || "/._-+:@".contains(letter));
    if is_plain { text } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
