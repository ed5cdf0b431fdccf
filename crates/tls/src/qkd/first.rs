//! The first exchange, which holds back data, the exporter and tickets until it has an outcome.

use kemward_crypto::Secret;

use super::Exchange;
use super::chain::Chain;
use crate::config::Common;
use crate::error::Result;
use crate::established::Established;
use crate::limits::{self, Allowance};
use crate::request::{self, Then};
use crate::schedule::{ExporterSecret, ResumptionSecret};
use crate::state::{Link, Next, State, expect};
use crate::wire::{Kind, Message};
use crate::{Error, Preference, Qkd, Refusal, Shortfall};

/// A connection that may now carry data, and the source of its tickets if it has any.
pub type Ready = (Box<Established>, Option<ResumptionSecret>);

/// A connection that both Finished messages have confirmed, with the base of its chain if the exchange is on.
pub struct Confirmed {
    pub ready: Ready,
    pub base: Option<Secret>,
    pub is_client: bool,
}

/// Runs the exchange, if it is on, and then goes on.
pub fn run(
    config: &Common,
    confirmed: Confirmed,
    link: &mut Link<'_>,
    then: impl Then<Ready>,
) -> Result<Next> {
    let Confirmed { ready: (mut established, resumption), base, is_client } = confirmed;
    let report = established.protection();
    // The key is mixed into a post-quantum secret, and that secret is all that a fallback has.
    if (base.is_some() || report.qkd != Qkd::Off) && !report.quantum_safe.confidentiality {
        let refusal = Refusal { protection: report.clone(), cause: Shortfall::KeyExchange, detail: None };
        return Err(Error::Refused(Box::new(refusal)));
    }
    let (Some(secret), Some((preference, settings))) = (base, &config.qkd) else {
        return then((established, resumption), link);
    };
    // A pinned server has no certificate, and is known by the name that was asked for.
    let names = if is_client && report.peer_names.is_empty() {
        report.server_name.as_slice()
    } else {
        &report.peer_names
    };
    let peer = report.quantum_safe.client_authentication.and_then(|_| settings.manager.peer(names));
    let mut sae_ids = peer.as_ref().map(|peer| peer.sae_ids().map(String::from)).unwrap_or_default();
    if !is_client {
        sae_ids.reverse();
    }
    let chain = Chain { suite: report.cipher_suite, secret, epoch: 0, sae_ids };
    let settings = (settings.clone(), *preference == Preference::Require);
    established.exchange = Some(Box::new(Exchange::new(settings, (is_client, peer), chain, link.now)));
    First { established, resumption, messages: limits::FIRST_KEY_MESSAGES, then: Box::new(then) }
        .proceed(link)
}

struct First {
    established: Box<Established>,
    resumption: Option<ResumptionSecret>,
    messages: Allowance,
    then: Box<dyn Then<Ready>>,
}

impl First {
    fn proceed(mut self, link: &mut Link<'_>) -> Result<Next> {
        if !self.has_outcome()
            && let Some(request) =
                self.established.with_exchange(|exchange| exchange.advance(link))?.flatten()
        {
            return request::take_keys(request, move |answer, link| {
                self.established.with_exchange(|exchange| exchange.answer(answer, link))?;
                self.proceed(link)
            });
        }
        if !self.has_outcome() {
            return expect(self);
        }
        let Self { mut established, mut resumption, then, .. } = self;
        if let Some(stage) = established.exchange.as_mut().and_then(|exchange| exchange.first_stage.take()) {
            let hash = established.protection().cipher_suite.hash();
            established.exporter = ExporterSecret { hash, secret: stage.derive("qkd exporter") };
            resumption =
                resumption.map(|_| ResumptionSecret { hash, secret: stage.derive("qkd resumption") });
        }
        then((established, resumption), link)
    }

    fn has_outcome(&self) -> bool {
        self.established.exchange.as_ref().is_some_and(|exchange| exchange.status.attempts > 0)
    }
}

impl State for First {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::QKD]
    }

    fn handle(mut self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        self.messages.spend(1)?;
        self.established.with_exchange(|exchange| exchange.handle(message, link))?;
        self.proceed(link)
    }
}
