//! SSH keys and certificates. Only their public parts are read, and no passphrase hides those.

use std::time::{Duration, UNIX_EPOCH};

use base64ct::{Base64, Base64Unpadded, Encoding};
use kemward_crypto::Hash;

use super::algorithm::Algorithm;
use super::reader::Reader;
use super::{Fact, Item};
use crate::files::KeyFile;
use crate::text;

const PRIVATE: &str = "ssh_private_key";
const PUBLIC: &str = "ssh_public_key";
const CERTIFICATE_SUFFIX: &str = "-cert-v01@openssh.com";
const DAMAGED: &str = "it is not a well-formed SSH key";
/// The end of the year 9999. A certificate that never expires has a later date.
const LAST_DATE: u64 = 253_402_300_799;

/// Each type's name without `@openssh.com`, its algorithm, and the number of fields in its public key.
const CLASSICAL_TYPES: [(&str, &str, usize); 9] = [
    ("ssh-rsa", "RSA", 2),
    ("ssh-dss", "DSA", 4),
    ("ssh-ed25519", "Ed25519", 1),
    ("ssh-ed448", "Ed448", 1),
    ("ecdsa-sha2-nistp256", "P-256", 2),
    ("ecdsa-sha2-nistp384", "P-384", 2),
    ("ecdsa-sha2-nistp521", "P-521", 2),
    ("sk-ssh-ed25519", "Ed25519", 2),
    ("sk-ecdsa-sha2-nistp256", "P-256", 3),
];

/// The algorithm of a key type, and the number of its fields if it is known.
fn key_type(name: &str) -> (Algorithm, Option<usize>) {
    let plain = name.trim_end_matches(CERTIFICATE_SUFFIX).trim_end_matches("@openssh.com");
    let known = CLASSICAL_TYPES.iter().find(|(known, ..)| *known == plain);
    let name = known.map_or_else(|| text::printable(name), |(_, algorithm, _)| (*algorithm).into());
    (Algorithm { name, quantum_safe: known.map(|_| false), is_supported: false }, known.map(|known| known.2))
}

/// The contents of an `OPENSSH PRIVATE KEY` block, as OpenSSH's PROTOCOL.key describes them.
pub(super) fn private_key(contents: &[u8]) -> Result<Item, String> {
    let read = || {
        let mut fields = Reader(contents.strip_prefix(b"openssh-key-v1\0")?);
        let (cipher, _kdf, _options) = (fields.field(4)?, fields.field(4)?, fields.field(4)?);
        fields.number(4).filter(|keys| *keys == 1)?;
        let mut item = describe(PRIVATE, fields.field(4)?)?;
        if cipher != b"none" {
            item.text("passphrase_protection", printable(cipher));
        }
        Some(item)
    };
    read().ok_or_else(|| DAMAGED.into())
}

/// The keys in a file's text, found one at a time: in OpenSSH's lines, RFC 4716's blocks and PuTTY's files.
pub(super) fn keys_in<'a>(file: &'a KeyFile<'_>) -> impl Iterator<Item = Item> + 'a {
    let is_putty = file.lines().next().is_some_and(|line| line.starts_with("PuTTY-User-Key-File"));
    let mut lines = (1_usize..).zip(file.lines());
    let next_keys = move || {
        let (number, line) = lines.next()?;
        let mut rest = lines.by_ref().map(|(_, line)| line);
        let (kind, whole) = match line {
            "---- BEGIN SSH2 PUBLIC KEY ----" => (PUBLIC, Some(rfc_4716_body(&mut rest))),
            _ if is_putty && line.starts_with("Public-Lines:") => {
                (PRIVATE, Some(rest.take_while(|line| !line.contains(':')).collect()))
            }
            _ => (PUBLIC, None),
        };
        let in_line = (whole.is_none() && !line.starts_with('#')).then(|| blobs_in(line));
        let blobs = whole.map(|text| Base64::decode_vec(&text).ok()).into_iter();
        Some(blobs.chain(in_line.into_iter().flatten()).map(move |blob| {
            let mut item = blob.and_then(|blob| describe(kind, &blob)).unwrap_or_else(|| Item {
                error: Some(format!("line {number}: {DAMAGED}")),
                ..Item::new(kind)
            });
            item.facts.push(("line", Fact::Number(number)));
            item
        }))
    };
    std::iter::from_fn(next_keys).flatten()
}

/// A header has a colon, and goes on after a backslash (RFC 4716, section 3.3).
fn rfc_4716_body<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut is_continued = false;
    let is_body =
        |line: &&str| !std::mem::replace(&mut is_continued, line.ends_with('\\')) && !line.contains(':');
    lines.take_while(|line| !line.starts_with("----")).filter(is_body).collect()
}

/// A key is its type and then its base64, wherever options or host names put them. A damaged one is `None`.
fn blobs_in(line: &str) -> impl Iterator<Item = Option<Vec<u8>>> {
    let words = line.split([' ', '\t', '"', '\'', '\\']).filter(|word| !word.is_empty());
    words.clone().zip(words.skip(1)).filter(|(_, blob)| blob.starts_with("AAAA")).filter_map(
        |(name, blob)| {
            let blob =
                Base64::decode_vec(blob).ok().filter(|blob| Reader(blob).field(4) == Some(name.as_bytes()));
            (blob.is_some() || key_type(name).1.is_some()).then_some(blob)
        },
    )
}

/// Describes a public key (RFC 4253, section 6.6), or a certificate (OpenSSH's PROTOCOL.certkeys).
fn describe(kind: &'static str, blob: &[u8]) -> Option<Item> {
    let mut fields = Reader(blob);
    let name = str::from_utf8(fields.field(4)?).ok()?;
    let is_certificate = name.ends_with(CERTIFICATE_SUFFIX);
    let (algorithm, field_count) = key_type(name);
    let mut item = Item::new(if is_certificate { "ssh_certificate" } else { kind });
    item.text("ssh_type", text::printable(name));
    item.text("key_algorithm", &algorithm.name);
    item.depends_on("the SSH key", &algorithm);
    if let Some(count) = field_count {
        if is_certificate {
            let _nonce = fields.field(4)?;
        }
        let key: Vec<_> = (0..count).map(|_| fields.field(4)).collect::<Option<_>>()?;
        if let ("RSA", [_exponent, modulus]) = (algorithm.name.as_str(), &key[..]) {
            let bits = 8 * modulus.len() - modulus.first()?.leading_zeros() as usize;
            item.facts.push(("key_bits", Fact::Number(bits)));
        }
        if is_certificate {
            add_certificate(&mut item, fields)?;
        }
    }
    match is_certificate {
        true => item.text("sha256", super::keys::sha256(blob)),
        false => item.text("fingerprint", fingerprint(blob)),
    }
    Some(item)
}

fn add_certificate(item: &mut Item, mut fields: Reader<'_>) -> Option<()> {
    item.text("serial", fields.number(8)?);
    item.text("role", if fields.number(4)? == 1 { "user" } else { "host" });
    item.text("subject", printable(fields.field(4)?));
    let mut principals = Reader(fields.field(4)?);
    item.list("names", std::iter::from_fn(|| principals.field(4)).map(printable));
    for name in ["not_before", "not_after"] {
        if let seconds @ 1..=LAST_DATE = fields.number(8)? {
            item.text(name, text::date(&(UNIX_EPOCH + Duration::from_secs(seconds))));
        }
    }
    let _options_extensions_and_reserved = (fields.field(4)?, fields.field(4)?, fields.field(4)?);
    let issuer = fields.field(4)?;
    let (algorithm, _) = key_type(str::from_utf8(Reader(issuer).field(4)?).ok()?);
    item.text("issuer", fingerprint(issuer));
    item.text("signature_algorithm", &algorithm.name);
    item.depends_on("the signature on the SSH certificate", &algorithm);
    Some(())
}

/// As `ssh-keygen -l` prints it.
fn fingerprint(blob: &[u8]) -> String {
    format!("SHA256:{}", Base64Unpadded::encode_string(&Hash::Sha256.digest(blob)))
}

fn printable(bytes: &[u8]) -> String {
    text::printable(&String::from_utf8_lossy(bytes))
}
