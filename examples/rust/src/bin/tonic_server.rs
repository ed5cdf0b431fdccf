//! A gRPC server with tonic, whose services run under axum: `tonic_server CHAIN KEY ADDRESS`.

use axum::extract::ConnectInfo;
use kemward_net::{Credential, ServerConfig, axum::ClientInfo, tokio::Listener};
use tonic::service::{Routes, interceptor::InterceptedService};
use tonic::{Request, Status};

fn log(request: Request<()>) -> Result<Request<()>, Status> {
    let client =
        request.extensions().get::<ConnectInfo<ClientInfo>>().ok_or(Status::internal("no report"))?;
    eprintln!("a call over {}: {}", client.protection.group, client.protection.verdict);
    Ok(request)
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, chain, key, address] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: tonic_server CHAIN KEY ADDRESS".into());
    };
    let config = ServerConfig::builder().credential(Credential::load(chain, key)?).alpn(["h2"]).build()?;
    let listener = Listener::new(config, tokio::net::TcpListener::bind(address).await?);
    eprintln!("listening on {}", listener.local_addr()?);

    let (_reporter, health) = tonic_health::server::health_reporter();
    let app = Routes::new(InterceptedService::new(health, log)).into_axum_router();
    Ok(axum::serve(listener, app.into_make_service_with_connect_info::<ClientInfo>()).await?)
}
