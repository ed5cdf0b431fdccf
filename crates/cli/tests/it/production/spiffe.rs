//! `--name spiffe://…`.

use kemward_testkit::{peers, succeed};
use serde_json::json;

use super::assert_alive;
use crate::support::backend::dial;
use crate::support::desk::assert_misused;
use crate::support::{Scene, assert_fails_saying, assert_report};

const ID: &str = "spiffe://example.org/ns/prod/db";

#[test]
fn only_the_exact_id_will_do_with_no_sni_and_no_ticket_from_another_name() {
    let scene = Scene::new();
    let chain = scene.issue(&scene.authority(""), &format!("localhost 127.0.0.1 {ID}"));
    let server = scene.serve_echo(&chain, "");
    let connect = |name: &str| {
        let flags = format!("{} --session session --name {name}", chain.trust());
        scene.run(&format!("connect localhost:{} {flags}", server.address.port()))
    };
    for (index, (name, handshake, sni)) in
        [("localhost", "full", Some("localhost")), (ID, "full", None), (ID, "resumed", None)]
            .into_iter()
            .enumerate()
    {
        assert!(connect(name).status.success());
        assert_report(&server.handshake(index), json!({"handshake": handshake, "server_name": sni}));
    }
    for other in ["spiffe://example.org/ns/prod", "spiffe://example.org/ns/prod/DB", &format!("{ID}2")] {
        assert_fails_saying(&connect(other), &[other]);
    }
    assert_misused(&connect("spiffe://example.org/**"), "no wildcard");
    assert_misused(&connect("spiffe://example.org/"), "slash");

    let tunnel = scene.tunnel(server.address, &format!("{} --name {ID}", chain.trust()));
    assert_alive(&mut dial(tunnel.address), b"hello");
}

#[test]
fn a_stored_key_is_held_to_the_id() {
    let scene = Scene::new();
    let chain = scene.issue(&scene.authority(""), &format!("127.0.0.1 {ID} --algorithm ML-KEM-768"));
    let server = scene.serve_echo(&chain, "");
    let flags = format!("{} --kemtls require --server-key {}", chain.trust(), chain.certificates);
    assert_report(
        &scene.echo(server.address, &format!("{flags} --name {ID}")),
        json!({"authentication": "kem-pdk"}),
    );
    assert_fails_saying(&scene.connect(server.address, &format!("{flags} --name {ID}2")).0, &["db2"]);

    scene.write("bare.pem", succeed(&mut scene.kemward(&format!("key public {}", chain.certificates))));
    let bare = format!("--kemtls require --server-key bare.pem --name {ID}");
    assert_misused(&scene.connect(server.address, &bare).0, "no SPIFFE ID");
}

#[test]
fn an_svid_from_openssl_with_no_host_name_is_accepted() {
    let (scene, Some(openssl)) = (Scene::new(), peers::openssl()) else { return };
    let Some(mut chain) = scene.openssl_chain("ML-DSA-44", "") else { return };
    let issuer = chain.root.replace("-root.pem", "-intermediate");
    let request = format!(
        "req -config /dev/null -x509 -key {} -subj /O=SPIRE -CA {issuer}.pem -CAkey {issuer}.key -out svid.pem \
         -addext subjectAltName=URI:{ID} -addext extendedKeyUsage=serverAuth,clientAuth",
        chain.key
    );
    succeed(&mut scene.command(openssl, &request));
    chain.certificates = "svid.pem".into();
    let Some((_server, address)) = scene.s_server(&chain, "-rev") else { return };
    let report = scene.connect(address, &format!("{} --name {ID}", chain.trust())).1;
    assert_report(&report, json!({"outcome": "ok", "peer_names": [ID]}));
}
