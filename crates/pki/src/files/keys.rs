//! Private and public keys, from and to blocks.

use std::cell::{Cell, OnceCell};
use std::collections::HashSet;
use std::path::Path;

use der::asn1::{AnyRef, BitStringRef};
use der::pem::{LineEnding, encode_string};
use der::{Encode, Tag};
use kemward_crypto::{KeyAlgorithm, KeyForm, PrivateKey, PublicKey, Secret};
use zeroize::Zeroizing;

use super::blocks::{Block, CERTIFICATE, ENCRYPTED_KEY, PRIVATE_KEY, PUBLIC_KEY, REQUEST, RSA_PUBLIC_KEY};
use super::bundles::GLASSLESS;
use super::encrypted::{self, EncryptedKey, NoPassphrase, PassphraseSource};
use super::{IfExists, KeyFile, bundles, write_secret};
use crate::Error;
use crate::x509::cert::Cert;
use crate::x509::chain::lowest;
use crate::x509::tlv::{SEQUENCE, Value};

/// The AlgorithmIdentifier of rsaEncryption.
const RSA: &[u8] = b"\x30\x0d\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00";
/// Reading a private key can cost a key derivation or a key generation.
const MAX_PRIVATE_KEYS: usize = 4;

/// Reads the one private key in a file: PKCS#8, PKCS#1, SEC1 or a hybrid KEM's, among any other blocks.
pub fn read_private_key(path: impl AsRef<Path>) -> Result<PrivateKey, Error> {
    read_private_key_with(path, &NoPassphrase)
}

/// Like [`read_private_key`], for a key that a passphrase may protect.
pub fn read_private_key_with(
    path: impl AsRef<Path>,
    passphrase: &dyn PassphraseSource,
) -> Result<PrivateKey, Error> {
    super::warn_if_anyone_can_write(path.as_ref());
    let file = KeyFile::read(path.as_ref())?;
    file.only("private keys", file.private_keys(Some(passphrase))?)
}

impl KeyFile<'_> {
    /// Its different private keys. None at all is an error.
    pub fn private_keys(&self, passphrase: Option<&dyn PassphraseSource>) -> Result<Vec<PrivateKey>, Error> {
        self.some("private key", distinct(private_keys(self, passphrase)?, PrivateKey::public_key))
    }

    /// Its different public keys, found as [`read_public_key`] does. None at all is an error.
    pub fn public_keys(&self, passphrase: Option<&dyn PassphraseSource>) -> Result<Vec<PublicKey>, Error> {
        let mut keys = self.parse(|label| is_public_key(label) || label == REQUEST, public_key)?;
        keys.extend(leaf_keys(self)?);
        if keys.is_empty() || self.blocks.iter().all(|block| block.label != ENCRYPTED_KEY) {
            keys.extend(private_keys(self, passphrase)?.iter().map(|key| key.public_key().clone()));
        }
        self.some("key, certificate or request", distinct(keys, |key| key))
    }
}

fn distinct<Key>(mut keys: Vec<Key>, public: fn(&Key) -> &PublicKey) -> Vec<Key> {
    let mut seen = HashSet::new();
    keys.retain(|key| seen.insert((public(key).algorithm().name(), public(key).as_bytes().to_vec())));
    keys
}

fn private_keys(file: &KeyFile<'_>, source: Option<&dyn PassphraseSource>) -> Result<Vec<PrivateKey>, Error> {
    let (count, passphrase, source) = (Cell::new(0), OnceCell::new(), source.unwrap_or(&NoPassphrase));
    file.parse(is_private_key, |block, der| {
        if count.replace(count.get() + 1) == MAX_PRIVATE_KEYS {
            return Err("the file holds too many private keys; keep only one".into());
        }
        if block.label != ENCRYPTED_KEY {
            return private_key(block, der);
        }
        let key = EncryptedKey::parse(der)?;
        let passphrase = passphrase.get_or_init(|| source.passphrase(file.path)).as_ref()?;
        private_key(block, key.decrypt(passphrase)?.expose())
    })
}

pub(crate) fn is_private_key(label: &str) -> bool {
    label.ends_with(PRIVATE_KEY)
}

pub(crate) fn is_public_key(label: &str) -> bool {
    label.ends_with(PUBLIC_KEY) && bundles::advice(label).is_none()
}

pub(crate) fn private_key(block: &Block, der: &[u8]) -> Result<PrivateKey, String> {
    if let Some(advice) = bundles::advice(&block.label) {
        return Err(advice.into());
    }
    let key = match hybrid(&block.label, PRIVATE_KEY)? {
        _ if der.starts_with(GLASSLESS) => PrivateKey::from_glassless(der),
        Some(algorithm) => PrivateKey::from_raw(algorithm, der),
        None => PrivateKey::from_der(der),
    };
    key.map_err(|error| error.to_string())
}

pub(crate) fn public_key(block: &Block, der: &[u8]) -> Result<PublicKey, String> {
    let key = match block.label.as_str() {
        _ if der.starts_with(GLASSLESS) => PublicKey::from_glassless(der),
        label if let Some(algorithm) = hybrid(label, PUBLIC_KEY)? => PublicKey::from_raw(algorithm, der),
        RSA_PUBLIC_KEY => PublicKey::from_spki(&rsa_spki(der).map_err(|error| error.to_string())?),
        REQUEST => PublicKey::from_der(request_spki(der).ok_or(super::MALFORMED_REQUEST)?),
        _ => PublicKey::from_der(der),
    };
    key.map_err(|error| error.to_string())
}

/// The algorithm that a label names, if it is one with no OID, whose blocks hold raw keys.
fn hybrid(label: &str, half: &str) -> Result<Option<KeyAlgorithm>, String> {
    match label.strip_suffix(half).map(KeyAlgorithm::from_name) {
        Some(Ok(algorithm)) => Ok(algorithm.pem_name().map(|_| algorithm)),
        Some(Err(left_out @ kemward_crypto::Error::UnsupportedAlgorithm(_))) => Err(left_out.to_string()),
        _ => Ok(None),
    }
}

fn rsa_spki(pkcs1: &[u8]) -> der::Result<Vec<u8>> {
    AnyRef::new(Tag::Sequence, &[RSA, &BitStringRef::from_bytes(pkcs1)?.to_der()?].concat())?.to_der()
}

fn request_spki(der: &[u8]) -> Option<&[u8]> {
    Some(Value::only(der, SEQUENCE)?.children().next()?.children().nth(2)?.whole)
}

/// Reads the one public key in a file: by itself, or from a chain's leaf, a request or a private key.
///
/// No signature in the file is checked.
pub fn read_public_key(path: impl AsRef<Path>) -> Result<PublicKey, Error> {
    read_public_key_with(path, &NoPassphrase)
}

/// Like [`read_public_key`]. The passphrase is needed only if the file holds nothing but a protected key.
pub fn read_public_key_with(
    path: impl AsRef<Path>,
    passphrase: &dyn PassphraseSource,
) -> Result<PublicKey, Error> {
    let file = KeyFile::read(path.as_ref())?;
    file.only("keys", file.public_keys(Some(passphrase))?)
}

/// The key of each certificate that stands lowest, in whatever order the chain is.
fn leaf_keys(file: &KeyFile<'_>) -> Result<Vec<PublicKey>, Error> {
    let is_certificate = |label: &str| label == CERTIFICATE;
    let certs = file.parse(is_certificate, |_, der| Cert::parse(der).map_err(|error| error.to_string()))?;
    let key = |at: usize| certs[at].public_key().map_err(|error| file.error(error));
    lowest(&certs).into_iter().map(key).collect()
}

/// A public key as PEM: a SubjectPublicKeyInfo, or for a hybrid KEM the raw key under its name.
pub fn public_key_pem(key: &PublicKey) -> String {
    let text = match key.algorithm().pem_name() {
        Some(name) => pem(&format!("{name} {PUBLIC_KEY}"), key.as_bytes()),
        None => pem(PUBLIC_KEY, &key.to_spki()),
    };
    text.expect("the table's names are valid labels").to_string()
}

/// Writes a PEM block for each key, in the manner of [`write_secret`], and under a passphrase if there is one.
pub fn write_private_keys(
    path: impl AsRef<Path>,
    keys: &[&PrivateKey],
    passphrase: Option<&Secret>,
    if_exists: IfExists,
) -> Result<(), Error> {
    let path = path.as_ref();
    let blocks: Result<Vec<_>, _> = keys.iter().map(|key| private_key_pem(key, passphrase)).collect();
    let blocks = blocks.map_err(|cause| Error::file(path, cause))?;
    let text = Secret::from(blocks.iter().map(|block| block.as_bytes()).collect::<Vec<_>>().concat());
    write_secret(path, text.expose(), if_exists)
}

/// Like [`write_private_keys`], for an ML-DSA or ML-KEM key in a chosen form.
pub fn write_private_key_as(
    path: impl AsRef<Path>,
    key: &PrivateKey,
    form: KeyForm,
    passphrase: Option<&Secret>,
    if_exists: IfExists,
) -> Result<(), Error> {
    let path = path.as_ref();
    let pkcs8 = key.to_pkcs8_as(form).map_err(|cause| Error::file(path, cause))?;
    let text = pkcs8_pem(&pkcs8, passphrase).map_err(|cause| Error::file(path, cause))?;
    write_secret(path, text.as_bytes(), if_exists)
}

pub(crate) fn key_pem(key: &PrivateKey, passphrase: Option<&Secret>) -> Result<Zeroizing<String>, Error> {
    private_key_pem(key, passphrase).map_err(Error::issue)
}

type Pem = Result<Zeroizing<String>, Box<dyn std::error::Error>>;

fn private_key_pem(key: &PrivateKey, passphrase: Option<&Secret>) -> Pem {
    match (key.algorithm().pem_name(), passphrase) {
        (None, _) => pkcs8_pem(&key.to_pkcs8(), passphrase),
        (Some(name), None) => pem(&format!("{name} {PRIVATE_KEY}"), key.to_raw()?.expose()),
        (Some(name), Some(_)) => {
            Err(format!("{name} keys are not PKCS#8, so they cannot have a passphrase").into())
        }
    }
}

fn pkcs8_pem(pkcs8: &Secret, passphrase: Option<&Secret>) -> Pem {
    match passphrase {
        Some(passphrase) => pem(ENCRYPTED_KEY, &encrypted::encrypt(pkcs8.expose(), passphrase)?),
        None => pem(PRIVATE_KEY, pkcs8.expose()),
    }
}

fn pem(label: &str, contents: &[u8]) -> Pem {
    Ok(encode_string(label, LineEnding::LF, contents).map_err(der::Error::from)?.into())
}
