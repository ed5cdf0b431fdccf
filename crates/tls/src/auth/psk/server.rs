use super::by_ticket;
use crate::auth::finish::{Ending, ExpectClientFinished, ServerFinishing};
use crate::auth::{Authenticated, ServerHandshake};
use crate::error::Result;
use crate::hello::reply::Reply;
use crate::state::{Link, Next, State, expect};
use crate::ticket::Redeemed;
use crate::wire::{Kind, Message};
use crate::{Protection, request};

pub fn start(reply: Box<Reply>, ticket: Box<Redeemed>, link: &mut Link<'_>) -> Result<Next> {
    match ticket.early_data_id(&reply.config, &reply.negotiated, link.now) {
        Some(id) => {
            let store = reply.config.side().early_data_store.clone();
            request::claim(store, id, move |won, link| resume(reply, &ticket, won, link))
        }
        None => resume(reply, &ticket, false, link),
    }
}

fn resume(reply: Box<Reply>, ticket: &Redeemed, takes_early_data: bool, link: &mut Link<'_>) -> Result<Next> {
    let early =
        takes_early_data.then(|| ticket.early.traffic(reply.negotiated.suite, &reply.transcript.hash()));
    let handshake = reply.send(Some(&ticket.early), takes_early_data, link)?;
    let (authenticated, ending) = (by_ticket(&ticket.state.provenance), Ending::standard(&handshake.keys));
    let finishing = handshake.finish_first(ending, link)?;
    let Some(early) = early else { return expect(ExpectClientFinished(finishing, authenticated)) };

    let ServerHandshake { config, keys, negotiated, .. } = &*finishing.handshake;
    let protection =
        config.common().policy.admit(Protection::new(negotiated, Some(authenticated.identities())))?;
    *link.early_protection = Some(Box::new(protection));
    *link.peer_basis = authenticated.identities.peer_basis.clone();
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
