//! What a handshake state is, and what it may touch.

use std::sync::Arc;
use std::time::SystemTime;

use crate::Protection;
use crate::auth::peer::Basis;
use crate::error::Result;
use crate::established::Established;
use crate::record::{Inbound, Outbound};
use crate::request::{Answer, Request};
use crate::wire::{Kind, Message};

/// A point in the handshake. It holds only what is known by then, and a message consumes it.
pub trait State: Send + Sync {
    /// No message of another kind reaches [`State::handle`].
    fn expects(&self) -> &'static [Kind];

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next>;
}

pub type Continuation = Box<dyn FnOnce(Answer, &mut Link<'_>) -> Result<Next> + Send + Sync>;

pub enum Next {
    Expect(Box<dyn State>),
    /// The handshake goes on when the caller has answered the request.
    Suspend(Request, Continuation),
    Established(Box<Established>),
}

pub fn expect(state: impl State + 'static) -> Result<Next> {
    Ok(Next::Expect(Box::new(state)))
}

/// The parts of a connection that outlive each state.
pub struct Channel {
    pub inbound: Inbound,
    pub outbound: Outbound,
    /// Set once policy has admitted data that comes before the peer's Finished. Writing is then allowed.
    pub early_protection: Option<Box<Protection>>,
    /// Whether a failure may be due to a server key that the client only remembered.
    pub rests_on_remembered_key: bool,
    /// Set as soon as there is a protection report.
    pub peer_basis: Basis,
    /// At a server, the entries of the client's ALPN extension.
    pub offered_protocols: Option<Arc<[u8]>>,
}

impl Channel {
    pub fn new(is_server: bool) -> Self {
        Self {
            inbound: Inbound::new(is_server),
            outbound: Outbound::default(),
            early_protection: None,
            rests_on_remembered_key: false,
            peer_basis: Basis::Nothing,
            offered_protocols: None,
        }
    }

    pub fn link<'a>(&'a mut self, now: SystemTime, out: &'a mut Vec<u8>) -> Link<'a> {
        let Self {
            inbound,
            outbound,
            early_protection,
            rests_on_remembered_key,
            peer_basis,
            offered_protocols,
        } = self;
        Link {
            inbound,
            outbound,
            early_protection,
            rests_on_remembered_key,
            peer_basis,
            offered_protocols,
            now,
            out,
        }
    }
}

/// A [`Channel`] during one call.
pub struct Link<'a> {
    pub inbound: &'a mut Inbound,
    pub outbound: &'a mut Outbound,
    pub early_protection: &'a mut Option<Box<Protection>>,
    pub rests_on_remembered_key: &'a mut bool,
    pub peer_basis: &'a mut Basis,
    pub offered_protocols: &'a mut Option<Arc<[u8]>>,
    pub now: SystemTime,
    pub out: &'a mut Vec<u8>,
}
