//! The protection report, `--require`, and the server's choice of credential.

use std::io::Write;

use serde_json::json;

use crate::support::backend::{dial, drain};
use crate::support::{MESSAGE, Scene, assert_fails_saying, assert_mentions, assert_outcome, assert_report};

#[test]
fn both_ends_report_what_really_protects_them() {
    let scene = Scene::new();
    let mixed = scene.chain_under_classical_root("127.0.0.1 --algorithm ML-DSA-65");
    let cases = [
        (scene.chain("ML-DSA-65"), "X25519MLKEM768", true, true),
        (scene.chain("ML-DSA-65"), "X25519", false, true),
        (mixed, "X25519MLKEM768", true, false),
        (scene.chain("P-256"), "X25519", false, false),
    ];
    for (chain, group, secrecy, authentication) in cases {
        let server = scene.serve_echo(&chain, "");
        let report =
            scene.echo(server.address, &format!("{} --groups {group} --require none", chain.trust()));
        let expected = json!({
            "event": "handshake", "outcome": "ok", "reason": null, "handshake": "full",
            "authentication": "signature", "group": group, "cipher_suite": "TLS_AES_256_GCM_SHA384",
            "retry": false, "hqrt": false, "qkd": "off", "early_data": "none",
            "quantum_safe": {
                "confidentiality": secrecy, "forward_secrecy": secrecy, "server_authentication": authentication,
                "client_authentication": null, "early_data": null,
            },
        });
        assert_report(&report, expected.clone());
        assert_report(&report, json!({"peer_address": server.address.to_string()}));
        assert_report(&server.handshake(0), expected);
        assert!(report["time"].as_str().is_some_and(|time| time.ends_with('Z')), "{report}");
    }
}

#[test]
fn a_server_lets_no_byte_past_that_falls_short_of_its_requirement() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-65");
    let (safe, classical) = (scene.client_chain("ML-DSA-65"), scene.client_chain("P-256"));
    let mixed = scene.chain_under_classical_root("client.example --client --algorithm ML-DSA-65");
    scene.write("clients.pem", [&safe, &classical, &mixed].map(|client| scene.read(&client.root)).concat());
    let cases = [
        ("key-exchange", format!("{} --groups X25519 --require none", safe.present())),
        ("all", format!("{} --groups X25519 --require none", safe.present())),
        ("all", classical.present()),
        ("all", mixed.present()),
    ];
    for (level, flags) in cases {
        let server = scene.serve_echo(&chain, &format!("--client-ca clients.pem --require {level}"));
        assert_fails_saying(&scene.connect(server.address, &format!("{} {flags}", chain.trust())).0, &[]);
        assert_outcome(&server.handshake(0), "refused", &["quantum-safe"]);

        scene.echo(server.address, &format!("{} {}", chain.trust(), safe.present()));
        assert_eq!(server.backend.connections(), 1, "--require {level} let {flags} through");
    }
}

#[test]
fn a_client_neither_sends_nor_takes_a_byte_that_falls_short_of_its_requirement() {
    let scene = Scene::new();
    let (safe, classical) = (scene.chain("ML-DSA-65"), scene.chain("P-256"));
    let mixed = scene.chain_under_classical_root("127.0.0.1 --algorithm ML-DSA-65");
    let cases =
        [(&safe, "--groups X25519", ""), (&classical, "", "--require all"), (&mixed, "", "--require all")];
    for (chain, server_flags, requirement) in cases {
        let server = scene.serve_echo(chain, server_flags);
        let flags = format!("{} {requirement}", chain.trust());
        let (client, report) = scene.connect(server.address, &flags);
        assert_fails_saying(&client, &["quantum-safe", "--require"]);
        assert_outcome(&report, "refused", &["quantum-safe"]);

        let tunnel = scene.tunnel(server.address, &flags);
        let mut caller = dial(tunnel.address);
        // The tunnel may have hung up already.
        let _ = caller.write_all(MESSAGE.as_bytes());
        assert_eq!(drain(&caller).0, b"");
        assert_outcome(&tunnel.handshake(0), "refused", &["quantum-safe"]);

        scene.echo(server.address, &format!("{} --require none", chain.trust()));
        assert_eq!(server.backend.connections(), 1, "{flags} let a connection through");
    }
}

#[test]
fn a_server_that_requires_everything_needs_a_chain_that_can_give_it() {
    let scene = Scene::new();
    let mixed = scene.chain_under_classical_root("localhost --algorithm ML-DSA-65");
    let finished = scene.run(&format!("serve --check --require all {}", mixed.present()));
    assert!(!finished.status.success(), "{finished:#?}");
    assert_mentions(&finished.stderr, &["quantum-safe"]);
}

#[test]
fn the_server_picks_a_credential_that_the_client_can_verify() {
    let scene = Scene::new();
    let (safe, classical) = (scene.chain("ML-DSA-65"), scene.chain("P-256"));
    let other_name = scene.issue(&scene.authority(""), "other.example");
    let server = scene.serve_echo(&other_name, &format!("{} {}", safe.present(), classical.present()));
    let cases = [
        (&safe, String::new(), "mldsa65"),
        (&classical, "-sigalgs ecdsa_secp256r1_sha256".to_owned(), "ecdsa_secp256r1_sha256"),
        // This client has ML-DSA, but names the only root that it trusts.
        (&classical, format!("-requestCAfile {}", classical.root), "ecdsa_secp256r1_sha256"),
    ];
    for (index, (trusted, flags, scheme)) in cases.iter().enumerate() {
        let flags = format!("-servername localhost {flags}");
        let Some(_) = scene.s_client_echo(server.address, trusted, &flags) else { return };
        assert_report(&server.handshake(index), json!({"signature_scheme": scheme}));
    }
    scene.echo(server.address, &format!("{} --name other.example", other_name.trust()));
    scene.echo(server.address, &format!("{} --name localhost", classical.trust()));
}

#[test]
fn the_operators_order_decides_between_credentials_that_both_fit() {
    let scene = Scene::new();
    let (safe, classical) = (scene.chain("ML-DSA-65"), scene.chain("P-256"));
    for (first, second) in [(&safe, &classical), (&classical, &safe)] {
        let server = scene.serve_echo(first, &second.present());
        let Some(seen) = scene.s_client_echo(server.address, first, "") else { return };
        assert_mentions(&seen, &["Verification: OK"]);
    }
}

#[test]
fn quiet_drops_the_line_for_each_connection_and_keeps_the_log() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let (loud, quiet) = (scene.serve_echo(&chain, ""), scene.serve_echo(&chain, "--quiet"));
    scene.echo(quiet.address, &chain.trust());
    scene.echo(loud.address, &chain.trust());
    let peer = |report: serde_json::Value| report["peer_address"].as_str().unwrap().to_owned();
    assert_mentions(&loud.process.wait_for_line(&peer(loud.handshake(0))), &["X25519MLKEM768"]);
    assert!(!quiet.process.stderr().contains(&peer(quiet.handshake(0))));
}
