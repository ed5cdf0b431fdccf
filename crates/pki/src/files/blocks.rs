//! Splits a file into labelled blocks, whether it is PEM or DER.

use zeroize::Zeroizing;

use super::{bundles, decode_text, pem};
use crate::text;
use crate::x509::purpose::TrustSettings;
use crate::x509::tlv::{BIT_STRING, INTEGER, OCTET_STRING, OID, SEQUENCE, Value, Values};

pub(crate) const CERTIFICATE: &str = "CERTIFICATE";
pub(crate) const CRL: &str = "X509 CRL";
pub(crate) const REQUEST: &str = "CERTIFICATE REQUEST";
pub(crate) const PUBLIC_KEY: &str = "PUBLIC KEY";
pub(crate) const RSA_PUBLIC_KEY: &str = "RSA PUBLIC KEY";
pub(crate) const PRIVATE_KEY: &str = "PRIVATE KEY";
pub(crate) const ENCRYPTED_KEY: &str = "ENCRYPTED PRIVATE KEY";
pub(crate) const PKCS12: &str = "PKCS12";
/// Ends the label of a block that someone has switched off.
pub(crate) const COMMENTED_OUT: &str = " (commented out)";

const UTC_TIME: u8 = 0x17;
const GENERALIZED_TIME: u8 = 0x18;

pub(crate) type Bytes = Zeroizing<Vec<u8>>;

/// A PEM block, or a DER value with the label that PEM would give it.
pub(crate) struct Block {
    pub label: String,
    pub line: Option<usize>,
    /// The contents, or why they cannot be read.
    pub der: Result<Bytes, String>,
    /// What followed a `TRUSTED CERTIFICATE`.
    pub settings: TrustSettings,
}

impl Block {
    pub fn new(label: &str, line: Option<usize>, contents: &[u8]) -> Self {
        Self {
            label: label.into(),
            line,
            der: Ok(contents.to_vec().into()),
            settings: TrustSettings::default(),
        }
    }

    pub fn contents(&self) -> Result<&[u8], String> {
        self.der.as_ref().map(|der| &der[..]).map_err(String::clone)
    }

    /// A key under OpenSSL's old encryption is unusable but whole, so it does not spoil the certificates beside it.
    pub fn is_damaged(&self) -> bool {
        self.der.as_ref().is_err_and(|cause| cause != pem::LEGACY_ENCRYPTION)
    }

    /// Where a message should send the reader.
    pub fn place(&self, number: usize) -> String {
        let line = self.line.map(|line| format!(", line {line}")).unwrap_or_default();
        format!("block {number} ({}{line})", text::printable(&self.label))
    }
}

pub(crate) fn split(bytes: &[u8]) -> Vec<Block> {
    // DER goes first, because a certificate could hold PEM text in one of its fields.
    let found = binary_blocks(bytes).unwrap_or_else(|| match str::from_utf8(bytes) {
        // This saves a copy of a large CRL.
        Ok(text) => pem::blocks(text),
        Err(_) => pem::blocks(&decode_text(bytes)),
    });
    found.into_iter().flat_map(bundles::unpack).collect()
}

fn binary_blocks(bytes: &[u8]) -> Option<Vec<Block>> {
    bundles::foreign_label(bytes)
        .map(|label| vec![Block::new(label, None, bytes)])
        .or_else(|| der_blocks(bytes))
}

fn der_blocks(bytes: &[u8]) -> Option<Vec<Block>> {
    let mut values = Values(bytes);
    let mut blocks = Vec::new();
    while let Some(value) = values.tagged(SEQUENCE) {
        blocks.push(Block::new(der_label(value)?, None, value.whole));
        values.0 = values.0.trim_ascii_start();
    }
    if let Some(last) = blocks.last_mut().filter(|_| !values.is_empty()) {
        last.der = Err("it is followed by bytes that are not DER".into());
    }
    (!blocks.is_empty()).then_some(blocks)
}

/// The label that PEM gives a DER value of this shape.
fn der_label(value: Value<'_>) -> Option<&'static str> {
    let fields: Vec<_> = value.children().take(3).collect();
    let tags: Vec<_> = fields.iter().map(|field| field.tag).collect();
    Some(match tags[..] {
        [SEQUENCE, SEQUENCE, BIT_STRING] => signed_label(fields[0]),
        [SEQUENCE, BIT_STRING] => PUBLIC_KEY,
        [SEQUENCE, OCTET_STRING] => ENCRYPTED_KEY,
        [INTEGER, SEQUENCE, ..] if fields[0].contents == [3] => PKCS12,
        // An ECDSA signature is two integers as well, but short ones.
        [INTEGER, INTEGER] => Some(RSA_PUBLIC_KEY).filter(|_| fields[0].contents.len() >= 128)?,
        [INTEGER, SEQUENCE | INTEGER | OCTET_STRING, ..] => PRIVATE_KEY,
        [OID, 0xa0] => "PKCS7",
        _ => return None,
    })
}

/// Certificates, CRLs and requests differ only inside the part that is signed.
fn signed_label(signed: Value<'_>) -> &'static str {
    let tags: Vec<_> = signed.children().take(4).map(|field| field.tag).collect();
    match tags[..] {
        [INTEGER, SEQUENCE, SEQUENCE] | [INTEGER, SEQUENCE, SEQUENCE, 0xa0] => REQUEST,
        _ if tags.contains(&UTC_TIME) || tags.contains(&GENERALIZED_TIME) => CRL,
        _ => CERTIFICATE,
    }
}
