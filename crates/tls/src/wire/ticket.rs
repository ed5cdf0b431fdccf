//! NewSessionTicket and the pre_shared_key extension (RFC 8446, sections 4.2.11 and 4.6.1).

use super::extension::{Extension, Extensions, Place};
use super::{Message, Reader, Write};
use crate::Error;
use crate::error::Result;
use crate::limits::TICKETS_TRIED;

pub const PSK_DHE_KE: u8 = 1;
const SHORTEST_BINDER: usize = 32;

/// A NewSessionTicket without its extensions.
pub struct NewSessionTicket<'a> {
    pub lifetime_seconds: u32,
    pub age_add: u32,
    pub nonce: &'a [u8],
    pub ticket: &'a [u8],
}

impl<'a> NewSessionTicket<'a> {
    pub fn parse(message: Message<'a>) -> Result<(Self, Extensions<'a>)> {
        message.body().all(|body| {
            let (lifetime_seconds, age_add) = (body.u32()?, body.u32()?);
            let (nonce, ticket) = (body.vector::<1>()?.bytes(), body.filled::<2>()?.bytes());
            let extensions = Extensions::split(body.vector::<2>()?)?.request(Place::NewSessionTicket)?;
            Ok((Self { lifetime_seconds, age_add, nonce, ticket }, extensions))
        })
    }

    pub fn encode(&self, out: &mut Vec<u8>, extensions: impl FnOnce(&mut Vec<u8>)) {
        out.put_u32(self.lifetime_seconds);
        out.put_u32(self.age_add);
        out.opaque::<1>(self.nonce);
        out.opaque::<2>(self.ticket);
        out.vector::<2>(extensions);
    }
}

/// One ticket in a ClientHello.
pub struct OfferedTicket<'a> {
    pub ticket: &'a [u8],
    pub obfuscated_age: u32,
    pub binder: &'a [u8],
}

/// A ClientHello's pre_shared_key.
pub struct OfferedTickets<'a> {
    /// The first few.
    pub tickets: Vec<OfferedTicket<'a>>,
    /// How many bytes at the end of the ClientHello its binders do not cover.
    pub binders_len: usize,
}

impl<'a> OfferedTickets<'a> {
    pub fn from_extensions(extensions: &Extensions<'a>) -> Result<Option<Self>> {
        if extensions.has(Extension::PreSharedKey) && !extensions.is_last(Extension::PreSharedKey) {
            return Err(Error::Illegal("pre_shared_key is not its last extension"));
        }
        extensions.get(Extension::PreSharedKey, Self::parse)
    }

    fn parse(body: &mut Reader<'a>) -> Result<Self> {
        const MISCOUNTED: Error = Error::Illegal("its tickets and binders differ in number");
        let (identities, mut binders) = (body.filled::<2>()?, body.filled::<2>()?);
        let mut offered = Self { tickets: Vec::new(), binders_len: 2 + binders.bytes().len() };
        identities.each(|list| {
            let (ticket, obfuscated_age) = (list.filled::<2>()?.bytes(), list.u32()?);
            if binders.is_empty() {
                return Err(MISCOUNTED);
            }
            let binder = binders.vector::<1>()?.bytes();
            if binder.len() < SHORTEST_BINDER {
                return Err(binders.malformed());
            }
            if offered.tickets.len() < TICKETS_TRIED {
                offered.tickets.push(OfferedTicket { ticket, obfuscated_age, binder });
            }
            Ok(())
        })?;
        if binders.is_empty() { Ok(offered) } else { Err(MISCOUNTED) }
    }
}

impl OfferedTicket<'_> {
    /// Writes a pre_shared_key that holds this ticket alone.
    pub fn encode(&self, out: &mut Vec<u8>) {
        out.vector::<2>(|out| {
            out.opaque::<2>(self.ticket);
            out.put_u32(self.obfuscated_age);
        });
        out.vector::<2>(|out| out.opaque::<1>(self.binder));
    }
}
