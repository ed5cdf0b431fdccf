//! The examples, one against the other.

#[allow(dead_code)]
#[path = "../../examples/blocking_client.rs"]
mod blocking_client;
#[allow(dead_code)]
#[path = "../../examples/hyper_server.rs"]
mod hyper_server;
#[allow(dead_code)]
#[path = "../../examples/remote_signer.rs"]
mod remote_signer;

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{Authority, Leaf, Options};
use kemward_pki::files::IfExists;
use tokio::net::TcpListener;

#[tokio::test]
async fn the_blocking_client_fetches_a_page_from_the_hyper_server() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
    let authority = Authority::init(path("ca"), &Options::new(KeyAlgorithm::ML_DSA_65)).unwrap();
    authority
        .issue_to(&Leaf::server(["127.0.0.1"]), path("web.pem"), path("web.key"), IfExists::Fail)
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let (roots, port) = (path("ca/root.pem"), listener.local_addr().unwrap().port());
    tokio::spawn(hyper_server::serve(path("web.pem"), path("web.key"), listener));

    let fetch = move || blocking_client::fetch(&roots, "127.0.0.1", port).unwrap();
    let response = tokio::task::spawn_blocking(fetch).await.unwrap();
    assert!(response.starts_with("HTTP/1.1 200 OK\r\n"), "{response}");
    assert!(response.ends_with("\r\n\r\nHello over X25519MLKEM768\n"), "{response}");
}

#[tokio::test]
async fn openssl_verifies_the_server_with_the_remote_signer() {
    let Some(mut openssl) = kemward_testkit::peers::openssl() else { return };
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name).to_str().unwrap().to_owned();
    let authority = Authority::init(path("ca"), &Options::new(KeyAlgorithm::ML_DSA_65)).unwrap();
    authority
        .issue_to(&Leaf::server(["127.0.0.1"]), path("web.pem"), path("web.key"), IfExists::Fail)
        .unwrap();
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    openssl.args(["s_client", "-quiet", "-verify_return_error", "-verify_ip", "127.0.0.1", "-CAfile"]);
    openssl.args([path("ca/root.pem"), "-connect".into(), listener.local_addr().unwrap().to_string()]);
    tokio::spawn(remote_signer::serve(path("web.pem"), path("web.key"), listener));

    let greeting = tokio::task::spawn_blocking(move || kemward_testkit::succeed(&mut openssl));
    assert_eq!(greeting.await.unwrap(), "Signed elsewhere\n");
}
