//! An HTTPS server under hyper alone: `hyper_server CHAIN KEY ADDRESS`.

use std::convert::Infallible;

use hyper::{Response, server::conn::http1, service::service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use kemward_net::{Credential, ServerConfig, tokio::Listener};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, chain, key, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: hyper_server CHAIN KEY ADDRESS".into());
    };
    let config = ServerConfig::builder().credential(Credential::load(chain, key)?).build()?;
    let mut listener = Listener::new(config, tokio::net::TcpListener::bind(address).await?);
    eprintln!("listening on {}", listener.local_addr()?);
    loop {
        let (stream, _) = listener.accept().await;
        let page = format!("Hello over {}\n", stream.protection().group);
        let hello = service_fn(move |_| std::future::ready(Ok::<_, Infallible>(Response::new(page.clone()))));
        let mut http = http1::Builder::new();
        tokio::spawn(http.timer(TokioTimer::new()).serve_connection(TokioIo::new(stream), hello));
    }
}
