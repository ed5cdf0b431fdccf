//! `kemward ca init` and `kemward ca issue`.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kemward_crypto::{KeyAlgorithm, Standing};
use kemward_testkit::{Finished, peers, run, succeed};

use crate::support::{Scene, assert_fails_saying, assert_mentions};

pub fn ca(scene: &Scene, arguments: &str) -> Finished {
    run(&mut scene.kemward(&format!("ca {arguments}")), b"")
}

/// Checks for success with no result, and returns the messages.
#[track_caller]
pub fn ca_says(scene: &Scene, arguments: &str) -> String {
    let finished = ca(scene, arguments);
    assert!(finished.status.success() && finished.stdout.is_empty(), "{finished:#?}");
    finished.stderr
}

pub fn openssl_accepts(scene: &Scene, root: &str, chain: &str, flags: &str) -> Option<bool> {
    let verify =
        format!("verify -x509_strict -check_ss_sig -CAfile {root} -untrusted {chain} {flags} {chain}");
    Some(run(&mut scene.command(peers::openssl()?, &verify), b"").status.success())
}

#[test]
fn openssl_accepts_chains_of_every_algorithm() {
    let scene = Scene::new();
    let openssl_has =
        |row: &&KeyAlgorithm| matches!(row.standing(), Standing::Standard | Standing::Classical);
    // The other sizes of RSA and SLH-DSA differ only in being slow.
    let quick = |row: &&KeyAlgorithm| {
        !row.is_slow() || matches!(row.name(), "RSA-2048" | "RSA-PSS" | "SLH-DSA-SHA2-128f")
    };
    let signing = KeyAlgorithm::all().iter().filter(|row| row.signs() && row.can_generate());
    for algorithm in signing.filter(openssl_has).filter(quick) {
        let chain = scene.issue(&scene.authority(&format!("--algorithm {algorithm}")), "localhost");
        let flags = "-purpose sslserver -verify_hostname localhost";
        let Some(accepted) = openssl_accepts(&scene, &chain.root, &chain.certificates, flags) else { return };
        assert!(accepted, "{algorithm}");
        let openssl = |arguments: String| succeed(&mut scene.command(peers::openssl().unwrap(), &arguments));
        let certified = openssl(format!("x509 -in {} -noout -pubkey", chain.certificates));
        assert_eq!(openssl(format!("pkey -in {} -pubout", chain.key)), certified, "{algorithm}");
    }
}

#[test]
fn each_tier_has_the_algorithm_asked_for() {
    let scene = Scene::new();
    ca_says(&scene, "init usual");
    ca_says(&scene, "issue usual a --out usual/leaf");
    ca_says(&scene, "init mixed --root-algorithm ml-dsa-87 --algorithm mldsa44");
    ca_says(&scene, "issue mixed a --out mixed/leaf --algorithm ed25519");
    for (dir, algorithms) in [("usual", ["ML-DSA-65"; 3]), ("mixed", ["ML-DSA-87", "ML-DSA-44", "ED25519"])] {
        for (tier, algorithm) in ["root", "intermediate", "leaf"].into_iter().zip(algorithms) {
            let Some(openssl) = peers::openssl() else { return };
            let text =
                succeed(&mut scene.command(openssl, &format!("x509 -in {dir}/{tier}.pem -noout -text")));
            assert_mentions(&text, &[&format!("Public Key Algorithm: {algorithm}")]);
        }
        assert_eq!(scene.read(&format!("{dir}/leaf.pem")).matches("BEGIN").count(), 2);
    }
}

#[test]
fn a_certificate_holds_its_names_purpose_and_days() {
    let scene = Scene::new();
    ca_says(&scene, "init ca --days 20000");
    ca_says(&scene, "issue ca db.example *.web.example 10.0.0.1 ::1 --out db.example --days 7");
    ca_says(&scene, "issue ca client --client --out client --days 15000");
    let in_days = |days: u64| {
        let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
        format!("-attime {}", now + days * 86_400)
    };
    for (chain, flags, expected) in [
        ("db.example.pem", "-verify_hostname db.example -verify_ip 10.0.0.1", true),
        ("db.example.pem", "-verify_hostname a.web.example -verify_ip ::1", true),
        ("db.example.pem", "-verify_hostname web.example", false),
        ("db.example.pem", "-purpose sslclient", false),
        ("db.example.pem", &in_days(6), true),
        ("db.example.pem", &in_days(8), false),
        ("client.pem", "-purpose sslclient -verify_hostname client", true),
        ("client.pem", "-purpose sslserver", false),
        ("client.pem", &in_days(14_999), true),
    ] {
        let Some(accepted) = openssl_accepts(&scene, "ca/root.pem", chain, flags) else { return };
        assert_eq!(accepted, expected, "{chain} {flags}");
    }
}

#[test]
fn says_what_it_wrote_and_what_to_do_next() {
    let scene = Scene::new();
    assert_mentions(&ca_says(&scene, "init ca"), &["ca/root.pem", "kemward ca issue ca "]);
    let issued = ca_says(&scene, "issue ca db.example --out it's");
    assert_mentions(&issued, &[r"kemward serve --cert 'it'\''s.pem'", "--name db.example", "first window"]);
    assert_mentions(&ca_says(&scene, "init old --root-algorithm P-256"), &["warning: P-256 is classical"]);
    assert_mentions(&ca_says(&scene, "issue old a --out a"), &["not quantum-safe"]);
}

#[test]
fn secrets_are_private_and_replaced_only_by_force() {
    let scene = Scene::new();
    ca_says(&scene, "init ca");
    ca_says(&scene, "issue ca a --out a");
    let secrets = || {
        ["ca/root.key", "ca/intermediate.key", "a.key"].map(|file| {
            assert_eq!(fs::metadata(scene.path(file)).unwrap().permissions().mode() & 0o777, 0o600, "{file}");
            scene.read(file)
        })
    };
    let before = secrets();
    assert_fails_saying(&ca(&scene, "init ca"), &["already exists", "--force"]);
    assert_fails_saying(&ca(&scene, "issue ca a --out a"), &["a.key already exists", "--force"]);
    for own in ["ca/root", "ca/../ca/intermediate", "ca/issued/a"] {
        assert_fails_saying(&ca(&scene, &format!("issue ca a --force --out {own}")), &["belongs to the"]);
    }
    assert_eq!(secrets(), before);
    assert_eq!(fs::read_dir(scene.path("ca/issued")).unwrap().count(), 1);

    fs::set_permissions(scene.path("a.key"), fs::Permissions::from_mode(0o644)).unwrap();
    assert_mentions(&ca_says(&scene, "init ca --force"), &["ca/replaced-1"]);
    ca_says(&scene, "issue ca a --out a --force");
    assert!(secrets().iter().all(|secret| !before.contains(secret)));
    assert_eq!(scene.read("ca/replaced-1/root.key"), before[0]);
    ca_says(&scene, "issue ca/replaced-1 a --out old");
}

#[test]
fn mistakes_get_a_cause_and_write_nothing() {
    let scene = Scene::new();
    ca_says(&scene, "init ca");
    for (arguments, status, cause) in [
        ("issue none a --out a", 1, "kemward ca init none"),
        ("issue ca/root.pem a --out a", 1, "holds no certificate authority"),
        ("issue ca a --out none/a", 1, "cannot write none/a.key"),
        ("issue ca a --out a --days 4000", 1, "outlive its authority"),
        ("issue ca a --out a --days 0", 2, "--days"),
        ("issue ca a --out ca/", 2, "--out ca/server"),
        ("issue ca https://a --out a", 2, "give the host alone"),
        ("issue ca --out a", 2, "NAME"),
        ("init new --algorithm dilithium", 2, "choose from ML-DSA-65"),
        ("init new --days 4000000000", 1, "9999"),
    ] {
        let finished = ca(&scene, arguments);
        assert_eq!(finished.status.code(), Some(status), "{arguments}: {finished:#?}");
        assert_mentions(&finished.stderr, &[cause]);
    }
    assert_eq!(fs::read_dir(scene.path(".")).unwrap().count(), 1);
    assert!(!scene.path("ca/issued").exists());
}
