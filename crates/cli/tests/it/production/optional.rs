//! `--client-optional`: a service on its way to mTLS.

use kemward_testkit::{eventually, peers, run, succeed};
use serde_json::{Value, json};

use super::{assert_alive, client, open};
use crate::support::backend::drain;
use crate::support::resumption::Recorder;
use crate::support::{Scene, assert_fails_saying, assert_mentions, assert_outcome, assert_report};

#[test]
fn no_certificate_will_do_but_a_bad_one_will_not() {
    let Some(_) = peers::curl() else { return };
    let scene = Scene::new();
    let (chain, authority) = (scene.chain("P-256"), scene.authority("--algorithm P-256"));
    let [alice, revoked] = ["alice", "bob"].map(|name| scene.issue(&authority, &format!("{name} --client")));
    let (stranger, wrong_eku) = (scene.client_chain("P-256"), scene.issue(&authority, "web"));
    succeed(&mut scene.kemward(&format!("ca revoke {authority} {}", revoked.certificates)));
    succeed(&mut scene.kemward(&format!("ca crl {authority} --out crl.pem")));
    let server = scene.serve(&format!(
        "{} --client-ca {} --crl crl.pem --client-optional",
        chain.present(),
        alice.root
    ));
    let get = |flags: &str| {
        let arguments = format!("-s --cacert {} {flags} https://{}/", chain.root, server.address);
        run(&mut scene.command(peers::curl().unwrap(), &arguments), b"").stdout
    };

    assert_mentions(&get(""), &["Client authentication  not used"]);
    assert_report(&server.handshake(0), json!({"outcome": "ok", "anonymous": true, "peer_names": []}));
    server.process.wait_for_line("; no client certificate");
    assert_mentions(&get(&alice.present()), &["Your names             alice"]);
    assert_report(
        &server.handshake(1),
        json!({"outcome": "ok", "anonymous": false, "peer_names": ["alice"]}),
    );
    for (index, bad) in (2..).zip([revoked, stranger, wrong_eku]) {
        assert_eq!(get(&bad.present()), "");
        assert_report(&server.handshake(index), json!({"outcome": "failed", "cause": "bad-certificate"}));
    }
}

#[test]
fn report_names_who_showed_none_and_says_when_nobody_did() {
    let scene = Scene::new();
    let (chain, user) = (scene.chain("P-256"), scene.client_chain("P-256"));
    let server = scene.serve_echo(&chain, &format!("--client-ca {} --client-optional", user.root));
    let report =
        |flags: &str| succeed(&mut scene.kemward(&format!("report {} {flags}", server.log.display())));
    scene.echo(server.address, &format!("{} {}", chain.trust(), user.present()));
    server.handshake(0);
    assert_mentions(&report(""), &["none needed --client-optional"]);

    scene.echo(server.address, &chain.trust());
    server.handshake(1);
    let parts =
        ["1 client showed no certificate", "without --client-optional", "127.0.0.1: no client certificate"];
    assert_mentions(&report(""), &parts);
    let json: Value = serde_json::from_str(&report("--json --would-require key-exchange")).unwrap();
    assert_report(&json, json!({"client_optional": 2, "anonymous": 1, "ready": true, "would_refuse": 0}));
    assert_report(
        &json["clients"][0],
        json!({"client": "127.0.0.1", "anonymous": 1, "last_would_refuse": null}),
    );

    let unguarded = scene.serve_echo(&chain, "");
    scene.echo(unguarded.address, &chain.trust());
    assert_eq!(unguarded.handshake(0).get("anonymous"), None);
}

#[test]
fn once_the_flag_is_gone_no_connection_ticket_or_early_data_of_an_anonymous_client_counts() {
    let (scene, recorder) = (Scene::new(), Recorder::new());
    let (chain, user) = (scene.chain("P-256"), scene.client_chain("P-256"));
    let configure = |line: &str| {
        let rest =
            format!("client-ca = '{}'\nto = '{}'\nearly-data = true\n", user.root, recorder.backend.address);
        scene.write("serve.toml", format!("{line}\n{rest}"));
    };
    configure("client-optional = true");
    let server = scene.serve(&format!("{} --config serve.toml", chain.present()));
    let resuming = format!("{} --session session", chain.trust());
    scene.echo(server.address, &resuming);
    assert_eq!(scene.echo_early(server.address, &resuming).0["early_data"], "accepted");
    assert_report(&server.handshake(1), json!({"handshake": "resumed", "anonymous": true}));
    let tunnel = scene.tunnel(server.address, &format!("{} {}", chain.trust(), user.present()));
    let mut certified = crate::support::backend::dial(tunnel.address);
    assert_alive(&mut certified, b"before");
    let anonymous = open(&client(&scene, &chain), server.address);

    server.reloaded("serve.toml", "ok", || configure(""));
    assert!(drain(anonymous).1.is_some());
    let is_withdrawal =
        |line: &Value| line["reason"].as_str().is_some_and(|text| text.contains("now required"));
    eventually(|| server.log().into_iter().find(is_withdrawal)).unwrap();
    assert_alive(&mut certified, b"after");
    let (refused, _) = scene.connect(server.address, &format!("{resuming} --early-data request"));
    assert_fails_saying(&refused, &["certificate"]);
    assert_eq!((&server.handshake(4)["cause"], recorder.requests()), (&json!("no-certificate"), 1));
}

#[test]
fn require_all_judges_only_a_certificate_that_is_shown() {
    let scene = Scene::new();
    let (chain, user) = (scene.chain("ML-DSA-44"), scene.client_chain("P-256"));
    let server =
        scene.serve_echo(&chain, &format!("--client-ca {} --client-optional --require all", user.root));
    scene.echo(server.address, &chain.trust());
    assert_report(
        &server.handshake(0),
        json!({"anonymous": true, "quantum_safe": {"client_authentication": null}}),
    );
    scene.connect(server.address, &format!("{} {}", chain.trust(), user.present()));
    assert_outcome(&server.handshake(1), "refused", &["client's certificate chain"]);
}

#[test]
fn settings_that_would_not_do_what_they_say_are_refused() {
    let scene = Scene::new();
    for (flags, cause) in [
        ("--client-optional", "needs --client-ca"),
        ("--client-optional --client-ca ca.pem --allow alice", "combined with --allow"),
        (
            "--client-optional --client-ca ca.pem --qkd require --qkd-config qkd.toml",
            "combined with --qkd require",
        ),
        ("--to 127.0.0.1:1 --proxy-fields tls", "needs --proxy-protocol"),
        ("--to 127.0.0.1:1 --proxy-protocol --proxy-fields some", "none, tls or all"),
    ] {
        let finished = scene.run(&format!("serve --check {flags}"));
        assert_eq!(finished.status.code(), Some(2), "{flags}");
        assert_mentions(&finished.stderr, &[cause]);
    }
}
