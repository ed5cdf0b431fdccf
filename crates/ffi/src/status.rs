//! How a call ends: a status and a message.

use std::fmt::Display;

/// How a call ended. Later releases may add values.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KemwardStatus {
    /// It worked.
    Ok = 0,
    /// An argument is null or out of range, or the call does not fit the connection's state.
    InvalidArgument = 1,
    /// This build has no algorithm of that name.
    Unsupported = 2,
    /// A key or certificate is malformed, or of the wrong kind.
    InvalidKey = 3,
    /// A ciphertext or an envelope does not open.
    InvalidCiphertext = 4,
    /// A signature is not valid.
    BadSignature = 5,
    /// An output is too small. Its `len` is now the size that it needs.
    TooSmall = 6,
    /// The connection has failed. Send its remaining output, which tells the peer.
    Tls = 7,
    /// A fault in the library.
    Internal = 8,
}

pub struct Failure(pub KemwardStatus, pub String);

pub type Result<T> = std::result::Result<T, Failure>;

impl KemwardStatus {
    pub fn because(self, cause: impl Display) -> Failure {
        Failure(self, cause.to_string())
    }
}

pub fn invalid(cause: impl Display) -> Failure {
    KemwardStatus::InvalidArgument.because(cause)
}

impl From<kemward_crypto::Error> for Failure {
    fn from(error: kemward_crypto::Error) -> Self {
        use kemward_crypto::Error::*;
        let status = match error {
            UnknownName { .. } | UnsupportedAlgorithm(_) | NoContexts(_) => KemwardStatus::Unsupported,
            InvalidCiphertext | Decrypt => KemwardStatus::InvalidCiphertext,
            BadSignature => KemwardStatus::BadSignature,
            ContextTooLong | NoSuchForm(_) => KemwardStatus::InvalidArgument,
            Library(_) => KemwardStatus::Internal,
            _ => KemwardStatus::InvalidKey,
        };
        status.because(error)
    }
}

impl From<kemward_pki::Error> for Failure {
    fn from(error: kemward_pki::Error) -> Self {
        KemwardStatus::InvalidKey.because(error)
    }
}

impl From<kemward_tls::ConfigError> for Failure {
    fn from(error: kemward_tls::ConfigError) -> Self {
        invalid(error)
    }
}

impl From<kemward_tls::Error> for Failure {
    fn from(error: kemward_tls::Error) -> Self {
        match error {
            kemward_tls::Error::Misuse(_) => invalid(error),
            _ => KemwardStatus::Tls.because(error),
        }
    }
}
