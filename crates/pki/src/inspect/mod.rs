//! Explains what a file holds, and which part of it is not quantum-safe.
//!
//! Nothing here decides trust. No secret enters an [`Explanation`], and its text is safe to print.

mod algorithm;
mod chain;
mod extensions;
mod java;
mod keys;
mod manifest;
mod pkcs12;
mod reader;
mod signed;
mod ssh;

use std::fmt;
use std::path::Path;
use std::time::SystemTime;

pub use self::manifest::{ManifestValue, manifest_values};
use crate::files::blocks::{self, Block, CERTIFICATE, COMMENTED_OUT, CRL, ENCRYPTED_KEY, PKCS12, REQUEST};
use crate::files::keys::{is_private_key, is_public_key};
use crate::files::{KeyFile, PassphraseSource, bundles};
use crate::{Error, text};

const MAX_BLOCKS: usize = 2_000;
/// Reading a private key can cost a key derivation or a key generation.
const MAX_PRIVATE_KEYS: usize = 16;
const OTHER: &str = "other";
const SSH_LINE: &str = "SSH PUBLIC KEY";

/// What a file holds.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Explanation {
    /// One for each block or entry, in the file's order. Never empty.
    pub items: Vec<Item>,
    /// What an operator should know, a sentence each.
    pub warnings: Vec<String>,
}

/// One key, certificate, request, CRL or other block.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Item {
    /// Such as `certificate` or `private_key`.
    pub kind: &'static str,
    /// Named facts, in the order in which a person would want them.
    pub facts: Vec<(&'static str, Fact)>,
    /// `None` if that cannot be told, as for an unknown algorithm.
    pub quantum_safe: Option<bool>,
    /// The algorithms that the facts name, and whether each is quantum-safe.
    pub algorithms: Vec<(String, Option<bool>)>,
    /// Each part that is not quantum-safe, or not known to be, as a sentence.
    pub weak_links: Vec<String>,
    /// What an operator should know about this item. [`Explanation::warnings`] repeats them.
    pub warnings: Vec<String>,
    /// Why the block cannot be read, with its place in the file.
    pub error: Option<String>,
}

/// The value of a fact.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Fact {
    /// Text with no control characters.
    Text(String),
    /// A count or a size.
    Number(usize),
    /// Several texts.
    List(Vec<String>),
}

impl fmt::Display for Fact {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => f.write_str(text),
            Self::Number(number) => number.fmt(f),
            Self::List(entries) => f.write_str(&entries.join(", ")),
        }
    }
}

impl Item {
    /// An item with no facts and no verdict yet.
    pub fn new(kind: &'static str) -> Self {
        Self {
            kind,
            facts: vec![],
            quantum_safe: None,
            algorithms: vec![],
            weak_links: vec![],
            warnings: vec![],
            error: None,
        }
    }

    /// An item that cannot be judged, for the reason in this sentence.
    pub fn unjudged(kind: &'static str, reason: &str) -> Self {
        Self { weak_links: vec![reason.into()], ..Self::new(kind) }
    }

    fn text(&mut self, name: &'static str, value: impl ToString) {
        self.facts.push((name, Fact::Text(value.to_string())));
    }

    fn list(&mut self, name: &'static str, values: impl IntoIterator<Item = String>) {
        let values: Vec<_> = values.into_iter().collect();
        if !values.is_empty() {
            self.facts.push((name, Fact::List(values)));
        }
    }

    /// The fact with this name.
    pub fn fact(&self, name: &str) -> Option<&Fact> {
        self.facts.iter().find(|(known, _)| *known == name).map(|(_, fact)| fact)
    }

    /// Counts one more link toward the verdict. `link` is the subject of a sentence.
    fn depends_on(&mut self, link: &str, algorithm: &algorithm::Algorithm) {
        let before = if self.weak_links.is_empty() { Some(true) } else { self.quantum_safe };
        self.quantum_safe = weakest([before, algorithm.quantum_safe]);
        self.algorithms.push((algorithm.name.clone(), algorithm.quantum_safe));
        match algorithm.quantum_safe {
            Some(true) => {}
            Some(false) => self.weak_links.push(format!("{link} is {}, which is classical", algorithm.name)),
            None => self.weak_links.push(format!("{link} is {}, which is unknown here", algorithm.name)),
        }
    }
}

impl From<Item> for Explanation {
    fn from(item: Item) -> Self {
        Self { warnings: item.warnings.clone(), items: vec![item] }
    }
}

impl Explanation {
    /// `false` if any item is not quantum-safe, else `None` if any cannot be judged.
    pub fn quantum_safe(&self) -> Option<bool> {
        let judged = self
            .items
            .iter()
            .filter(|item| item.kind != OTHER || item.error.is_some() || !item.weak_links.is_empty());
        judged.map(|item| item.quantum_safe).reduce(|so_far, next| weakest([so_far, next]))?
    }
}

fn weakest(verdicts: [Option<bool>; 2]) -> Option<bool> {
    if verdicts.contains(&Some(false)) { Some(false) } else { verdicts[0].and(verdicts[1]) }
}

/// Explains the contents of a block with a label that this crate does not know, or passes with `None`.
pub type Extension<'a> = &'a dyn Fn(&str, &[u8]) -> Option<Result<Item, String>>;

/// Explains every block of a file. A damaged one becomes an item with an [`error`](Item::error).
///
/// Without `passphrase`, a protected key is described from the outside.
pub fn explain(
    file: &KeyFile<'_>,
    now: SystemTime,
    passphrase: Option<&dyn PassphraseSource>,
    extension: Extension<'_>,
) -> Result<Explanation, Error> {
    let path = file.path;
    let after_ssh_key = blocks_after_ssh_key(file);
    let blocks: Vec<_> =
        file.blocks.iter().chain(&after_ssh_key).filter(|block| !is_ssh_text(block)).collect();
    let ssh_keys: Vec<_> = ssh::keys_in(file).take(MAX_BLOCKS + 1).collect();
    let blocks =
        if ssh_keys.is_empty() { file.some("key, certificate, request or CRL", blocks)? } else { blocks };
    let private_keys =
        blocks.iter().filter(|block| is_private_key(&block.label) || block.label == PKCS12).count();
    if blocks.len() + ssh_keys.len() > MAX_BLOCKS || private_keys > MAX_PRIVATE_KEYS {
        let limits = format!("{MAX_BLOCKS} blocks or {MAX_PRIVATE_KEYS} private keys");
        return Err(Error::file(path, format!("it holds over {limits}; split it up")));
    }

    let explain_block = |block: &Block| {
        if block.label.ends_with(COMMENTED_OUT) {
            return Ok(other(block));
        }
        if block.label == "OPENSSH PRIVATE KEY" {
            return ssh::private_key(block.contents()?);
        }
        if let Some(advice) = bundles::advice(&block.label).filter(|_| block.label != bundles::DISTRUSTED) {
            return Err(advice.into());
        }
        match block.label.as_str() {
            CERTIFICATE => signed::certificate(block.contents()?, now),
            REQUEST => signed::request(block.contents()?),
            CRL => signed::crl(block.contents()?, now),
            ENCRYPTED_KEY => keys::encrypted(block, passphrase.map(|source| source.passphrase(path))),
            label if is_private_key(label) => keys::private(block, block.contents()?),
            label if is_public_key(label) => keys::public(block, block.contents()?),
            // OpenSSL writes these before the key that they describe.
            "EC PARAMETERS" => block.contents().map(|_| other(block)),
            label => extension(label, block.contents()?).unwrap_or_else(|| {
                let reason = format!("a block of the kind {} is unknown here", text::printable(label));
                Ok(Item { weak_links: vec![reason], ..other(block) })
            }),
        }
    };
    let add_block = |block: &Block, items: &mut Vec<Item>| match block.label.as_str() {
        "JAVA KEY STORE" => java::read(block.contents()?, now, items),
        PKCS12 => {
            let passphrase = passphrase.map(|source| source.passphrase(path)).transpose()?;
            pkcs12::read(block.contents()?, passphrase, now, items)
        }
        _ => explain_block(block).map(|item| items.push(item)),
    };
    let mut items = Vec::new();
    for (number, block) in (1..).zip(&blocks) {
        let before = items.len();
        match add_block(block, &mut items) {
            Err(cause) => {
                items.push(Item { error: Some(format!("{}: {cause}", block.place(number))), ..other(block) })
            }
            Ok(()) if items.len() == before => {
                items.push(Item::unjudged("key_store", "the key store is empty"))
            }
            Ok(()) => {}
        }
    }
    items.extend(ssh_keys);
    let mut warnings: Vec<_> = items.iter().flat_map(|item| item.warnings.clone()).collect();
    warnings.extend(chain::warnings(&blocks));
    warnings.extend(stray_key(&items));
    Ok(Explanation { items, warnings })
}

/// Explains one certificate, or says why it cannot be read.
pub fn certificate(der: &[u8], now: SystemTime) -> Result<Item, String> {
    signed::certificate(der, now)
}

/// Whether [`explain`] would find anything in a file.
pub fn recognises(file: &KeyFile<'_>) -> bool {
    file.blocks.iter().chain(&blocks_after_ssh_key(file)).any(|block| block.label != SSH_LINE)
        || ssh::keys_in(file).next().is_some()
}

/// These are read from the file's text.
fn is_ssh_text(block: &Block) -> bool {
    [SSH_LINE, "SSH2 PUBLIC KEY", "PUTTY KEY"].contains(&block.label.as_str())
}

/// A file that starts like an SSH key is one block to the reader, yet PEM may follow.
fn blocks_after_ssh_key(file: &KeyFile<'_>) -> Vec<Block> {
    let text = file.text();
    match (&file.blocks[..], text.find('\n')) {
        ([only], Some(end)) if only.label == SSH_LINE => blocks::split(&text.as_bytes()[end..]),
        _ => Vec::new(),
    }
}

/// Like [`explain`], for a file of CRLs, which may be larger than [`KeyFile::MAX_SIZE`].
pub fn explain_crls(path: impl AsRef<Path>, now: SystemTime) -> Result<Explanation, Error> {
    explain(&KeyFile::read_large(path.as_ref())?, now, None, &|_, _| None)
}

fn other(block: &Block) -> Item {
    let mut item = Item::new(OTHER);
    item.text("label", text::printable(&block.label));
    item
}

fn stray_key(items: &[Item]) -> Option<String> {
    let keys_of =
        |kind| items.iter().filter(move |item| item.kind == kind).filter_map(|item| item.fact(keys::DIGEST));
    keys_of(signed::CERTIFICATE).next()?;
    keys_of(keys::PRIVATE).find(|key| keys_of(signed::CERTIFICATE).all(|certified| certified != *key))?;
    Some("a private key in the file matches none of its certificates".into())
}
