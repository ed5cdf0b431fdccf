use super::by_ticket;
use crate::EarlyData;
use crate::auth::finish::Ending;
use crate::auth::{Authenticated, ClientHandshake};
use crate::error::Result;
use crate::state::{Link, Next, State, expect};
use crate::ticket::Provenance;
use crate::wire::{Kind, Message};

pub fn start(handshake: Box<ClientHandshake>, ticket: &Provenance) -> Result<Next> {
    expect(ExpectFinished(handshake, by_ticket(ticket)))
}

struct ExpectFinished(Box<ClientHandshake>, Authenticated);

impl State for ExpectFinished {
    fn expects(&self) -> &'static [Kind] {
        &[Kind::FINISHED]
    }

    fn handle(self: Box<Self>, message: Message<'_>, link: &mut Link<'_>) -> Result<Next> {
        let Self(handshake, authenticated) = *self;
        let ending = Ending::standard(&handshake.keys);
        let mut finishing = handshake.check_finished((ending, authenticated), message, link)?;
        let ClientHandshake { keys, negotiated, .. } = &mut *finishing.handshake;
        if negotiated.early_data == EarlyData::Accepted {
            keys.send(Kind::END_OF_EARLY_DATA, link, |_| {});
            link.outbound.set_key(&keys.traffic.client, link.out)?;
        }
        finishing.finish(link)
    }
}
