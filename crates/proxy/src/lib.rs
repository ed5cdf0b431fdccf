//! Kemward's TLS terminator and tunnel: what `kemward serve`, `tunnel` and `connect` run.
//!
//! A [`Listener`] accepts connections on worker threads and hands each to a [`Service`]. Every handshake
//! ends in one line of the [`Log`].

mod chores;
mod client;
mod connect;
mod early;
mod event;
mod fault;
mod listener;
mod log;
mod page;
mod pending;
mod relay;
mod reload;
mod server;
mod socket;
mod target;
mod tunnel;
mod worker;

use std::time::Duration;

pub use client::Client;
pub use connect::connect;
pub use fault::Fault;
pub use listener::{Listener, Running};
pub use log::Log;
pub use reload::Watch;
pub use server::Server;
pub use target::{InvalidTarget, Target};

/// What a [`Listener`] does with each connection.
#[non_exhaustive]
pub enum Service {
    /// Takes TLS off.
    Serve(Server),
    /// Puts TLS on.
    Tunnel(Client),
}

/// How long a connection may wait.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Limits {
    /// For a whole handshake, and again for reaching a backend.
    pub handshake_timeout: Duration,
    /// With nothing moving in either direction.
    pub idle_timeout: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self { handshake_timeout: Duration::from_secs(10), idle_timeout: Duration::from_secs(600) }
    }
}
