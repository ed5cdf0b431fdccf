//! The clients that people already have: curl, the system's OpenSSL, Go and Chromium.

use std::env;
use std::process::Command;

use kemward_testkit::{Process, peers, run, succeed};
use serde_json::json;

use crate::support::openssl::echo_and_finish;
use crate::support::{MESSAGE, Scene, assert_echoed, assert_mentions, assert_report};

/// Runs the curl command that `server` printed, through a shell, with `curl` as that program.
#[track_caller]
fn run_printed_command(server: &Process, curl: &Command) -> String {
    let line = server.wait_for_line("curl --");
    let arguments = line.split_once("curl ").unwrap().1;
    let mut shell = Command::new("sh");
    shell.args(["-c", &format!("\"$0\" \"$@\" {arguments}")]).arg(curl.get_program()).args(curl.get_args());
    succeed(shell.current_dir(env::temp_dir()))
}

#[test]
fn serve_with_no_flags_prints_a_curl_command_that_works() {
    let (Some(curl), Some(system_curl)) = (peers::curl(), peers::system_curl()) else { return };
    let scene = Scene::new();
    let serve = |flags| Process::spawn(scene.kemward(flags).env("KEMWARD_HOME", scene.path("it's a home")));
    let mut server = serve("serve");
    if !server.wait_for_line("127.0.0.1:8443").contains("listening on") {
        // Something else on this machine has the default port.
        server = serve("serve --listen 127.0.0.1:0");
    }
    let page = run_printed_command(&server, &curl);
    assert_mentions(&page, &["X25519MLKEM768", "TLS_AES_256_GCM_SHA384"]);
    assert!(!page.contains("<html"), "{page}");
    assert_mentions(&run_printed_command(&server, &system_curl), &["TLS_AES_256_GCM_SHA384"]);
}

#[test]
fn the_local_ca_outlives_a_restart_and_serves_old_and_new_clients() {
    let scene = Scene::new();
    let first = scene.serve("");
    let line = first.process.wait_for_line("--cacert ");
    let roots = line.split_once("--cacert ").unwrap().1.split(' ').next().unwrap().trim_matches('\'');
    scene.write("roots.pem", scene.read(roots));
    drop(first);

    let server = scene.serve("");
    let cases =
        [("", "X25519MLKEM768", true), ("--curves X25519 --sigalgs ecdsa_secp256r1_sha256", "X25519", false)];
    for (flags, group, safe) in cases {
        let Some(curl) = peers::curl() else { return };
        let flags =
            format!("-sS -H Accept:application/json --cacert roots.pem {flags} https://{}/", server.address);
        let page = serde_json::from_str(&succeed(&mut scene.command(curl, &flags))).unwrap();
        let verdicts = json!({"confidentiality": safe, "server_authentication": safe});
        assert_report(&page, json!({"group": group, "quantum_safe": verdicts}));
    }
}

#[test]
fn chromium_opens_the_page_at_once_after_the_printed_commands() {
    let scene = Scene::new();
    let home = scene.path("it's a visitor");
    let (Some(_), Some(mut chromium)) = (peers::certutil(), peers::chromium(&home)) else { return };
    let (server, mut shell) = (scene.serve(""), Command::new("sh"));
    for command in [&mut shell, &mut chromium] {
        command.env("HOME", &home).env_remove("XDG_DATA_HOME");
    }
    let printed = ["db=", "certutil -d"].map(|part| server.process.wait_for_line(part));
    succeed(shell.args(["-ec", &printed.join("\n")]));
    let page = succeed(chromium.args(["--dump-dom", &format!("https://{}/", server.address)]));
    assert_mentions(&page, &["<title>", "<h1", "Kemward", "X25519MLKEM768"]);
    assert!(server.log().iter().all(|line| line["quantum_safe"]["server_authentication"] != true));

    let report = scene.connect(server.address, "--ca home/local-ca/roots.pem").1;
    assert_report(&report, json!({"quantum_safe": {"server_authentication": true}}));
}

#[test]
fn a_classical_openssl_connects_and_is_reported_as_classical() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let server = scene.serve_echo(&chain, "");
    for (index, group) in ["X25519", "P-256", "P-384"].into_iter().enumerate() {
        let Some(openssl) = peers::system_openssl() else { return };
        echo_and_finish(scene.s_client(openssl, server.address, &chain, &format!("-groups {group}")));
        let verdicts =
            json!({"confidentiality": false, "forward_secrecy": false, "server_authentication": false});
        assert_report(
            &server.handshake(index),
            json!({"outcome": "ok", "group": group, "quantum_safe": verdicts}),
        );
    }
}

#[test]
fn go_connects_over_each_hybrid_group() {
    let Some(go) = peers::go() else { return };
    let groups = [(0, "X25519MLKEM768"), (0x11eb, "SecP256r1MLKEM768"), (0x11ed, "SecP384r1MLKEM1024")];
    go_authenticates_both_sides(go, "P-256", &groups, false);
}

#[test]
fn go_connects_with_ml_dsa() {
    let Some(go) = peers::go_with_ml_dsa() else { return };
    go_authenticates_both_sides(go, "ML-DSA-65", &[(0, "X25519MLKEM768")], true);
}

/// Each of `groups` is the client's `-group` flag and the name of what it should get.
fn go_authenticates_both_sides(mut go: Command, algorithm: &str, groups: &[(u16, &str)], safe: bool) {
    let scene = Scene::new();
    let program = scene.path("goclient");
    // Not through `succeed`: on a new machine this compiles the standard library, which has no time limit.
    go.current_dir(peers::go_client_source()).args(["build", "-buildvcs=false", "-o"]).arg(&program);
    assert!(go.status().unwrap().success());

    let (chain, client) = (scene.chain(algorithm), scene.client_chain(algorithm));
    let server = scene.serve_echo(&chain, &format!("--client-ca {}", client.root));
    for (index, (code, group)) in groups.iter().enumerate() {
        let flags = format!("{} {} -group {code} {}", chain.trust(), client.present(), server.address);
        let finished = run(&mut scene.command(Command::new(&program), &flags), MESSAGE.as_bytes());
        assert_echoed(&finished);
        assert_mentions(&finished.stderr, &[&format!("group={group} ")]);
        let verdicts =
            json!({"confidentiality": true, "server_authentication": safe, "client_authentication": safe});
        assert_report(&server.handshake(index), json!({"group": group, "quantum_safe": verdicts}));
    }
}
