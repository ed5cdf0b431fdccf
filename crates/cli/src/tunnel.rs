//! `kemward tunnel`: plain TCP in, TLS out.

use std::net::SocketAddr;
use std::sync::Arc;

use clap::Args;
use kemward_proxy::{Service, Target};
use kemward_tls::ticket::MemorySessions;

use crate::failure::Result;
use crate::flags::ClientFlags;
use crate::listen::{self, RunFlags};

#[derive(Args)]
#[command(after_help = "Example:
  kemward tunnel --listen 127.0.0.1:5432 --to db.example:5433 --ca root.pem")]
pub struct Tunnel {
    /// The address on which to accept plain TCP
    #[arg(long, value_name = "ADDR", value_parser = listen::address)]
    listen: SocketAddr,
    /// The TLS server
    #[arg(long, value_name = "HOST:PORT")]
    to: Target,
    /// Send each caller's first bytes as 0-RTT data; they must be safe to repeat
    #[arg(long)]
    early_data: bool,
    #[command(flatten)]
    client: ClientFlags,
    #[command(flatten)]
    running: RunFlags,
}

pub fn run(Tunnel { listen, to, early_data, client, running }: Tunnel) -> Result {
    let sessions = Arc::new(MemorySessions::default());
    let service = Service::Tunnel(client.client(to.clone(), Some(sessions))?.early_data(early_data));
    running.run(listen, service, client.tls.limits(), Vec::new(), |_| {
        format!("and carrying connections to {to} over TLS")
    })
}
