//! The TLS 1.2 clients that people have, and what the log, the page and the report say of them.

use std::process::Command;

use kemward_testkit::{peers, run, succeed};
use serde_json::{Value, json};

use crate::support::{MESSAGE, Scene, assert_echoed, assert_mentions, assert_outcome, assert_report};

#[test]
fn openssl_connects_with_each_kind_of_key_on_both_sides() {
    let scene = Scene::new();
    // The last two columns are the server's scheme, and what the client signs with where the hash is not its curve's.
    let cases = [
        ("ec -pkeyopt group:P-256", "ECDSA_WITH_AES_256_GCM_SHA384", "X25519", "ecdsa_secp256r1_sha256", ""),
        (
            "ec -pkeyopt group:P-384",
            "ECDSA_WITH_AES_128_GCM_SHA256",
            "P-384",
            "ecdsa_secp384r1_sha384",
            "ECDSA+SHA256",
        ),
        (
            "ec -pkeyopt group:P-521",
            "ECDSA_WITH_AES_256_GCM_SHA384",
            "P-256",
            "ecdsa_secp521r1_sha512",
            "ECDSA+SHA384",
        ),
        ("ed25519", "ECDSA_WITH_CHACHA20_POLY1305_SHA256", "X25519", "ed25519", ""),
        ("rsa:2048", "RSA_WITH_AES_256_GCM_SHA384", "X25519", "rsa_pss_rsae_sha256", ""),
        ("", "RSA_WITH_AES_128_GCM_SHA256", "P-256", "rsa_pkcs1_sha256", "RSA+SHA256"),
        ("", "RSA_WITH_CHACHA20_POLY1305_SHA256", "P-384", "rsa_pkcs1_sha384", "RSA+SHA512"),
    ];
    let mut last = None;
    for (key, suite, group, scheme, client_scheme) in cases {
        let Some(chain) = last.filter(|_| key.is_empty()).or_else(|| scene.openssl_chain(key, "")) else {
            return;
        };
        let server =
            scene.serve_echo(&chain, &format!("--tls12 --groups {group} --client-ca {}", chain.root));
        let suite = format!("TLS_ECDHE_{suite}");
        let name =
            succeed(&mut scene.command(peers::openssl().unwrap(), &format!("ciphers -convert {suite}")));
        let name = name.split_whitespace().last().unwrap();
        let mut flags = format!("-tls1_2 -cipher {name} {}", chain.present_with_openssl());
        if !client_scheme.is_empty() {
            flags += &format!(" -sigalgs {scheme} -client_sigalgs {client_scheme}");
        }
        let printed = scene.s_client_echo(server.address, &chain, &flags).unwrap();
        assert_mentions(&printed, &["Extended master secret: yes", "Secure Renegotiation IS supported"]);
        let expected = json!({
            "outcome": "ok", "version": "TLSv1.2", "verdict": "classical", "cipher_suite": suite, "group": group,
            "signature_scheme": scheme, "peer_names": ["localhost", "127.0.0.1"],
            "quantum_safe": {"confidentiality": false, "server_authentication": false, "client_authentication": false},
        });
        assert_report(&server.handshake(0), expected);
        last = Some(chain);
    }
}

/// `client` gets the scene, the port, the root, and the client's chain and key.
#[track_caller]
fn gets_in_with_mtls(client: impl FnOnce(&Scene, u16, &str, &str, &str) -> Option<Command>) {
    let scene = Scene::new();
    let (new, old, user) = (scene.chain("ML-DSA-65"), scene.chain("P-256"), scene.client_chain("P-384"));
    let server = scene.serve_echo(&new, &format!("{} --tls12 --client-ca {}", old.present(), user.root));
    let Some(mut client) = client(&scene, server.address.port(), &old.root, &user.certificates, &user.key)
    else {
        return;
    };
    assert_echoed(&run(&mut client, MESSAGE.as_bytes()));
    assert_report(&server.handshake(0), json!({"version": "TLSv1.2", "peer_names": ["client.example"]}));
}

#[test]
fn go_connects() {
    gets_in_with_mtls(|scene, port, root, cert, key| {
        let (mut go, program) = (peers::go()?, scene.path("goclient"));
        go.current_dir(peers::go_client_source()).args(["build", "-buildvcs=false", "-o"]).arg(&program);
        assert!(go.status().unwrap().success());
        let flags = format!("-tls12 -ca {root} -cert {cert} -key {key} 127.0.0.1:{port}");
        Some(scene.command(Command::new(program), &flags))
    });
}

#[test]
fn python_connects() {
    gets_in_with_mtls(|scene, port, root, cert, key| {
        Some(scene.command(peers::python_tls12_client()?, &format!("{port} {root} {cert} {key}")))
    });
}

#[test]
fn the_jdk_connects() {
    gets_in_with_mtls(|scene, port, root, cert, key| {
        let export = |flags: &str| {
            let flags = format!("pkcs12 -export -passout pass:secret {flags}");
            Some(succeed(&mut scene.command(peers::openssl()?, &flags)))
        };
        export(&format!("-in {cert} -inkey {key} -out keyStore"))?;
        export(&format!("-in {root} -nokeys -jdktrust anyExtendedKeyUsage -out trustStore"))?;
        let stores = ["keyStore", "trustStore"]
            .map(|store| format!("-Djavax.net.ssl.{store}={store} -Djavax.net.ssl.{store}Password=secret"));
        let mut java = scene.command(peers::java()?, &stores.join(" "));
        java.arg(peers::java_tls12_client_source()).arg(port.to_string());
        Some(java)
    });
}

#[test]
fn the_page_says_why_and_the_key_log_matches_the_clients() {
    let (scene, Some(curl)) = (Scene::new(), peers::curl()) else { return };
    let server = scene.serve("--tls12 --key-log ours --alpn http/1.1");
    let flags = format!("-sS --tls-max 1.2 --cacert home/local-ca/roots.pem https://{}/", server.address);
    let page = succeed(scene.command(curl, &flags).env("SSLKEYLOGFILE", "theirs"));
    assert_mentions(&page, &["not quantum-safe", "only TLS 1.2", "TLSv1.2", "TLS_ECDHE_ECDSA_", "http/1.1"]);
    assert!(scene.read("ours").starts_with("CLIENT_RANDOM "));
    assert_eq!(scene.read("ours").to_lowercase(), scene.read("theirs").to_lowercase());
    server.process.wait_for_line("ok: classical; TLSv1.2, ");
}

#[test]
fn the_report_names_the_client_that_the_policy_then_refuses() {
    let scene = Scene::new();
    let chain = scene.chain("P-256");
    let [off, open, strict] = ["", "--tls12 --admin 127.0.0.1:0", "--tls12 --require key-exchange"]
        .map(|flags| scene.serve_echo(&chain, flags));
    let Some(_) = scene.s_client_refused(off.address, &chain, "-tls1_2") else { return };
    assert_report(&off.handshake(0), json!({"outcome": "failed", "cause": "old-version"}));
    assert_mentions(off.handshake(0)["hint"].as_str().unwrap(), &["--tls12"]);

    scene.s_client_echo(open.address, &chain, "-tls1_2");
    open.assert_metrics(&["outcome=\"ok\",group=\"X25519\",verdict=\"classical\",handshake=\"full\"} 1"]);
    let refused = scene.s_client_refused(strict.address, &chain, "-tls1_2").unwrap();
    assert_mentions(&refused.stderr, &["insufficient security"]);
    assert_outcome(&strict.handshake(0), "refused", &["only TLS 1.2"]);
    assert_report(
        &strict.handshake(0),
        json!({"version": "TLSv1.2", "verdict": "classical", "cause": "policy"}),
    );
    assert_eq!(strict.backend.connections(), 0);

    for server in [&open, &strict] {
        server.handshake(0);
        let report =
            scene.run(&format!("report {} --would-require key-exchange --json", server.log.display()));
        let report: Value = serde_json::from_str(&report.stdout).unwrap();
        assert_report(&report, json!({"ready": false, "would_refuse": 1}));
        assert_report(&report["shortfalls"][0], json!({"cause": "tls12", "clients": ["127.0.0.1"]}));
    }
    for (server, enforces) in [(&open, "none"), (&strict, "key-exchange")] {
        let found = scene.run(&format!("probe {} {} --json", server.address, chain.trust())).stdout;
        assert_mentions(&found.replace([' ', '\n'], ""), &[&format!("\"enforces\":\"{enforces}\"")]);
    }
    // A TLS 1.3 client gets what it would get without the flag.
    assert_report(
        &scene.echo(open.address, &chain.trust()),
        json!({"version": "TLSv1.3", "group": "X25519MLKEM768"}),
    );
}

#[test]
fn a_rollout_falls_back_for_a_client_that_lacks_the_new_root() {
    let scene = Scene::new();
    let (new, old) = (scene.chain("P-384"), scene.chain("P-256"));
    let [none, all] =
        [0, 100].map(|share| scene.serve_echo(&new, &format!("{} --tls12 --rollout {share}", old.present())));
    let Some(_) = scene.s_client_echo(none.address, &old, "-tls1_2") else { return };
    scene.s_client_echo(all.address, &new, "-tls1_2");
    scene.s_client_refused(all.address, &old, "-tls1_2");
    assert_eq!(all.handshake(1)["cause"], "certificate-rejected");
    scene.s_client_echo(all.address, &old, "-tls1_2");
}
