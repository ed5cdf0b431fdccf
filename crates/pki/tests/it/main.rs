//! Files, chains and authorities, checked against OpenSSL and published vectors.

mod authority;
mod company;
mod credential;
mod crl_updates;
mod encodings;
mod extras;
mod files;
mod key_files;
mod large_crls;
mod limits;
mod local;
mod ocsp;
mod pkits;
mod published;
mod rechecks;
mod remembered;
mod revocation;
mod support;
mod trust_files;
mod validation;
mod verdict;
