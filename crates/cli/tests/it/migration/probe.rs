use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use serde_json::{Value, json};

use crate::support::backend::{Backend, DeadPort, dial, drain, pass_on};
use crate::support::{Scene, assert_fails_saying, assert_mentions, assert_report};

#[track_caller]
pub fn probe(scene: &Scene, address: SocketAddr, flags: &str) -> Value {
    let finished = scene.run(&format!("probe {address} --json {flags}"));
    assert!(finished.status.success(), "{finished:#?}");
    serde_json::from_str(&finished.stdout).unwrap()
}

pub fn forward(near: TcpStream, address: SocketAddr) {
    let far = dial(address);
    thread::scope(|scope| drop((scope.spawn(|| pass_on(&far, &near)), scope.spawn(|| pass_on(&near, &far)))));
}

pub fn findings(found: &Value) -> Vec<&str> {
    found["findings"].as_array().unwrap().iter().map(|finding| finding["id"].as_str().unwrap()).collect()
}

#[test]
fn openssl_servers_get_their_verdicts_and_fixes() {
    let scene = Scene::new();
    let (classical, safe, mixed) =
        (scene.chain("P-256"), scene.chain("ML-DSA-65"), scene.chain_under_classical_root("127.0.0.1"));
    let cases: [(_, _, _, &[&str]); 7] = [
        (
            &safe,
            "-groups MLKEM1024",
            json!({"verdict": "quantum-safe", "groups": ["MLKEM1024"], "retry": "upgrades", "chain_without_ml_dsa": null}),
            &["no-browser-group", "large-flight"],
        ),
        (
            &classical,
            "-groups SecP256r1MLKEM768",
            json!({"verdict": "key-exchange-only", "preferred_group": "SecP256r1MLKEM768"}),
            &["no-browser-group", "classical-chain"],
        ),
        (
            &mixed,
            "-groups X25519MLKEM768/X25519 -verify 1",
            json!({"verdict": "key-exchange-only", "retry": "upgrades", "split_hello": true, "hqrt": false, "kemtls": false}),
            &["mixed-chain"],
        ),
        (
            &classical,
            "-groups X25519:X25519MLKEM768 -serverpref",
            json!({"groups": ["X25519MLKEM768", "X25519"], "preferred_group": "X25519"}),
            &["prefers-classical", "no-retry", "classical-chain"],
        ),
        (
            &safe,
            "-groups X25519",
            json!({"verdict": "classical", "groups": ["X25519"]}),
            &["no-post-quantum-group", "large-flight"],
        ),
        (
            &classical,
            "-tls1_2",
            json!({"verdict": "classical", "groups": [], "tls12": true}),
            &["no-tls13", "no-post-quantum-group"],
        ),
        (
            &classical,
            "-tls1_3 -groups secp521r1",
            json!({"verdict": "classical", "groups": [], "tls12": false}),
            &["no-post-quantum-group"],
        ),
    ];
    for (chain, flags, expected, ids) in cases {
        let Some((_server, address)) = scene.s_server(chain, &format!("-naccept 200 -www {flags}")) else {
            return;
        };
        let found = probe(&scene, address, &chain.trust());
        assert_report(&found, expected);
        assert_eq!(findings(&found), ids, "{flags}");
    }
}

#[test]
fn early_data_on_a_classical_ticket_is_found_on_request() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    for (flags, expected) in [("-early_data", true), ("", false)] {
        let Some((_server, address)) = scene.s_server(&chain, &format!("-naccept 200 {flags}")) else {
            return;
        };
        let found = probe(&scene, address, "--early-data");
        assert_eq!(
            (&found["classical_early_data"], findings(&found).contains(&"classical-early-data")),
            (&json!(expected), expected)
        );
    }
}

#[test]
fn both_chains_and_the_extensions_of_kemward_are_found() {
    let scene = Scene::new();
    let authority = scene.authority("--algorithm ML-DSA-44");
    let [signing, kem] =
        ["", "--algorithm ML-KEM-768"].map(|flags| scene.issue(&authority, &format!("localhost {flags}")));
    let classical = scene.chain("P-256");
    let server = scene.serve(&format!("{} {} {}", classical.present(), signing.present(), kem.present()));
    let found = probe(&scene, server.address, &format!("{} --name localhost", signing.trust()));
    let chains = json!({"chain_without_ml_dsa": {"key": "P-256", "trusted": false}, "chain_with_only_post_quantum": {"key": "ML-DSA-44", "trusted": true}});
    assert_report(&found, chains);
    assert_report(
        &found,
        json!({"verdict": "quantum-safe", "hqrt": true, "kemtls": true, "tls12": false, "classical_early_data": null}),
    );
    assert_eq!(findings(&found), ["prefers-classical-chain", "bad-chain"]);
    assert_eq!(probe(&scene, server.address, &classical.trust())["verdict"], "key-exchange-only");

    let strict = scene.serve(&format!("{} --kemtls require --hqrt require", kem.present()));
    assert_report(
        &probe(&scene, strict.address, &format!("{} --name localhost", kem.trust())),
        json!({"verdict": "quantum-safe", "kemtls": true}),
    );
}

#[test]
fn a_timeout_is_never_classical() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-44");
    let server = scene.serve(&chain.present());
    let behind = |drops: fn(&[u8]) -> bool| {
        let address = server.address;
        Backend::new(move |mut near| {
            let mut hello = vec![0; 4096];
            let length = near.read(&mut hello).unwrap_or(0);
            if drops(&hello[..length]) {
                return drop(drain(near));
            }
            let mut far = dial(address);
            far.write_all(&hello[..length]).unwrap();
            thread::scope(|scope| {
                drop((scope.spawn(|| pass_on(&far, &near)), scope.spawn(|| pass_on(&near, &far))))
            });
        })
    };
    let large = behind(|hello| hello.len() > 700);
    let found = probe(&scene, large.address, &format!("--timeout 3 {}", chain.trust()));
    assert_report(&found, json!({"verdict": "quantum-safe", "large_hello": false}));
    assert!(findings(&found).contains(&"hello-in-pieces"));

    let hybrid = scene.serve("--groups X25519MLKEM768,X25519");
    let (address, lists_only_hybrid) = (hybrid.address, [0, 10, 0, 4, 0, 2, 0x11, 0xec]);
    let picky = Backend::new(move |near| {
        let mut hello = [0; 4096];
        let length = near.peek(&mut hello).unwrap_or(0);
        if hello[..length].windows(8).any(|bytes| bytes == lists_only_hybrid) {
            return drop(drain(near));
        }
        forward(near, address);
    });
    assert_report(
        &probe(&scene, picky.address, "--timeout 3"),
        json!({"verdict": "inconclusive", "groups": ["X25519"], "unclear_groups": ["X25519MLKEM768"]}),
    );
}

#[test]
fn a_list_comes_out_in_order_and_can_be_a_gate() {
    let scene = Scene::new();
    let (server, dead) = (scene.serve_echo(&scene.chain("P-256"), ""), DeadPort::new());
    let silent = Backend::new(|stream| drop(drain(stream)));
    let http = Backend::new(|mut stream| {
        drop((stream.write_all(b"HTTP/1.1 400 Bad Request\r\n\r\n"), drain(stream)))
    });
    scene.write(
        "hosts",
        format!(
            "\u{feff}# fleet\r\n{}\r\n\r\nhttps://{}/ # web\r\n{}",
            silent.address, dead.address, http.address
        ),
    );
    let finished = scene
        .run(&format!("probe {} --targets hosts --timeout 2 --json --require key-exchange", server.address));
    let verdicts: Vec<_> = finished
        .stdout
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap()["verdict"].clone())
        .collect();
    assert_eq!(verdicts, ["key-exchange-only", "inconclusive", "unreachable", "inconclusive"]);
    assert_mentions(&finished.stderr, &["3 of 4"]);
    let gate = |level| scene.run(&format!("probe {} --require {level}", server.address));
    assert_eq!(
        [finished.status.code(), gate("key-exchange").status.code(), gate("all").status.code()],
        [Some(1), Some(0), Some(1)]
    );
    assert_mentions(&gate("none").stdout, &["key-exchange-only", "X25519MLKEM768", "Fix: ", "nginx"]);
}

#[test]
fn hanging_up_is_a_no_only_while_other_hellos_are_answered() {
    let scene = Scene::new();
    let server = scene.serve("--groups X25519");
    let behind = |hangs_up: fn(usize, &[u8]) -> bool| {
        let (address, count) = (server.address, AtomicUsize::new(0));
        Backend::new(move |near| {
            let (number, mut hello) = (count.fetch_add(1, Ordering::Relaxed), [0; 4096]);
            let length = near.peek(&mut hello).unwrap_or(0);
            if !hangs_up(number, &hello[..length]) {
                forward(near, address);
            }
        })
    };
    let limited = behind(|number, _| number >= 3);
    assert_eq!(probe(&scene, limited.address, "")["verdict"], "inconclusive");
    let curt = behind(|_, hello| hello.len() > 700);
    let found = probe(&scene, curt.address, "");
    assert_report(&found, json!({"verdict": "classical", "large_hello": false}));
    assert!(findings(&found).contains(&"hello-in-pieces"));
}

#[test]
fn a_server_that_stops_answering_at_any_point_gets_no_false_verdict_or_finding() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-44");
    let server = scene.serve_echo(&chain, "--groups X25519MLKEM768,X25519");
    for allowed in 2.. {
        let (address, count) = (server.address, AtomicUsize::new(0));
        let limited = Backend::new(move |near| {
            if count.fetch_add(1, Ordering::Relaxed) < allowed {
                forward(near, address);
            }
        });
        let found = probe(&scene, limited.address, &chain.trust());
        if found["verdict"] == "quantum-safe" {
            return assert!(findings(&found).is_empty(), "{found}");
        }
        assert!(allowed < 60 && findings(&found) == ["inconclusive"], "{allowed}: {found}");
    }
}

#[test]
fn a_second_column_is_not_taken_for_a_server() {
    let (scene, dead) = (Scene::new(), DeadPort::new());
    scene.write("hosts", format!("{0},,\n{0} {0}", dead.address));
    assert_fails_saying(&scene.run("probe --targets hosts"), &["line 2", "one server on a line"]);
}
