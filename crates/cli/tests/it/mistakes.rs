//! Everyday mistakes. Each gets a message that names the cause and says what to do.

use std::io::Write;

use crate::support::backend::{Backend, DeadPort, dial, drain};
use crate::support::{Scene, assert_fails_saying, assert_mentions, assert_outcome};

const EXPIRED: &str = "-not_before 20200101000000Z -not_after 20200201000000Z";

#[test]
fn a_wrong_name_or_an_unknown_root() {
    let scene = Scene::new();
    let (chain, stranger) = (scene.chain("ML-DSA-65"), scene.chain("ML-DSA-65"));
    let server = scene.serve_echo(&chain, "");
    let cases: [(String, &[&str]); 2] = [
        (format!("{} --name db.example", chain.trust()), &["db.example", "localhost", "--name"]),
        (stranger.trust(), &["not a trusted root", "--ca"]),
    ];
    for (index, (flags, parts)) in cases.iter().enumerate() {
        let (client, report) = scene.connect(server.address, flags);
        assert_fails_saying(&client, parts);
        assert_mentions(&client.stderr, &[&server.address.to_string()]);
        assert_outcome(&report, "failed", &parts[..1]);
        assert_outcome(&server.handshake(index), "failed", &["alert"]);
    }
    scene.echo(server.address, &chain.trust());
    assert_eq!(server.backend.connections(), 1);
}

#[test]
fn without_a_ca_flag_the_systems_roots_decide() {
    let scene = Scene::new();
    let (chain, stranger) = (scene.chain("P-256"), scene.chain("P-256"));
    let server = scene.serve_echo(&chain, "");
    for (system, trusted) in [(&chain, true), (&stranger, false)] {
        let mut connect = scene.kemward(&format!("connect {}", server.address));
        connect.env("SSL_CERT_FILE", scene.path(&system.root)).env_remove("SSL_CERT_DIR");
        let finished = kemward_testkit::run(&mut connect, b"");
        assert_eq!(finished.status.success(), trusted, "{finished:#?}");
        assert_eq!(finished.stderr.contains("--ca"), !trusted, "{finished:#?}");
    }
}

#[test]
fn an_expired_certificate_on_either_side() {
    let scene = Scene::new();
    let Some(chain) = scene.openssl_chain("ML-DSA-65", EXPIRED) else { return };
    let (_server, address) = scene.s_server(&chain, "-rev").unwrap();
    assert_fails_saying(&scene.connect(address, &chain.trust()).0, &["expired", "2020-02-01", "hint:"]);

    let check = scene.run(&format!("serve --check {}", chain.present()));
    assert_fails_saying(&check, &[&chain.certificates, "expired", "2020-02-01", "hint:"]);
}

#[test]
fn files_that_cannot_be_used() {
    let scene = Scene::new();
    let (chain, other) = (scene.chain("ML-DSA-65"), scene.chain("ML-DSA-65"));
    let (certificates, key) = (&chain.certificates, &chain.key);
    let cases: [(String, &[&str]); 5] = [
        (format!("--cert {certificates} --key {}", other.key), &[certificates, &other.key, "match", "hint:"]),
        (format!("--cert absent.pem --key {key}"), &["absent.pem", "No such file"]),
        (format!("--cert {key} --key {certificates}"), &[key, "PRIVATE KEY"]),
        (format!("{} --client-ca {key}", chain.present()), &[key, "certificate"]),
        (format!("{} --log absent/log", chain.present()), &["absent/log", "No such file"]),
    ];
    for (flags, parts) in cases {
        assert_fails_saying(&scene.run(&format!("serve --listen 127.0.0.1:0 {flags}")), parts);
    }
}

#[test]
fn wrong_usage_has_its_own_exit_status() {
    let scene = Scene::new();
    let cases = [
        ("serve --check --cert a.pem", "--key"),
        ("serve --check --groups X448", "X25519MLKEM768"),
        ("serve --check --require most", "key-exchange"),
        ("serve --check --allow a.example", "--client-ca"),
        ("serve --check --workers 0", "--workers"),
        ("tunnel --listen 127.0.0.1:0", "--to"),
        ("connect", "HOST:PORT"),
    ];
    for (arguments, part) in cases {
        let finished = scene.run(arguments);
        assert_eq!(finished.status.code(), Some(2), "{arguments}: {finished:#?}");
        assert_mentions(&finished.stderr, &[part]);
    }
}

#[test]
fn a_busy_port_stops_a_listener_and_not_a_check() {
    let scene = Scene::new();
    let (chain, holder) = (scene.chain("P-256"), DeadPort::new().revive());
    let busy = holder.address.to_string();
    for command in [format!("serve {}", chain.present()), format!("tunnel --to {busy} {}", chain.trust())] {
        assert_fails_saying(
            &scene.run(&format!("{command} --listen {busy}")),
            &[&busy, "in use", "--listen"],
        );
    }
    let check = scene.run(&format!("serve --check --listen {busy} {}", chain.present()));
    assert!(check.status.success(), "{check:#?}");
}

#[test]
fn a_dead_backend_is_named_and_may_come_back() {
    let scene = Scene::new();
    let (chain, dead) = (scene.chain("P-256"), DeadPort::new());
    let server = scene.serve(&format!("{} --to {}", chain.present(), dead.address));
    assert_fails_saying(&scene.connect(server.address, &chain.trust()).0, &[]);
    assert_mentions(&server.process.wait_for_line("refused"), &[&dead.address.to_string()]);
    server.process.wait_for_line("--to");

    let _backend = dead.revive();
    scene.echo(server.address, &chain.trust());
}

#[test]
fn a_server_that_is_down_or_does_not_speak_tls() {
    let scene = Scene::new();
    let (chain, dead) = (scene.chain("P-256"), DeadPort::new());
    let http = Backend::new(|mut stream| {
        stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n").unwrap();
        drain(stream);
    });
    for (address, cause) in [(dead.address, "refused"), (http.address, "TLS")] {
        let name = address.to_string();
        assert_fails_saying(&scene.connect(address, &chain.trust()).0, &[&name, cause, "hint:"]);

        let tunnel = scene.tunnel(address, &chain.trust());
        assert_eq!(drain(dial(tunnel.address)).0, b"");
        tunnel.process.wait_for_line(cause);
    }
}

#[test]
fn a_report_never_replaces_a_key_and_never_stays_from_an_earlier_run() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    let connect = |flags: &str| scene.run(&format!("connect {} {} {flags}", server.address, chain.trust()));
    assert_mentions(&connect(&format!("--report {}", chain.key)).stderr, &["which is a key"]);
    for (flags, outcome) in [("", "ok"), ("--crl absent.pem", "failed")] {
        connect(&format!("--name localhost --report report.json {flags}"));
        assert_outcome(&serde_json::from_str(&scene.read("report.json")).unwrap(), outcome, &[]);
    }
}
