//! Encapsulation to ML-KEM-768, where this library can run. It never holds a private key.

use graviola::key_agreement::mlkem768::EncapKey;
use graviola::util::is_cpu_supported;

use crate::{Error, is_fips};

const PUBLIC_KEY_LEN: usize = 1184;

/// The key, if it is ML-KEM-768's and this build and processor may use the library, which would otherwise panic.
pub(super) fn takes(public_key: &[u8]) -> Option<&[u8; PUBLIC_KEY_LEN]> {
    public_key.try_into().ok().filter(|_| !is_fips() && is_cpu_supported())
}

pub(super) fn encapsulate(
    public_key: &[u8; PUBLIC_KEY_LEN],
    ciphertext: &mut Vec<u8>,
    secret: &mut [u8],
) -> Result<(), Error> {
    // This makes the modulus check of FIPS 203, section 7.2.
    let key = EncapKey::from_bytes(public_key).map_err(|_| Error::InvalidPublicKey)?;
    let (shared, sealed) = key.encaps().map_err(|_| Error::Library("draw random bytes"))?;
    ciphertext.extend_from_slice(sealed.as_ref());
    secret.copy_from_slice(shared.as_ref());
    Ok(())
}
