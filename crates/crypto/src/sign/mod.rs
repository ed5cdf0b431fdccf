//! The adapters for signatures.

pub(crate) mod classical;
pub(crate) mod composite;
pub(crate) mod ecdsa;
pub(crate) mod ed25519;
#[cfg(feature = "research")]
pub(crate) mod falcon;
pub(crate) mod lms;
pub(crate) mod ml_dsa;
pub(crate) mod pss;
pub(crate) mod rsa;
pub(crate) mod slh_dsa;

use crate::traits::GENERATION_FAILED;
use crate::{Error, Secret};

const SIGNING_FAILED: Error = Error::Library("sign");

/// The privateKey field of a PKCS#8 document that the library wrote.
fn private_key_field(document: &[u8]) -> Result<Secret, Error> {
    let info = pkcs8::PrivateKeyInfoRef::try_from(document).map_err(|_| GENERATION_FAILED)?;
    Ok(Secret::new(info.private_key.as_bytes()))
}
