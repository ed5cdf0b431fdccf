//! Kemward's TLS terminator and tunnel: what `kemward serve`, `tunnel` and `connect` run.
//!
//! [`Running`] accepts connections from each [`Listener`] on worker threads, and hands them to its [`Service`]. Every
//! handshake ends in one line of the [`Log`], which [`report`] reads.

mod admin;
mod backend;
mod chores;
mod client;
mod connect;
mod early_data;
mod event;
mod fault;
mod http;
mod listener;
mod log;
mod log_file;
mod lookup;
mod markup;
mod metrics;
mod page;
mod pending;
mod proxy_protocol;
mod relay;
mod reload;
pub mod report;
mod route;
mod running;
mod server;
mod socket;
mod systemd;
mod target;
mod tunnel;
mod worker;

use std::time::Duration;

pub use backend::{Backend, BackendIdentity};
pub use client::Client;
pub use connect::{connect, failure_report};
pub use fault::Fault;
pub use ipnet::IpNet;
pub use listener::{Current, Listener};
pub use log::Log;
pub use log_file::LogFile;
pub use metrics::Metrics;
pub use reload::Reloaded;
pub use route::Route;
pub use running::{Options, Running};
pub use server::Server;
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
