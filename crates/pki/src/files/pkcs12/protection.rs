//! The ciphers and MACs of PKCS#12, under one limit on key derivation for a whole file.

use cbc::cipher::block_padding::Pkcs7;
use cbc::cipher::{BlockModeDecrypt, KeyIvInit};
use der::Decode;
use hmac::{Hmac, KeyInit, Mac};
use kemward_crypto::{Secret, constant_time_eq};
use pkcs5::pbes2::{Pbkdf2Params, Pbkdf2Prf};
use pkcs12::kdf::{Pkcs12KeyType, derive_key};
use zeroize::Zeroizing;

use super::DAMAGED;
use super::ber::{Value, Values, encode};
use crate::files::blocks::Bytes;
use crate::files::encrypted::{EncryptedKey, MAX_ITERATIONS};
use crate::x509::tlv::{OCTET_STRING, SEQUENCE};

pub(super) const UNKNOWN_SCHEME: &str =
    "its kind of protection is unknown here; unpack it with `openssl pkcs12 -legacy -in FILE -out NEW.pem`";

const PBE: &str = "1.2.840.113549.1.12.1.";
const PBMAC1: &str = "1.2.840.113549.1.5.14";
/// RFC 9579, section 9, asks for at least 20 bytes, and a longer key than any digest only costs time.
const PBMAC1_KEY_LEN: std::ops::RangeInclusive<usize> = 20..=64;

/// RFC 7292, appendix B.2: a key of some length from a password, a salt, a purpose and a number of rounds.
type Derive = fn(&[u8], &[u8], Pkcs12KeyType, i32, usize) -> Vec<u8>;

/// A hash function, as each of its uses needs it.
pub(super) struct Hash {
    id: &'static str,
    hmac_id: &'static str,
    prf: Pbkdf2Prf,
    len: usize,
    derive: Derive,
    pbkdf2: fn(&[u8], &[u8], u32, &mut [u8]),
    hmac: fn(&[u8], &[u8]) -> Vec<u8>,
}

// The `pkcs12` crate takes the hashes of one release of RustCrypto, and `hmac` those of the next.
macro_rules! hash {
    ($id:literal, $hmac_id:literal, $prf:ident, $len:literal, $older:ty, $newer:ty) => {
        Hash {
            id: $id,
            hmac_id: $hmac_id,
            prf: Pbkdf2Prf::$prf,
            len: $len,
            derive: derive_key::<$older>,
            pbkdf2: pbkdf2::pbkdf2_hmac::<$newer>,
            hmac: |key, data| {
                let hmac = Hmac::<$newer>::new_from_slice(key).expect("HMAC takes a key of any length");
                hmac.chain_update(data).finalize().into_bytes().to_vec()
            },
        }
    };
}

const SHA1: Hash = hash!("1.3.14.3.2.26", "1.2.840.113549.2.7", HmacWithSha1, 20, sha1::Sha1, sha1_11::Sha1);
pub(super) const SHA256: Hash =
    hash!("2.16.840.1.101.3.4.2.1", "1.2.840.113549.2.9", HmacWithSha256, 32, sha2_10::Sha256, sha2::Sha256);
const HASHES: &[Hash] = &[
    SHA1,
    SHA256,
    hash!("2.16.840.1.101.3.4.2.4", "1.2.840.113549.2.8", HmacWithSha224, 28, sha2_10::Sha224, sha2::Sha224),
    hash!("2.16.840.1.101.3.4.2.2", "1.2.840.113549.2.10", HmacWithSha384, 48, sha2_10::Sha384, sha2::Sha384),
    hash!("2.16.840.1.101.3.4.2.3", "1.2.840.113549.2.11", HmacWithSha512, 64, sha2_10::Sha512, sha2::Sha512),
];

impl Hash {
    /// RFC 7292, appendix B.4. `password` is one of its [`wide_forms`].
    pub fn mac(&self, password: &[u8], salt: &[u8], rounds: u32, data: &[u8]) -> Vec<u8> {
        let key =
            Zeroizing::new((self.derive)(password, salt, Pkcs12KeyType::Mac, rounds.cast_signed(), self.len));
        (self.hmac)(&key, data)
    }
}

/// A passphrase as a BMPString (RFC 7292, appendix B.1). Writers disagree on whether the empty one has a terminator.
pub(super) fn wide_forms(passphrase: &Secret) -> Vec<Bytes> {
    let Ok(text) = str::from_utf8(passphrase.expose()) else { return Vec::new() };
    let mut wide = Zeroizing::new(Vec::with_capacity(2 * text.len() + 2));
    wide.extend(text.encode_utf16().chain([0]).flat_map(u16::to_be_bytes));
    [wide].into_iter().chain(text.is_empty().then(Bytes::default)).collect()
}

/// The rounds of key derivation that a file may still ask for.
pub(super) struct Budget(u32);

impl Budget {
    pub fn new() -> Self {
        Self(MAX_ITERATIONS)
    }

    fn spend(&mut self, rounds: u32) -> Result<(), String> {
        self.0 = (self.0.checked_sub(rounds))
            .ok_or_else(|| format!("it asks for over {MAX_ITERATIONS} rounds of key derivation"))?;
        Ok(())
    }

    /// Whether a MacData is right for `data` under this passphrase.
    pub fn verify(&mut self, mac_data: Value<'_>, data: &[u8], passphrase: &Secret) -> Result<bool, String> {
        let mut fields = mac_data.children();
        let mut digest_info = fields.tagged(SEQUENCE).ok_or(DAMAGED)?.children();
        let mut algorithm = digest_info.tagged(SEQUENCE).ok_or(DAMAGED)?.children();
        let expected = digest_info.take().and_then(Value::octets).ok_or(DAMAGED)?;
        let id = algorithm.identifier().ok_or(DAMAGED)?;
        if id == PBMAC1 {
            return Ok(constant_time_eq(&self.pbmac1(algorithm, data, passphrase)?, &expected));
        }
        let hash = HASHES.iter().find(|hash| hash.id == id).ok_or(UNKNOWN_SCHEME)?;
        let salt = fields.take().and_then(Value::octets).ok_or(DAMAGED)?;
        let rounds = if fields.is_empty() { 1 } else { fields.count().ok_or(DAMAGED)? };
        for form in wide_forms(passphrase) {
            self.spend(rounds)?;
            if constant_time_eq(&hash.mac(&form, &salt, rounds, data), &expected) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// RFC 9579.
    fn pbmac1(
        &mut self,
        mut parameters: Values<'_>,
        data: &[u8],
        passphrase: &Secret,
    ) -> Result<Vec<u8>, String> {
        let mut read = || {
            let mut fields = parameters.tagged(SEQUENCE)?.children();
            let mut kdf = fields.tagged(SEQUENCE)?.children();
            kdf.identifier()?;
            let kdf = Pbkdf2Params::from_der(&kdf.take()?.to_der()?).ok()?;
            let id = fields.tagged(SEQUENCE)?.children().identifier()?;
            let len = kdf.key_length.map(usize::from).filter(|len| PBMAC1_KEY_LEN.contains(len))?;
            let prf = HASHES.iter().find(|hash| hash.prf == kdf.prf)?;
            Some((kdf, len, prf, HASHES.iter().find(|hash| hash.hmac_id == id)?))
        };
        let (kdf, len, prf, hash) = read().ok_or(UNKNOWN_SCHEME)?;
        self.spend(kdf.iteration_count.saturating_mul(len.div_ceil(prf.len) as u32))?;
        let mut key = Secret::zeroed(len);
        (prf.pbkdf2)(passphrase.expose(), kdf.salt.as_bytes(), kdf.iteration_count, key.expose_mut());
        Ok((hash.hmac)(key.expose(), data))
    }

    /// `None` if the passphrase is wrong.
    pub fn decrypt(
        &mut self,
        scheme: Value<'_>,
        ciphertext: &[u8],
        passphrase: &Secret,
    ) -> Result<Option<Secret>, String> {
        let mut fields = scheme.children();
        if let Some(cipher) = fields.identifier().ok_or(DAMAGED)?.strip_prefix(PBE) {
            return self.decrypt_legacy(cipher, fields, ciphertext, passphrase);
        }
        let wrapped =
            encode(SEQUENCE, &[&scheme.to_der().ok_or(DAMAGED)?, &encode(OCTET_STRING, &[ciphertext])]);
        let key = EncryptedKey::parse(&wrapped)?;
        self.spend(key.rounds())?;
        Ok(key.decrypt_if(passphrase, is_one_sequence).ok())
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
        let (salt, rounds) = fields.take().and_then(Value::octets).zip(fields.count()).ok_or(DAMAGED)?;
        for form in wide_forms(passphrase) {
            // The key and the IV take up to three passes between them.
            self.spend(rounds.saturating_mul(3))?;
            let derive = |purpose, len| {
                Zeroizing::new((SHA1.derive)(&form, &salt, purpose, rounds.cast_signed(), len))
            };
            let (key, iv) = (derive(Pkcs12KeyType::EncryptionKey, key_len), derive(Pkcs12KeyType::Iv, 8));
            if let Some(plain) = decrypt(&key, &iv, ciphertext) {
                return Ok(Some(plain));
            }
        }
        Ok(None)
    }
}

fn decrypt_cbc<Mode: KeyIvInit + BlockModeDecrypt>(
    key: &[u8],
    iv: &[u8],
    ciphertext: &[u8],
) -> Option<Secret> {
    let mut buffer = Secret::new(ciphertext);
    let plain = Mode::new_from_slices(key, iv).ok()?.decrypt_padded::<Pkcs7>(buffer.expose_mut()).ok()?;
    is_one_sequence(plain).then(|| Secret::new(plain))
}

/// One wrong passphrase in 256 leaves valid padding.
fn is_one_sequence(plain: &[u8]) -> bool {
    let mut values = Values::new(plain);
    values.tagged(SEQUENCE).is_some() && values.is_empty()
}
