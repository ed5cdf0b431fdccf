//! What real clients leave in the log, and what `report` makes of it.

use std::io::{Read, Write};
use std::net::Shutdown;

use kemward_testkit::{eventually, peers, run, succeed};
use serde_json::{Value, json};

use super::report::{failing, report};
use crate::support::backend::{Backend, dial, drain, reset};
use crate::support::hello::Hello;
use crate::support::rustls_client::half_close;
use crate::support::{Listener, Scene, assert_report};

/// Waits until the log has `lines` lines.
#[track_caller]
fn judge(scene: &Scene, server: &Listener, lines: usize) -> Value {
    let is_written = eventually(|| (server.log().len() >= lines).then_some(()));
    assert!(is_written.is_some(), "{:#?}", server.log());
    report(scene, &format!("{} --would-require key-exchange", server.log.display()))
}

#[test]
fn stock_clients_that_cannot_get_in_are_listed_by_cause() {
    let scene = Scene::new();
    let chain = scene.issue(&scene.authority("--algorithm P-256"), "elsewhere.example --algorithm P-256");
    let (other, backend) = (scene.chain("P-256").root, Backend::echo());
    let (root, s_client) = (&chain.root, "s_client -verify_return_error -connect ADDRESS");
    let curl = |root| format!("--noproxy * --cacert {root} https://ADDRESS/");
    // Whether curl sends an alert, closes cleanly or just hangs up depends on its version.
    let late = &["certificate-rejected", "no-data"][..];
    let cases: [(fn() -> _, _, _); 7] = [
        (peers::openssl, format!("{s_client} -CAfile {root} -tls1_2"), &["old-version"][..]),
        (peers::openssl, format!("{s_client} -CAfile {other}"), &["certificate-rejected"]),
        (peers::openssl, format!("{s_client} -CAfile {root} -verify_hostname x"), &["certificate-rejected"]),
        (peers::curl, curl(&other), late),
        (peers::curl, curl(root), late),
        (peers::system_curl, curl(&other), late),
        (peers::system_curl, curl(root), late),
    ];
    for (program, arguments, expected) in cases {
        for to in [format!("--to {}", backend.address), String::new()] {
            let Some(program) = program() else { continue };
            let server = scene.serve(&format!("{to} {}", chain.present()));
            let arguments = arguments.replace("ADDRESS", &server.address.to_string());
            assert!(!run(&mut scene.command(program, &arguments), b"").status.success());
            let found = judge(&scene, &server, if server.handshake(0)["outcome"] == "ok" { 2 } else { 1 });
            assert!(
                matches!(failing(&found)[..], [cause] if expected.contains(&cause)),
                "{arguments}: {found:#}"
            );
            assert_eq!(
                (&found["ready"], &found["failing"][0]["clients"]),
                (&json!(false), &json!(["127.0.0.1"]))
            );
        }
    }
}

#[test]
fn a_client_that_sent_data_or_took_a_download_has_not_rejected_the_chain() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let greeter = Backend::new(|mut stream| drop((stream.write_all(b"hello"), drain(&stream))));
    let server = scene.serve(&format!("--to {} {} --proxy-protocol", greeter.address, chain.present()));
    let greeted = || {
        let mut client = scene.rustls_client(server.address, &chain);
        client.read_exact(&mut [0; 5]).unwrap();
        client
    };
    let mut downloads = greeted();
    half_close(&mut downloads);
    drain(downloads);
    let mut is_abrupt = greeted();
    is_abrupt.write_all(b"a request").and_then(|()| is_abrupt.sock.shutdown(Shutdown::Write)).unwrap();
    assert_report(&judge(&scene, &server, 3), json!({"ready": true, "connections": 2}));

    // Neither the backend's greeting nor the PROXY header is the client's data.
    reset(greeted().sock);
    assert_report(&judge(&scene, &server, 5), json!({"ready": false, "abandoned": 1}));
}

#[test]
fn a_connection_that_sends_nothing_of_its_own_is_a_health_check() {
    const HEADER: &[u8] = b"PROXY TCP4 192.0.2.1 192.0.2.2 258 443\r\n";
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    for (flags, header) in [("", &b""[..]), ("--accept-proxy 127.0.0.1", HEADER)] {
        let server = scene.serve_echo(&chain, &format!("--handshake-timeout 1 --admin 127.0.0.1:0 {flags}"));
        let send = |bytes: &[u8]| {
            let mut stream = dial(server.address);
            stream.write_all(bytes).unwrap();
            stream
        };
        let _times_out = send(header);
        drop([send(b""), send(header)]);
        reset(send(header));
        let found = judge(&scene, &server, 4);
        assert_report(&found, json!({"health_checks": 4, "failed": 0, "clients": [], "ready": false}));
        let mut admin = dial(server.admin());
        admin.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").unwrap();
        let metrics = String::from_utf8(drain(admin).0).unwrap();
        let checks = format!("health_checks_total{{listener=\"{}\"}} 4", server.address);
        let has_failure = metrics.lines().any(|line| line.contains("\"failed\"") && !line.ends_with(" 0"));
        assert!(metrics.contains(&checks) && !has_failure, "{metrics}");

        let quiet_so_far = server.process.stderr();
        drop(send(&[header, b"GET / HTTP/1.1\r\n\r\n"].concat()));
        drop(send(&[header, &Hello::hybrid().record()[..3]].concat()));
        assert_eq!(failing(&judge(&scene, &server, 6)), ["closed", "not-tls"]);
        server.process.wait_for_line("does not speak TLS");
        assert!(!quiet_so_far.contains("failed") && !quiet_so_far.contains("192.0.2.1"), "{quiet_so_far}");
    }
}

#[test]
fn the_probe_is_no_client() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-44");
    let server = scene.serve_echo(&chain, "");
    succeed(&mut scene.kemward(&format!("probe {} {}", server.address, chain.trust())));
    let found = judge(&scene, &server, 10);
    assert_report(&found, json!({"ready": false, "connections": 0, "failed": 0, "clients": []}));
    assert!(
        found["probes"].as_u64() > Some(0) && server.log().iter().any(|line| line["cause"] == "old-version")
    );

    scene.echo(server.address, &chain.trust());
    eventually(|| server.log().into_iter().find(|line| line["outcome"] == "ok" && line["probe"] != true))
        .unwrap();
    assert_report(&judge(&scene, &server, 0), json!({"ready": true, "connections": 1}));
}

#[test]
fn a_client_that_reaches_no_backend_is_failing_and_one_that_fails_over_is_not() {
    let scene = Scene::new();
    let (chain, dead, live) =
        (scene.chain("P-256"), crate::support::backend::DeadPort::new(), Backend::echo());
    for (second, expected) in [(dead.address, &["no-backend"][..]), (live.address, &[])] {
        let server = scene.serve(&format!("{} --to {} --to {second}", chain.present(), dead.address));
        scene.connect(server.address, &chain.trust());
        let found = judge(&scene, &server, 2 + expected.len());
        assert_eq!((&failing(&found)[..], &found["ready"]), (expected, &json!(expected.is_empty())));
    }
}
