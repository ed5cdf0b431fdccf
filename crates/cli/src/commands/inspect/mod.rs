//! `kemward inspect`: what a file holds, and which part of it is not quantum-safe.

mod inventory;
mod stored;

use std::fmt::{self, Write};
use std::fs::{File, Metadata};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use clap::Args;
use kemward_envelope::describe;
use kemward_net::session_file;
use kemward_pki::files::{KeyFile, PassphraseSource, holds_only_crls};
use kemward_pki::inspect::{Explanation, Fact, Item, explain, explain_crls};
use kemward_proxy::TICKET_KEYS_LABEL;
use kemward_tls::ticket::TicketKeys;
use serde_json::{Map, Value, json};
use zeroize::Zeroizing;

use crate::args::passphrase::PassphraseFlags;
use crate::args::raw;
use crate::commands::stored::unopened;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::word;

/// A list that is longer than this gets a line for each entry.
const LINE_LEN: usize = 76;
/// No less than it takes to tell that a file is not encrypted, so that a pipe loses nothing by that.
const START_LEN: usize = 4096;

#[derive(Args)]
#[command(mut_arg("passphrase_file", |flag| flag.help("Look inside a protected key, with the passphrase on this file's first line")))]
#[command(after_help = "Examples:
  kemward inspect server.pem
  kemward inspect /etc/ssl/private --json")]
pub struct Inspect {
    /// A key, certificate, chain, request, CRL, session or encrypted file, or a folder of them; - is standard input
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

pub fn run(Inspect { file, json, passphrase }: Inspect) -> Result {
    let path = if raw::is_standard(&file) { "/dev/stdin".into() } else { file };
    let passphrase = passphrase.has_file().then_some(&passphrase as &dyn PassphraseSource);
    if path.is_dir() {
        return inventory::run(&path, json, passphrase);
    }
    let Some(explanation) = examine(&path, passphrase, Unknown::Refuse)? else { return Ok(()) };
    raw::print(&if json { format!("{:#}\n", to_json(&explanation)) } else { to_text(&explanation)? })?;
    match explanation.items.iter().find_map(|item| item.error.as_ref()) {
        Some(error) => Err(Failure::new(format_args!("{}: {error}", word(&path)))),
        None => Ok(()),
    }
}

/// What to do with a file that holds no key, certificate or encrypted data.
#[derive(PartialEq)]
enum Unknown {
    Refuse,
    Skip,
}

fn examine(
    path: &Path,
    passphrase: Option<&dyn PassphraseSource>,
    unknown: Unknown,
) -> Result<Option<Explanation>> {
    let cannot_read = |error| Failure::new(format_args!("cannot read {}: {error}", word(path)));
    let source = File::open(path).map_err(cannot_read)?;
    let size = source.metadata().ok().filter(Metadata::is_file).map(|about| about.len());
    let mut start = Zeroizing::new(Vec::with_capacity(2 * START_LEN));
    (&source).take(START_LEN as u64).read_to_end(&mut start).map_err(cannot_read)?;
    match describe(start.chain(&source)) {
        Ok(description) => return Ok(Some(stored::encrypted(description).into())),
        Err(kemward_envelope::Error::NotEncrypted) => {}
        Err(error) => return Err(unopened(word(path), error)),
    }
    if size.is_some_and(|size| size > KeyFile::MAX_SIZE) {
        if unknown == Unknown::Skip {
            return Ok(None);
        } else if holds_only_crls(path) {
            return Ok(Some(explain_crls(path, SystemTime::now())?));
        }
    }
    let file = KeyFile::from_reader(path, start.chain(&source), size)?;
    match stored::age_keys(&file) {
        Some(item) if !file.has_blocks() => Ok(Some(item.into())),
        None if unknown == Unknown::Skip && !file.has_blocks() => Ok(None),
        age_keys => {
            let mut explanation = explain(&file, SystemTime::now(), passphrase, &our_own)?;
            stored::join_hkem_halves(&mut explanation);
            explanation.items.extend(age_keys);
            Ok(Some(explanation))
        }
    }
}

/// The blocks that only Kemward writes.
fn our_own(label: &str, contents: &[u8]) -> Option<std::result::Result<Item, String>> {
    let item = match label {
        TICKET_KEYS_LABEL => TicketKeys::from_bytes(contents).map(|_| {
            let mut item = Item::new("ticket_keys");
            item.facts.push(("use", Fact::Text("secret symmetric keys for `serve --ticket-keys`".into())));
            item.quantum_safe = Some(true);
            item
        }),
        session_file::LABEL => session_file::tickets_in(contents).map(|tickets| {
            let mut servers: Vec<_> =
                tickets.iter().map(|ticket| ticket.server().escape_debug().to_string()).collect();
            servers.sort();
            servers.dedup();
            let live = tickets.iter().filter(|ticket| ticket.expires() > SystemTime::now()).count();
            let mut item = Item::new("sessions");
            item.facts = vec![
                ("use", Fact::Text("secret tickets for `connect --session`".into())),
                ("tickets", Fact::Number(tickets.len())),
                ("unexpired", Fact::Number(live)),
                ("servers", Fact::List(servers)),
            ];
            item.weak_links
                .push("each ticket is as safe as the handshake that made it; see `connect --report`".into());
            item
        }),
        _ => return None,
    };
    Some(item.map_err(|error| error.to_string()))
}

fn weak_links(explanation: &Explanation) -> Vec<&String> {
    explanation.items.iter().flat_map(|item| &item.weak_links).collect()
}

fn to_json(explanation: &Explanation) -> Value {
    let item = |item: &Item| {
        let mut fields = Map::from_iter([("kind".into(), json!(item.kind))]);
        fields.extend(item.facts.iter().map(|(name, fact)| {
            let value = match fact {
                Fact::Number(number) => json!(number),
                Fact::List(entries) => json!(entries),
                _ => json!(fact.to_string()),
            };
            ((*name).into(), value)
        }));
        fields.insert("quantum_safe".into(), json!(item.quantum_safe));
        fields.insert("error".into(), json!(item.error));
        fields
    };
    json!({
        "quantum_safe": explanation.quantum_safe(),
        "weak_links": weak_links(explanation),
        "warnings": explanation.warnings,
        "items": explanation.items.iter().map(item).collect::<Vec<_>>(),
    })
}

fn to_text(explanation: &Explanation) -> std::result::Result<String, fmt::Error> {
    let mut text = String::new();
    let count = explanation.items.len();
    for (number, item) in (1..).zip(&explanation.items) {
        let place = if count > 1 { format!(" ({number} of {count})") } else { String::new() };
        writeln!(text, "{}{place}", heading(item.kind))?;
        for (name, fact) in &item.facts {
            let value = match (fact, fact.to_string()) {
                (Fact::List(all), line)
                    if line.len() > LINE_LEN || all.iter().any(|entry| entry.contains(',')) =>
                {
                    all.join(&format!("\n  {:21} ", ""))
                }
                (_, line) => line,
            };
            writeln!(text, "  {:21} {value}", heading(name))?;
        }
        item.error.iter().try_for_each(|error| writeln!(text, "  {:21} {error}", "Error"))?;
        text.push('\n');
    }
    let verdict =
        explanation.quantum_safe().map_or("cannot tell", |is_safe| if is_safe { "yes" } else { "no" });
    writeln!(text, "Quantum-safe: {verdict}")?;
    weak_links(explanation).iter().try_for_each(|link| writeln!(text, "  - {link}"))?;
    explanation.warnings.iter().try_for_each(|warning| writeln!(text, "Warning: {warning}"))?;
    Ok(text)
}

/// A JSON field's name, as a person would write it.
fn heading(name: &str) -> String {
    let words =
        name.replace('_', " ").replace("sha256", "SHA-256").replace("nist", "NIST").replace("crl", "CRL");
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
