//! Where the extensions enter a server's handshake.

pub use super::hqrt::Answer;
pub use super::kemtls::pdk_server::{
    Acceptance as Authentication, bytes_to_skip, early_suite as cipher_suite,
};
pub use super::kemtls::server::after_certificate;
pub use super::qkd::encode_encrypted_extensions;
use super::{hqrt, qkd};
use crate::Group;
use crate::config::Common;
use crate::error::Result;
use crate::handshake::Agreed;
use crate::wire::Write;
use crate::wire::extension::{Extension, Extensions};

/// What a server does about the offers in one ClientHello.
pub struct Plan<'a> {
    hqrt: hqrt::Plan<'a>,
    pub agreed: Agreed,
}

/// What a HelloRetryRequest asked for: the share of an HQRT KEM, if any.
#[derive(Clone, Copy)]
pub struct Retry(Option<Group>);

impl<'a> Plan<'a> {
    pub fn new(
        config: &Common,
        extensions: &Extensions<'a>,
        resumed: bool,
        retry: Option<Retry>,
    ) -> Result<Self> {
        let hqrt = hqrt::Plan::new(&config.hqrt, extensions, resumed, retry.map(|retry| retry.0))?;
        let agreed = Agreed { hqrt: !matches!(hqrt, hqrt::Plan::Off), qkd: qkd::select(config, extensions)? };
        Ok(Self { hqrt, agreed })
    }

    /// Whether the handshake gets a post-quantum secret whatever its group is.
    pub fn adds_secret(&self) -> bool {
        self.agreed.hqrt
    }

    pub fn needs_retry(&self) -> bool {
        self.retry().0.is_some()
    }

    pub fn retry(&self) -> Retry {
        Retry(if let hqrt::Plan::Ask(kem) = self.hqrt { Some(kem) } else { None })
    }

    pub fn encode_retry(&self, out: &mut Vec<u8>) {
        if let Retry(Some(kem)) = self.retry() {
            Extension::Hqrt.encode(out, |out| out.put_u16(kem.code()));
        }
    }

    /// What goes into the ServerHello of a connection that will get this many `tickets`.
    pub fn answer(self, tickets: u8) -> Result<Option<Answer>> {
        self.hqrt.answer(tickets)
    }
}
