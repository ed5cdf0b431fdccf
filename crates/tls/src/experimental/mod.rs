//! HQRT, KEMTLS and QKD. The standard handshake reaches them only through this file, `client` and `server`.
//!
//! | Point | Entry | Used by |
//! |---|---|---|
//! | Offer or answer an extension | [`client::Offer`], [`server::Plan`], [`admit`] | All three |
//! | Add a secret to the schedule | [`add_secret`], [`TicketDecapsulator`], [`TicketEncapsulator`] | HQRT |
//! | Take over authentication | `after_certificate` and `Authentication`, of each role | KEMTLS |
//! | Run after Finished | [`after_finished`] | QKD |

pub mod client;
mod hqrt;
mod kemtls;
mod qkd;
pub mod server;
#[cfg(test)]
mod tests;

pub use hqrt::{TicketDecapsulator, TicketEncapsulator, add_secret};
pub use qkd::{admit, after_finished};
