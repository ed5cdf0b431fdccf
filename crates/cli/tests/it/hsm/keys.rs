//! Each kind of key in each role, and the mistakes that a URI can hold.

use std::fs;

use kemward_testkit::{peers, run, succeed};

use super::{ENCODED_PIN, Hsm, P256, PIN, source};
use crate::ca::openssl_accepts;
use crate::support::{MESSAGE, assert_fails_saying, assert_mentions};

#[test]
fn serve_signs_with_each_kind_of_key_under_tls_1_3_and_1_2() {
    let Some(hsm) = Hsm::softhsm() else { return };
    let pss = ["rsa_pss_rsae_sha256", "rsa_pss_rsae_sha384", "rsa_pss_rsae_sha512"];
    let pkcs1 = ["rsa_pkcs1_sha256", "rsa_pkcs1_sha384", "rsa_pkcs1_sha512"];
    let cases: [(_, _, &[_], &[_]); 5] = [
        ("p256", P256, &["ecdsa_secp256r1_sha256"], &[]),
        ("p384", "ec -pkeyopt group:P-384", &["ecdsa_secp384r1_sha384"], &[]),
        ("p521", "ec -pkeyopt group:P-521", &["ecdsa_secp521r1_sha512"], &[]),
        ("ed25519", "ed25519", &["ed25519"], &[]),
        ("rsa", "rsa:2048", &pss, &pkcs1),
    ];
    for (label, new_key, schemes, only_tls12) in cases {
        let chain = hsm.chain_in_token(new_key, label);
        let server = hsm.serve(&format!("--tls12 {}", chain.present()));
        let tls12 = schemes.iter().take(1).chain(only_tls12).map(|scheme| ("2", scheme));
        for (minor, scheme) in schemes.iter().map(|scheme| ("3", scheme)).chain(tls12) {
            let printed =
                hsm.s_client_echo(server.address, &chain, &format!("-tls1_{minor} -sigalgs {scheme}"));
            assert_mentions(&printed.unwrap(), &[&format!("New, TLSv1.{minor}"), "Verification: OK"]);
        }
    }
}

#[test]
fn tunnel_and_connect_show_a_client_certificate_whose_key_is_in_a_token() {
    let Some(hsm) = Hsm::softhsm() else { return };
    let (client, server) = (hsm.chain_in_token(P256, "client"), hsm.chain("P-256"));
    let demand = format!("-Verify 2 -verify_return_error -verifyCAfile {}", client.root);
    let flags = format!("--name localhost {} {}", server.trust(), client.present());

    let (peer, address) = hsm.s_server(&server, &demand).unwrap();
    let finished = run(&mut hsm.kemward(&format!("connect {address} {flags}")), MESSAGE.as_bytes());
    assert!(finished.status.success(), "{finished:#?}");
    peer.wait_for_line(MESSAGE);

    let (peer, address) = hsm.s_server(&server, &demand).unwrap();
    let tunnel = hsm.listen(&format!("tunnel --to {address} {flags}"));
    let mut stream = std::net::TcpStream::connect(tunnel.address).unwrap();
    std::io::Write::write_all(&mut stream, MESSAGE.as_bytes()).unwrap();
    peer.wait_for_line(MESSAGE);
}

#[test]
fn serve_and_the_ca_sign_with_an_ml_dsa_key_that_kryoptic_made() {
    let Some(hsm) = peers::kryoptic().and_then(Hsm::empty) else { return };
    let Some(mut python) = peers::python() else { return };
    python.arg(source("ml_dsa_key.py")).arg(&hsm.module);
    succeed(&mut hsm.with_token(python, &format!("{PIN} web web.pub")));

    let ca = hsm.authority("--algorithm ML-DSA-65");
    let mut chain = hsm.issue(&ca, "localhost");
    hsm.desk.ok(&format!("ca sign {ca} web.pub --name localhost --out web.pem"));
    (chain.certificates, chain.key) = ("web.pem".into(), hsm.uri("object=web"));
    let server = hsm.serve(&format!("--require all {}", chain.present()));
    let printed = hsm.s_client_echo(server.address, &chain, "").unwrap();
    assert_mentions(&printed, &["Peer signature type: mldsa65", "Verification: OK"]);
    drop(server);

    // The same key, certified as a CA.
    hsm.desk.openssl(
        "req -x509 -newkey ML-DSA-65 -noenc -keyout root.key -out root.pem -days 400 -subj /CN=root -addext keyUsage=critical,keyCertSign",
    );
    hsm.write("ca.cnf", "basicConstraints=critical,CA:TRUE\nkeyUsage=critical,keyCertSign,cRLSign\n");
    hsm.desk.openssl(
        "x509 -new -force_pubkey web.pub -subj /CN=issuing -CA root.pem -CAkey root.key -days 400 -extfile ca.cnf -out issuing.pem",
    );
    hsm.write("chain.pem", hsm.read("issuing.pem") + &hsm.read("root.pem"));
    hsm.ok(&format!("ca import company --cert chain.pem --key {}", chain.key));
    hsm.ok("ca issue company a.example --out a");
    hsm.ok("ca crl company --out crl.pem");
    assert_eq!(openssl_accepts(&hsm.desk, "root.pem", "a.pem", "-crl_check -CRLfile crl.pem"), Some(true));
}

#[test]
fn check_names_what_is_wrong_with_a_uri_and_never_shows_the_pin() {
    let Some(hsm) = Hsm::softhsm() else { return };
    let (chain, _) = (hsm.chain_in_token(P256, "a"), hsm.chain_in_token(P256, "b"));
    hsm.add_token("other");
    let check = |uri: String| {
        let cert = &chain.certificates;
        let finished = hsm.run(&format!("serve --check --cert {cert} --key {uri}&pin-value={ENCODED_PIN}"));
        assert!(!format!("{finished:?}").contains("s3cret"), "{finished:#?}");
        finished
    };
    for good in ["object=a", "id=%61;type=private", "object=a;manufacturer=SoftHSM%20project"] {
        let finished = check(hsm.uri(good));
        assert!(finished.status.success(), "{finished:#?}");
    }
    let with = |from: &str, to: &str| chain.key.replace(from, to);
    let module = hsm.module.to_str().unwrap();
    for (uri, parts) in [
        (hsm.uri("object=b"), &["object=b does not match", &chain.certificates][..]),
        (hsm.uri("object=c"), &["no private key matches", "object=a;id=%61"]),
        (hsm.uri(""), &["several private keys", "object=b;id=%62"]),
        (with("my%20token", "absent"), &["no token matches", "token=other;serial="]),
        (with("token=my%20token;", ""), &["several tokens", "token=my token"]),
        (hsm.uri("object=a;serial=0"), &["no token matches"]),
        (with(module, "/absent.so"), &["cannot find the module /absent.so"]),
        (with(module, hsm.path("pin").to_str().unwrap()), &["cannot start the module"]),
        (with("pkcs11:", "pkcs:"), &["cannot read"]),
    ] {
        assert_fails_saying(&check(uri), parts);
    }
    let kem =
        hsm.run(&format!("serve --check --kemtls require --kem-key {}&pin-value={ENCODED_PIN}", chain.key));
    assert_fails_saying(&kem, &["this takes a file"]);
    assert!(!kem.stderr.contains("s3cret"));
}

#[test]
fn a_uri_in_the_file_stays_as_it_is_and_its_pin_source_comes_before_the_passphrase() {
    let Some(hsm) = Hsm::softhsm() else { return };
    let chain = hsm.chain_in_token(P256, "web");
    fs::create_dir(hsm.path("etc")).unwrap();
    let key = format!("{}&pin-source=file:{}", chain.key, hsm.path("pin").display());
    hsm.write("etc/serve.toml", format!("cert = '../{}'\nkey = '{key}'\n", chain.certificates));
    succeed(hsm.kemward("serve --check --config etc/serve.toml").env("KEMWARD_PASSPHRASE", "wrong"));

    let mut no_pin = hsm.kemward(&format!("serve --check {}", chain.present()));
    assert_fails_saying(
        &run(no_pin.env_remove("KEMWARD_PASSPHRASE"), b""),
        &["needs its PIN", "--passphrase-file"],
    );
}

#[test]
fn a_mistake_in_the_file_or_among_the_flags_never_shows_the_pin() {
    let Some(hsm) = Hsm::softhsm() else { return };
    let uri = format!("{}&pin-value={ENCODED_PIN}", hsm.uri("object=web"));
    let fails_in_silence = |arguments: &str| {
        let finished = hsm.run(arguments);
        assert!(!finished.status.success() && !format!("{finished:?}").contains("s3cret"), "{finished:#?}");
    };
    for line in
        ["key = '{}", "key = {}", "kye = '{}'", "key = '{}'", "cert = '{}'\nkey = 'a'", "key = ['{}', 1]"]
    {
        hsm.write("serve.toml", line.replace("{}", &uri));
        fails_in_silence("serve --check --config serve.toml");
    }
    for command in
        ["serve --check --key a --cert", "key public", "ca import ca --cert", "cert request a --out a --key"]
    {
        fails_in_silence(&format!("{command} {uri}"));
    }
}
