//! Bounds on what a peer can make this side hold or do. docs/reference/limits.md gives the reasons.

use std::time::Duration;

use crate::Error;
use crate::error::Result;

/// The body of a handshake message other than Certificate. An SLH-DSA signature takes up to 49,856.
pub const MESSAGE_LEN: usize = 64 * 1024;
/// The body of a Certificate message: room for five of the largest SLH-DSA certificates.
pub const CERTIFICATE_LEN: usize = 256 * 1024;
/// The body of a message that names keys: room for 16,384 UUIDs.
pub const KEY_LIST_LEN: usize = 257 * 1024;
pub const CHAIN_CERTIFICATES: usize = 16;
/// A cookie and a ticket must fit together in one ClientHello.
pub const COOKIE_LEN: usize = 16 * 1024;
pub const TICKET_LEN: usize = 32 * 1024;
/// How many of the tickets in a ClientHello are tried.
pub const TICKETS_TRIED: usize = 4;
/// How many tickets one connection issues or keeps.
pub const TICKETS: u8 = 8;
/// The least rejected early data that a server skips, whatever it would accept.
pub const EARLY_DATA_SKIPPED: usize = 16 * 1024;
/// How long tickets can carry one authentication forward (RFC 8446, section 4.6.1).
pub const AUTHENTICATION_LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);

pub const EMPTY_RECORDS: Allowance = Allowance::new("records in a row with no content", 32);
pub const WARNINGS: Allowance = Allowance::new("warning alerts in a row", 4);
pub const IDLE_MESSAGES: Allowance = Allowance::new("key updates and tickets with no data between them", 32);

/// A count of things that cost work and bring no progress.
#[derive(Clone, Copy)]
pub struct Allowance {
    what: &'static str,
    limit: usize,
    used: usize,
}

impl Allowance {
    pub const fn new(what: &'static str, limit: usize) -> Self {
        Self { what, limit, used: 0 }
    }

    pub fn spend(&mut self, amount: usize) -> Result<()> {
        self.used = self.used.saturating_add(amount);
        if self.used > self.limit {
            return Err(Error::TooMany { what: self.what, limit: self.limit });
        }
        Ok(())
    }

    pub fn renew(&mut self) {
        self.used = 0;
    }
}

pub fn check_size(what: &'static str, size: usize, limit: usize) -> Result<()> {
    if size > limit { Err(Error::TooLarge { what, size, limit }) } else { Ok(()) }
}
