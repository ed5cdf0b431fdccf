//! Files, chains and authorities, checked against OpenSSL and published vectors.

mod authority;
mod credential;
mod files;
mod local;
mod support;
mod validation;
mod verdict;
