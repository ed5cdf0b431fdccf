//! The algorithms, checked against published vectors and OpenSSL.

mod groups;
mod ml_dsa;
mod signatures;
mod support;
mod symmetric;
mod table;
