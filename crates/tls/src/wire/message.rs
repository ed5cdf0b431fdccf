//! The kinds of handshake message (RFC 8446, section 4).

use super::{Reader, Write};
use crate::limits::{CERTIFICATE_LEN, KEY_LIST_LEN, MESSAGE_LEN};

pub const HEADER_LEN: usize = 4;

/// A kind of handshake message.
#[derive(Clone, Copy, Debug)]
pub struct HandshakeType {
    pub code: u8,
    pub name: &'static str,
    /// The longest body that is accepted.
    pub limit: usize,
    /// Whether the keys may change after it, so that nothing may follow it in its record (section 5.1).
    pub ends_record: bool,
}

macro_rules! kinds {
    ($($constant:ident = $code:literal, $name:literal, $limit:expr, ends_record: $ends:literal;)+) => {
        impl HandshakeType {
            $(pub const $constant: Self = Self { code: $code, name: $name, limit: $limit, ends_record: $ends };)+

            pub fn name_of(code: u8) -> &'static str {
                match code {
                    $($code => $name,)+
                    _ => "kind of handshake message",
                }
            }
        }
    };
}

kinds! {
    CLIENT_HELLO = 1, "ClientHello", MESSAGE_LEN, ends_record: true;
    SERVER_HELLO = 2, "ServerHello", MESSAGE_LEN, ends_record: true;
    NEW_SESSION_TICKET = 4, "NewSessionTicket", MESSAGE_LEN, ends_record: false;
    END_OF_EARLY_DATA = 5, "EndOfEarlyData", MESSAGE_LEN, ends_record: true;
    ENCRYPTED_EXTENSIONS = 8, "EncryptedExtensions", MESSAGE_LEN, ends_record: false;
    CERTIFICATE = 11, "Certificate", CERTIFICATE_LEN, ends_record: false;
    CERTIFICATE_REQUEST = 13, "CertificateRequest", MESSAGE_LEN, ends_record: false;
    CERTIFICATE_VERIFY = 15, "CertificateVerify", MESSAGE_LEN, ends_record: false;
    FINISHED = 20, "Finished", MESSAGE_LEN, ends_record: true;
    KEY_UPDATE = 24, "KeyUpdate", MESSAGE_LEN, ends_record: true;
    KEM_ENCAPSULATION = 30, "KEMEncapsulation", MESSAGE_LEN, ends_record: false;
    QKD = 241, "QKD message", KEY_LIST_LEN, ends_record: true;
    MESSAGE_HASH = 254, "message_hash", 0, ends_record: false;
}

impl PartialEq for HandshakeType {
    fn eq(&self, other: &Self) -> bool {
        self.code == other.code
    }
}

impl HandshakeType {
    /// This kind, at a point where the keys change after it.
    pub const fn before_key_change(self) -> Self {
        Self { ends_record: true, ..self }
    }

    /// Appends a message of this kind, and returns it.
    pub fn encode(self, out: &mut Vec<u8>, body: impl FnOnce(&mut Vec<u8>)) -> &[u8] {
        let start = out.len();
        out.push(self.code);
        out.vector::<3>(body);
        &out[start..]
    }
}

/// A whole handshake message from the peer.
#[derive(Clone, Copy)]
pub struct Message<'a> {
    pub kind: HandshakeType,
    /// The message with its header, as the transcript holds it.
    pub bytes: &'a [u8],
}

impl<'a> Message<'a> {
    pub fn body(self) -> Reader<'a> {
        Reader::new(self.kind.name, &self.bytes[HEADER_LEN..])
    }
}
