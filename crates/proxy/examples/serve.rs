//! Terminates TLS in front of a backend, as `kemward serve` does.

use kemward_proxy::Proxy;
use kemward_proxy::config::{Config, Serve};

/// Serves until the result is dropped, and refuses a classical key exchange.
pub fn start(
    listen: &str,
    backend: &str,
    chain: &str,
    key: &str,
) -> Result<Proxy, Box<dyn std::error::Error>> {
    let mut serve = Serve::default();
    serve.listen = Some(listen.parse()?);
    serve.to = vec![backend.parse()?];
    serve.tls.cert = vec![chain.into()];
    serve.tls.key = vec![key.into()];
    serve.tls.require = Some("key-exchange".parse()?);
    Ok(Proxy::start(Config::new(serve))?)
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let proxy = start("127.0.0.1:8443", "127.0.0.1:8080", "server.pem", "server.key")?;
    println!("Listening on {}. Press Enter to stop.", proxy.listeners()[0].address);
    std::io::stdin().read_line(&mut String::new())?;
    proxy.shut_down(|| false);
    Ok(())
}
