//! `--cbom` and `--csv`, which `inspect`, `probe` and `report` share.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use clap::Args;
use kemward_probe::{Cbom, Csv};

use super::examine::{self, Examined, Origin};
use crate::args::{raw, secrets};
use crate::ui::failure::{Failure, Result};
use crate::ui::message::{say, word};

#[derive(Args)]
pub struct ExportFlags {
    /// Also write a CycloneDX cryptography bill of materials (CBOM)
    #[arg(long, value_name = "FILE")]
    cbom: Option<PathBuf>,
    /// Also write a table for a spreadsheet
    #[arg(long, value_name = "FILE")]
    csv: Option<PathBuf>,
}

impl ExportFlags {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        self.cbom.iter().chain(&self.csv)
    }

    pub fn wants_cbom(&self) -> bool {
        self.cbom.is_some()
    }

    /// Refuses, before any work is done, to replace a key or one of the command's other files.
    pub fn check<'a>(&self, others: impl IntoIterator<Item = &'a PathBuf>) -> Result {
        let others = others.into_iter().map(|path| if path == "-" { Path::new("/dev/stdin") } else { path });
        let mut others: Vec<_> = others.collect();
        for (flag, path) in [("--cbom", &self.cbom), ("--csv", &self.csv)] {
            let Some(path) = path else { continue };
            let cause = match path.parent().filter(|folder| *folder != "") {
                _ if path == "-" => "standard output has the summary",
                _ if path.is_dir() => "it is a folder",
                Some(folder) if !folder.is_dir() => "its folder does not exist",
                _ if others.iter().any(|other| raw::is_same_file(path, other)) => {
                    "it is also an input or another output"
                }
                _ if is_earlier_export(path) || !raw::is_replaceable(path) => "",
                _ if others.iter().any(|other| is_file_below(path, other)) => {
                    "it is one of the files to inspect"
                }
                _ if may_hold_keys(path) => "it may hold a key, a certificate or encrypted data",
                _ => "",
            };
            if !cause.is_empty() {
                let message = format!("{flag} will not write {}: {cause}", word(path));
                return Err(Failure::usage(message).hint("name another file"));
            }
            others.push(path);
        }
        Ok(())
    }

    pub fn write(&self, cbom: impl FnOnce() -> Cbom, csv: impl FnOnce() -> Csv) -> Result {
        if let Some(path) = &self.cbom {
            write(path, &(serde_json::to_string_pretty(&cbom())? + "\n"))?;
        }
        self.csv.as_ref().map_or(Ok(()), |path| write(path, &csv().to_string()))
    }
}

fn write(path: &Path, text: &str) -> Result {
    raw::write_file_or_stream(path, text.as_bytes())
        .map_err(|error| Failure::new(format_args!("cannot write {}: {error}", word(path))))?;
    say(format_args!("Wrote {}.", word(path)));
    Ok(())
}

/// Whether a file is empty, or starts as these flags' files do. The second column of each table is `verdict`.
pub fn is_earlier_export(path: &Path) -> bool {
    let mut start = Vec::new();
    let was_read =
        path.is_file() && File::open(path).and_then(|file| file.take(64).read_to_end(&mut start)).is_ok();
    let is_table = start.split(|byte| *byte == b',').nth(1) == Some(&b"verdict"[..]);
    was_read && (start.is_empty() || is_table || start.starts_with(b"{\n  \"bomFormat\": \"CycloneDX\""))
}

fn is_file_below(path: &Path, folder: &Path) -> bool {
    let real = path.canonicalize().ok().zip(folder.canonicalize().ok());
    real.is_some_and(|(path, folder)| path.starts_with(folder))
}

fn may_hold_keys(path: &Path) -> bool {
    let examined = || examine::file(path, &File::open(path)?, None, Origin::Folder);
    path.exists() && (secrets::is_key_file(path) || !matches!(examined(), Ok(Examined::Unrecognised)))
}
