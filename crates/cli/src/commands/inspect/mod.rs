//! `kemward inspect`: what a file holds, and which part of it is not quantum-safe.

mod examine;
mod export;
mod inventory;
mod stored;
mod walk;

use std::fmt::{self, Write};
use std::fs::{self, File};
use std::path::PathBuf;
use std::time::SystemTime;

use clap::Args;
use kemward_net::session_file;
use kemward_pki::files::PassphraseSource;
use kemward_pki::inspect::{Explanation, Fact, Item};
use kemward_proxy::TICKET_KEYS_LABEL;
use kemward_tls::ticket::TicketKeys;
use serde_json::{Map, Value, json};

use self::examine::{Examined, Origin, cannot_read};
pub(super) use self::export::ExportFlags;
use self::inventory::Inventory;
use crate::args::passphrase::PassphraseFlags;
use crate::args::raw;
use crate::ui::failure::{Failure, Result};
use crate::ui::message::word;
use crate::ui::progress;

/// A list that is longer than this gets a line for each entry.
const LINE_LEN: usize = 76;

#[derive(Args)]
#[command(mut_arg("passphrase_file", |flag| flag.help("Look inside a protected key or PKCS#12 file, with the passphrase on this file's first line")))]
#[command(after_help = "Examples:
  kemward inspect server.pem
  kemward inspect /etc/ssl/private --json
  kemward inspect /etc --cbom cbom.json --csv files.csv")]
pub struct Inspect {
    /// A key, certificate, chain, request, CRL, key store, Kubernetes Secret, session or encrypted file, or a folder of them; - is standard input
    file: PathBuf,
    /// Print JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    export: ExportFlags,
    #[command(flatten)]
    passphrase: PassphraseFlags,
}

pub fn run(Inspect { file, json, export, passphrase }: Inspect) -> Result {
    let path = if raw::is_standard(&file) { "/dev/stdin".into() } else { file };
    export.check([&path].into_iter().chain(passphrase.file()))?;
    let passphrase = passphrase.has_file().then_some(&passphrase as &dyn PassphraseSource);
    let mut inventory = Inventory::new(&export);
    if path.is_dir() {
        fs::read_dir(&path).map_err(|error| cannot_read(&path, error))?;
        progress::spin(format_args!("Reading {}", word(&path)), || inventory.add_folder(&path, passphrase));
        raw::print(&if json { format!("{:#}\n", inventory.to_json()) } else { inventory.to_text()? })?;
        return inventory.export();
    }
    let source = File::open(&path).map_err(|error| cannot_read(&path, error))?;
    let Examined::Explained(explanation) = examine::file(&path, &source, passphrase, Origin::Argument)?
    else {
        return Ok(());
    };
    raw::print(&if json { format!("{:#}\n", to_json(&explanation)) } else { to_text(&explanation)? })?;
    inventory.add_explained(path.clone(), &explanation);
    inventory.export()?;
    match explanation.items.iter().find_map(|item| item.error.as_ref()) {
        Some(error) => Err(Failure::new(format_args!("{}: {error}", word(&path)))),
        None => Ok(()),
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
    let words = words.replace("ssh", "SSH").replace("pkcs12", "PKCS#12");
    let mut letters = words.chars();
    letters.next().into_iter().flat_map(char::to_uppercase).chain(letters).collect()
}
