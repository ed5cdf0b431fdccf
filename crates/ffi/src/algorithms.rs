//! KEMs, signatures and HKDF.

use std::ffi::c_char;

use kemward_crypto::{Hash, HmacKey, Secret};

use crate::keys::{self, KemwardKey, algorithm_named};
use crate::memory::{KemwardOutput, bytes, guard, non_null, put, text};
use crate::status::{KemwardStatus, Result, invalid};

/// An algorithm's sizes in bytes. What it does not have is 0, and what varies is the largest for a key that we make.
#[repr(C)]
pub struct KemwardSizes {
    /// The raw public key.
    pub public_key: usize,
    /// A signature.
    pub signature: usize,
    /// A ciphertext.
    pub ciphertext: usize,
    /// The shared secret.
    pub shared_secret: usize,
}

/// Whether this build runs on AWS-LC's FIPS module.
#[unsafe(no_mangle)]
pub extern "C" fn kemward_is_fips() -> bool {
    kemward_crypto::is_fips()
}

/// Gives an algorithm's sizes, or says that this build does not have it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_algorithm(
    algorithm: *const c_char,
    sizes: Option<&mut KemwardSizes>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let found = algorithm_named(algorithm)?.sizes();
            *non_null(sizes)? = KemwardSizes {
                public_key: found.public_key,
                signature: found.signature.unwrap_or(0),
                ciphertext: found.ciphertext.unwrap_or(0),
                shared_secret: found.shared_secret.unwrap_or(0),
            };
            Ok(())
        })
    }
}

/// Makes a secret, and the ciphertext that carries it to the holder of a raw public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_encapsulate(
    algorithm: *const c_char,
    public_key: *const u8,
    public_key_len: usize,
    ciphertext: Option<&mut KemwardOutput>,
    secret: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let (sent, shared) = keys::public_key(algorithm, public_key, public_key_len)?.encapsulate()?;
            put(ciphertext, &sent)?;
            put(secret, shared.expose())
        })
    }
}

/// Recovers a secret. For X25519 and X448, the ciphertext is the peer's raw public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_decapsulate(
    key: Option<&KemwardKey>,
    ciphertext: *const u8,
    ciphertext_len: usize,
    secret: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            put(secret, non_null(key)?.0.decapsulate(bytes(ciphertext, ciphertext_len)?)?.expose())
        })
    }
}

/// Signs a message, under a context that may be empty.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_sign(
    key: Option<&KemwardKey>,
    message: *const u8,
    message_len: usize,
    context: *const u8,
    context_len: usize,
    signature: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let (key, message, context) =
                (&non_null(key)?.0, bytes(message, message_len)?, bytes(context, context_len)?);
            put(signature, &key.sign_with_context(key.try_default_scheme()?, message, context)?)
        })
    }
}

/// Checks a signature with a raw public key.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_verify(
    algorithm: *const c_char,
    public_key: *const u8,
    public_key_len: usize,
    message: *const u8,
    message_len: usize,
    context: *const u8,
    context_len: usize,
    signature: *const u8,
    signature_len: usize,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let key = keys::public_key(algorithm, public_key, public_key_len)?;
            let (message, context) = (bytes(message, message_len)?, bytes(context, context_len)?);
            let scheme = key.algorithm().try_default_scheme()?;
            Ok(key.verify_with_context(scheme, message, context, bytes(signature, signature_len)?)?)
        })
    }
}

unsafe fn hash_named(name: *const c_char) -> Result<Hash> {
    match unsafe { text(name) }? {
        "SHA256" => Ok(Hash::Sha256),
        "SHA384" => Ok(Hash::Sha384),
        "SHA512" => Ok(Hash::Sha512),
        other => {
            Err(KemwardStatus::Unsupported.because(format!("{other:?} is not SHA256, SHA384 or SHA512")))
        }
    }
}

/// HKDF-Extract (RFC 5869), with the hash `SHA256`, `SHA384` or `SHA512`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_hkdf_extract(
    hash: *const c_char,
    salt: *const u8,
    salt_len: usize,
    input: *const u8,
    input_len: usize,
    key: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            put(
                key,
                HmacKey::new(hash_named(hash)?, bytes(salt, salt_len)?)
                    .mac(bytes(input, input_len)?)
                    .expose(),
            )
        })
    }
}

/// HKDF-Expand, to the whole capacity of `output`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn kemward_hkdf_expand(
    hash: *const c_char,
    key: *const u8,
    key_len: usize,
    info: *const u8,
    info_len: usize,
    output: Option<&mut KemwardOutput>,
    error: Option<&mut KemwardOutput>,
) -> KemwardStatus {
    unsafe {
        guard(error, || {
            let (hash, output) = (hash_named(hash)?, non_null(output)?);
            let digest = hash.output_len();
            if key_len < digest || output.room() > 255 * digest {
                return Err(invalid(format!(
                    "HKDF needs a key of {digest} bytes or more, and gives at most {}",
                    255 * digest
                )));
            }
            let mut expanded = Secret::zeroed(output.room());
            hash.hkdf_expand(
                &Secret::new(bytes(key, key_len)?),
                bytes(info, info_len)?,
                expanded.expose_mut(),
            )?;
            output.put(expanded.expose())
        })
    }
}
