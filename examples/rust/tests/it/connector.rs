//! What the connector does that the examples do not show.

use std::error::Error;
use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use hyper_util::client::legacy::Client;
use hyper_util::rt::TokioExecutor;
use kemward_net::hyper::Connector;
use kemward_net::pki::ca::{Authority, Leaf};
use kemward_net::tls::Preference;
use kemward_net::tokio::Listener;
use kemward_net::{ClientConfig, ServerConfig, StreamError, Trust};
use tokio::net::TcpListener;
use tonic::service::Routes;
use tonic::transport::Endpoint;
use tonic_health::pb::HealthCheckRequest;
use tonic_health::pb::health_client::HealthClient;

use crate::Files;

#[tokio::test]
async fn a_plain_url_is_refused_and_a_silent_server_times_out() {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (files, limit) = (Files::new(), Duration::from_millis(50));
    let config = ClientConfig::builder(Trust::load(files.at("ca/root.pem")).unwrap()).build().unwrap();
    let connector = Connector::new(config).handshake_timeout(limit);
    let client = Client::builder(TokioExecutor::new()).build::<_, String>(connector);
    for (scheme, cause) in [("http", StreamError::NotHttps), ("https", StreamError::HandshakeTimedOut(limit))]
    {
        let url = format!("{scheme}://{}/", silent.local_addr().unwrap());
        let error = client.get(url.parse().unwrap()).await.unwrap_err();
        let error: &io::Error = error.source().unwrap().downcast_ref().unwrap();
        assert_eq!(error.get_ref().unwrap().downcast_ref(), Some(&cause));
    }
}

#[tokio::test]
async fn a_tonic_channel_connects_even_if_a_remembered_key_fails_once() {
    let files = Files::new();
    let authority = Authority::open(files.at("ca")).unwrap();
    let leaf = Leaf::server(["127.0.0.1"]).algorithm("ML-KEM-768".parse().unwrap());
    let credential = authority.issue(&leaf).unwrap();
    let server = ServerConfig::builder().credential(credential).kemtls(Preference::Require).tickets(0);
    let server = server.alpn(["h2"]).build().unwrap();
    // The second hello is turned away.
    let hellos = Arc::new(AtomicUsize::new(0));
    let count = hellos.clone();
    let server = ServerConfig::selecting(move |_| {
        (count.fetch_add(1, Ordering::Relaxed) != 1).then(|| server.clone())
    });
    let listener = Listener::new(server, TcpListener::bind("127.0.0.1:0").await.unwrap());
    let endpoint = Endpoint::from_shared(format!("https://{}", listener.local_addr().unwrap())).unwrap();
    let (_reporter, health) = tonic_health::server::health_reporter();
    tokio::spawn(axum::serve(listener, Routes::new(health).into_axum_router()).into_future());

    let config = ClientConfig::builder(authority.trust()).kemtls(Preference::Require).alpn(["h2"]);
    let connector = Connector::new(config.build().unwrap());
    for _ in 0..2 {
        let channel = endpoint.connect_with_connector(connector.clone()).await.unwrap();
        HealthClient::new(channel).check(HealthCheckRequest::default()).await.unwrap();
    }
    assert_eq!(hellos.load(Ordering::Relaxed), 3);
}
