//! `kemward tunnel`: plain TCP in, TLS out.

use std::net::SocketAddr;
use std::sync::Arc;

use clap::Args;
use kemward_proxy::{Service, Target};
use kemward_tls::ticket::MemorySessions;

use crate::failure::Result;
use crate::flags::ClientFlags;
use crate::inputs::Inputs;
use crate::service::{self, Built, Listening, RouteFlags, RunFlags};

#[derive(Args)]
#[command(after_help = "Example:
  kemward tunnel --listen 127.0.0.1:5432 --to db.example:5433 --ca root.pem")]
pub struct Tunnel {
    /// The address on which to accept plain TCP
    #[arg(long, value_name = "ADDR", value_parser = service::address)]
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

impl Listening for Tunnel {
    fn address(&self) -> SocketAddr {
        self.listen
    }

    fn running(&self) -> &RunFlags {
        &self.running
    }

    fn build(routes: &[RouteFlags<Self>], name: &str, inputs: &mut Inputs) -> Result<Built> {
        let RouteFlags { flags: Self { to, early_data, client: flags, .. }, place, .. } = &routes[0];
        let sessions =
            inputs.part(format!("sessions {name} {to}"), || Ok(Arc::new(MemorySessions::default())))?;
        let client = flags.client(to.clone(), Some(sessions), inputs).map_err(|failure| failure.at(place))?;
        let purpose = format!("and carrying connections to {to} over TLS");
        Ok(Built {
            service: Service::Tunnel(Arc::new(client.early_data(*early_data))),
            limits: flags.tls.limits(),
            greeting: Box::new(move |_| purpose.clone()),
        })
    }
}
