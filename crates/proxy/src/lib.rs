//! Kemward's TLS terminator and tunnel.
