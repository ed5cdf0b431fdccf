//! Tests that reach inside the engine. Those that use only its public face are in `tests/`.

mod codec;
mod key_wear;
mod rfc8448;
