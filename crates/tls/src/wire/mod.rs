//! Bytes on the wire: the codec, handshake messages and their extensions. Nothing here holds state.

pub mod certificate;
mod codec;
pub mod extension;
pub mod hello;
mod message;
pub mod ticket;

pub use codec::{Codes, Reader, Write};
pub use message::{HEADER_LEN, HandshakeType, Message};
