//! The engine through its public face, in memory.

mod config;
mod data;
mod early_data;
mod hqrt;
mod negotiation;
mod report;
mod resumption;
mod rustls_peer;
mod support;
