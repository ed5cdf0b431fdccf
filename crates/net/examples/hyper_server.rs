//! An HTTPS server under hyper: `hyper_server CHAIN KEY ADDRESS`.

use std::convert::Infallible;
use std::error::Error;
use std::time::Duration;

use hyper::{Response, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use kemward_net::{Credential, ServerConfig};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

type Result = std::result::Result<(), Box<dyn Error + Send + Sync>>;

/// Greets each visitor.
pub async fn serve(chain: String, key: String, listener: TcpListener) -> Result {
    let config = ServerConfig::builder().credential(Credential::load(chain, key)?).build()?;
    loop {
        tokio::spawn(greet(config.clone(), listener.accept().await?.0));
    }
}

async fn greet(config: ServerConfig, socket: TcpStream) -> Result {
    let stream = timeout(Duration::from_secs(10), kemward_net::tokio::accept(&config, socket)).await??;
    let group = stream.protection().group;
    let hello = service_fn(|_| async { Ok::<_, Infallible>(Response::new(format!("Hello over {group}\n"))) });
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), hello).await?)
}

#[tokio::main]
async fn main() -> Result {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [chain, key, address] = &arguments[..] else {
        return Err("usage: hyper_server CHAIN KEY ADDRESS".into());
    };
    serve(chain.clone(), key.clone(), TcpListener::bind(address).await?).await
}
