//! First flights that are cut up, malformed, stalled or dropped on the way.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr};
use std::thread;
use std::time::Duration;

use serde_json::json;

use crate::support::backend::{Backend, dial, drain, pass_on};
use crate::support::hello::{
    self, Answer, HANDSHAKE, Hello, X25519, X25519_MLKEM768, code_points, key_share,
};
use crate::support::{Scene, assert_fails_saying, assert_mentions, assert_outcome, assert_report};

const UNEXPECTED_MESSAGE: u8 = 10;
const RECORD_OVERFLOW: u8 = 22;
const HANDSHAKE_FAILURE: u8 = 40;
const ILLEGAL_PARAMETER: u8 = 47;
const DECODE_ERROR: u8 = 50;
const PROTOCOL_VERSION: u8 = 70;
const MISSING_EXTENSION: u8 = 109;

#[test]
fn a_hello_gets_the_same_answer_however_it_is_cut() {
    let scene = Scene::new();
    let server = scene.serve_echo(&scene.chain("P-256"), "--quiet");
    let (message, record) = (Hello::hybrid().message(), Hello::hybrid().record());
    let mut cuttings: Vec<Vec<Vec<u8>>> = Vec::new();
    for at in (1..12).chain((12..message.len()).step_by(97)).chain([message.len() - 1]) {
        cuttings.push(vec![record[..at].to_vec(), record[at..].to_vec()]);
        cuttings
            .push(vec![hello::record(HANDSHAKE, &message[..at]), hello::record(HANDSHAKE, &message[at..])]);
    }
    cuttings.push(record.chunks(7).map(<[u8]>::to_vec).collect());
    cuttings.push(vec![message.chunks(1).flat_map(|byte| hello::record(HANDSHAKE, byte)).collect()]);

    for pieces in cuttings {
        let mut client = dial(server.address);
        for piece in &pieces {
            client.write_all(piece).unwrap();
            // Lets the server read this piece alone.
            thread::sleep(Duration::from_millis(2));
        }
        let answer = Answer::read(&client);
        assert_eq!(answer, Answer::ServerHello { group: X25519_MLKEM768 }, "first {}", pieces[0].len());
    }
}

#[test]
fn a_bad_hello_gets_its_alert_and_one_log_line_and_disturbs_nobody() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--workers 1");
    let with = |extension, body| Hello::hybrid().with(extension, body).record();
    let share = |share: &[u8]| with(hello::KEY_SHARE, key_share(X25519_MLKEM768, share));
    let only_x448 = Hello::hybrid().with(hello::SUPPORTED_GROUPS, code_points(&[30]));
    let mut repeated = Hello::hybrid();
    repeated.extensions.push(repeated.extensions[0].clone());
    let cases = [
        ("TLS 1.3", PROTOCOL_VERSION, Hello::hybrid().without(hello::SUPPORTED_VERSIONS).record()),
        ("suite", HANDSHAKE_FAILURE, Hello { suites: vec![0x1304], ..Hello::hybrid() }.record()),
        ("group", HANDSHAKE_FAILURE, only_x448.with(hello::KEY_SHARE, key_share(30, &[5; 56])).record()),
        ("can verify none", HANDSHAKE_FAILURE, with(hello::SIGNATURE_ALGORITHMS, code_points(&[0x0807]))),
        (
            "signature_algorithms",
            MISSING_EXTENSION,
            Hello::hybrid().without(hello::SIGNATURE_ALGORITHMS).record(),
        ),
        ("key_share", MISSING_EXTENSION, Hello::hybrid().without(hello::KEY_SHARE).record()),
        ("share", ILLEGAL_PARAMETER, share(&[9; 1215])),
        // ML-KEM coefficients out of range, then an X25519 point of low order.
        ("share", ILLEGAL_PARAMETER, share(&[0xff; 1216])),
        ("share", ILLEGAL_PARAMETER, share(&[0; 1216])),
        ("extension", ILLEGAL_PARAMETER, repeated.record()),
        ("malformed", DECODE_ERROR, with(hello::SUPPORTED_GROUPS, vec![0, 9, 0, 29])),
        ("malformed", DECODE_ERROR, hello::record(HANDSHAKE, &[1, 0, 0, 2, 3, 3])),
        ("16777215", ILLEGAL_PARAMETER, hello::record(HANDSHAKE, &[1, 0xff, 0xff, 0xff])),
        ("record", RECORD_OVERFLOW, hello::record(HANDSHAKE, &[1; 20_000])),
        ("unexpected", UNEXPECTED_MESSAGE, hello::record(HANDSHAKE, &[20, 0, 0, 1, 0])),
    ];
    let mut stalled = dial(server.address);
    stalled.write_all(&Hello::hybrid().record()[..100]).unwrap();

    let mut peers = Vec::new();
    for (cause, alert, bytes) in cases {
        let mut client = dial(server.address);
        client.write_all(&bytes).unwrap();
        let (answer, peer) = (Answer::read(&client), client.local_addr().unwrap());
        let line = &server.lines_about(peer)[0];
        assert_eq!(answer, Answer::FatalAlert(alert), "{line}");
        assert_outcome(line, "failed", &[cause]);
        // Kept open, so that no later case gets this port.
        peers.push((peer, client));
    }
    scene.echo(server.address, &chain.trust());
    assert_eq!(server.backend.connections(), 1);
    assert!(peers.iter().all(|(peer, _)| server.lines_about(*peer).len() == 1), "{:#?}", server.log());
}

#[test]
fn plain_http_never_reaches_the_backend() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    let mut client = dial(server.address);
    client.write_all(b"GET / HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    drain(&client);
    assert_outcome(&server.handshake(0), "failed", &["TLS"]);
    scene.echo(server.address, &chain.trust());
    assert_eq!(server.backend.connections(), 1);
}

#[test]
fn a_stalled_or_dripping_handshake_meets_one_deadline() {
    let scene = Scene::new();
    let server = scene.serve_echo(&scene.chain("P-256"), "--handshake-timeout 1");
    let record = Hello::hybrid().record();
    let (silent, mut never_finishes, mut dripping) =
        (dial(server.address), dial(server.address), dial(server.address));
    let peers = [&silent, &never_finishes, &dripping].map(|client| client.local_addr().unwrap());
    never_finishes.write_all(&record).unwrap();
    let cut_off = record[..600].iter().any(|byte| {
        thread::sleep(Duration::from_millis(50));
        dripping.write_all(&[*byte]).is_err()
    });
    assert!(cut_off, "each byte renewed the deadline");
    assert_eq!(Answer::read(&silent), Answer::Closed);
    for peer in peers {
        let lines = server.lines_about(peer);
        assert_eq!(lines.len(), 1, "{lines:#?}");
        match peer == peers[0] {
            true => assert_eq!(lines[0]["event"], "health-check"),
            false => assert_outcome(&lines[0], "failed", &["timed out"]),
        }
    }
}

/// Relays to `server`, unless the first record is over 1,400 bytes.
fn firewall(server: SocketAddr) -> Backend {
    Backend::new(move |mut client| {
        let mut header = [0; 5];
        client.read_exact(&mut header).unwrap();
        if u16::from_be_bytes([header[3], header[4]]) > 1_400 {
            drain(client);
            return;
        }
        let mut server = dial(server);
        server.write_all(&header).unwrap();
        thread::scope(|scope| {
            scope.spawn(|| pass_on(&client, &server));
            pass_on(&server, &client);
        });
    })
}

#[test]
fn a_dropped_hello_gets_a_hint_and_a_small_one_reaches_the_hybrid() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    let firewall = firewall(server.address);
    let flags = format!("{} --require none", chain.trust());

    let (client, _) = scene.connect(firewall.address, &format!("{flags} --handshake-timeout 1"));
    assert_fails_saying(&client, &["timed out", "--small-hello"]);
    let report = scene.echo(firewall.address, &format!("{flags} --small-hello"));
    assert_report(&report, json!({"group": "X25519MLKEM768", "retry": true}));
    assert_eq!(firewall.connections(), 2, "the client tried again by itself");
}

#[test]
fn a_client_that_lists_the_hybrid_is_asked_for_it() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    if scene.s_client_echo(server.address, &chain, "-groups *X25519:X25519MLKEM768").is_some() {
        assert_report(&server.handshake(0), json!({"group": "X25519MLKEM768", "retry": true}));
    }

    let classical = Hello::hybrid().with(hello::KEY_SHARE, key_share(X25519, &[9; 32])).record();
    let mut client = dial(server.address);
    client.write_all(&classical).unwrap();
    assert_eq!(Answer::read(&client), Answer::Retry { group: X25519_MLKEM768 });
    client.write_all(&classical).unwrap();
    assert_eq!(Answer::read(&client), Answer::FatalAlert(ILLEGAL_PARAMETER));
}

#[test]
fn a_retry_keeps_the_ticket_in_both_roles() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let group = "SecP384r1MLKEM1024";
    let expected = |handshake| json!({"handshake": handshake, "group": group, "retry": true});

    let server = scene.serve_echo(&chain, &format!("--groups {group}"));
    for (index, (flag, handshake)) in [("-sess_out", "full"), ("-sess_in", "resumed")].into_iter().enumerate()
    {
        let flags = format!("-groups MLKEM768:{group} {flag} session.pem");
        let Some(seen) = scene.s_client_echo(server.address, &chain, &flags) else { return };
        assert_eq!(seen.contains("Reused, TLSv1.3"), handshake == "resumed", "{seen}");
        assert_report(&server.handshake(index), expected(handshake));
    }

    let (_server, address) = scene.s_server(&chain, &format!("-rev -naccept 2 -groups {group}")).unwrap();
    let tunnel = scene.tunnel(address, &format!("{} --small-hello --groups {group}", chain.trust()));
    for (index, handshake) in ["full", "resumed"].into_iter().enumerate() {
        let mut caller = dial(tunnel.address);
        caller.write_all(b"ab\n").unwrap();
        caller.shutdown(Shutdown::Write).unwrap();
        assert_eq!(drain(caller), (b"ba\n".into(), None));
        assert_report(&tunnel.handshake(index), expected(handshake));
    }
}

#[test]
fn a_list_with_no_post_quantum_group_is_a_warning_or_an_error_and_is_never_widened() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--groups X25519,P-256");
    assert_mentions(&server.process.wait_for_line("warning"), &["quantum", "group"]);
    let report = scene.echo(server.address, &format!("{} --require none", chain.trust()));
    assert_report(&report, json!({"group": "X25519"}));

    let serve = format!("serve --listen 127.0.0.1:0 {} --require key-exchange", chain.present());
    for command in [serve, format!("connect {} {}", server.address, chain.trust())] {
        let finished = scene.run(&format!("{command} --groups X25519"));
        assert!(!finished.status.success(), "{finished:#?}");
        assert_mentions(&finished.stderr, &["quantum", "--groups", "--require"]);
    }
    assert_eq!(server.log().iter().filter(|line| line["event"] == "handshake").count(), 1);
}

#[test]
fn two_thousand_dripping_peers_lock_nobody_out_and_hold_little_memory() {
    const PEERS: u64 = 2000;
    let Some(()) = kemward_testkit::allow_descriptors(2 * PEERS) else { return };
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--quiet --handshake-timeout 300");
    scene.echo(server.address, &chain.trust());
    let before = server.process.peak_memory_kib();

    let peers: Vec<_> = (0..PEERS).map(|_| dial(server.address)).collect();
    for byte in &Hello::hybrid().record()[..12] {
        // Under a low limit on descriptors, the oldest have given way.
        peers.iter().for_each(|mut peer| drop(peer.write_all(&[*byte])));
        scene.echo(server.address, &chain.trust());
    }
    if let (Some(before), Some(after)) = (before, server.process.peak_memory_kib()) {
        assert!(after - before < 16 * PEERS, "{} KiB more", after - before);
    }
}
