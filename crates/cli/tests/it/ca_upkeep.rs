//! Revocation, CRLs, the list, renewal, passphrases and name constraints.

use std::fs;

use kemward_testkit::{peers, succeed};
use serde_json::Value;

use crate::ca::{ca, ca_says, openssl_accepts};
use crate::support::{Scene, assert_fails_saying, assert_mentions};

pub fn list(scene: &Scene) -> Vec<Value> {
    serde_json::from_str(&succeed(&mut scene.kemward("ca list ca --json"))).unwrap()
}

pub fn openssl(scene: &Scene, arguments: &str) -> Option<String> {
    Some(succeed(&mut scene.command(peers::openssl()?, arguments)))
}

/// Checks that Kemward and OpenSSL both reach this verdict with `crl.pem`.
#[track_caller]
pub fn assert_standing(scene: &Scene, name: &str, refusal: Option<&str>) {
    let ours = scene.run(&format!("cert verify {name}.pem --ca ca/root.pem --crl crl.pem"));
    match refusal {
        Some(cause) => assert_fails_saying(&ours, &[cause]),
        None => assert!(ours.status.success(), "{ours:#?}"),
    }
    let theirs =
        openssl_accepts(scene, "ca/root.pem", &format!("{name}.pem"), "-crl_check_all -CRLfile crl.pem");
    assert_ne!(theirs, Some(refusal.is_some()));
}

#[test]
fn revokes_by_file_or_serial_and_lists_it() {
    let scene = Scene::new();
    ca_says(&scene, "init ca");
    ca_says(&scene, "issue ca a --out a --hours 2");
    ca_says(&scene, "issue ca spiffe://example.org/b --client --out b --algorithm ML-KEM-768");
    ca_says(&scene, "crl ca --out crl.pem");
    assert_standing(&scene, "a", None);
    ca_says(&scene, "revoke ca a.pem --reason key-compromise");
    assert_mentions(&ca_says(&scene, "revoke ca a.pem --reason superseded"), &["nothing changed"]);
    ca_says(&scene, "crl ca --out crl.pem");
    assert_standing(&scene, "a", Some("was revoked"));
    assert_standing(&scene, "b", None);

    let records = list(&scene);
    let column = |name| Vec::from_iter(records.iter().map(|record| record[name].as_str().unwrap_or("-")));
    assert_eq!(column("kind"), ["root", "intermediate", "server", "client"]);
    assert_eq!(column("state"), ["valid", "valid", "revoked", "valid"]);
    assert_eq!(column("reason"), ["-", "-", "key-compromise", "-"]);
    assert_mentions(&scene.run("ca list ca").stdout, &[column("not_after")[2], "spiffe://example.org/b"]);
    if let Some(text) = openssl(&scene, "crl -in crl.pem -noout -text -crlnumber") {
        assert_mentions(&text, &["crlNumber=0x02", "Key Compromise", column("serial")[2]]);
    }
    ca_says(&scene, &format!("revoke ca {}", column("serial")[3].to_uppercase()));
    ca_says(&scene, "crl ca --out crl.pem");
    assert_standing(&scene, "b", Some("was revoked"));

    ca_says(&scene, "init other");
    ca_says(&scene, "issue other a --out foreign");
    scene.write("both.pem", scene.read("a.pem") + &scene.read("b.pem"));
    for (arguments, cause) in [
        ("revoke ca foreign.pem", "not from this authority"),
        ("revoke ca ca/root.pem", "a root cannot be revoked"),
        ("revoke ca both.pem", "one at a time"),
        ("revoke ca 0123", "serial number 0123"),
        ("crl ca --out a.key", "already exists"),
        ("crl ca --out ca/root.key --force", "belongs to the"),
        ("list none", "kemward ca init none"),
    ] {
        assert_fails_saying(&ca(&scene, arguments), &[cause]);
    }
}

#[test]
fn runs_with_the_root_key_offline() {
    let scene = Scene::new();
    ca_says(&scene, "init ca --intermediate-days 100");
    fs::rename(scene.path("ca/root.key"), scene.path("vault.key")).unwrap();
    ca_says(&scene, "issue ca a --out old");
    assert_fails_saying(&ca(&scene, "issue ca a --out long --days 200"), &["outlive"]);
    assert_mentions(&ca_says(&scene, "crl ca --out crl.pem"), &["--root-key"]);
    succeed(&mut scene.kemward("cert verify old.pem --ca ca/root.pem --crl crl.pem"));
    assert_fails_saying(&ca(&scene, "renew ca"), &["root's key", "--root-key"]);
    assert_fails_saying(&ca(&scene, "renew ca --root-key old.key"), &["does not match"]);
    assert_fails_saying(&ca(&scene, "renew ca --root-key vault.key --days 4000"), &["outlive"]);

    ca_says(&scene, "renew ca --root-key vault.key --algorithm ML-DSA-87");
    ca_says(&scene, "crl ca --out crl.pem --root-key vault.key");
    ca_says(&scene, "issue ca a --out new --days 200");
    // The root's list is carried over, unless it would be the first to expire.
    assert_mentions(&ca_says(&scene, "crl ca --out crl.pem --days 400"), &["--root-key"]);
    ca_says(&scene, "crl ca --out crl.pem");
    assert_standing(&scene, "old", None);
    assert_standing(&scene, "new", None);

    ca_says(&scene, "revoke ca ca/intermediate.pem");
    assert_fails_saying(&ca(&scene, "issue ca a --out later"), &["intermediate is revoked"]);
    ca_says(&scene, "crl ca --out crl.pem");
    assert_standing(&scene, "new", Some("no CRL from"));
    ca_says(&scene, "crl ca --out crl.pem --root-key vault.key");
    assert_standing(&scene, "new", Some("was revoked"));
    assert_standing(&scene, "old", None);
    assert_fails_saying(
        &scene.run("cert verify ca/intermediate.pem --ca ca/root.pem --crl crl.pem"),
        &["revoked"],
    );
    assert_eq!(list(&scene).last().unwrap()["state"], "revoked");
}

#[test]
fn the_only_intermediate_is_shut_out_without_the_roots_key() {
    let scene = Scene::new();
    ca_says(&scene, "init ca --algorithm P-256");
    ca_says(&scene, "issue ca a --out a");
    ca_says(&scene, "crl ca --out crl.pem");
    assert_standing(&scene, "a", None);
    fs::remove_file(scene.path("ca/root.key")).unwrap();
    ca_says(&scene, "revoke ca ca/intermediate.pem");
    ca_says(&scene, "crl ca --out crl.pem");
    assert_standing(&scene, "a", Some("no CRL from"));
}

#[test]
fn a_passphrase_protects_every_key_of_the_authority() {
    let scene = Scene::new();
    scene.write("right", "correct horse\n");
    scene.write("wrong", "battery\n");
    ca_says(&scene, "init ca --passphrase-file right");
    ca_says(&scene, "renew ca --passphrase-file right");
    for key in ["ca/root.key", "ca/intermediate.key"] {
        assert_mentions(&scene.read(key), &["ENCRYPTED PRIVATE KEY"]);
    }
    assert_fails_saying(&ca(&scene, "issue ca a --out a"), &["--passphrase-file"]);
    assert_fails_saying(&ca(&scene, "issue ca a --out a --passphrase-file wrong"), &["passphrase"]);
    ca_says(&scene, "issue ca a --out a --passphrase-file right");
    ca_says(&scene, "revoke ca a.pem");
    succeed(scene.kemward("ca crl ca --out crl.pem").env("KEMWARD_PASSPHRASE", "correct horse"));
    assert_standing(&scene, "a", Some("was revoked"));

    if openssl(&scene, "pkey -in ca/root.key -passin file:right -out plain.key").is_some() {
        assert_fails_saying(
            &ca(&scene, "renew ca --root-key plain.key --passphrase-file wrong"),
            &["passphrase"],
        );
    }
}

#[test]
fn name_constraints_bind_the_authority_and_whoever_has_its_key() {
    let scene = Scene::new();
    ca_says(&scene, "init ca --permit example.com --permit 10.16.0.0/12 --exclude hr.eu.example.com");
    ca_says(&scene, "init names --permit example.com");
    ca_says(&scene, "init addresses --permit 10.0.0.0/8");
    ca_says(&scene, "renew ca");
    for (dir, name) in [
        ("ca", "example.com"),
        ("ca", "*.us.example.com"),
        ("ca", "10.31.0.1"),
        ("ca", "spiffe://example.com/a"),
        ("addresses", "10.0.0.1"),
    ] {
        ca_says(&scene, &format!("issue {dir} {name} --out good --force"));
        succeed(&mut scene.kemward(&format!("cert verify good.pem --ca {dir}/root.pem --name {name}")));
        assert_ne!(
            openssl_accepts(&scene, &format!("{dir}/root.pem"), "good.pem", ""),
            Some(false),
            "{name}"
        );
    }
    for name in ["*.eu.example.com", "spiffe://example.org/a", "urn:a:b"] {
        assert_fails_saying(&ca(&scene, &format!("issue ca {name} --out bad")), &["name constraints"]);
    }
    for subtree in ["10.0.0.1/8", "10.0.0.0/33", "*.example.com", "example.com/8"] {
        assert_eq!(ca(&scene, &format!("init new --permit {subtree}")).status.code(), Some(2), "{subtree}");
    }
    for (dir, kind, name) in [
        ("ca", "DNS", "badexample.com"),
        ("ca", "DNS", "a.hr.eu.example.com"),
        ("ca", "IP", "10.32.0.1"),
        ("ca", "IP", "::1"),
        ("names", "IP", "10.0.0.1"),
        ("addresses", "DNS", "example.com"),
    ] {
        assert_fails_saying(&ca(&scene, &format!("issue {dir} {name} --out bad")), &["name constraints"]);
        let forge = format!(
            "req -config /dev/null -x509 -key good.key -subj /CN=x -addext subjectAltName={kind}:{name} \
             -CA {dir}/intermediate.pem -CAkey {dir}/intermediate.key"
        );
        let Some(forged) = openssl(&scene, &forge) else { return };
        scene.write("forged.pem", forged + &scene.read(&format!("{dir}/intermediate.pem")));
        for anchor in ["root", "intermediate"] {
            let verify = format!("cert verify forged.pem --ca {dir}/{anchor}.pem");
            assert_fails_saying(&scene.run(&verify), &["may not certify"]);
        }
    }
}

#[test]
fn an_output_that_is_a_link_replaces_its_target_unless_that_is_the_authoritys() {
    let scene = Scene::new();
    let authority = scene.authority("--algorithm P-256");
    scene.write("published", "");
    for (link, target) in [("crl.pem", "published".into()), ("sly.pem", format!("{authority}/root.pem"))] {
        std::os::unix::fs::symlink(target, scene.path(link)).unwrap();
    }
    assert!(scene.run(&format!("ca crl {authority} --out crl.pem")).status.success());
    assert!(scene.path("crl.pem").is_symlink() && scene.read("published").contains("X509 CRL"));
    let refused = scene.run(&format!("ca crl {authority} --out sly.pem --force"));
    assert_fails_saying(&refused, &["belongs to the certificate authority"]);
}
