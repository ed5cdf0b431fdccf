//! PKCS#12 files (RFC 7292). Their MAC is not checked, since nothing here decides trust.

use std::time::SystemTime;

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use der::asn1::{AnyRef, ObjectIdentifier, OctetStringRef};
use der::{Decode, Encode, Tag};
use kemward_crypto::Secret;
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use sha1::Sha1;
use zeroize::Zeroizing;

use super::{Item, MAX_BLOCKS, MAX_PRIVATE_KEYS, keys, signed};
use crate::files::blocks::{Block, PRIVATE_KEY};
use crate::files::encrypted::{EncryptedKey, MAX_ITERATIONS};
use crate::x509::tlv::{INTEGER, OCTET_STRING, OID, SEQUENCE, Value, Values};

const DAMAGED: &str = "it is damaged, or in BER; unpack it with `openssl pkcs12 -in FILE -out NEW.pem`";
const UNKNOWN_SCHEME: &str =
    "its kind of protection is unknown here; unpack it with `openssl pkcs12 -legacy -in FILE -out NEW.pem`";

const DATA: &str = "1.2.840.113549.1.7.1";
const ENCRYPTED_DATA: &str = "1.2.840.113549.1.7.6";
const BAG: &str = "1.2.840.113549.1.12.10.1.";
const PBE: &str = "1.2.840.113549.1.12.1.";

struct Store<'a> {
    passphrase: Option<Secret>,
    now: SystemTime,
    items: &'a mut Vec<Item>,
    /// One limit on key derivation holds for the whole file.
    rounds_left: u32,
    private_keys: usize,
}

/// Adds each key and certificate to `items`, up to any damage. The empty passphrase is always tried.
pub(super) fn read(
    der: &[u8],
    passphrase: Option<Secret>,
    now: SystemTime,
    items: &mut Vec<Item>,
) -> Result<(), String> {
    let safes = || {
        let mut fields = Value::only(der, SEQUENCE)?.children();
        fields.tagged(INTEGER)?;
        let (_, content) = typed(&mut fields).filter(|(kind, _)| kind == DATA)?;
        Value::only(content.contents, SEQUENCE)
    };
    let mut safes = safes().ok_or(DAMAGED)?.children();
    let mut store = Store { passphrase, now, items, rounds_left: MAX_ITERATIONS, private_keys: 0 };
    while !safes.is_empty() {
        store.check_size()?;
        match typed(&mut safes).ok_or(DAMAGED)? {
            (kind, content) if kind == DATA => store.add_bags(content.contents)?,
            (kind, content) if kind == ENCRYPTED_DATA => {
                let (scheme, ciphertext) = encrypted_content(content).ok_or(DAMAGED)?;
                match store.decrypt(scheme, ciphertext)? {
                    Some(bags) => store.add_bags(bags.expose())?,
                    None => store.add_locked("pkcs12", "the certificates"),
                }
            }
            _ => return Err(UNKNOWN_SCHEME.into()),
        }
    }
    Ok(())
}

impl Store<'_> {
    fn add_bags(&mut self, der: &[u8]) -> Result<(), String> {
        let mut bags = Value::only(der, SEQUENCE).ok_or(DAMAGED)?.children();
        while !bags.is_empty() {
            self.check_size()?;
            let (kind, bag) = typed(&mut bags).ok_or(DAMAGED)?;
            let inner = || typed(&mut Values(bag.whole)).map(|(_, value)| value.contents).ok_or(DAMAGED);
            match kind.strip_prefix(BAG) {
                Some("1") => self.add_key(bag.whole)?,
                Some("2") => {
                    let mut fields = bag.children();
                    let (scheme, ciphertext) =
                        fields.tagged(SEQUENCE).zip(fields.tagged(OCTET_STRING)).ok_or(DAMAGED)?;
                    match self.decrypt(scheme, ciphertext.contents)? {
                        Some(key) => self.add_key(key.expose())?,
                        None => self.add_locked(keys::PRIVATE, "a private key"),
                    }
                }
                Some("3") => self.items.push(signed::certificate(inner()?, self.now)?),
                Some("4") => self.items.push(signed::crl(inner()?, self.now)?),
                _ => {
                    self.items.push(Item::unjudged("secret_key", "an entry is no private key or certificate"))
                }
            }
        }
        Ok(())
    }

    fn check_size(&self) -> Result<(), String> {
        if self.items.len() >= MAX_BLOCKS || self.private_keys > MAX_PRIVATE_KEYS {
            return Err(format!("it holds over {MAX_BLOCKS} entries or {MAX_PRIVATE_KEYS} private keys"));
        }
        Ok(())
    }

    fn add_key(&mut self, der: &[u8]) -> Result<(), String> {
        self.private_keys += 1;
        self.check_size()?;
        self.items.push(keys::private(&Block::new(PRIVATE_KEY, None, &[]), der)?);
        Ok(())
    }

    fn add_locked(&mut self, kind: &'static str, what: &str) {
        let link = format!("a passphrase hides {what} of the PKCS#12 file; give it with --passphrase-file");
        self.items.push(Item::unjudged(kind, &link));
    }

    /// `None` if it needs a passphrase and none was given. A wrong one is an error.
    fn decrypt(&mut self, scheme: Value<'_>, ciphertext: &[u8]) -> Result<Option<Secret>, String> {
        let mut fields = scheme.children();
        let kind = identifier(&mut fields).ok_or(DAMAGED)?;
        for passphrase in self.passphrase.clone().into_iter().chain([Secret::new(&[])]) {
            let plain = match kind.strip_prefix(PBE) {
                Some(cipher) => self.decrypt_legacy(cipher, fields.clone(), ciphertext, &passphrase)?,
                None => {
                    let wrapped = encrypted_key_info(scheme, ciphertext).map_err(|_| DAMAGED)?;
                    let key = EncryptedKey::parse(&wrapped)?;
                    self.spend(key.rounds())?;
                    key.decrypt(&passphrase).ok()
                }
            };
            if plain.is_some() {
                return Ok(plain);
            }
        }
        self.passphrase.as_ref().map_or(Ok(None), |_| Err("the passphrase is wrong, or it is damaged".into()))
    }

    /// The schemes of RFC 7292, appendix C, which OpenSSL 1, Java 8 and Windows write.
    fn decrypt_legacy(
        &mut self,
        cipher: &str,
        mut parameters: Values<'_>,
        ciphertext: &[u8],
        passphrase: &Secret,
    ) -> Result<Option<Secret>, String> {
        type Decrypt = fn(&[u8], &[u8], &[u8]) -> Option<Secret>;
        let (key_len, decrypt): (_, Decrypt) = match cipher {
            "3" => (24, decrypt_cbc::<cbc::Decryptor<des::TdesEde3>>),
            "5" => (16, decrypt_cbc::<cbc::Decryptor<rc2::Rc2>>),
            "6" => (5, decrypt_cbc::<cbc::Decryptor<rc2::Rc2>>),
            _ => return Err(UNKNOWN_SCHEME.into()),
        };
        let mut fields = parameters.tagged(SEQUENCE).ok_or(DAMAGED)?.children();
        let (salt, rounds) = fields.tagged(OCTET_STRING).zip(fields.tagged(INTEGER)).ok_or(DAMAGED)?;
        let rounds = u32::from_der(rounds.whole).map_err(|_| DAMAGED)?;
        let Ok(text) = str::from_utf8(passphrase.expose()) else { return Ok(None) };
        let mut wide = Zeroizing::new(Vec::with_capacity(2 * text.len() + 2));
        wide.extend(text.encode_utf16().chain([0]).flat_map(u16::to_be_bytes));
        // Writers disagree on whether the empty passphrase has a terminator.
        for form in [Some(&wide[..]), text.is_empty().then_some(&[][..])].into_iter().flatten() {
            // The key and the IV take up to three passes between them.
            self.spend(rounds.saturating_mul(3))?;
            let [key, iv] =
                [(Pkcs12KeyType::EncryptionKey, key_len), (Pkcs12KeyType::Iv, 8)].map(|(purpose, len)| {
                    Zeroizing::new(derive_key::<Sha1>(
                        form,
                        salt.contents,
                        purpose,
                        rounds.cast_signed(),
                        len,
                    ))
                });
            if let Some(plain) = decrypt(&key, &iv, ciphertext) {
                return Ok(Some(plain));
            }
        }
        Ok(None)
    }

    fn spend(&mut self, rounds: u32) -> Result<(), String> {
        self.rounds_left = (self.rounds_left.checked_sub(rounds))
            .ok_or_else(|| format!("it asks for over {MAX_ITERATIONS} rounds of key derivation"))?;
        Ok(())
    }
}

fn decrypt_cbc<Mode: KeyIvInit + BlockModeDecrypt>(
    key: &[u8],
    iv: &[u8],
    ciphertext: &[u8],
) -> Option<Secret> {
    let mut buffer = Secret::new(ciphertext);
    let plain = Mode::new_from_slices(key, iv).ok()?.decrypt_padded::<Pkcs7>(buffer.expose_mut()).ok()?;
    // One wrong passphrase in 256 leaves valid padding.
    Value::only(plain, SEQUENCE).map(|_| Secret::new(plain))
}

fn identifier(fields: &mut Values<'_>) -> Option<String> {
    let id: ObjectIdentifier = Decode::from_der(fields.tagged(OID)?.whole).ok()?;
    Some(id.to_string())
}

/// A ContentInfo, a SafeBag and a CertBag each start with a type and an explicitly tagged value.
fn typed<'a>(values: &mut Values<'a>) -> Option<(String, Value<'a>)> {
    let mut fields = values.tagged(SEQUENCE)?.children();
    Some((identifier(&mut fields)?, fields.tagged(0xa0)?.children().next()?))
}

/// The scheme and the ciphertext of an EncryptedData (RFC 5652, section 8).
fn encrypted_content(data: Value<'_>) -> Option<(Value<'_>, &[u8])> {
    let mut fields = data.children().nth(1)?.children();
    fields.tagged(OID)?;
    Some((fields.tagged(SEQUENCE)?, fields.tagged(0x80)?.contents))
}

fn encrypted_key_info(scheme: Value<'_>, ciphertext: &[u8]) -> der::Result<Vec<u8>> {
    let fields = [scheme.whole, &OctetStringRef::new(ciphertext)?.to_der()?].concat();
    AnyRef::new(Tag::Sequence, &fields)?.to_der()
}
