//! Revocation, profiles and the larger signature algorithms, in TLS.

use std::time::Duration;

use kemward_crypto::Secret;
use kemward_pki::ca::Registry;
use kemward_pki::files::IfExists;
use kemward_testkit::eventually;
use serde_json::json;

use crate::ca::ca_says;
use crate::support::{Scene, assert_fails_saying, assert_mentions, assert_outcome, assert_report};

#[test]
fn a_revoked_server_is_refused_even_with_a_ticket() {
    let scene = Scene::new();
    let ca = scene.authority("");
    let chain = scene.issue(&ca, "127.0.0.1");
    let server = scene.serve_echo(&chain, "");
    let flags = format!("{} --crl crl.pem --session session", chain.trust());
    ca_says(&scene, &format!("crl {ca} --out crl.pem"));
    scene.echo(server.address, &flags);
    assert_eq!(scene.echo(server.address, &flags)["handshake"], "resumed");

    ca_says(&scene, &format!("revoke {ca} {}", chain.certificates));
    ca_says(&scene, &format!("crl {ca} --out crl.pem"));
    assert_fails_saying(&scene.connect(server.address, &flags).0, &["was revoked"]);
    assert_outcome(&server.handshake(2), "failed", &["certificate_revoked"]);
    let tunnel = scene.tunnel(server.address, &format!("{} --crl crl.pem", chain.trust()));
    let _caller = crate::support::backend::dial(tunnel.address);
    assert_mentions(tunnel.handshake(0)["reason"].as_str().unwrap(), &["was revoked"]);
}

#[test]
fn a_revoked_client_is_refused_even_with_a_ticket() {
    let scene = Scene::new();
    let (chain, ca) = (scene.chain("ML-DSA-44"), scene.authority(""));
    let [gone, kept] = ["gone", "kept"].map(|name| scene.issue(&ca, &format!("{name} --client")));
    assert!(scene.run("key generate --algorithm ticket --out tickets").status.success());
    let serve = || {
        scene.serve_echo(&chain, &format!("--client-ca {} --crl crl.pem --ticket-keys tickets", gone.root))
    };
    let flags = format!("{} {} --session session", chain.trust(), gone.present());
    ca_says(&scene, &format!("crl {ca} --out crl.pem"));
    scene.echo(serve().address, &flags);
    assert_eq!(scene.echo(serve().address, &flags)["handshake"], "resumed");

    ca_says(&scene, &format!("revoke {ca} {}", gone.certificates));
    ca_says(&scene, &format!("crl {ca} --out crl.pem"));
    let server = serve();
    assert_fails_saying(&scene.connect(server.address, &flags).0, &["certificate_revoked"]);
    assert_mentions(server.handshake(0)["reason"].as_str().unwrap(), &["\"CN=gone\" was revoked"]);
    assert_eq!(server.backend.connections(), 0);
    scene.echo(server.address, &format!("{} {}", chain.trust(), kept.present()));
}

#[test]
fn an_expired_crl_stops_each_command_at_the_start() {
    let scene = Scene::new();
    ca_says(&scene, "init ca");
    ca_says(&scene, "crl ca --out good.crl");
    let registry = Registry::open(scene.path("ca")).unwrap();
    registry
        .write_crls(scene.path("old.crl"), Duration::ZERO, &Secret::new(b"unused"), IfExists::Fail)
        .unwrap();
    let run = |command| scene.run(&format!("{command} ca/root.pem --crl good.crl --crl old.crl"));
    eventually(|| (!run("cert verify ca/root.pem --ca").status.success()).then_some(())).unwrap();
    let server = scene.serve("");
    let tunnel = format!("tunnel --check --listen 127.0.0.1:0 --to {} --ca", server.address);
    for command in ["serve --check --client-ca", &tunnel, &format!("connect {} --ca", server.address)] {
        let finished = scene.run(&format!("{command} ca/root.pem --crl good.crl --crl old.crl"));
        assert_fails_saying(&finished, &["old.crl", "expired at", "kemward ca crl"]);
    }
    assert_eq!(scene.run("serve --check --crl good.crl").status.code(), Some(2));
}

#[test]
fn composite_and_slh_dsa_chains_authenticate_both_sides() {
    for algorithm in ["MLDSA65-ECDSA-P384-SHA512", "SLH-DSA-SHA2-128f"] {
        let scene = Scene::new();
        let ca = scene.authority(&format!("--algorithm {algorithm}"));
        let (chain, client) = (scene.issue(&ca, "127.0.0.1"), scene.issue(&ca, "app --client"));
        ca_says(&scene, &format!("crl {ca} --out crl.pem"));
        let shared = "--require all --crl crl.pem";
        let server = scene.serve_echo(&chain, &format!("--client-ca {} {shared}", client.root));
        let flags = format!("{} {} {shared}", chain.trust(), client.present());
        let both = json!({"quantum_safe": {"server_authentication": true, "client_authentication": true}});
        assert_report(&scene.echo(server.address, &flags), both);
        let (refused, _) = scene.connect(server.address, &format!("{flags} --signature-schemes mldsa44"));
        assert_fails_saying(&refused, &["handshake_failure"]);
    }
}

#[test]
fn an_slh_dsa_root_over_ml_dsa_works_with_openssl() {
    let scene = Scene::new();
    let chain = scene.issue(&scene.authority("--root-algorithm SLH-DSA-SHA2-128f"), "localhost 127.0.0.1");
    let server = scene.serve_echo(&chain, "");
    let Some(said) = scene.s_client_echo(server.address, &chain, "") else { return };
    assert_mentions(&said, &["Verification: OK", "SLH-DSA-SHA2-128f"]);
    let (_server, address) = scene.s_server(&chain, "").unwrap();
    let (client, report) = scene.connect(address, &format!("{} --require all", chain.trust()));
    assert_eq!(report["outcome"], "ok", "{client:#?}");
}

#[test]
fn cnsa2_accepts_its_own_algorithms_and_no_others() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-87");
    let server = scene.serve_echo(&chain, "--profile cnsa2");
    let expected = json!({"group": "MLKEM1024", "cipher_suite": "TLS_AES_256_GCM_SHA384"});
    for profile in ["", "--profile cnsa2"] {
        assert_report(&scene.echo(server.address, &format!("{} {profile}", chain.trust())), expected.clone());
    }
    for other in ["--groups X25519MLKEM768", "--cipher-suites ChaCha20-Poly1305"] {
        let (client, _) = scene.connect(server.address, &format!("{} {other}", chain.trust()));
        assert_fails_saying(&client, &["handshake_failure"]);
    }

    let weak_root =
        scene.issue(&scene.authority("--algorithm ML-DSA-87 --root-algorithm ML-DSA-65"), "127.0.0.1");
    let check = scene.run(&format!("serve --check --profile cnsa2 {}", weak_root.present()));
    assert_fails_saying(&check, &["cnsa2", "--algorithm ML-DSA-87"]);
    assert_fails_saying(&scene.run("serve --check --profile cnsa2"), &["--cert"]);
    let lenient = scene.serve_echo(&weak_root, "");
    scene.write("roots.pem", scene.read(&chain.root) + &scene.read(&weak_root.root));
    scene.echo(lenient.address, "--ca roots.pem");
    assert_fails_saying(&scene.connect(lenient.address, "--ca roots.pem --profile cnsa2").0, &["ML-DSA-65"]);
}
