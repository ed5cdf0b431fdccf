//! A verdict, and the level that a server enforces, go no further than the evidence.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use kemward_testkit::{Process, peers, run, succeed};
use serde_json::{Value, json};

use super::probe::{findings, forward, probe};
use crate::support::backend::{Backend, DeadPort, drain};
use crate::support::{Scene, assert_mentions, assert_report};

#[test]
fn a_chain_counts_only_when_it_validates() {
    let scene = Scene::new();
    let (good, mixed) = (scene.chain("ML-DSA-44"), scene.chain_under_classical_root("localhost 127.0.0.1"));
    let Some(expired) =
        scene.openssl_chain("ML-DSA-44", "-not_before 20200101000000Z -not_after 20210101000000Z")
    else {
        return;
    };
    let Some(openssl) = peers::openssl() else { return };
    let request = "req -config /dev/null -x509 -noenc -newkey ML-DSA-44 -subj /CN=own -keyout own.key -out own.pem \
                   -addext subjectAltName=IP:127.0.0.1";
    succeed(&mut scene.command(openssl, request));
    let own =
        Process::spawn(&mut scene.command(
            peers::openssl().unwrap(),
            "s_server -accept 127.0.0.1:0 -www -cert own.pem -key own.key",
        ));
    let own_address = own.wait_for_address("ACCEPT ");
    // The leaf alone, and then a root that has nothing to do with it.
    let appended = scene.s_server(&mixed, &format!("-naccept 200 -www -cert_chain {}", good.root)).unwrap();
    let [good_server, expired_server] =
        [&good, &expired].map(|chain| scene.s_server(chain, "-naccept 900 -www").unwrap());
    let cases = [
        (own_address, String::new(), "--ca"),
        (good_server.1, String::new(), "--ca"),
        (good_server.1, format!("{} --name other.example", good.trust()), "--name"),
        (expired_server.1, expired.trust(), "renew"),
        (appended.1, good.trust(), "--ca"),
    ];
    for (address, flags, fix) in cases {
        let finished = scene.run(&format!("probe {address} --json --require all {flags}"));
        let found: Value = serde_json::from_str(&finished.stdout).unwrap();
        let chain = json!({"trusted": false, "quantum_safe": false});
        assert_report(&found, json!({"verdict": "key-exchange-only", "chain_with_ml_dsa": chain}));
        assert_mentions(found["reason"].as_str().unwrap(), &["does not validate"]);
        let finding =
            found["findings"].as_array().unwrap().iter().find(|finding| finding["id"] == "bad-chain");
        assert_mentions(finding.unwrap()["fix"].as_str().unwrap(), &[fix]);
        assert_eq!(finished.status.code(), Some(1));
    }

    let mut with_system_roots = scene.kemward(&format!("probe {} --json --require all", good_server.1));
    let found: Value =
        serde_json::from_str(&succeed(with_system_roots.env("SSL_CERT_FILE", &good.root))).unwrap();
    let chain = &found["chain_with_ml_dsa"];
    assert_report(chain, json!({"names": ["localhost", "127.0.0.1"], "key": "ML-DSA-44", "key_bits": 10496}));
    let read = format!(
        "x509 -in {} -noout -subject -issuer -enddate -dateopt iso_8601 -nameopt rfc2253",
        good.certificates
    );
    let printed = run(&mut scene.command(peers::openssl().unwrap(), &read), b"").stdout;
    let [subject, issuer, expires] =
        ["subject", "issuer", "expires"].map(|field| chain[field].as_str().unwrap());
    assert_mentions(&printed, &[subject, issuer, &expires[..10]]);
}

#[test]
fn a_refusal_for_another_reason_lowers_no_verdict() {
    let scene = Scene::new();
    let authority = scene.authority("--algorithm ML-DSA-44");
    let issue = |flags: &str| scene.issue(&authority, flags);
    let (signing, kem) = (issue("127.0.0.1"), issue("127.0.0.1 --algorithm ML-KEM-768"));
    let (client, trust) = (issue("client --client --algorithm ML-KEM-768"), signing.trust());

    let hqrt = scene.serve_echo(&signing, "--groups X25519 --hqrt require");
    assert_report(
        &probe(&scene, hqrt.address, &trust),
        json!({"verdict": "quantum-safe", "enforces": "all"}),
    );

    let mutual = scene.serve_echo(&kem, &format!("--client-ca {}", kem.root));
    let found = probe(&scene, mutual.address, &trust);
    assert_report(&found, json!({"verdict": "inconclusive", "client_certificate": "asked"}));
    assert_mentions(&found["findings"].to_string(), &["--cert"]);
    let found = probe(&scene, mutual.address, &format!("{trust} {}", client.present()));
    assert_report(&found, json!({"verdict": "quantum-safe", "client_certificate": "shown"}));

    let simulator =
        Process::spawn(&mut scene.kemward("qkd simulate --dir . --listen 127.0.0.1:0 --listen 127.0.0.1:0"));
    simulator.wait_for_address("listening on ");
    let qkd = scene
        .serve_echo(&signing, &format!("--client-ca {} --qkd require --qkd-config server.toml", kem.root));
    let found = probe(&scene, qkd.address, &trust);
    assert_report(&found, json!({"verdict": "inconclusive", "enforces": "none"}));
    assert_eq!(findings(&found), ["inconclusive"]);

    // It has a hybrid group, and only a cipher suite that the engine lacks.
    for version in ["-tls1_3", ""] {
        let flags = format!("-naccept 200 -www {version} -ciphersuites TLS_AES_128_CCM_SHA256");
        let Some((_server, address)) = scene.s_server(&scene.chain("P-256"), &flags) else { return };
        assert_eq!(probe(&scene, address, "")["verdict"], "inconclusive");
    }
}

#[test]
fn each_version_is_told_apart() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let cases = [
        ("-tls1", json!({"verdict": "classical", "tls12": false, "versions": ["TLSv1.0"]})),
        ("-min_protocol TLSv1.1", json!({"tls12": true, "versions": ["TLSv1.1", "TLSv1.2", "TLSv1.3"]})),
    ];
    for (flags, expected) in cases {
        let flags = format!("-naccept 200 -www {flags} -cipher DEFAULT@SECLEVEL=0");
        let Some((_server, address)) = scene.s_server(&chain, &flags) else { return };
        assert_report(&probe(&scene, address, ""), expected);
    }
}

#[test]
fn enforces_fails_once_the_policy_is_gone() {
    let scene = Scene::new();
    let (new, old) = (scene.chain("ML-DSA-44"), scene.chain("P-256"));
    for (policy, passes) in [("none", [false, false]), ("key-exchange", [true, false]), ("all", [true, true])]
    {
        let server = scene.serve_echo(&new, &format!("{} --require {policy}", old.present()));
        for (level, passes) in ["key-exchange", "all"].into_iter().zip(passes) {
            let finished =
                scene.run(&format!("probe {} {} --json --enforces {level}", server.address, new.trust()));
            assert_report(
                &serde_json::from_str(&finished.stdout).unwrap(),
                json!({"verdict": "quantum-safe", "enforces": policy}),
            );
            assert_eq!(finished.status.code(), Some(i32::from(!passes)), "{policy}, {level}");
        }
    }
    assert_eq!(
        scene.run(&format!("probe {} --enforces none", DeadPort::new().address)).status.code(),
        Some(1)
    );
}

#[test]
fn any_way_in_below_the_level_is_found() {
    let scene = Scene::new();
    let (new, old, mixed) =
        (scene.chain("ML-DSA-44"), scene.chain("P-256"), scene.chain_under_classical_root("127.0.0.1"));
    let second = format!("-tls1_3 -groups X25519MLKEM768 -dcert {} -dkey {}", mixed.certificates, mixed.key);
    let cases = [
        (&new, "-tls1_3 -groups X25519MLKEM768", "all"),
        (&new, &second, "key-exchange"),
        (&old, "-tls1_3 -groups X25519MLKEM768", "key-exchange"),
        (&old, "-tls1_3 -groups X25519MLKEM768:ffdhe3072", "none"),
        (
            &old,
            "-no_tls1_1 -no_tls1_2 -groups X25519MLKEM768:secp256k1:P-256 -cipher DEFAULT@SECLEVEL=0",
            "none",
        ),
    ];
    for (chain, flags, level) in cases {
        let Some((_server, address)) = scene.s_server(chain, &format!("-naccept 200 -www {flags}")) else {
            return;
        };
        assert_eq!(probe(&scene, address, &chain.trust())["enforces"], level, "{flags}");
    }
    let Some(rsa) = scene.openssl_chain("rsa:2048", "") else { return };
    let (_server, address) =
        scene.s_server(&rsa, "-naccept 200 -www -groups X25519MLKEM768 -cipher AES128-SHA").unwrap();
    let expected = json!({"enforces": "none", "enforces_reason": "it accepts TLSv1.2", "chain_with_ml_dsa": {"key_bits": 2048}});
    assert_report(&probe(&scene, address, ""), expected);
}

#[test]
fn a_client_certificate_is_shown_and_a_classical_one_that_gets_in_counts() {
    let scene = Scene::new();
    let (chain, client) = (scene.chain("ML-DSA-44"), scene.client_chain("P-256"));
    let flags = format!("{} {}", chain.trust(), client.present());
    for (policy, answer) in [("key-exchange", "shown"), ("all", "refused")] {
        let server = scene.serve_echo(&chain, &format!("--client-ca {} --require {policy}", client.root));
        let expected = json!({"verdict": "quantum-safe", "enforces": policy, "client_certificate": answer});
        assert_report(&probe(&scene, server.address, &flags), expected);
        assert_report(&probe(&scene, server.address, &chain.trust()), json!({"enforces": "key-exchange"}));
    }
}

#[test]
fn neither_silence_nor_a_refusal_of_everyone_is_enforcement() {
    const HANDSHAKE_FAILURE: [u8; 7] = [21, 3, 3, 0, 2, 2, 40];
    let scene = Scene::new();
    let strict = scene.serve_echo(&scene.chain("P-256"), "--require key-exchange");
    let has = |hello: &[u8], part: &[u8]| hello.windows(part.len()).any(|bytes| bytes == part);
    // Only the hellos of older versions have these suites, and only the last weak TLS 1.3 hello has these groups.
    let (old_suites, classical_groups) = ([0xc0, 0x2b, 0xc0, 0x2c], [0, 29, 0, 23, 0, 24, 0, 25]);
    for is_mute in [true, false] {
        let (address, is_down) = (strict.address, AtomicBool::new(false));
        let front = Backend::new(move |mut near| {
            let mut hello = [0; 4096];
            let length = near.peek(&mut hello).unwrap_or(0);
            let is_old = has(&hello[..length], &old_suites);
            is_down
                .fetch_or(!is_mute && !is_old && has(&hello[..length], &classical_groups), Ordering::Relaxed);
            if is_down.load(Ordering::Relaxed) {
                drop((near.write_all(&HANDSHAKE_FAILURE), drain(near)));
            } else if !(is_mute && is_old) {
                forward(near, address);
            }
        });
        assert_report(
            &probe(&scene, front.address, ""),
            json!({"verdict": "key-exchange-only", "enforces": "none"}),
        );
    }
}

#[test]
fn a_server_that_hangs_holds_up_no_other_of_a_thousand() {
    let (scene, dead) = (Scene::new(), DeadPort::new());
    let silent = Backend::new(|stream| drop(drain(stream)));
    scene.write("hosts", format!("{}\n{}", silent.address, format!("{}\n", dead.address).repeat(1000)));
    let process = Process::spawn(&mut scene.kemward("probe --targets hosts --json --timeout 600"));
    process.wait_for_line("probed 1000 of 1001");
    assert!(
        kemward_testkit::eventually(|| (process.stdout().lines().count() == 1000).then_some(())).is_some()
    );
}

#[test]
fn every_connection_says_that_it_is_a_probe() {
    let scene = Scene::new();
    let chain = scene.chain("ML-DSA-44");
    let server = scene.serve_echo(&chain, "--require all");
    let (address, unmarked) = (server.address, Arc::new(AtomicBool::new(false)));
    let seen = unmarked.clone();
    let front = Backend::new(move |near| {
        let mut hello = [0; 4096];
        let _ = near.peek(&mut hello);
        // The cipher suites follow the session ID.
        let suites = &hello[44 + usize::from(hello[43])..];
        let mut codes = suites[2..].chunks(2).take(usize::from(suites[1]) / 2);
        seen.fetch_or(!codes.any(|code| code == kemward_tls::PROBE_SIGNAL.to_be_bytes()), Ordering::Relaxed);
        forward(near, address);
    });
    assert_eq!(probe(&scene, front.address, &chain.trust())["enforces"], "all");
    assert!(!unmarked.load(Ordering::Relaxed));
}
