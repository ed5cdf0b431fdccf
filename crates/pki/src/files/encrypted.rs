//! Passphrase-protected PKCS#8 (RFC 5958, section 3), with PBES2 (RFC 8018).

use std::path::Path;

use der::asn1::{AnyRef, OctetStringRef};
use der::{Decode, Encode, Tag};
use kemward_crypto::{Secret, random};
use pkcs5::EncryptionScheme;
use pkcs5::pbes2::{EncryptionScheme as Cipher, Kdf, Parameters};
use zeroize::Zeroizing;

use crate::x509::tlv::{OCTET_STRING, SEQUENCE, Value};

/// OpenSSL and Java both read PBKDF2 with AES-CBC.
const ITERATIONS: u32 = 600_000;
pub(crate) const MAX_ITERATIONS: u32 = 10_000_000;
/// scrypt's memory, times the passes over it.
const MAX_SCRYPT_BYTES: u128 = 256 << 20;
const AES_BLOCK: usize = 16;

const WRONG_PASSPHRASE: &str = "the passphrase is wrong, or the key is damaged";
const UNKNOWN_SCHEME: &str = "its passphrase protection is damaged, or not PBES2 with AES or triple DES; \
     convert it with `openssl pkcs8 -topk8 -in FILE -out NEW`";

/// Where the passphrase of a key comes from. It is asked only when a key turns out to need one.
pub trait PassphraseSource {
    /// The passphrase of the key in `path`, or why there is none and how to give one.
    fn passphrase(&self, path: &Path) -> Result<Secret, String>;
}

impl PassphraseSource for Secret {
    fn passphrase(&self, _: &Path) -> Result<Secret, String> {
        Ok(self.clone())
    }
}

/// The source for callers that have no passphrase.
pub(crate) struct NoPassphrase;

impl PassphraseSource for NoPassphrase {
    fn passphrase(&self, _: &Path) -> Result<Secret, String> {
        Err("the key is protected by a passphrase, and none was given".into())
    }
}

/// An EncryptedPrivateKeyInfo whose key derivation takes bounded time and memory.
pub(crate) struct EncryptedKey<'a> {
    parameters: Parameters,
    ciphertext: &'a [u8],
}

impl<'a> EncryptedKey<'a> {
    pub fn parse(der: &'a [u8]) -> Result<Self, String> {
        let read = || {
            let mut fields = Value::only(der, SEQUENCE)?.children();
            let scheme = EncryptionScheme::from_der(fields.tagged(SEQUENCE)?.whole).ok()?;
            Some(Self {
                parameters: scheme.pbes2()?.clone(),
                ciphertext: fields.tagged(OCTET_STRING)?.contents,
            })
        };
        let key = read().ok_or(UNKNOWN_SCHEME)?;
        check_work(&key.parameters.kdf)?;
        Ok(key)
    }

    /// The work of one decryption, in rounds of PBKDF2. The most that scrypt may ask for is about a quarter of their limit.
    pub fn rounds(&self) -> u32 {
        self.parameters.kdf.pbkdf2().map_or(MAX_ITERATIONS / 4, |kdf| kdf.iteration_count)
    }

    pub fn describe(&self) -> String {
        let cipher = match self.parameters.encryption {
            Cipher::DesEde3Cbc { .. } => "triple DES".into(),
            aes => format!("AES-{}", 8 * aes.key_size()),
        };
        match self.parameters.kdf.pbkdf2() {
            Some(kdf) => format!("{cipher}, with {} rounds of PBKDF2", kdf.iteration_count),
            None => format!("{cipher}, with scrypt"),
        }
    }

    pub fn decrypt(&self, passphrase: &Secret) -> Result<Secret, String> {
        self.decrypt_if(passphrase, |plain| Value::only(plain, SEQUENCE).is_some())
    }

    /// Like [`EncryptedKey::decrypt`], for contents that need not be DER.
    pub fn decrypt_if(&self, passphrase: &Secret, is_whole: fn(&[u8]) -> bool) -> Result<Secret, String> {
        let mut buffer = Secret::new(self.ciphertext);
        match self.parameters.decrypt_in_place(passphrase.expose(), buffer.expose_mut()) {
            // One wrong passphrase in 256 leaves valid padding.
            Ok(plain) if is_whole(plain) => Ok(Secret::new(plain)),
            Ok(_) | Err(pkcs5::Error::DecryptFailed) => Err(match passphrase.expose() {
                [] => "it needs a passphrase, and the one given is empty".into(),
                [.., b' ' | b'\t'] => format!("{WRONG_PASSPHRASE}; the space at the passphrase's end counts"),
                _ => WRONG_PASSPHRASE.into(),
            }),
            Err(_) => Err(UNKNOWN_SCHEME.into()),
        }
    }
}

fn check_work(kdf: &Kdf) -> Result<(), String> {
    match kdf {
        Kdf::Pbkdf2(kdf) if kdf.iteration_count > MAX_ITERATIONS => Err(format!(
            "it asks for {} rounds of PBKDF2, over the limit of {MAX_ITERATIONS}",
            kdf.iteration_count
        )),
        Kdf::Pbkdf2(kdf) if kdf.iteration_count > 0 => Ok(()),
        Kdf::Scrypt(kdf) if kdf.cost_parameter > 1 && kdf.block_size > 0 && kdf.parallelization > 0 => {
            let bytes = 128
                * u128::from(kdf.cost_parameter)
                * u128::from(kdf.block_size)
                * u128::from(kdf.parallelization);
            if bytes > MAX_SCRYPT_BYTES {
                let (asked, limit) = (bytes.div_ceil(1 << 20), MAX_SCRYPT_BYTES >> 20);
                return Err(format!(
                    "it asks for {asked} MiB of scrypt's work, over the limit of {limit} MiB"
                ));
            }
            Ok(())
        }
        _ => Err(UNKNOWN_SCHEME.into()),
    }
}

/// Wraps a PKCS#8 key in an EncryptedPrivateKeyInfo.
pub(super) fn encrypt(pkcs8: &[u8], passphrase: &Secret) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    encrypt_with(pkcs8, passphrase, ITERATIONS)
}

pub(super) fn encrypt_with(
    pkcs8: &[u8],
    passphrase: &Secret,
    iterations: u32,
) -> Result<Vec<u8>, Box<dyn std::error::Error>> {
    if passphrase.expose().is_empty() {
        return Err("the passphrase is empty".into());
    }
    let (mut salt, mut iv) = ([0; 16], [0; AES_BLOCK]);
    random::fill(&mut salt)?;
    random::fill(&mut iv)?;
    let parameters = Parameters::generate_pbkdf2_sha256_aes256cbc(iterations, &salt, iv)?;
    let mut buffer = Zeroizing::new(vec![0; pkcs8.len() + AES_BLOCK]);
    buffer[..pkcs8.len()].copy_from_slice(pkcs8);
    let ciphertext = parameters.encrypt_in_place(passphrase.expose(), &mut buffer, pkcs8.len())?;
    let fields = [EncryptionScheme::from(parameters).to_der()?, OctetStringRef::new(ciphertext)?.to_der()?];
    Ok(AnyRef::new(Tag::Sequence, &fields.concat())?.to_der()?)
}
