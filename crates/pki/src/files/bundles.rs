//! Other programs' containers: opens those that need no secret, and says how to convert the rest.

use kemward_crypto::PublicKey;

use super::blocks::{Block, CERTIFICATE, COMMENTED_OUT, CRL, PKCS12, PRIVATE_KEY, PUBLIC_KEY, REQUEST};
use crate::x509::purpose::{Purpose, TrustSettings};
use crate::x509::tlv::{INTEGER, OID, SEQUENCE, SET, Value, Values};

/// How GlaSSLess starts a hybrid key. An HKEM/v1 envelope has 1 where this has 0.
pub(super) const GLASSLESS: &[u8] = b"HKEM\0";

/// 1.2.840.113549.1.7.2
const SIGNED_DATA: &[u8] = b"\x2a\x86\x48\x86\xf7\x0d\x01\x07\x02";

/// Only the reader of trust files takes these, since others would drop the settings.
pub(crate) const DISTRUSTED: &str = "TRUSTED CERTIFICATE (not for TLS servers)";

/// Replaces a container by what it holds, and an old label by today's.
pub(super) fn unpack(block: Block) -> Vec<Block> {
    let relabel = |label: &str, block| vec![Block { label: label.into(), ..block }];
    match (block.label.as_str(), block.contents()) {
        // RFC 7468, section 8: some CAs label a PKCS#7 bundle CERTIFICATE.
        ("PKCS7" | "PKCS #7 SIGNED DATA" | "CMS" | CERTIFICATE, Ok(der))
            if let Some(blocks) = pkcs7(der, block.line) =>
        {
            blocks
        }
        ("TRUSTED CERTIFICATE", Ok(der)) => vec![match trusted_certificate(der) {
            Some((certificate, settings)) => {
                let is_plain = settings.allows(Some(Purpose::Server)) && !settings.rejects_any();
                let label = if is_plain { CERTIFICATE } else { DISTRUSTED };
                Block { settings, ..Block::new(label, block.line, certificate) }
            }
            None => Block { label: CERTIFICATE.into(), der: Err("its DER is damaged".into()), ..block },
        }],
        ("X509 CERTIFICATE" | "X.509 CERTIFICATE" | "TRUSTED CERTIFICATE", _) => relabel(CERTIFICATE, block),
        ("NEW CERTIFICATE REQUEST", _) => relabel(REQUEST, block),
        ("CRL", _) => relabel(CRL, block),
        _ => vec![block],
    }
}

/// The certificates and CRLs of a SignedData that has no signer (RFC 5652, section 5.1).
fn pkcs7(der: &[u8], line: Option<usize>) -> Option<Vec<Block>> {
    let mut outer = Value::only(der, SEQUENCE)?.children();
    outer.tagged(OID).filter(|kind| kind.contents == SIGNED_DATA)?;
    let mut fields = Value::only(outer.tagged(0xa0)?.contents, SEQUENCE)?.children();
    let _version_digests_and_content =
        (fields.tagged(INTEGER)?, fields.tagged(SET)?, fields.tagged(SEQUENCE)?);
    let mut blocks = Vec::new();
    for (tag, label) in [(0xa0, CERTIFICATE), (0xa1, CRL)] {
        let mut items = fields.tagged(tag).map_or(Values(&[]), Value::children);
        while !items.is_empty() {
            blocks.push(Block::new(label, line, items.tagged(SEQUENCE)?.whole));
        }
    }
    (fields.tagged(SET)?.contents.is_empty() && !blocks.is_empty()).then_some(blocks)
}

/// A certificate, and the trust settings that OpenSSL put after it.
fn trusted_certificate(der: &[u8]) -> Option<(&[u8], TrustSettings)> {
    let mut values = Values(der);
    Some((values.tagged(SEQUENCE)?.whole, TrustSettings::read(values.0)?))
}

/// A label for the formats that are neither PEM nor DER.
pub(super) fn foreign_label(bytes: &[u8]) -> Option<&'static str> {
    let starts = |prefixes: &[&[u8]]| prefixes.iter().any(|prefix| bytes.starts_with(prefix));
    [
        (glassless_label(bytes), bytes.starts_with(GLASSLESS)),
        ("SSH PUBLIC KEY", starts(&[b"ssh-", b"ecdsa-sha2-", b"sk-ssh-", b"sk-ecdsa-"])),
        ("PUTTY KEY", starts(&[b"PuTTY-User-Key-File"])),
        ("JAVA KEY STORE", starts(&[b"\xfe\xed\xfe\xed", b"\xce\xce\xce\xce"])),
        (PKCS12, super::pkcs12::is_start(bytes)),
        // BER's indefinite length, which some Java tools write.
        ("PKCS7", starts(&[b"\x30\x80\x06\x09"])),
    ]
    .into_iter()
    .find_map(|(label, is_match)| is_match.then_some(label))
}

/// The form does not say which half it holds, but the two differ in length.
fn glassless_label(bytes: &[u8]) -> &'static str {
    if PublicKey::from_glassless(bytes).is_ok() { PUBLIC_KEY } else { PRIVATE_KEY }
}

/// How to turn a block that cannot be used into one that can.
pub(crate) fn advice(label: &str) -> Option<&'static str> {
    Some(match label {
        "PKCS7" | "CMS" => {
            "unpack it with `openssl pkcs7 -print_certs -in FILE` (and `-inform DER` if it is binary)"
        }
        PKCS12 => "unpack it with `openssl pkcs12 -in FILE -out NEW.pem`",
        "JAVA KEY STORE" => {
            "convert it with `keytool -importkeystore -srckeystore FILE -destkeystore NEW.p12`, \
             which --cert takes; for PEM, go on with `openssl pkcs12 -in NEW.p12 -out NEW.pem`"
        }
        "OPENSSH PRIVATE KEY" => "this is an SSH key; convert a copy with `ssh-keygen -p -m PKCS8 -f COPY`",
        "SSH PUBLIC KEY" | "SSH2 PUBLIC KEY" => {
            "this is an SSH key; convert it with `ssh-keygen -e -m PKCS8 -f FILE`"
        }
        "PUTTY KEY" => "this is an SSH key; convert it with `puttygen FILE -O private-openssh -o NEW`",
        DISTRUSTED => "to overrule its trust settings, drop them with `openssl x509 -in FILE`",
        _ if label.ends_with(COMMENTED_OUT) => "to use a block, remove the text before its -----BEGIN",
        _ => return None,
    })
}
