//! The record layer (RFC 8446, section 5): framing, protection and usage limits.

mod cipher;
mod inbound;
mod joiner;
mod outbound;

pub use inbound::{Content, Inbound};
pub use joiner::{ACROSS_KEYS, Joiner};
pub use outbound::Outbound;

/// Which end of the connection this is.
#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Client,
    Server,
}

const HEADER_LEN: usize = 5;
/// The least limit that RFC 8449 allows. Alerts and key updates fit in it whole.
pub const MIN_FRAGMENT_LEN: usize = 64;
pub const MAX_PLAINTEXT_LEN: usize = 1 << 14;
const MAX_CIPHERTEXT_LEN: usize = MAX_PLAINTEXT_LEN + 256;

/// The length of the longest record, with its header. A buffer of this size always holds one.
pub const MAX_RECORD_LEN: usize = HEADER_LEN + MAX_CIPHERTEXT_LEN;

const CHANGE_CIPHER_SPEC: u8 = 20;
const ALERT: u8 = 21;
const HANDSHAKE: u8 = 22;
const APPLICATION_DATA: u8 = 23;

fn header(content_type: u8, version: u16, len: usize) -> [u8; HEADER_LEN] {
    let ([major, minor], [high, low]) = (version.to_be_bytes(), (len as u16).to_be_bytes());
    [content_type, major, minor, high, low]
}
