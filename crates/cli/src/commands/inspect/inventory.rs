//! The keys, certificates and encrypted files in a folder that are not quantum-safe.

use std::fmt::Write;
use std::fs;
use std::path::{Path, PathBuf};

use kemward_pki::files::PassphraseSource;
use serde_json::{Value, json};

use super::{Unknown, examine, heading, weak_links};
use crate::args::raw;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::word;
use crate::ui::progress;

struct Entry {
    path: PathBuf,
    kinds: Vec<&'static str>,
    quantum_safe: Option<bool>,
    reasons: Vec<String>,
}

#[derive(Default)]
struct Inventory {
    /// What is not quantum-safe, or not known to be.
    entries: Vec<Entry>,
    quantum_safe: usize,
    unrelated: usize,
}

pub fn run(folder: &Path, json: bool, passphrase: Option<&dyn PassphraseSource>) -> Result {
    fs::read_dir(folder)
        .map_err(|error| Failure::new(format_args!("cannot read {}: {error}", word(folder))))?;
    let mut inventory =
        progress::spin(format_args!("Reading {}", word(folder)), || Inventory::take(folder, passphrase));
    inventory
        .entries
        .sort_by(|a, b| (a.quantum_safe.is_none(), &a.path).cmp(&(b.quantum_safe.is_none(), &b.path)));
    raw::print(&if json { format!("{:#}\n", inventory.to_json()) } else { inventory.to_text()? })
}

impl Inventory {
    /// Links to files are followed, as secret stores need. Links to folders are not, since they can loop.
    fn take(folder: &Path, passphrase: Option<&dyn PassphraseSource>) -> Self {
        let (mut inventory, mut folders) = (Self::default(), vec![folder.to_path_buf()]);
        while let Some(folder) = folders.pop() {
            match fs::read_dir(&folder).and_then(Iterator::collect::<std::io::Result<Vec<_>>>) {
                Err(error) => inventory.add_unread(folder, error.to_string()),
                Ok(children) => {
                    for child in children {
                        match child.path() {
                            path if child.file_type().is_ok_and(|kind| kind.is_dir()) => folders.push(path),
                            path if path.is_file() => inventory.add(path, passphrase),
                            _ => {}
                        }
                    }
                }
            }
        }
        inventory
    }

    fn add(&mut self, path: PathBuf, passphrase: Option<&dyn PassphraseSource>) {
        match examine(&path, passphrase, Unknown::Skip) {
            Err(failure) => {
                let message = failure.message().to_owned();
                let cause = message.strip_prefix(&format!("{}: ", word(&path))).unwrap_or(&message).into();
                self.add_unread(path, cause);
            }
            Ok(None) => self.unrelated += 1,
            Ok(Some(explanation)) if explanation.quantum_safe() == Some(true) => self.quantum_safe += 1,
            Ok(Some(explanation)) => {
                let mut kinds: Vec<_> = explanation.items.iter().map(|item| item.kind).collect();
                kinds.sort_unstable();
                kinds.dedup();
                let errors = explanation.items.iter().flat_map(|item| &item.error);
                let reasons = weak_links(&explanation).into_iter().chain(errors).cloned().collect();
                self.entries.push(Entry { path, kinds, quantum_safe: explanation.quantum_safe(), reasons });
            }
        }
    }

    fn add_unread(&mut self, path: PathBuf, cause: String) {
        self.entries.push(Entry { path, kinds: Vec::new(), quantum_safe: None, reasons: vec![cause] });
    }

    fn count(&self, verdict: Option<bool>) -> usize {
        self.entries.iter().filter(|entry| entry.quantum_safe == verdict).count()
    }

    fn to_json(&self) -> Value {
        let entry = |entry: &Entry| {
            let path = entry.path.to_string_lossy();
            json!({"path": path, "kinds": entry.kinds, "quantum_safe": entry.quantum_safe, "weak_links": entry.reasons})
        };
        json!({
            "files": self.entries.iter().map(entry).collect::<Vec<_>>(),
            "counts": {
                "not_quantum_safe": self.count(Some(false)),
                "cannot_tell": self.count(None),
                "quantum_safe": self.quantum_safe,
                "unrelated": self.unrelated,
            },
        })
    }

    fn to_text(&self) -> std::result::Result<String, std::fmt::Error> {
        let mut text = String::new();
        for group in self.entries.chunk_by(|a, b| a.quantum_safe == b.quantum_safe) {
            writeln!(
                text,
                "{}",
                if group[0].quantum_safe.is_some() { "Not quantum-safe" } else { "Cannot tell" }
            )?;
            for Entry { path, kinds, reasons, .. } in group {
                let kinds: Vec<_> = kinds.iter().map(|kind| heading(kind).to_lowercase()).collect();
                let kinds = if kinds.is_empty() { String::new() } else { format!(" ({})", kinds.join(", ")) };
                writeln!(text, "  {}{kinds}", word(path))?;
                match &reasons[..] {
                    [] => {}
                    [reason] => writeln!(text, "      {reason}")?,
                    [reason, rest @ ..] => writeln!(text, "      {reason}, and {} more", rest.len())?,
                }
            }
            text.push('\n');
        }
        let (weak, unknown) = (self.count(Some(false)), self.count(None));
        writeln!(
            text,
            "{weak} not quantum-safe, {unknown} cannot be told, {} quantum-safe, {} unrelated",
            self.quantum_safe, self.unrelated
        )?;
        Ok(text)
    }
}
