use super::by_ticket;
use crate::Protection;
use crate::auth::finish::{ExpectClientFinished, ServerFinishing};
use crate::auth::{Authenticated, ServerHandshake};
use crate::error::Result;
use crate::schedule::TrafficSecret;
use crate::state::{Link, Next, State, expect};
use crate::ticket::Redeemed;
use crate::wire::{Kind, Message};

pub fn start(
    handshake: Box<ServerHandshake>,
    ticket: &Redeemed,
    early: Option<TrafficSecret>,
    link: &mut Link<'_>,
) -> Result<Next> {
    let authenticated = by_ticket(&ticket.state.provenance);
    let finishing = handshake.send_finished(link)?;
    let Some(early) = early else { return expect(ExpectClientFinished(finishing, authenticated)) };

    let ServerHandshake { config, keys, negotiated, .. } = &*finishing.handshake;
    let protection =
        config.common().policy.admit(Protection::new(negotiated, Some(authenticated.identities())))?;
    *link.early_protection = Some(Box::new(protection));
    keys.log.early(&early);
    link.inbound.expect_early_data(&early, ticket.state.max_early_data as usize)?;
    expect(ExpectEndOfEarlyData(finishing, authenticated))
}

struct ExpectEndOfEarlyData(ServerFinishing, Authenticated);

impl State for ExpectEndOfEarlyData {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::END_OF_EARLY_DATA]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self(mut finishing, authenticated) = *self;
        message.body().all(|_| Ok(()))?;
        let keys = &mut finishing.handshake.keys;
        keys.transcript.add(message.bytes);
        link.inbound.expect_handshake(&keys.traffic.client)?;
        expect(ExpectClientFinished(finishing, authenticated))
    }
}
