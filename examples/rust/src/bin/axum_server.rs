//! An HTTPS server under axum, with HTTP/2 and HTTP/1.1: `axum_server CHAIN KEY ADDRESS`.

use axum::{Router, extract::ConnectInfo, routing::get};
use kemward_net::{Credential, HTTP_ALPN, ServerConfig, axum::ClientInfo, tokio::Listener};
use tokio::net::TcpListener;

async fn hello(ConnectInfo(client): ConnectInfo<ClientInfo>) -> String {
    format!("Hello over {}: {}\n", client.protection.group, client.protection.verdict)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, chain, key, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: axum_server CHAIN KEY ADDRESS".into());
    };
    let config = ServerConfig::builder().credential(Credential::load(chain, key)?).alpn(HTTP_ALPN).build()?;
    let listener = Listener::new(config, TcpListener::bind(address).await?)
        .on_error(|client, error| eprintln!("{client:?}: {error}"));
    eprintln!("listening on {}", listener.local_addr()?);

    let app = Router::new().route("/", get(hello));
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<ClientInfo>()).await?)
}
