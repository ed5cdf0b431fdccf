//! Each mistake is answered with what to issue or pass.

use kemward_testkit::run;

use super::Parties;
use crate::support::backend::DeadPort;
use crate::support::{assert_fails_saying, assert_mentions};

#[test]
fn flags_and_files_that_do_not_fit_stop_the_start() {
    let parties = Parties::new("ML-KEM-768");
    let Parties { scene, server, client, .. } = &parties;
    let (signing, port) = (parties.another_server("ML-DSA-65"), DeadPort::new());
    let (serve, connect) = ("serve --check", format!("connect {} {}", port.address, server.trust()));
    scene.write("cut.pem", &scene.read(&server.certificates)[..9000]);
    let cases: [(String, i32, &[&str]); 11] = [
        (format!("{serve} --kemtls require {}", signing.present()), 1, &["ca issue", "ML-KEM-768"]),
        (format!("{serve} --kemtls off {}", server.present()), 1, &["cannot sign", "--kemtls prefer"]),
        (format!("{serve} --kem-key {}", signing.key), 1, &[&signing.key, "ML-DSA-65", "ML-KEM-768"]),
        (format!("{serve} --kemtls off --kem-key {}", server.key), 2, &["--kem-key"]),
        (format!("{connect} --kemtls require {}", signing.present()), 1, &["ca issue", "--client"]),
        (format!("{connect} {}", client.present()), 1, &["--kemtls prefer"]),
        (format!("{connect} --server-key {}", signing.certificates), 1, &["ML-DSA-65", "ML-KEM-768"]),
        (format!("{connect} --server-key cut.pem"), 1, &["cut.pem"]),
        (format!("{connect} --server-key ."), 1, &["regular file"]),
        (format!("{connect} --kemtls off {}", parties.stored()), 2, &["--server-key"]),
        (format!("{connect} --crl crl {}", parties.pin(&server.key)), 2, &["revoke", "chain"]),
    ];
    for (command, status, parts) in cases {
        let finished = scene.run(&command);
        assert_eq!(finished.status.code(), Some(status), "{command}: {finished:#?}");
        assert_mentions(&finished.stderr, parts);
        assert!(!finished.stderr.contains("cannot connect"), "{command}: {finished:#?}");
    }

    let stranger = scene.chain("P-256");
    let mut by_system_roots = scene.kemward(&format!("connect {} {}", port.address, parties.stored()));
    by_system_roots.env("SSL_CERT_FILE", &stranger.root).env_remove("SSL_CERT_DIR");
    assert_fails_saying(&run(&mut by_system_roots, b""), &["--ca", "key public"]);
}

#[test]
fn a_client_and_a_server_that_cannot_agree_both_say_what_to_do() {
    let parties = Parties::new("ML-KEM-768");
    let (scene, trust) = (&parties.scene, parties.server.trust());
    let kem_only = scene.serve_echo(&parties.server, "");
    assert_mentions(&kem_only.process.stderr(), &["only clients with --kemtls"]);
    assert_fails_saying(&scene.connect(kem_only.address, &trust).0, &["needs --kemtls prefer"]);
    assert_mentions(kem_only.handshake(0)["hint"].as_str().unwrap(), &["a signing chain"]);

    let signing = scene.serve_echo(&parties.another_server("ML-DSA-65"), "");
    let (finished, _) = scene.connect(signing.address, &format!("{trust} --kemtls require"));
    assert_fails_saying(&finished, &["no KEM certificate", "ML-KEM-768", "--kemtls prefer"]);
    assert_mentions(signing.handshake(0)["hint"].as_str().unwrap(), &["ML-KEM-768"]);
    assert_eq!(
        scene.echo(signing.address, &format!("{trust} --kemtls prefer"))["authentication"],
        "signature"
    );
}
