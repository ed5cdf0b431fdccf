//! Authentication by a ticket's key: a Finished under it shows that the peer was in the earlier connection.

pub mod client;
pub mod server;

use super::Authenticated;
use crate::ticket::Provenance;

fn by_ticket(ticket: &Provenance) -> Authenticated {
    Authenticated { identities: ticket.inherited_identities(), peer_chain: None }
}
