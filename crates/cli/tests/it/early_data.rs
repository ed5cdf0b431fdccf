//! 0-RTT and HQRT through the commands.

use std::io::{Read, Write};
use std::net::{Shutdown, SocketAddr};

use kemward_testkit::{eventually, peers};
use serde_json::json;

use crate::support::backend::{Backend, dial, drain};
use crate::support::openssl::echo_and_finish;
use crate::support::resumption::{REQUEST, Recorder, read_record};
use crate::support::{MESSAGE, Scene, assert_fails_saying, assert_mentions, assert_outcome, assert_report};

#[test]
fn a_request_arrives_once_with_no_ticket_accepted_or_rejected() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let [server, stranger] = [(); 2].map(|()| scene.serve_echo(&chain, "--early-data"));
    let flags = format!("{} --session session", chain.trust());
    let steps =
        [(&server, "none", "no ticket"), (&server, "accepted", ""), (&stranger, "rejected", "rejected")];
    for (server, fate, message) in steps {
        let (report, said) = scene.echo_early(server.address, &flags);
        assert_report(&report, json!({"early_data": fate}));
        assert!(said.contains(message) && said.is_empty() == message.is_empty(), "{said}");
    }
    let expected = json!({"outcome": "ok", "early_data": "accepted", "quantum_safe": {"early_data": true}});
    assert_report(&server.handshake(1), expected);
}

#[test]
fn what_a_ticket_has_no_room_for_follows_in_order() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--early-data --max-early-data 1000");
    let flags = format!("{} --session session", chain.trust());
    scene.echo(server.address, &flags);
    let long: String = (0..300_000).map(|line| format!("{line}\n")).collect();
    scene.write("long", &long);
    let (client, report) = scene.connect(server.address, &format!("{flags} --early-data long"));
    assert!(client.stdout == long + MESSAGE, "{}", client.stderr);
    assert_eq!(report["early_data"], "accepted");
}

#[test]
fn rejected_data_is_not_sent_to_another_protocol() {
    let scene = Scene::new();
    let (chain, recorder) = (scene.chain("P-256"), Recorder::new());
    let first = scene.serve_echo(&chain, "--early-data --alpn a");
    let second = scene.serve(&format!("--to {} {} --alpn b", recorder.backend.address, chain.present()));
    let flags = format!("{} --session session --alpn a,b", chain.trust());
    scene.echo_early(first.address, &flags);
    let (client, _) = scene.connect(second.address, &format!("{flags} --early-data request"));
    assert_fails_saying(&client, &["another application protocol", "--alpn"]);
    second.handshake(0);
    assert_eq!(recorder.requests(), 0);
}

#[test]
fn a_first_flight_is_answered_before_finished_and_never_delivered_again() {
    let scene = Scene::new();
    let (chain, recorder) = (scene.chain("P-256"), Recorder::new());
    scene.run("key generate --algorithm ticket --out keys");
    let flags =
        format!("--to {} {} --early-data --ticket-keys keys", recorder.backend.address, chain.present());
    let issuer = scene.serve(&format!("{flags} --handshake-timeout 3"));
    scene.echo(issuer.address, &format!("{} --session session", chain.trust()));
    let flight = scene.first_flight(&chain);
    let replay = |to: SocketAddr| {
        let mut stream = dial(to);
        stream.write_all(&flight).unwrap();
        read_record(&mut stream);
        stream
    };
    let assert_rejected = |server: &crate::support::Listener, requests| {
        let stream = replay(server.address);
        stream.shutdown(Shutdown::Write).unwrap();
        let line = &server.lines_about(stream.local_addr().unwrap())[0];
        assert!(line["outcome"] == "failed" && line["early_data"] != "accepted", "{line}");
        assert_eq!(recorder.requests(), requests);
    };
    assert_rejected(&scene.serve(&flags), 0);

    let mut stream = replay(issuer.address);
    // The echo, with its header, content type and tag.
    while read_record(&mut stream).len() != 5 + REQUEST.len() + 17 {}
    let lines = issuer.lines_about(stream.local_addr().unwrap());
    assert_outcome(&lines[0], "failed", &["timed out"]);
    assert_eq!((lines.len(), &lines[0]["early_data"]), (1, &json!("accepted")));

    assert_rejected(&issuer, 1);
    drop(issuer);
    assert_rejected(&scene.serve(&flags), 1);
}

#[test]
fn a_backend_that_answers_and_closes_at_once_leaves_the_client_its_tickets() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let backend = Backend::new(|mut stream| {
        stream.write_all(b"done").unwrap();
        stream.shutdown(Shutdown::Write).unwrap();
        drain(stream);
    });
    let server =
        scene.serve(&format!("--to {} {} --early-data --tickets 1", backend.address, chain.present()));
    scene.write("request", REQUEST);
    for (index, fate) in ["none", "accepted", "accepted", "accepted"].into_iter().enumerate() {
        let flags = format!("{} --session session --early-data request", chain.trust());
        assert_eq!(scene.run(&format!("connect {} {flags}", server.address)).stdout, "done");
        assert_eq!(server.handshake(index)["early_data"], fate);
    }
}

#[test]
fn openssl_resumes_and_its_early_data_is_accepted_once_and_never_after_a_retry() {
    let scene = Scene::new();
    let (chain, recorder) = (scene.chain("P-256"), Recorder::new());
    let server = scene.serve(&format!("--to {} {} --early-data", recorder.backend.address, chain.present()));
    scene.write("request", REQUEST);
    let steps = [
        ("-sess_out one", "full", "none", false),
        ("-sess_in one -early_data request -sess_out two", "resumed", "accepted", false),
        ("-sess_in one -early_data request", "resumed", "rejected", false),
        ("-sess_in two -early_data request -groups P-521:X25519MLKEM768", "resumed", "rejected", true),
    ];
    for (index, (flags, kind, fate, retry)) in steps.into_iter().enumerate() {
        let Some(seen) = scene.s_client_echo(server.address, &chain, flags) else { return };
        assert_mentions(&seen, &[&format!("Early data was {}", fate.replace("none", "not sent"))]);
        let expected = json!({"outcome": "ok", "handshake": kind, "early_data": fate, "retry": retry});
        assert_report(&server.handshake(index), expected);
        assert_eq!(recorder.requests(), index.min(1));
    }
}

#[test]
fn openssl_gets_a_request_once_whether_it_accepts_rejects_or_retries() {
    let cases = [
        (None, "accepted", false),
        (Some("-early_data"), "rejected", false),
        (Some("-early_data -groups SecP256r1MLKEM768"), "rejected", true),
    ];
    for (other_flags, fate, retry) in cases {
        let scene = Scene::new();
        let chain = scene.chain("P-256");
        let flags = format!("{} --session session", chain.trust());
        let Some(issuer) = scene.s_server(&chain, "-early_data -naccept 2") else { return };
        assert!(scene.run(&format!("connect {} {flags}", issuer.1)).status.success());
        let (server, address) = other_flags.and_then(|flags| scene.s_server(&chain, flags)).unwrap_or(issuer);
        scene.write("request", REQUEST);
        let (client, report) = scene.connect(address, &format!("{flags} --early-data request"));
        assert!(client.status.success(), "{client:#?}");
        assert_report(&report, json!({"early_data": fate, "retry": retry}));
        server.wait_for_line(MESSAGE);
        let seen = server.stdout();
        assert_eq!(seen.matches(REQUEST).count(), 1, "{seen}");
        assert_eq!(seen.contains("Early data received"), fate == "accepted", "{seen}");
    }
}

#[test]
fn a_classical_tickets_early_data_is_reported_as_such_and_fails_a_requirement() {
    let scene = Scene::new();
    let (chain, recorder) = (scene.chain("P-256"), Recorder::new());
    scene.run("key generate --algorithm ticket --out keys");
    let flags =
        format!("--to {} {} --early-data --ticket-keys keys", recorder.backend.address, chain.present());
    let (lax, strict) = (scene.serve(&flags), scene.serve(&format!("{flags} --require key-exchange")));
    scene.write("request", REQUEST);
    let Some(_) = scene.s_client_echo(lax.address, &chain, "-groups X25519 -sess_out one") else { return };
    let resume = "-groups X25519MLKEM768 -sess_in one -early_data request";

    echo_and_finish(scene.s_client(peers::openssl().unwrap(), strict.address, &chain, resume));
    assert_report(&strict.handshake(0), json!({"handshake": "full", "early_data": "rejected"}));
    assert_eq!(recorder.requests(), 0);

    scene.s_client_echo(lax.address, &chain, resume);
    let verdicts = json!({"confidentiality": true, "early_data": false});
    assert_report(&lax.handshake(1), json!({"early_data": "accepted", "quantum_safe": verdicts}));

    // A client that requires a quantum-safe exchange does not put data under such a ticket.
    let flags = format!("{} --session session", chain.trust());
    scene.echo(lax.address, &format!("{flags} --groups X25519 --require none"));
    assert_report(
        &scene.echo_early(lax.address, &flags).0,
        json!({"handshake": "full", "early_data": "none"}),
    );
}

#[test]
fn an_hqrt_ticket_resumes_with_no_kem_unless_one_is_asked_for() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "--early-data --hqrt require --hqrt-kems MLKEM1024");
    assert_fails_saying(&scene.connect(server.address, &chain.trust()).0, &["--hqrt prefer"]);
    let flags = format!("{} --session session --hqrt require", chain.trust());
    assert_report(&scene.echo(server.address, &flags), json!({"hqrt": true, "retry": true}));
    for (extra, group, fresh) in [("", "X25519", false), ("--resume-with-kem", "X25519MLKEM768", true)] {
        let verdicts = json!({"confidentiality": true, "forward_secrecy": fresh, "early_data": true});
        let (report, _) = scene.echo_early(server.address, &format!("{flags} {extra}"));
        assert_report(&report, json!({"hqrt": true, "group": group, "quantum_safe": verdicts}));
    }
    let without = scene.serve_echo(&chain, "--hqrt off");
    assert_fails_saying(&scene.connect(without.address, &flags).0, &["no HQRT"]);
}

#[test]
fn a_server_that_takes_the_classical_share_gets_one_more_connection() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let flags = format!("{} --session session --hqrt prefer", chain.trust());
    scene.echo_early(scene.serve_echo(&chain, "--early-data").address, &flags);
    let Some((server, address)) =
        scene.s_server(&chain, "-early_data -naccept 2 -msg -groups X25519MLKEM768:X25519")
    else {
        return;
    };
    let (client, report) = scene.connect(address, &format!("{flags} --early-data request"));
    assert!(client.status.success(), "{client:#?}");
    assert_report(&report, json!({"outcome": "ok", "group": "X25519MLKEM768", "retry": false}));
    let seen = server.finish().stdout;
    assert_eq!(["ClientHello", REQUEST, MESSAGE].map(|text| seen.matches(text).count()), [2, 1, 1], "{seen}");
}

#[test]
fn a_tunnel_resumes_sends_early_data_if_asked_and_lets_a_server_speak_first() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let backend = Backend::new(|mut stream| {
        stream.write_all(b"220 ").unwrap();
        crate::support::backend::pass_on(&stream, &stream);
    });
    let server = scene.serve(&format!("--to {} {} --early-data", backend.address, chain.present()));
    for (extra, fate) in [("", "none"), ("--early-data", "accepted")] {
        let tunnel = scene.tunnel(server.address, &format!("{} --hqrt require {extra}", chain.trust()));
        let mut listener = dial(tunnel.address);
        listener.read_exact(&mut [0; 4]).unwrap();
        // On a loaded machine, a caller can be too slow to count as speaking first.
        let mut calls = 1..;
        let resumed = eventually(|| {
            let mut caller = dial(tunnel.address);
            caller.write_all(REQUEST.as_bytes()).unwrap();
            caller.shutdown(Shutdown::Write).unwrap();
            assert_eq!(drain(caller), (format!("220 {REQUEST}").into_bytes(), None));
            Some(tunnel.handshake(calls.next()?)).filter(|report| report["early_data"] == fate)
        });
        assert_report(&resumed.unwrap(), json!({"handshake": "resumed", "hqrt": true, "group": "X25519"}));
    }
}
