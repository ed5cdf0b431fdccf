//! Reading files, and TOML with errors that name their line.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::path::Path;

use serde::de::DeserializeOwned;
use toml::de::{DeTable, Deserializer};

use crate::error::{Error, printable};

pub(crate) fn read_at_most(path: &Path, limit: usize) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
    if bytes.len() > limit {
        return Err(io::Error::other(format!("it is larger than {limit} bytes")));
    }
    Ok(bytes)
}

/// The text of a TOML file.
pub(crate) struct Document<'a> {
    pub path: &'a Path,
    pub text: String,
}

impl<'a> Document<'a> {
    pub fn read(path: &'a Path) -> Result<Self, Error> {
        Ok(Self { path, text: kemward_pki::files::read_text(path)? })
    }

    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, Error> {
        let table = DeTable::parse(&self.text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            // Text pasted from a web page has no-break spaces, which look like plain ones.
            match self.text.lines().nth(self.line(span.start) - 1) {
                Some(line) if line.contains('\u{a0}') => {
                    let hint = "replace the line's no-break spaces (U+00A0) with plain ones";
                    self.error(span, format_args!("{}; {hint}", printable(error.message())))
                }
                _ => self.error(span, printable(error.message())),
            }
        })?;
        // The version is checked first, since a later version's settings would be reported as unknown.
        if let Some(version) = table.get_ref().get("version")
            && version.get_ref().as_integer().map(|number| number.as_str().parse()) != Some(Ok(1))
        {
            return Err(self.error(version.span(), "this release reads only version = 1"));
        }
        T::deserialize(Deserializer::from(table)).map_err(|error| {
            let cause = error.message().replace("expected i64", "expected a whole number");
            self.error(error.span().unwrap_or_default(), printable(&cause))
        })
    }

    pub fn error(&self, span: Range<usize>, cause: impl Display) -> Error {
        Error::Setting { path: self.path.into(), line: self.line(span.start), cause: cause.to_string() }
    }

    fn line(&self, offset: usize) -> usize {
        1 + self.text.bytes().take(offset).filter(|&byte| byte == b'\n').count()
    }
}
