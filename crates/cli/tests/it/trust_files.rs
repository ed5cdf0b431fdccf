//! What the commands make of the files of `--ca` and `--client-ca`.

use kemward_testkit::Finished;

use crate::support::*;

#[test]
fn a_peers_own_chain_is_refused_as_a_trust_file() {
    let scene = Scene::new();
    let authority = scene.authority("");
    for arguments in ["localhost --out server", "alice.example --client --out alice"] {
        assert!(scene.run(&format!("ca issue {authority} {arguments}")).status.success());
    }
    for (command, advice) in [
        ("serve --check --cert server.pem --key server.key --client-ca alice.pem", "--allow"),
        ("connect 127.0.0.1:1 --name localhost --ca server.pem", "--name"),
        ("tunnel --listen 127.0.0.1:0 --to 127.0.0.1:1 --name localhost --ca server.pem", "--name"),
        ("cert verify alice.pem --ca server.pem", "root"),
    ] {
        assert_fails_saying(&scene.run(command), &[".pem holds", "a peer's own certificate", advice]);
    }
}

#[test]
fn the_systems_store_skips_a_peers_certificate_and_keeps_rejections() {
    let scene = Scene::new();
    let Some(mut openssl) = kemward_testkit::peers::openssl() else { return };
    let (chain, other) = (scene.chain("P-256"), scene.chain("ML-DSA-44"));
    let server = scene.serve_echo(&chain, "");
    let connect = |store: String| -> Finished {
        scene.write("store.pem", store);
        let mut command = scene.kemward(&format!("connect {} --name localhost", server.address));
        kemward_testkit::run(
            command.env("SSL_CERT_FILE", "store.pem").env_remove("SSL_CERT_DIR"),
            MESSAGE.as_bytes(),
        )
    };
    let store = scene.read(&other.certificates) + &scene.read(&chain.root);
    assert_echoed(&connect(store.clone()));
    openssl.args(["x509", "-addreject", "serverAuth", "-in"]).arg(scene.path(&chain.root));
    let rejection = kemward_testkit::succeed(&mut openssl);
    assert_fails_saying(&connect(store.clone() + &rejection), &["trust settings"]);
    let damaged = "-----BEGIN CERTIFICATE-----\nMIIB\n-----END CERTIFICATE-----\n";
    assert_fails_saying(&connect(store.clone() + &rejection + damaged), &["store.pem"]);

    std::fs::create_dir(scene.path("folder")).unwrap();
    scene.write("folder/rejected.pem", rejection);
    scene.write("store.pem", store);
    let mut command = scene.kemward(&format!("connect {} --name localhost", server.address));
    command.env("SSL_CERT_FILE", "store.pem").env("SSL_CERT_DIR", "folder");
    assert_fails_saying(&kemward_testkit::run(&mut command, b""), &["trust settings"]);
}
