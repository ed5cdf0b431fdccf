//! Reading and writing key and certificate files.
//!
//! One reader serves every caller. It takes PEM or DER as editors, shells and secret stores leave it.

mod blocks;
mod write;

use std::fs::File;
use std::io::Read;
use std::path::Path;

use der::pem::{LineEnding, encode_string};
use kemward_crypto::PrivateKey;
use rustls_pki_types::CertificateDer;
use zeroize::Zeroizing;

use self::blocks::Block;
pub(crate) use self::blocks::plain_text;
pub(crate) use self::write::{create_private_folder, lock_folder, place, write_pair};
pub use self::write::{write_public, write_secret};
use crate::cert::Cert;
use crate::{Error, text};

const MAX_FILE_SIZE: usize = 4 << 20;

/// Reads every certificate in a file, in order. A damaged one, or none at all, is an error.
pub fn read_certificates(path: impl AsRef<Path>) -> Result<Vec<CertificateDer<'static>>, Error> {
    let is_certificate = |label: &str| matches!(label, "CERTIFICATE" | "X509 CERTIFICATE");
    read_blocks(path.as_ref(), "certificate", is_certificate, |_, der| {
        Cert::parse(der).map_err(|error| error.to_string())?;
        Ok(der.to_vec().into())
    })
}

/// Reads the one private key in a file: PKCS#8, PKCS#1 or SEC1, among any other blocks.
pub fn read_private_key(path: impl AsRef<Path>) -> Result<PrivateKey, Error> {
    let path = path.as_ref();
    let is_key = |label: &str| label.ends_with("PRIVATE KEY");
    let mut keys = read_blocks(path, "private key", is_key, |block, der| match block.label.as_str() {
        "ENCRYPTED PRIVATE KEY" => Err(blocks::ENCRYPTED.into()),
        "OPENSSH PRIVATE KEY" => Err("this is an SSH key, not a TLS key".into()),
        _ => PrivateKey::from_der(der).map_err(|error| error.to_string()),
    })?;
    keys.dedup_by(|a, b| a.public_key() == b.public_key());
    match <[_; 1]>::try_from(keys) {
        Ok([key]) => Ok(key),
        Err(_) => Err(Error::file(path, "it holds several different private keys; keep only one")),
    }
}

/// Reads the contents of every PEM block with this label. A damaged one, or none at all, is an error.
pub fn read_labelled(path: impl AsRef<Path>, label: &str) -> Result<Vec<Zeroizing<Vec<u8>>>, Error> {
    let what = format!("{label} block");
    read_blocks(path.as_ref(), &what, |found| found == label, |_, der| Ok(der.to_vec().into()))
}

/// The label of each block in a file, damaged blocks included.
pub fn labels(path: impl AsRef<Path>) -> Result<Vec<String>, Error> {
    Ok(blocks::split(&read(path.as_ref())?).into_iter().map(|block| block.label).collect())
}

/// Writes `contents` as one PEM block, in the manner of [`write_secret`].
pub fn write_labelled(
    path: impl AsRef<Path>,
    label: &str,
    contents: &[u8],
    force: bool,
) -> Result<(), Error> {
    let path = path.as_ref();
    let text = encode_string(label, LineEnding::LF, contents).map_err(|error| Error::file(path, error))?;
    write_secret(path, Zeroizing::new(text).as_bytes(), force)
}

/// Parses each block with a wanted label. Damage in the others does not matter.
fn read_blocks<T>(
    path: &Path,
    what: &str,
    is_wanted: impl Fn(&str) -> bool,
    parse: impl Fn(&Block, &[u8]) -> Result<T, String>,
) -> Result<Vec<T>, Error> {
    let bytes = read(path)?;
    let blocks = blocks::split(&bytes);
    let mut found = Vec::new();
    for (number, block) in (1..).zip(&blocks).filter(|(_, block)| is_wanted(&block.label)) {
        let der = block.der.as_ref().map_err(String::clone);
        found.push(der.and_then(|der| parse(block, der)).map_err(|cause| {
            let line = block.line.map(|line| format!(", line {line}")).unwrap_or_default();
            Error::file(path, format!("block {number} ({}{line}): {cause}", text::printable(&block.label)))
        })?);
    }
    if found.is_empty() {
        return Err(Error::file(path, format!("no {what} found: {}", describe(&bytes, &blocks))));
    }
    Ok(found)
}

fn describe(bytes: &[u8], blocks: &[Block]) -> String {
    let holds = |label| blocks.iter().any(|block| block.label == label);
    let advice = match blocks {
        [] if bytes.trim_ascii().is_empty() => return "the file is empty".into(),
        [] => return "it has no -----BEGIN line and is not complete DER".into(),
        _ if holds("PKCS7") => "; unpack it with `openssl pkcs7 -print_certs`",
        _ if holds("PKCS12") => "; unpack it with `openssl pkcs12 -noenc`",
        _ if holds("TRUSTED CERTIFICATE") => "; drop its trust settings with `openssl x509`",
        _ => "",
    };
    let mut labels: Vec<_> = blocks.iter().map(|block| &block.label).collect();
    labels.dedup();
    format!("it holds {}{advice}", text::list(labels.into_iter().map(|label| text::printable(label)), ", "))
}

/// Reads a file of bounded size into memory that is wiped afterwards.
pub(crate) fn read(path: &Path) -> Result<Zeroizing<Vec<u8>>, Error> {
    let failed = Error::io("read", path);
    let file = File::open(path).map_err(&failed)?;
    // A buffer that grew would leave copies of a key behind, and a pipe does not tell its size.
    let limit = MAX_FILE_SIZE as u64 + 1;
    let size = file.metadata().ok().filter(|about| about.is_file()).map_or(limit, |about| about.len());
    let mut bytes = Zeroizing::new(Vec::with_capacity(size.min(limit) as usize + 1));
    file.take(limit).read_to_end(&mut bytes).map_err(&failed)?;
    if bytes.len() > MAX_FILE_SIZE {
        return Err(Error::file(path, "it is over 4 MiB, too large for a key or certificate file"));
    }
    Ok(bytes)
}

pub(crate) fn certificates_pem(certificates: &[CertificateDer<'_>]) -> Result<String, Error> {
    certificates
        .iter()
        .map(|der| encode_string("CERTIFICATE", LineEnding::LF, der).map_err(Error::issue))
        .collect()
}

pub(crate) fn key_pem(key: &PrivateKey) -> Result<Zeroizing<String>, Error> {
    encode_string("PRIVATE KEY", LineEnding::LF, key.to_pkcs8().expose())
        .map(Zeroizing::new)
        .map_err(Error::issue)
}
