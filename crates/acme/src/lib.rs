//! ACME (RFC 8555): a server for a CA's folder, and a client that enrols and renews certificates.

pub mod client;
pub mod http;
pub mod server;
