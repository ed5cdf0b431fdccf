//! Kemward's TLS terminator and tunnel: what `kemward serve`, `tunnel` and `connect` run.
//!
//! [`Proxy::start`] serves a [`config::Config`], and reloads its files when they change. The crate's examples start
//! one of each kind. Warnings, and the log's lines as text, go to `tracing`.

// Each layer imports only from those after it: runtime, handler, accept, upstream, telemetry, source, config.
mod accept;
pub mod config;
mod handler;
mod runtime;
mod source;
mod sync;
mod telemetry;
mod upstream;

pub use handler::client::Client;
pub use handler::connect::failure_report;
pub use runtime::{Bound, Proxy, Role, free_descriptors};
pub use source::{Prompt, Source, TICKET_KEYS_LABEL, read_ticket_keys};
pub use telemetry::error::ConnectionError;
pub use telemetry::log::StandardError;
