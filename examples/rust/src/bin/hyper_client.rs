//! Fetches a page with hyper-util's client, and checks any CRLs: `hyper_client ROOTS URL [CRL]...`.

use http_body_util::BodyExt;
use hyper_util::{client::legacy::Client, rt::TokioExecutor};
use kemward_net::{ClientConfig, Crl, HTTP_ALPN, Protection, Trust, hyper::Connector};

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let [_, roots, url, crls @ ..] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: hyper_client ROOTS URL [CRL]...".into());
    };
    let crls = crls.iter().map(Crl::load).collect::<Result<Vec<_>, _>>()?;
    let trust = Trust::load(roots)?.with_crls(crls.into_iter().flatten())?;
    let config = ClientConfig::builder(trust).alpn(HTTP_ALPN).build()?;
    let client = Client::builder(TokioExecutor::new()).build::<_, String>(Connector::new(config));

    let response = client.get(url.parse()?).await?;
    let report = response.extensions().get::<Protection>().ok_or("the response has no report")?;
    eprintln!("{:?} over {}: {}", response.version(), report.group, report.verdict);
    print!("{}", String::from_utf8_lossy(&response.collect().await?.to_bytes()));
    Ok(())
}
