//! Key and certificate files, chain validation and the certificate authority of Kemward.
//!
//! A [`Credential`] is what one side presents, a [`Trust`] is what the other side accepts, and a
//! [`VerifiedChain`] is the proof that it did.
//!
//! ```
//! use kemward_crypto::KeyAlgorithm;
//! use kemward_pki::{ServerName, ca};
//!
//! let authority = ca::Authority::generate(&ca::Options::new(KeyAlgorithm::ML_DSA_65))?;
//! let server = authority.issue(&ca::Leaf::server(["db.example"]))?;
//!
//! let name = ServerName::try_from("db.example")?;
//! let now = std::time::SystemTime::now();
//! let verified = authority.trust().verify_server(server.chain().to_vec(), &name, now)?;
//! assert!(verified.is_quantum_safe());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

pub mod ca;
mod cert;
mod chain_error;
mod constraints;
mod credential;
mod crl;
mod error;
pub mod files;
pub mod inspect;
mod names;
mod ocsp;
mod search;
mod summary;
mod text;
mod tlv;
mod trust;
mod verified;

pub use chain_error::ChainError;
pub use credential::Credential;
pub use crl::Crl;
pub use error::Error;
pub use ocsp::{CertStatus, OcspError, OcspResponse, OcspStatus};
pub use rustls_pki_types::{CertificateDer, ServerName};
pub use summary::PathSummary;
pub use trust::Trust;
pub use verified::{Validated, VerifiedChain};
