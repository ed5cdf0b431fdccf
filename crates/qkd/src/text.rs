//! Text from files and key managers.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;

use crate::Error;

const MAX_CHARACTERS: usize = 300;

/// Makes untrusted text safe for one line of a terminal or log.
pub(crate) fn printable(text: &str) -> String {
    let mut characters = text.chars();
    let mut shown = String::new();
    for character in characters.by_ref().take(MAX_CHARACTERS) {
        match character {
            '\'' | '"' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    if characters.next().is_some() { shown + "..." } else { shown }
}

pub(crate) fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is larger than {limit} bytes")));
    }
    Ok(bytes)
}

/// A TOML file, which can say on which line a fault is.
pub(crate) struct Document<'a> {
    pub path: &'a Path,
    pub text: String,
}

impl<'a> Document<'a> {
    pub fn read(path: &'a Path) -> Result<Self, Error> {
        let text = kemward_pki::files::read_text(path)?;
        // Text pasted from a web page has no-break spaces, which TOML allows only in strings and comments.
        let is_pasted = text.contains('\u{a0}') && text.parse::<toml::Table>().is_err();
        Ok(Self { path, text: if is_pasted { text.replace('\u{a0}', " ") } else { text } })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        toml::from_str(&self.text).map_err(|error| {
            let cause = error.message().replace("expected i64", "expected a whole number");
            self.fault(error.span().unwrap_or_default(), printable(&cause))
        })
    }

    pub fn fault(&self, span: Range<usize>, cause: impl Display) -> Error {
        let line = 1 + self.text.bytes().take(span.start).filter(|&byte| byte == b'\n').count();
        Error::file(self.path, format_args!("line {line}: {cause}"))
    }
}
