//! A gRPC health check with tonic: `tonic_client ROOTS URL`. Any generated client is made in this way.

use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use kemward_net::{ClientConfig, Protection, Trust, hyper::Connector};
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, roots, url] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: tonic_client ROOTS URL".into());
    };
    let config = ClientConfig::builder(Trust::load(roots)?).alpn(["h2"]).build()?;
    let http = Client::builder(TokioExecutor::new()).http2_only(true).build(Connector::new(config));

    let response = HealthClient::with_origin(http, url.parse()?).check(HealthCheckRequest::default()).await?;
    let report = response.extensions().get::<Protection>().ok_or("the response has no report")?;
    println!("{:?} over {}: {}", response.get_ref().status(), report.group, report.verdict);
    Ok(())
}
