//! What comes before TLS, from clients and servers that keep the rules and from those that do not.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::sync::mpsc;
use std::thread;

use kemward_testkit::{PATIENCE, Process, peers, run};
use serde_json::json;

use super::{GSSENC_REQUEST, SSL_REQUEST, STARTTLS, STARTUP, exchange};
use crate::support::backend::{Backend, dial, drain, pass_on};
use crate::support::desk::assert_misused;
use crate::support::{Scene, assert_fails_saying, assert_mentions, assert_report};

fn ask(mut stream: &TcpStream, request: &[u8]) -> char {
    request.iter().for_each(|byte| stream.write_all(&[*byte]).unwrap());
    let mut answer = [0];
    stream.read_exact(&mut answer).unwrap();
    answer[0].into()
}

#[test]
fn serve_declines_gssapi_behind_a_proxy_header_and_then_needs_no_alpn() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let serve = scene.serve_echo(&chain, &format!("{STARTTLS} --accept-proxy 127.0.0.1"));
    let (address, header) = (serve.address, b"PROXY TCP4 192.0.2.1 192.0.2.2 1 2\r\n");
    let balancer = Backend::new(move |client| {
        let mut server = dial(address);
        server.write_all(header).unwrap();
        assert_eq!([ask(&server, GSSENC_REQUEST), ask(&server, SSL_REQUEST)], ['N', 'S']);
        thread::scope(|scope| {
            scope.spawn(|| pass_on(&client, &server));
            pass_on(&server, &client);
        });
    });
    scene.echo(balancer.address, &chain.trust());
    assert_report(&serve.handshake(0), json!({"outcome": "ok", "alpn": null, "peer_address": "192.0.2.1:1"}));
}

#[test]
fn serve_passes_on_nothing_that_came_in_the_clear_or_without_alpn() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let serve = scene.serve_echo(&chain, STARTTLS);
    for (index, (bytes, sqlstate, cause)) in [
        ([SSL_REQUEST, STARTUP].concat(), "C08P01", "protocol"),
        ([GSSENC_REQUEST, STARTUP].concat(), "C08P01", "protocol"),
        (STARTUP.into(), "C28000", "not-tls"),
    ]
    .into_iter()
    .enumerate()
    {
        let reply = exchange(serve.address, &bytes);
        assert!(reply.starts_with('E') && reply.contains(sqlstate), "{reply:?}");
        assert_report(&serve.handshake(index), json!({"outcome": "failed", "cause": cause}));
    }
    let mut late = dial(serve.address);
    assert_eq!(ask(&late, SSL_REQUEST), 'S');
    late.write_all(STARTUP).unwrap();
    assert_report(&serve.handshake(3), json!({"cause": "not-tls"}));

    for (index, alpn) in [(4, ""), (5, "--alpn h2")] {
        assert!(!scene.connect(serve.address, &format!("{} {alpn}", chain.trust())).0.status.success());
        assert_report(&serve.handshake(index), json!({"outcome": "failed", "cause": "no-common-alpn"}));
    }
    for form in ["postgres", "postgres-direct"] {
        let report = scene.echo(serve.address, &format!("{} --starttls {form}", chain.trust()));
        assert_report(&report, json!({"alpn": "postgresql"}));
    }
    assert_eq!(serve.backend.connections(), 2);
}

#[test]
fn direct_tls_needs_alpn_under_tls_1_2_too() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let serve = scene.serve_echo(&chain, &format!("{STARTTLS} --tls12"));
    for (index, (flags, expected)) in [
        ("", json!({"outcome": "failed", "cause": "no-common-alpn"})),
        ("-alpn postgresql", json!({"outcome": "ok", "version": "TLSv1.2", "alpn": "postgresql"})),
        ("-starttls postgres", json!({"outcome": "ok", "version": "TLSv1.2", "alpn": null})),
    ]
    .into_iter()
    .enumerate()
    {
        let Some(openssl) = peers::openssl() else { return };
        let arguments = format!(
            "s_client -tls1_2 -verify_return_error -CAfile {} -connect {} {flags}",
            chain.root, serve.address
        );
        let _client = Process::spawn(&mut scene.command(openssl, &arguments));
        assert_report(&serve.handshake(index), expected);
    }
}

#[test]
fn a_client_sends_nothing_more_to_a_server_that_does_not_simply_agree() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let arguments = format!("{STARTTLS} {}", chain.trust());
    for (answer, reason) in [
        (&b"N"[..], "declined TLS"),
        (b"E\0\0\0\x0dMforged\0\0", "not authenticated"),
        (b"Sforged", "unencrypted data"),
        (b"forged", "not PostgreSQL's"),
    ] {
        let (sender, received) = mpsc::channel();
        let server = Backend::new(move |mut stream| {
            let mut request = [0; 8];
            stream.read_exact(&mut request).unwrap();
            stream.write_all(answer).unwrap();
            let _ = sender.send([&request[..], &drain(stream).0].concat());
        });
        let (finished, _) = scene.connect(server.address, &arguments);
        assert_fails_saying(&finished, &[reason]);
        let reply = exchange(scene.tunnel(server.address, &arguments).address, STARTUP);
        assert_mentions(&reply, &["C57P03", reason]);
        assert!(!(reply + &finished.stderr).contains("forged"));
        assert_eq!([(); 2].map(|()| received.recv_timeout(PATIENCE).unwrap()), [SSL_REQUEST; 2]);
    }
    let other = scene.serve_echo(&chain, "");
    let (finished, _) =
        scene.connect(other.address, &format!("--starttls postgres-direct {}", chain.trust()));
    assert_fails_saying(&finished, &["did not choose the ALPN protocol"]);
}

#[test]
fn the_plain_side_declines_both_requests_even_while_kemtls_could_send() {
    let scene = Scene::new();
    let authority = scene.authority("");
    let chain = scene.issue(&authority, "127.0.0.1 --algorithm ML-KEM-768");
    let serve = scene.serve_echo(&chain, &format!("{STARTTLS} --kemtls require"));
    let arguments = format!("{STARTTLS} {} --kemtls require", chain.trust());
    let tunnel = scene.tunnel(serve.address, &arguments);
    let caller = dial(tunnel.address);
    assert_eq!([GSSENC_REQUEST, SSL_REQUEST, b"x"].map(|bytes| ask(&caller, bytes)), ['N', 'N', 'x']);
    assert_eq!(exchange(tunnel.address, &SSL_REQUEST[..4]).as_bytes(), &SSL_REQUEST[..4]);

    let mut connect = scene.kemward(&format!("connect {} {arguments}", serve.address));
    let finished = run(&mut connect, &[SSL_REQUEST, STARTUP].concat());
    assert_eq!(finished.stdout.as_bytes(), [b"N", STARTUP].concat());
}

#[test]
fn settings_that_do_not_go_with_starttls_are_refused() {
    let scene = Scene::new();
    scene.write(
        "serve.toml",
        "version = 1\n[[listener]]\n[[listener.route]]\nserver-name = 'a'\nstarttls = 'postgres'",
    );
    assert_mentions(&scene.run("serve --check --config serve.toml").stderr, &["belongs in the listener"]);
    for (arguments, part) in [
        ("serve --starttls smtp", "expected postgres"),
        ("serve --starttls postgres-direct", "is for clients"),
        ("serve --starttls postgres --alpn h2", "no --alpn but postgresql"),
        ("serve --starttls postgres --early-data", "rules out --early-data"),
        (
            "tunnel --listen 127.0.0.1:0 --to localhost:1 --starttls postgres --early-data",
            "rules out --early-data",
        ),
    ] {
        assert_misused(&scene.run(&format!("{arguments} --check")), part);
    }
}
