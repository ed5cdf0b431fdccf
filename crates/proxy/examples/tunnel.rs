//! Carries plain TCP connections to a TLS server, as `kemward tunnel` does.

use kemward_proxy::Proxy;
use kemward_proxy::config::{Config, Tunnel};

/// Carries connections until the result is dropped.
pub fn start(listen: &str, server: &str, roots: &str) -> Result<Proxy, Box<dyn std::error::Error>> {
    let mut tunnel = Tunnel::default();
    tunnel.listen = Some(listen.parse()?);
    tunnel.to = vec![server.parse()?];
    tunnel.remote.ca = Some(roots.into());
    Ok(Proxy::start(Config::new(tunnel))?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let proxy = start("127.0.0.1:9000", "localhost:8443", "root.pem")?;
    println!("Listening on {}. Press Enter to stop.", proxy.listeners()[0].address);
    std::io::stdin().read_line(&mut String::new())?;
    proxy.shut_down(|| false);
    Ok(())
}
