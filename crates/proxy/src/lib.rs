//! Kemward's TLS terminator and tunnel: what `kemward serve`, `tunnel` and `connect` run.
//!
//! [`Proxy::start`] serves a [`config::Config`], and reloads its files when they change. Every handshake ends in one
//! line of the log, which `kemward report` reads. Warnings, and the log's lines as text, go to `tracing`.

mod accept;
pub mod config;
mod handler;
mod runtime;
mod source;
mod telemetry;
mod upstream;

use std::time::Duration;

pub use accept::listener::{Current, Listener};
pub use handler::client::Client;
pub use handler::connect::{connect, failure_report};
pub use handler::route::Route;
pub use handler::serve::Server;
pub use ipnet::IpNet;
pub use runtime::proxy::{Bound, Proxy, cannot_listen};
pub use runtime::workers::{Options, Running};
pub use source::{BackendIdentity, Prompt, Role, Source, TICKET_KEYS_LABEL, load_client, read_ticket_keys};
pub use telemetry::error::Fault;
pub use telemetry::log::{Log, StandardError};
pub use telemetry::log_file::LogFile;
pub use telemetry::metrics::Metrics;
pub use upstream::backends::Backend;
pub use upstream::dial::{InvalidTarget, Target};

/// What a [`Listener`] does with each connection. Cloning is cheap.
#[derive(Clone)]
#[non_exhaustive]
pub enum Service {
    /// Takes TLS off.
    Serve(Server),
    /// Puts TLS on.
    Tunnel(std::sync::Arc<Client>),
}

/// How long a connection may wait.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// For a whole handshake.
    pub handshake_timeout: Duration,
    /// With nothing moving in either direction.
    pub idle_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { handshake_timeout: Duration::from_secs(10), idle_timeout: Duration::from_secs(600) }
    }
}
