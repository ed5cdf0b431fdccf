//! The server's handshake, in the order of RFC 8446, section 2. Brackets mark what a resumption leaves out.
//!
//! ```text
//! client_hello.rs   receive  ClientHello                          start, read_first_hello, read_hello, plan
//!                   send     HelloRetryRequest                    send_hello_retry_request, and start again
//! server_hello.rs   send     ServerHello, EncryptedExtensions     accept (the key exchange), Reply::send
//! certificate.rs    send     [CertificateRequest, Certificate, CertificateVerify]  send
//! finished.rs       send     Finished                             Finishing::start
//!                   receive  early data, EndOfEarlyData           expect_end_of_early_data
//! certificate.rs    receive  [Certificate, CertificateVerify]     expect_certificate, expect_certificate_verify
//! finished.rs       receive  Finished                             expect_finished
//! ticket.rs         send     NewSessionTicket                     Issuer
//! ```
//!
//! A plain full handshake has no HelloRetryRequest, early data, CertificateRequest or client certificate.
//! `certificate::send` suspends at `request::sign`, and `Connection::answer` resumes it into `Finishing::start`.
//! `expect_finished` ends the handshake with `Established::new`, which computes the report and applies policy.

mod certificate;
mod client_hello;
mod finished;
mod server_hello;
mod ticket;

pub use certificate::{AUTHORITIES_LEN, choose_in_rollout};
pub use client_hello::{choose_protocol, start};

use crate::ServerConfig;
use crate::experimental::TicketEncapsulator;
use crate::handshake::{Keys, Negotiated};

/// What a server carries from state to state after EncryptedExtensions.
struct ServerHandshake {
    config: ServerConfig,
    keys: Keys,
    negotiated: Negotiated,
    /// How many tickets to issue.
    tickets: u8,
    ticket_key: Option<TicketEncapsulator>,
}
