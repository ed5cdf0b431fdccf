//! Kemward's TLS terminator and tunnel: what `kemward serve`, `tunnel` and `connect` run.
//!
//! [`Proxy::start`] serves a [`config::Config`], and reloads its files when they change. Every handshake ends in one
//! line of the log, which [`report`] reads. Warnings, and the log's lines as text, go to `tracing`.

mod admin;
mod admission;
mod backend;
mod chores;
mod client;
pub mod config;
mod connect;
mod descriptors;
mod early_data;
mod event;
mod fault;
mod gauges;
mod http;
mod listener;
mod log;
mod log_file;
mod lookup;
mod markup;
mod metrics;
mod page;
mod pending;
mod proxy;
mod proxy_protocol;
mod relay;
pub mod report;
mod route;
mod running;
mod server;
mod socket;
mod source;
mod target;
mod tunnel;
mod watcher;
mod withheld;
mod worker;

use std::time::Duration;

pub use backend::{Backend, BackendIdentity};
pub use client::Client;
pub use connect::{connect, failure_report};
pub use fault::Fault;
pub use ipnet::IpNet;
pub use listener::{Current, Listener};
pub use log::{Log, StandardError};
pub use log_file::LogFile;
pub use metrics::Metrics;
pub use proxy::{Bound, Proxy, cannot_listen};
pub use route::Route;
pub use running::{Options, Running};
pub use server::Server;
pub use source::{Prompt, Role, Source, TICKET_KEYS_LABEL, load_client, read_ticket_keys};
pub use target::{InvalidTarget, Target};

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
