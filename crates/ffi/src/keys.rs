//! Making, loading and encoding keys.

use std::ffi::c_char;

use kemward_crypto::{KeyAlgorithm, KeyForm, PrivateKey, PublicKey, Secret};

use crate::memory::{KemwardOutput, bytes, guard, non_null, put, put_handle, text};
use crate::status::{KemwardStatus, Result, invalid};

const GLASSLESS: &[u8] = b"HKEM";

/// A private key. Threads may share it.
pub struct KemwardKey(pub PrivateKey);

pub unsafe fn algorithm_named(name: *const c_char) -> Result<KeyAlgorithm> {
    Ok(KeyAlgorithm::from_name(unsafe { text(name) }?)?)
}

pub unsafe fn public_key(algorithm: *const c_char, raw: *const u8, len: usize) -> Result<PublicKey> {
    Ok(unsafe { PublicKey::from_raw(algorithm_named(algorithm)?, bytes(raw, len)?) }?)
}

fn encode(key: &PrivateKey) -> Result<Secret> {
    Ok(if key.algorithm().pem_name().is_some() { key.to_raw()? } else { key.to_pkcs8() })
}

/// Makes a key. Unless null, `public_key` and `encoded` get what `kemward_key_get` gives under those names.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_key_generate(
    algorithm: *const c_char,
    key: *mut *mut KemwardKey,
    public_key: Option<&mut KemwardOutput>,
    encoded: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let made = PrivateKey::generate(algorithm_named(algorithm)?)?;
            public_key.map_or(Ok(()), |output| output.put(made.public_key().as_bytes()))?;
            encoded.map_or(Ok(()), |output| output.put(encode(&made)?.expose()))?;
            put_handle(key, KemwardKey(made))
        })
    }
}

/// Loads a private key: DER or GlaSSLess's form if `algorithm` is null, and else a KEM's raw key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_key_load(
    algorithm: *const c_char,
    data: *const u8,
    len: usize,
    key: *mut *mut KemwardKey,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let loaded = match bytes(data, len)? {
                data if !algorithm.is_null() => PrivateKey::from_raw(algorithm_named(algorithm)?, data),
                data if data.starts_with(GLASSLESS) => PrivateKey::from_glassless(data),
                data => PrivateKey::from_der(data),
            };
            put_handle(key, KemwardKey(loaded?))
        })
    }
}

/// Gives a key's `algorithm`, its raw `public_key`, or the key itself: `encoded` (PKCS#8, or raw for a hybrid that has
/// no OID), `raw` (KEMs only), or as PKCS#8 in the form `seed`, `expanded` or `both`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_key_get(
    key: Option<&KemwardKey>,
    what: *const c_char,
    value: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let key = &non_null(key)?.0;
            let found = match text(what)? {
                "algorithm" => Secret::new(key.algorithm().name().as_bytes()),
                "public_key" => Secret::new(key.public_key().as_bytes()),
                "encoded" => encode(key)?,
                "raw" => key.to_raw()?,
                "seed" => key.to_pkcs8_as(KeyForm::Seed)?,
                "expanded" => key.to_pkcs8_as(KeyForm::Expanded)?,
                "both" => key.to_pkcs8_as(KeyForm::Both)?,
                other => return Err(invalid(format!("a key has no {other:?}"))),
            };
            put(value, found.expose())
        })
    }
}

/// Wipes and frees a key. Null is ignored.
#[unsafe(no_mangle)]
pub extern "C" fn kemward_key_free(key: Option<Box<KemwardKey>>) {
    drop(key);
}

/// Checks a public key, and gives its algorithm's name and the raw key, which the other functions take.
/// It is a SubjectPublicKeyInfo or GlaSSLess's form if `algorithm` is null, and else raw.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_public_key_load(
    algorithm: *const c_char,
    data: *const u8,
    len: usize,
    name: Option<&mut KemwardOutput>,
    raw: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let key = match bytes(data, len)? {
                _ if !algorithm.is_null() => public_key(algorithm, data, len)?,
                data if data.starts_with(GLASSLESS) => PublicKey::from_glassless(data)?,
                data => PublicKey::from_spki(data)?,
            };
            put(name, key.algorithm().name().as_bytes())?;
            put(raw, key.as_bytes())
        })
    }
}

/// Encodes a raw public key as a SubjectPublicKeyInfo. A hybrid that has no OID stays raw.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_public_key_encode(
    algorithm: *const c_char,
    raw: *const u8,
    raw_len: usize,
    encoded: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || match public_key(algorithm, raw, raw_len)? {
            key if key.algorithm().pem_name().is_some() => put(encoded, key.as_bytes()),
            key => put(encoded, &key.to_spki()),
        })
    }
}
