//! Blocking and Tokio streams for the Kemward TLS engine.
