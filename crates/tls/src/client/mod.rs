//! The client's handshake, in the order of RFC 8446, section 2. Brackets mark what a resumption leaves out.
//!
//! ```text
//! client_hello.rs   send     ClientHello, early data      start
//! server_hello.rs   receive  HelloRetryRequest            expect_server_hello, which sends a second hello
//!                   receive  ServerHello                  expect_server_hello
//!                   receive  EncryptedExtensions          read_encrypted_extensions
//! certificate.rs    receive  [CertificateRequest]         expect_certificate
//!                   receive  [Certificate]                expect_certificate
//!                   receive  [CertificateVerify]          expect_certificate_verify
//! finished.rs       receive  Finished                     expect_finished
//!                   send     EndOfEarlyData, [Certificate, CertificateVerify], Finished
//! ticket.rs         receive  NewSessionTicket             Collector
//! ```

mod certificate;
mod client_hello;
mod finished;
mod server_hello;
mod ticket;

pub use client_hello::start;

use crate::experimental::TicketDecapsulator;
use crate::handshake::{Keys, Negotiated};
use crate::{ClientConfig, ServerName};

/// What a client carries from state to state after EncryptedExtensions.
struct ClientHandshake {
    config: ClientConfig,
    name: ServerName<'static>,
    keys: Keys,
    negotiated: Negotiated,
    ticket_key: Option<TicketDecapsulator>,
    early_data_accepted: Option<usize>,
}
