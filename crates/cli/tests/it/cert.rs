//! `kemward cert verify`, `cert request` and `ca sign`.

use std::fs;

use kemward_testkit::succeed;

use crate::ca::{ca, ca_says, openssl_accepts};
use crate::ca_upkeep::{list, openssl};
use crate::support::{Scene, assert_fails_saying, assert_mentions};

#[test]
fn verifies_names_dates_and_anchors() {
    let scene = Scene::new();
    ca_says(&scene, "init ca");
    ca_says(&scene, "init other");
    ca_says(&scene, "issue ca *.db.example ::1 spiffe://example.org/a --client --out a");
    ca_says(&scene, "crl ca --out crl.pem");
    scene.write(
        "reversed.pem",
        scene.read("ca/root.pem") + &scene.read("ca/intermediate.pem") + &scene.read("a.pem"),
    );
    let end = list(&scene)[2]["not_after"].as_str().unwrap().replace('Z', "");
    for (arguments, status, said) in [
        ("a.pem --ca ca/root.pem --name X.db.example", 0, "quantum-safe"),
        ("reversed.pem --ca ca/root.pem --name 0::1", 0, "OK"),
        ("a.pem --ca ca/root.pem --name spiffe://example.org/a", 0, "OK"),
        ("a.pem --ca ca/root.pem --name spiffe://example.org/b", 1, "is not for"),
        ("a.pem --ca ca/root.pem --name db.example", 1, "is not for"),
        ("a.pem --ca other/root.pem", 1, "not a trusted root"),
        (&format!("a.pem --ca ca/root.pem --at {end}Z"), 0, "OK"),
        (&format!("a.pem --ca ca/root.pem --at {end}+00:01"), 0, "OK"),
        (&format!("a.pem --ca ca/root.pem --at {end}-00:01"), 1, "expired"),
        (&format!("a.pem --ca ca/root.pem --at {end}Z --crl crl.pem"), 1, "crl.pem: the CRL"),
        ("a.pem --ca ca/root.pem --at yesterday", 2, "2030-01-31"),
        ("a.pem", 2, "--ca"),
        ("ca/root.pem --ca ca/root.pem", 0, "OK"),
        ("ca/root.pem", 0, "no reason to trust"),
        ("ca/root.pem --ca ca/root.pem --at 2001-01-01T00:00:00Z", 1, "not valid until"),
        ("ca/root.pem --ca other/root.pem", 1, "not a trusted root"),
        ("ca/intermediate.pem --ca ca/root.pem", 0, "OK"),
        ("ca/intermediate.pem", 1, "not a trusted root"),
    ] {
        let finished = scene.run(&format!("cert verify {arguments}"));
        assert_eq!(finished.status.code(), Some(status), "{arguments}: {finished:#?}");
        assert_mentions(&(finished.stdout + &finished.stderr), &[said]);
    }
    if openssl(&scene, "x509 -in ca/intermediate.pem -outform DER -out forged.der -badsig").is_some() {
        assert_fails_saying(&scene.run("cert verify forged.der --ca ca/root.pem"), &["signature"]);
    }
}

#[test]
fn openssl_accepts_our_requests() {
    let scene = Scene::new();
    ca_says(&scene, "init ca");
    for algorithm in ["ML-DSA-65", "P-384", "SLH-DSA-SHA2-128f"] {
        succeed(&mut scene.kemward(&format!("key generate --algorithm {algorithm} --out a.key --force")));
        succeed(
            &mut scene.kemward("cert request a.example 10.0.0.1 urn:a:b --key a.key --out a.csr --force"),
        );
        ca_says(&scene, "sign ca a.csr --out a.pem --force");
        succeed(&mut scene.kemward("serve --check --cert a.pem --key a.key"));
        let Some(text) = openssl(&scene, "req -in a.csr -verify -noout -text") else { return };
        assert_mentions(&text, &["DNS:a.example, IP Address:10.0.0.1, URI:urn:a:b"]);
        assert_eq!(openssl_accepts(&scene, "ca/root.pem", "a.pem", "-verify_ip 10.0.0.1"), Some(true));
    }
    assert_fails_saying(&ca(&scene, "sign ca a.csr --out a.pem"), &["already exists"]);
    assert_fails_saying(&ca(&scene, "sign ca a.csr --out ca/root.pem --force"), &["belongs to the"]);
    assert_eq!(scene.run("cert request a --key a.key --out ./a.key --force").status.code(), Some(2));
}

#[test]
fn takes_only_the_key_and_names_from_a_request() {
    let scene = Scene::new();
    ca_says(&scene, "init ca");
    let request =
        "req -config /dev/null -new -newkey ML-DSA-44 -noenc -keyout a.key -subj /O=Bank/CN=cn.example";
    let greedy = "-addext basicConstraints=critical,CA:TRUE -addext keyUsage=keyCertSign \
        -addext extendedKeyUsage=codeSigning -addext 1.2.3.4=DER:0500 -addext subjectAltName=DNS:a.example,email:a@b.c";
    let Some(_) = openssl(&scene, &format!("{request} {greedy} -outform DER -out a.csr")) else { return };
    assert_mentions(&ca_says(&scene, "sign ca a.csr --out a.pem"), &["rights of a CA", "for a.example."]);
    let text = openssl(&scene, "x509 -in a.pem -noout -text").unwrap();
    assert_mentions(&text, &["CA:FALSE", "DNS:a.example"]);
    for unwanted in ["Certificate Sign", "Code Signing", "1.2.3.4", "email", "Bank", "cn.example"] {
        assert!(!text.contains(unwanted), "{unwanted}");
    }
    assert_mentions(&ca_says(&scene, "sign ca a.csr --name b.example --out b.pem"), &["for b.example."]);

    let mut der = fs::read(scene.path("a.csr")).unwrap();
    let at = der.windows(9).position(|window| window == b"a.example").unwrap();
    der[at] = b'x';
    scene.write("forged.csr", der);
    assert_fails_saying(
        &ca(&scene, "sign ca forged.csr --name x --out x.pem"),
        &["signature does not match"],
    );
    openssl(&scene, &format!("{request} -out plain.csr"));
    assert_mentions(&ca_says(&scene, "sign ca plain.csr --out plain.pem"), &["for cn.example."]);
}

#[test]
fn a_kem_key_is_certified_from_its_public_half() {
    let scene = Scene::new();
    ca_says(&scene, "init ca");
    succeed(&mut scene.kemward("key generate --algorithm ML-KEM-768 --out a.key"));
    assert_fails_saying(&scene.run("cert request a --key a.key --out a.csr"), &["cannot sign", "key public"]);
    scene.write("a.pub", succeed(&mut scene.kemward("key public a.key")));
    assert_eq!(ca(&scene, "sign ca a.pub --out a.pem").status.code(), Some(2));
    ca_says(&scene, "sign ca a.pub --name a.example --out a.pem");
    let Some(usage) = openssl(&scene, "x509 -in a.pem -noout -ext keyUsage") else { return };
    assert_eq!(usage.lines().last().unwrap().trim(), "Key Encipherment");
    assert_eq!(openssl(&scene, "x509 -in a.pem -noout -pubkey").unwrap(), scene.read("a.pub"));
    assert_eq!(openssl_accepts(&scene, "ca/root.pem", "a.pem", ""), Some(true));
}
