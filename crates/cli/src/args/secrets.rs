//! Recognises private keys where none should be: in a file about to be replaced, or in an argument.

use std::path::Path;

use kemward_pki::files::KeyFile;

use crate::ui::failure::{Failure, Result};

fn holds_key(text: &[u8]) -> bool {
    let marks: [&[u8]; 6] = [
        b"PRIVATE KEY-----",
        b"-----BEGIN KEMWARD TICKET KEYS",
        b"-----BEGIN KEMWARD QKD RESERVE KEY",
        b"AGE-SECRET-KEY-1",
        b"AGE-SECRET-KEY-PQ-1",
        b"AGE-PLUGIN-",
    ];
    marks.iter().any(|mark| text.windows(mark.len()).any(|window| window.eq_ignore_ascii_case(mark)))
}

/// It does not matter whether the key, or the rest of the file, can be used.
pub fn is_key_file(path: &Path) -> bool {
    let is_key = |file: KeyFile<'_>| {
        file.lines().any(|line| holds_key(line.as_bytes())) || file.private_keys(None).is_ok()
    };
    path.is_file() && KeyFile::read(path).is_ok_and(is_key)
}

/// An error about such an argument would print it.
pub fn refuse_keys_in_arguments() -> Result {
    let is_key = |argument: &std::ffi::OsString| {
        argument.len() > 60 && holds_key(argument.as_encoded_bytes()) && !Path::new(argument).exists()
    };
    match std::env::args_os().skip(1).any(|argument| is_key(&argument)) {
        true => {
            Err(Failure::usage("a secret key is never taken as an argument")
                .hint("name the file that holds it"))
        }
        false => Ok(()),
    }
}
