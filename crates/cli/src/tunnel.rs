//! `kemward tunnel`: plain TCP in, TLS out.

use std::net::SocketAddr;

use clap::Args;
use kemward_proxy::{Service, Target};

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
    #[command(flatten)]
    client: ClientFlags,
    #[command(flatten)]
    running: RunFlags,
}

pub fn run(Tunnel { listen, to, client, running }: Tunnel) -> Result {
    let service = Service::Tunnel(client.client(to.clone())?);
    running
        .run(listen, service, client.tls.limits(), |_| format!("and carrying connections to {to} over TLS"))
}
