//! `serve`, with OpenSSL 3.6 as the client.

use kemward_testkit::peers;
use serde_json::json;

use crate::support::openssl::{GROUPS, SCHEMES, SUITES, another_group, echo_and_finish};
use crate::support::{MESSAGE, Scene, assert_mentions, assert_outcome, assert_report};

#[test]
fn each_group_works_at_once_and_after_a_retry() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    for (group, quantum_safe) in GROUPS {
        let server = scene.serve_echo(&chain, &format!("--groups {group}"));
        let offers = [(group.to_owned(), false), (format!("{}:{group}", another_group(group)), true)];
        for (index, (offer, retry)) in offers.into_iter().enumerate() {
            let flags = format!("-groups {offer} -msg");
            let Some(seen) = scene.s_client_echo(server.address, &chain, &flags) else { return };
            assert_eq!(seen.matches("ClientHello").count(), 1 + usize::from(retry), "{offer}: {seen}");
            let verdicts = json!({"confidentiality": quantum_safe, "forward_secrecy": quantum_safe});
            let expected = json!({"outcome": "ok", "group": group, "retry": retry, "quantum_safe": verdicts});
            assert_report(&server.handshake(index), expected);
        }
    }
}

#[test]
fn each_suite_works_and_logs_the_keys_that_openssl_logs() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    for suite in SUITES {
        let server = scene.serve_echo(&chain, &format!("--key-log {suite}.ours"));
        let flags = format!("-ciphersuites {suite} -keylogfile {suite}.theirs");
        let Some(seen) = scene.s_client_echo(server.address, &chain, &flags) else { return };
        assert_mentions(&seen, &[&format!("Cipher is {suite}")]);
        assert_report(&server.handshake(0), json!({"cipher_suite": suite}));
        scene.assert_same_key_logs(&format!("{suite}.ours"), &format!("{suite}.theirs"));
    }
}

#[test]
fn the_servers_order_of_suites_decides() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let [aes_256, chacha, aes_128] = SUITES;
    for (flags, chosen) in [(String::new(), aes_256), (format!("--cipher-suites {chacha},{aes_128}"), chacha)]
    {
        let server = scene.serve_echo(&chain, &flags);
        let offer = format!("-ciphersuites {aes_128}:{chacha}:{aes_256}");
        let Some(seen) = scene.s_client_echo(server.address, &chain, &offer) else { return };
        assert_mentions(&seen, &[&format!("Cipher is {chosen}")]);
    }
}

#[test]
fn each_signature_scheme_authenticates_both_sides() {
    let scene = Scene::new();
    for (new_key, schemes) in SCHEMES {
        let Some(chain) = scene.openssl_chain(new_key, "") else { return };
        let server = scene.serve_echo(&chain, &format!("--client-ca {}", chain.root));
        for (index, scheme) in schemes.iter().enumerate() {
            let flags =
                format!("{} -sigalgs {scheme} -client_sigalgs {scheme}", chain.present_with_openssl());
            scene.s_client_echo(server.address, &chain, &flags);
            let safe = scheme.starts_with("mldsa");
            let verdicts = json!({"server_authentication": safe, "client_authentication": safe});
            let names = ["localhost", "127.0.0.1"];
            let expected = json!({"signature_scheme": scheme, "peer_names": names, "quantum_safe": verdicts});
            assert_report(&server.handshake(index), expected);
        }
    }
}

#[test]
fn a_client_needs_a_trusted_certificate_with_an_allowed_name() {
    let scene = Scene::new();
    let (chain, authority) = (scene.chain("P-256"), scene.authority(""));
    let client = |name| scene.issue(&authority, &format!("{name} --client")).present_with_openssl();
    let server = scene.serve_echo(&chain, &format!("--client-ca {authority}/root.pem --allow a.example"));
    let cases = [
        (String::new(), "alert certificate required", "failed", "certificate"),
        (scene.client_chain("P-256").present_with_openssl(), "alert unknown ca", "failed", "trusted root"),
        (client("b.example"), "alert access denied", "refused", "b.example"),
    ];
    for (index, (flags, alert, outcome, reason)) in cases.iter().enumerate() {
        let Some(refused) = scene.s_client_refused(server.address, &chain, flags) else { return };
        assert_mentions(&refused.stderr, &[alert]);
        assert_outcome(&server.handshake(index), outcome, &[reason]);
    }
    scene.s_client_echo(server.address, &chain, &client("a.example"));
    assert_report(&server.handshake(cases.len()), json!({"outcome": "ok", "peer_names": ["a.example"]}));
    assert_eq!(server.backend.connections(), 1);
}

#[test]
fn alpn_follows_the_servers_order_and_fails_without_a_match() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--alpn h2,http/1.1");
    let flags = "-alpn http/1.1,h2 -servername localhost";
    let Some(seen) = scene.s_client_echo(server.address, &chain, flags) else { return };
    assert_mentions(&seen, &["ALPN protocol: h2"]);
    assert_report(&server.handshake(0), json!({"alpn": "h2", "server_name": "localhost"}));

    scene.s_client_echo(server.address, &chain, "-noservername");
    assert_report(&server.handshake(1), json!({"outcome": "ok", "alpn": null, "server_name": null}));

    let refused = scene.s_client_refused(server.address, &chain, "-alpn imap").unwrap();
    assert_mentions(&refused.stderr, &["no application protocol"]);
}

#[test]
fn a_key_update_is_followed_and_answered() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    // `K` asks for an update in return, and `k` does not.
    for (command, answers) in [("K\n", 1), ("k\n", 0)] {
        let Some(openssl) = peers::openssl() else { return };
        let mut client = scene.s_client(openssl, server.address, &chain, "-msg");
        client.send(command);
        client.wait_for_line("KEYUPDATE");
        let seen = echo_and_finish(client);
        let received = seen.lines().filter(|line| line.starts_with("<<<") && line.ends_with("KeyUpdate"));
        assert_eq!(received.count(), answers, "{seen}");
    }
}

#[test]
fn small_and_padded_records_are_read() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-65");
    let server = scene.serve_echo(&chain, "");
    for flags in ["-max_send_frag 512", "-record_padding 16384", "-no_middlebox"] {
        let Some(seen) = scene.s_client_echo(server.address, &chain, flags) else { return };
        assert_mentions(&seen, &[MESSAGE, "Verification: OK"]);
    }
}
