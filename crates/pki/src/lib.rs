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
mod chain_error;
mod credential;
mod error;
pub mod files;
pub mod inspect;
pub mod pkcs11;
mod text;
mod trust;
mod x509;

pub use chain_error::ChainError;
pub use credential::Credential;
pub use error::Error;
pub use rustls_pki_types::{CertificateDer, ServerName};
pub use trust::{
    CertStatus, Crl, CrlUpdate, OcspError, OcspResponse, OcspStatus, PathSummary, Trust, Validated,
    VerifiedChain,
};
