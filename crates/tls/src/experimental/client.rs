//! Where the extensions enter a client's handshake.

pub use super::kemtls::client::after_certificate;
use super::kemtls::pdk_client::ForgetGuard;
pub use super::kemtls::pdk_client::{Offer as Authentication, prepare};
pub use super::qkd::read_encrypted_extensions;
use super::{TicketDecapsulator, hqrt, qkd};
use crate::config::Common;
use crate::error::Result;
use crate::handshake::{Agreed, Context};
use crate::ticket::Session;
use crate::wire::extension::{Extensions, Offered};
use crate::{ClientConfig, Error, Group, Secret, ServerName};

/// What a client offers, up to the ServerHello.
pub struct Offer {
    hqrt: hqrt::Offer,
    pub authentication: Option<Authentication>,
    tickets_guard: Option<ForgetGuard>,
}

/// What the ServerHello took up.
pub struct Answer {
    pub agreed: Agreed,
    pub secret: Option<Secret>,
    pub ticket_key: Option<TicketDecapsulator>,
    pub authentication: Option<Authentication>,
}

pub fn allows_early_data(config: &Common) -> bool {
    config.qkd.is_none()
}

impl Offer {
    pub fn new(config: &ClientConfig, session: Option<&Session>) -> Result<Self> {
        let hqrt = hqrt::Offer::new(config, session.map(|session| session.state.origin.strength))?;
        Ok(Self { hqrt, authentication: None, tickets_guard: None })
    }

    /// A hello with a ticket calls this in place of [`prepare`].
    pub fn with_ticket(self, config: &ClientConfig, name: &ServerName<'_>, cx: &mut Context<'_>) -> Self {
        let tickets_guard = ForgetGuard::tickets(config, name);
        cx.progress.rests_on_remembered_key = tickets_guard.is_some();
        Self { tickets_guard, ..self }
    }

    /// Whether the ticket gives post-quantum confidentiality, so that a classical key share will do.
    pub fn ticket_is_enough(&self) -> bool {
        self.hqrt.rests_on_ticket()
    }

    pub fn encode(&self, config: &Common, out: &mut Vec<u8>, offered: &mut Offered) {
        qkd::offer(config, out, offered);
        self.hqrt.encode(&config.hqrt, out, offered);
    }

    /// Reads a HelloRetryRequest, and says whether it asks for anything of these extensions.
    pub fn retry(&mut self, config: &Common, extensions: &Extensions<'_>) -> Result<bool> {
        self.hqrt.retry(&config.hqrt, extensions)
    }

    /// Runs once the ServerHello's group is known, and whether it `resumed`.
    pub fn conclude(
        self,
        config: &ClientConfig,
        name: &ServerName<'_>,
        extensions: &Extensions<'_>,
        group: Group,
        resumed: bool,
        cx: &mut Context<'_>,
    ) -> Result<Answer> {
        let Self { hqrt, authentication, mut tickets_guard } = self;
        tickets_guard.take_if(|_| resumed).into_iter().for_each(ForgetGuard::keep);
        cx.progress.rests_on_remembered_key &= authentication.is_some() || tickets_guard.is_some();
        let answer = hqrt.conclude(extensions, group, resumed);
        if let (Err(Error::TicketDowngrade), Some(store)) = (&answer, &config.side().sessions) {
            store.forget(&Session::key(name));
        }
        let (secret, ticket_key) = answer?.unzip();
        let agreed = Agreed { hqrt: secret.is_some(), ..Agreed::default() };
        Ok(Answer { agreed, secret, ticket_key, authentication })
    }
}
