//! Keys, by themselves or inside a certificate or request.

use kemward_crypto::{Hash, KeyAlgorithm, KeyForm, PublicKey, Secret, constant_time_eq};

use super::algorithm::Algorithm;
use super::{Fact, Item};
use crate::files::blocks::Block;
use crate::files::encrypted::EncryptedKey;
use crate::files::keys::{private_key, public_key};
use crate::x509::tlv::{INTEGER, SEQUENCE, Value};

pub(super) const PRIVATE: &str = "private_key";
pub(super) const DIGEST: &str = "key_sha256";

const FORMS: [(KeyForm, &str); 3] =
    [(KeyForm::Seed, "seed"), (KeyForm::Expanded, "expanded"), (KeyForm::Both, "both")];

pub(super) fn private(block: &Block, der: &[u8]) -> Result<Item, String> {
    let mut item = Item::new(PRIVATE);
    match private_key(block, der) {
        Ok(key) => {
            describe(&mut item, "the private key", key.public_key());
            let is_form =
                |form| key.to_pkcs8_as(form).is_ok_and(|as_form| constant_time_eq(as_form.expose(), der));
            if let Some((_, name)) = FORMS.into_iter().find(|(form, _)| is_form(*form)) {
                item.text("form", name);
            }
        }
        Err(cause) => unusable(&mut item, "the private key", identifier(der, true), cause)?,
    }
    Ok(item)
}

pub(super) fn encrypted(block: &Block, passphrase: Option<Result<Secret, String>>) -> Result<Item, String> {
    let key = EncryptedKey::parse(block.contents()?)?;
    let mut item = match passphrase {
        Some(passphrase) => private(block, key.decrypt(&passphrase?)?.expose())?,
        None => Item {
            weak_links: vec!["a passphrase hides the private key's algorithm".into()],
            ..Item::new(PRIVATE)
        },
    };
    item.text("passphrase_protection", key.describe());
    Ok(item)
}

pub(super) fn public(block: &Block, der: &[u8]) -> Result<Item, String> {
    let mut item = Item::new("public_key");
    match public_key(block, der) {
        Ok(key) => describe(&mut item, "the public key", &key),
        Err(cause) => unusable(&mut item, "the public key", identifier(der, false), cause)?,
    }
    Ok(item)
}

/// Adds the key of a certificate or request. One that cannot be used is a warning.
pub(super) fn add_spki(item: &mut Item, link: &str, spki: &[u8]) {
    match PublicKey::from_spki(spki) {
        Ok(key) => describe(item, link, &key),
        Err(cause) => {
            name_only(item, link, &Algorithm::of_key(identifier(spki, false).unwrap_or_default()));
            item.text(DIGEST, sha256(spki));
            item.warnings.push(format!("{link} cannot be used: {cause}"));
        }
    }
}

fn describe(item: &mut Item, link: &str, key: &PublicKey) {
    let algorithm = key.algorithm();
    name_only(item, link, &algorithm.into());
    if let Some(bits) = rsa_bits(key) {
        item.facts.push(("key_bits", Fact::Number(bits)));
    }
    item.text("key_type", if algorithm.is_kem() { "kem" } else { "signature" });
    item.text("standing", algorithm.standing());
    item.facts.extend(algorithm.nist_level().map(|level| ("nist_level", Fact::Number(level.into()))));
    // An algorithm with no OID has no SubjectPublicKeyInfo.
    item.text(
        DIGEST,
        if algorithm.id().is_empty() { sha256(key.as_bytes()) } else { sha256(&key.to_spki()) },
    );
}

fn name_only(item: &mut Item, link: &str, algorithm: &Algorithm) {
    item.text("key_algorithm", &algorithm.name);
    item.depends_on(link, algorithm);
}

/// A key of an algorithm that this build lacks is explained. A bad key of one that it has is an error.
fn unusable(item: &mut Item, link: &str, id: Option<&[u8]>, cause: String) -> Result<(), String> {
    let Some(algorithm) = id.map(Algorithm::of_key).filter(|algorithm| !algorithm.is_supported) else {
        return Err(cause);
    };
    name_only(item, link, &algorithm);
    item.warnings.push(format!("{link} cannot be used: {cause}"));
    Ok(())
}

/// The contents of the AlgorithmIdentifier in a SubjectPublicKeyInfo, or after PKCS#8's version.
fn identifier(der: &[u8], has_version: bool) -> Option<&[u8]> {
    let mut fields = Value::only(der, SEQUENCE)?.children();
    if has_version {
        fields.tagged(INTEGER)?;
    }
    Some(fields.tagged(SEQUENCE)?.contents)
}

fn rsa_bits(key: &PublicKey) -> Option<usize> {
    [KeyAlgorithm::RSA, KeyAlgorithm::RSA_PSS].contains(&key.algorithm()).then_some(())?;
    let modulus = Value::only(key.as_bytes(), SEQUENCE)?.children().tagged(INTEGER)?.contents;
    Some(8 * modulus.len() - modulus.first()?.leading_zeros() as usize)
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    hex::encode(&*Hash::Sha256.digest(bytes))
}
