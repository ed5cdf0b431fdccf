//! A quantum-safe TLS 1.3 engine with no I/O of its own.
