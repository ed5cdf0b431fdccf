//! Files, chains and authorities, checked against OpenSSL and published vectors.

mod authority;
mod credential;
mod files;
mod key_files;
mod limits;
mod local;
mod published;
mod revocation;
mod support;
mod validation;
mod verdict;
