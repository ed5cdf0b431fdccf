//! Kemward's algorithms.
//!
//! Each algorithm is a row of a table, reached through a small `Copy` handle: [`Group`],
//! [`CipherSuite`], [`KeyAlgorithm`] or [`SignatureScheme`]. A row holds the names, code points and
//! sizes, and points to an adapter over the library that does the arithmetic.
//!
//! ```
//! use kemward_crypto::Group;
//!
//! let group: Group = "x25519mlkem768".parse()?;
//! let key = group.generate()?;
//! let (ciphertext, sent) = group.encapsulate(key.public_key())?;
//! assert_eq!(key.decapsulate(&ciphertext)?, sent);
//! # Ok::<(), kemward_crypto::Error>(())
//! ```

mod aead;
mod error;
mod fips;
mod hash;
mod kem;
mod key;
mod one_time;
pub mod random;
mod secret;
mod seeded;
mod sign;
mod signer;
mod table;
mod traits;

pub use aead::{Aead, AeadKey, NONCE_LEN, TAG_LEN};
pub use error::Error;
pub use fips::is_fips;
pub use hash::{Digest, Hash, Hasher, HmacKey, insecure_sha1};
pub use key::{EphemeralKey, PrivateKey, PublicKey};
pub use one_time::one_time_tag;
pub use secret::{Secret, constant_time_eq};
pub use seeded::KeyForm;
pub use signer::{Decapsulator, KeyError, KeyHandle, Signer};
pub use table::{
    CipherSuite, Group, KeyAlgorithm, KeySizes, SignatureAlgorithm, SignatureScheme, Standing,
    certificate_verifiers,
};
