//! Parses X.509 certificates and signing requests. Nothing here reads a file or decides who is trusted.

pub(crate) mod cert;
pub(crate) mod chain;
pub(crate) mod constraints;
pub(crate) mod csr;
pub(crate) mod dn;
pub(crate) mod names;
pub(crate) mod purpose;
pub(crate) mod tlv;
