//! `connect`, with OpenSSL 3.6 as the server.

use kemward_testkit::Process;
use serde_json::{Value, json};

use crate::support::chains::Chain;
use crate::support::openssl::{GROUPS, SCHEMES, SUITES, another_group};
use crate::support::{MESSAGE, Scene, assert_fails_saying, assert_mentions, assert_report};

/// Has `s_server` reverse a line for `connect`. Returns the report, and all that the server printed.
#[track_caller]
fn exchange(scene: &Scene, chain: &Chain, theirs: &str, ours: &str) -> Option<(Value, String)> {
    let (server, address) = scene.s_server(chain, &format!("-rev {theirs}"))?;
    let (client, report) = scene.connect(address, &format!("{} {ours}", chain.trust()));
    assert!(client.status.success() && client.stdout == "egassem a\n", "{theirs} / {ours}: {client:#?}");
    let server = server.finish();
    Some((report, server.stdout + &server.stderr))
}

#[test]
fn each_group_works_at_once_and_after_a_retry() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    for (group, quantum_safe) in GROUPS {
        for (offer, retry) in [(group.to_owned(), false), (format!("{},{group}", another_group(group)), true)]
        {
            let (theirs, ours) =
                (format!("-groups {group} -msg"), format!("--groups {offer} --require none"));
            let Some((report, seen)) = exchange(&scene, &chain, &theirs, &ours) else { return };
            assert_eq!(seen.matches("ClientHello").count(), 1 + usize::from(retry), "{offer}: {seen}");
            let verdicts = json!({"confidentiality": quantum_safe, "forward_secrecy": quantum_safe});
            assert_report(&report, json!({"group": group, "retry": retry, "quantum_safe": verdicts}));
        }
    }
}

#[test]
fn each_suite_works_and_logs_the_keys_that_openssl_logs() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    for suite in SUITES {
        let theirs = format!("-ciphersuites {suite} -keylogfile {suite}.theirs");
        let Some((report, _)) = exchange(&scene, &chain, &theirs, &format!("--key-log {suite}.ours")) else {
            return;
        };
        assert_report(&report, json!({"cipher_suite": suite, "group": "X25519MLKEM768", "retry": false}));
        scene.assert_same_key_logs(&format!("{suite}.ours"), &format!("{suite}.theirs"));
    }
}

#[test]
fn each_signature_scheme_authenticates_both_sides() {
    let scene = Scene::new();
    for (new_key, schemes) in SCHEMES {
        let Some(chain) = scene.openssl_chain(new_key, "") else { return };
        for scheme in schemes {
            let verify = format!("-Verify 2 -verify_return_error -verifyCAfile {}", chain.root);
            let theirs = format!("{verify} -sigalgs {scheme} -client_sigalgs {scheme}");
            let (report, seen) = exchange(&scene, &chain, &theirs, &chain.present()).unwrap();
            assert_mentions(&seen, &["Peer certificate: CN", "Verification: OK"]);
            let safe = scheme.starts_with("mldsa");
            let verdicts = json!({"server_authentication": safe, "client_authentication": safe});
            assert_report(&report, json!({"signature_scheme": scheme, "quantum_safe": verdicts}));
        }
    }
}

#[test]
fn a_client_without_a_certificate_goes_on_or_learns_that_it_needs_one() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let Some((report, _)) = exchange(&scene, &chain, "-verify 2", "") else { return };
    assert_report(&report, json!({"quantum_safe": {"client_authentication": null}}));

    let (_server, address) = scene.s_server(&chain, "-rev -Verify 2").unwrap();
    assert_fails_saying(&scene.connect(address, &chain.trust()).0, &["certificate", "--cert"]);
}

#[test]
fn the_name_and_the_protocols_reach_the_server() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let ours = "--name localhost --alpn h2,http/1.1";
    let Some((report, seen)) = exchange(&scene, &chain, "-alpn http/1.1 -trace", ours) else { return };
    assert_mentions(&seen, &["extension_type=server_name(0), length=14", "by the client: h2, http/1.1"]);
    assert_report(&report, json!({"alpn": "http/1.1", "server_name": "localhost"}));

    // RFC 6066, section 3: an address is not a server name.
    let (_, seen) = exchange(&scene, &chain, "-trace", "").unwrap();
    assert!(seen.contains("extension_type=key_share") && !seen.contains("server_name"), "{seen}");
}

#[test]
fn a_key_update_is_followed_and_answered() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let Some((mut server, address)) = scene.s_server(&chain, "-msg") else { return };
    let mut client = Process::spawn(&mut scene.kemward(&format!("connect {address} {}", chain.trust())));
    client.send("before\n");
    server.wait_for_line("before");
    server.send("K\n");
    server.wait_for_line("KeyUpdate");
    server.send(MESSAGE);
    client.wait_for_line(MESSAGE);
    client.send("after\n");
    server.wait_for_line("after");
    assert_mentions(&server.stdout(), &["<<< TLS 1.3, Handshake [length 0005], KeyUpdate"]);
}

#[test]
fn a_server_without_tls_1_3_is_named_as_such() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let Some((_server, address)) = scene.s_server(&chain, "-rev -tls1_2") else { return };
    assert_fails_saying(&scene.connect(address, &chain.trust()).0, &["TLS 1.3"]);
}
