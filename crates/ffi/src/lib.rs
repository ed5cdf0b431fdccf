//! A C ABI over Kemward's algorithms and TLS engine. `include/kemward.h` is generated from this crate.
//!
//! # Safety
//!
//! Every function has one contract. A pointer is null or valid for its stated length, strings end in a zero byte,
//! buffers do not overlap, a handle comes from this library and is freed once, and a connection is used by one thread
//! at a time.

mod algorithms;
mod connection;
mod context;
mod envelope;
mod keys;
mod memory;
mod settings;
mod status;
mod tickets;
