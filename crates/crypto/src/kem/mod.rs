//! The adapters for key encapsulation.

pub(crate) mod composite;
mod concatenated;
pub(crate) mod ecdh;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod graviola;
pub(crate) mod key_types;
pub(crate) mod ml_kem;
#[cfg(feature = "research")]
pub(crate) mod research;
pub(crate) mod x448;

pub(crate) use concatenated::Concatenated;

use crate::Error;
use crate::traits::{Decapsulate, GENERATION_FAILED, Kem, Sizes};

const WRONG_LENGTH: Error = Error::InvalidPrivateKey("it has the wrong length for its algorithm");
