//! KEMTLS and remembered chains between Kemward's commands. `go_peer` has them against another implementation.

mod mistakes;
mod remembered;
mod tap;

use std::fs;
use std::io::Write;
use std::net::Shutdown;

use kemward_testkit::{Process, eventually, peers, run, succeed};
use serde_json::json;

use self::tap::Tap;
use crate::support::backend::{dial, drain};
use crate::support::chains::Chain;
use crate::support::resumption::{REQUEST, Recorder};
use crate::support::{MESSAGE, Scene, assert_fails_saying, assert_mentions, assert_report};

/// An ML-DSA-65 authority, with a server's and a client's KEM leaves.
struct Parties {
    scene: Scene,
    authority: String,
    server: Chain,
    client: Chain,
}

impl Parties {
    fn new(kem: &str) -> Self {
        let scene = Scene::new();
        let authority = scene.authority("");
        let [server, client] = ["localhost 127.0.0.1", "client.example --client"]
            .map(|names| scene.issue(&authority, &format!("{names} --algorithm {kem}")));
        Self { scene, authority, server, client }
    }

    fn another_server(&self, algorithm: &str) -> Chain {
        self.scene.issue(&self.authority, &format!("localhost 127.0.0.1 --algorithm {algorithm}"))
    }

    /// The flags of `serve` and of a client, with or without a client certificate.
    fn flags(&self, is_mutual: bool) -> (String, String) {
        let client = format!("--kemtls require {}", self.server.trust());
        match is_mutual {
            true => {
                (format!("--client-ca {}", self.client.root), format!("{client} {}", self.client.present()))
            }
            false => (String::new(), client),
        }
    }

    fn stored(&self) -> String {
        format!("--server-key {}", self.server.certificates)
    }

    /// The flag that pins the key in `file`.
    fn pin(&self, file: &str) -> String {
        let name = self.scene.fresh_name("public");
        self.scene.write(&name, succeed(&mut self.scene.kemward(&format!("key public {file}"))));
        format!("--server-key {name}")
    }
}

#[test]
fn the_four_flows_work_with_pure_and_hybrid_keys_at_each_level() {
    for (kem, group) in [
        ("ML-KEM-512", "MLKEM512"),
        ("MLKEM512-P256", "SecP256r1MLKEM512"),
        ("ML-KEM-768", "MLKEM768"),
        ("MLKEM768-X25519-SHA3-256", "X25519MLKEM768"),
        ("ML-KEM-1024", "MLKEM1024"),
        ("MLKEM1024-ECDH-P521-SHA3-256", "SecP521r1MLKEM1024"),
    ] {
        let (parties, both) = (Parties::new(kem), format!("--require all --groups {group}"));
        for is_mutual in [false, true] {
            let (serve, client) = parties.flags(is_mutual);
            let server = parties.scene.serve_echo(&parties.server, &format!("{serve} {both}"));
            for (index, (key, flow)) in [("", "kem"), (&parties.stored(), "kem-pdk")].iter().enumerate() {
                let report = parties.scene.echo(server.address, &format!("{client} {key} {both}"));
                let safe = json!({"server_authentication": true, "client_authentication": is_mutual.then_some(true)});
                let expected = json!({"authentication": flow, "authentication_kem": kem, "group": group, "quantum_safe": safe});
                assert_report(&report, expected.clone());
                assert_report(&server.handshake(index), expected);
                assert_eq!(report["peer_names"][0], "localhost");
            }
        }
    }
}

#[test]
fn one_port_serves_kemtls_and_curl() {
    let (Some(curl), parties) = (peers::curl(), Parties::new("ML-KEM-768")) else { return };
    let (scene, signing) = (&parties.scene, parties.another_server("ML-DSA-65"));
    let credentials = format!("{} {}", parties.server.present(), signing.present());
    assert_mentions(&scene.run(&format!("serve --check {credentials}")).stderr, &["ML-KEM-768", "KEMTLS"]);
    let server = scene.serve(&credentials);

    let page =
        succeed(&mut scene.command(curl, &format!("--cacert {} https://{}/", signing.root, server.address)));
    assert!(page.contains("mldsa65") && !page.contains("KEMTLS"), "{page}");
    let mut connect =
        scene.kemward(&format!("connect {} --kemtls prefer {}", server.address, signing.trust()));
    assert_mentions(&run(&mut connect, b"GET / HTTP/1.0\r\n\r\n").stdout, &["KEMTLS key", "ML-KEM-768"]);
}

#[test]
fn data_reaches_the_backend_before_the_server_is_confirmed_and_the_report_waits() {
    let parties = Parties::new("ML-KEM-768");
    let scene = &parties.scene;
    scene.write("request", REQUEST);
    for (is_mutual, flights) in [(false, 1), (true, 2)] {
        let ((serve, client), recorder) = (parties.flags(is_mutual), Recorder::new());
        let server =
            scene.serve(&format!("--to {} {} {serve}", recorder.backend.address, parties.server.present()));

        let tap = Tap::holding_after(server.address, flights);
        let flags = format!("{} {client} --early-data request --report report-{flights}", tap.address());
        let mut connect = Process::spawn(&mut scene.kemward(&format!("connect {flags}")));
        connect.send(REQUEST);
        eventually(|| (recorder.requests() == 2).then_some(())).expect("the file and standard input");
        assert!(!scene.path(&format!("report-{flights}")).exists());
        tap.release();
        let finished = connect.finish();
        assert!(finished.status.success() && finished.stdout == REQUEST.repeat(2), "{finished:#?}");
        assert_mentions(&scene.read(&format!("report-{flights}")), &["\"ok\"", "localhost"]);

        let tap = Tap::holding_after(server.address, flights);
        let tunnel = scene.tunnel(tap.address(), &client);
        let (mut caller, sent) = (dial(tunnel.address), REQUEST.repeat(3000));
        caller.write_all(sent.as_bytes()).unwrap();
        caller.shutdown(Shutdown::Write).unwrap();
        eventually(|| (recorder.requests() == 3002).then_some(())).expect("the caller's bytes");
        assert!(tunnel.log().is_empty());
        tap.release();
        assert!(drain(caller) == (sent.into_bytes(), None));
        assert_report(&tunnel.handshake(0), json!({"outcome": "ok", "authentication": "kem"}));
    }
}

#[test]
fn a_server_that_is_never_confirmed_fails_at_the_handshake_deadline() {
    let parties = Parties::new("ML-KEM-768");
    let server = parties.scene.serve_echo(&parties.server, "");
    let tap = Tap::holding_after(server.address, 1);
    let flags = format!("{} --handshake-timeout 2", parties.flags(false).1);
    let (finished, report) = parties.scene.connect(tap.address(), &flags);
    assert_fails_saying(&finished, &["timed out"]);
    assert_report(&report, json!({"outcome": "failed", "peer_names": null}));
}

#[test]
fn a_stale_key_falls_back_with_roots_and_is_refused_without() {
    let parties = Parties::new("ML-KEM-768");
    let (scene, renewed) = (&parties.scene, parties.another_server("ML-KEM-768"));
    let (server, pin) = (scene.serve_echo(&renewed, ""), parties.pin(&parties.server.certificates));
    let (finished, report) = scene.connect(server.address, &pin);
    assert_fails_saying(&finished, &["did not accept its stored key", "--server-key", "--ca"]);
    assert_report(&report, json!({"outcome": "failed"}));
    let mut by_system_roots = scene.kemward(&format!("connect {} {}", server.address, parties.stored()));
    by_system_roots.env("SSL_CERT_FILE", &renewed.root).env_remove("SSL_CERT_DIR");
    assert_fails_saying(&run(&mut by_system_roots, b"secret"), &["did not accept its stored key"]);

    for key in [&pin, &parties.stored()] {
        let report = scene.echo(server.address, &format!("{key} {}", renewed.trust()));
        assert_report(&report, json!({"authentication": "kem"}));
    }
    assert_eq!(server.backend.connections(), 2);

    let server = scene.serve_echo(&renewed, &format!("--kem-key {}", parties.server.key));
    assert_report(&scene.echo(server.address, &pin), json!({"authentication": "kem-pdk", "peer_names": []}));
}

#[test]
fn a_stored_chain_may_be_in_any_order() {
    let parties = Parties::new("ML-KEM-768");
    let (scene, chain) = (&parties.scene, &parties.server);
    scene.write("stored", scene.read(&chain.root) + &scene.read(&chain.certificates).replace('\n', "\r\n"));
    let report =
        scene.echo(scene.serve_echo(chain, "").address, &format!("--server-key stored {}", chain.trust()));
    assert_report(&report, json!({"authentication": "kem-pdk"}));
}

#[test]
fn a_revoked_certificate_gets_no_data_whether_it_is_sent_stored_or_remembered() {
    let parties = Parties::new("ML-KEM-768");
    let Parties { scene, authority, server: chain, .. } = &parties;
    let (server, client) = (scene.serve_echo(chain, ""), parties.flags(false).1);
    succeed(&mut scene.kemward(&format!("ca crl {authority} --out crl")));
    scene.echo(server.address, &format!("{client} --crl crl --session session"));
    succeed(&mut scene.kemward(&format!("ca revoke {authority} {}", chain.certificates)));
    fs::remove_file(scene.path("crl")).unwrap();
    succeed(&mut scene.kemward(&format!("ca crl {authority} --out crl")));

    for (index, flags) in ["", &parties.stored(), "--session session"].iter().enumerate() {
        assert_fails_saying(
            &scene.connect(server.address, &format!("{client} --crl crl {flags}")).0,
            &["revoked"],
        );
        assert_mentions(server.handshake(1 + index)["reason"].as_str().unwrap(), &["certificate_revoked"]);
    }
    scene.echo(server.address, &client);
    assert_eq!(server.backend.connections(), 2);
}

#[test]
fn tickets_hqrt_and_early_data_follow_kemtls() {
    let parties = Parties::new("ML-KEM-768");
    let scene = &parties.scene;
    for (is_mutual, key, hqrt) in [(false, "", false), (true, "", true), (false, &parties.stored(), true)] {
        let (serve, client) = parties.flags(is_mutual);
        let start = || scene.serve_echo(&parties.server, &format!("--early-data {serve}"));
        let policy = if hqrt { "require" } else { "off" };
        let flags = format!("{client} {key} --hqrt {policy} --session {}", scene.fresh_name("session"));
        let server = start();
        assert_report(
            &scene.echo_early(server.address, &flags).0,
            json!({"handshake": "full", "hqrt": hqrt}),
        );
        let safe = json!({"early_data": true, "server_authentication": true});
        assert_report(
            &scene.echo_early(server.address, &flags).0,
            json!({"handshake": "resumed", "hqrt": hqrt, "early_data": "accepted", "quantum_safe": safe}),
        );
        assert_report(&scene.echo_early(start().address, &flags).0, json!({"handshake": "full"}));
    }
}

#[test]
fn a_key_with_no_certificate_serves_those_who_pinned_it() {
    let parties = Parties::new("ML-KEM-768");
    let (scene, recorder) = (&parties.scene, Recorder::new());
    succeed(&mut scene.kemward("key generate --algorithm ML-KEM-1024 --out bare.key"));
    let both = "--require all";
    let server =
        scene.serve(&format!("--to {} --kemtls require --kem-key bare.key {both}", recorder.backend.address));
    let (finished, report) = scene.connect(server.address, &format!("{} {both}", parties.pin("bare.key")));
    assert_eq!(finished.stdout, MESSAGE, "{finished:#?}");
    assert_report(&report, json!({"authentication": "kem-pdk", "authentication_kem": "ML-KEM-1024"}));
    assert!(!scene.path("home").exists(), "no local CA is needed");
}
