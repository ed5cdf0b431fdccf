//! Damaged records, and revocation lists that grow.

use std::fs;
use std::time::{Duration, SystemTime};

use kemward_pki::ca::{Authority, Leaf};
use kemward_pki::files::{self, IfExists};
use serde_json::Value;

use crate::ca::{ca, ca_says};
use crate::ca_upkeep::{assert_standing, list};
use crate::support::{Scene, assert_fails_saying, assert_mentions};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// With the leaves `good` and `bad`. Returns the serial number of `bad`.
fn two_leaves() -> (Scene, String) {
    let scene = Scene::new();
    ca_says(&scene, "init ca --algorithm P-256");
    ca_says(&scene, "issue ca good --out good");
    ca_says(&scene, "issue ca bad --out bad");
    let serial = record(&scene, |record| record["names"][0] == "bad")["serial"].as_str().unwrap().into();
    (scene, serial)
}

fn record(scene: &Scene, is_it: impl Fn(&Value) -> bool) -> Value {
    list(scene).into_iter().find(is_it).unwrap()
}

#[test]
fn a_damaged_record_is_named_and_can_still_be_revoked() {
    let (scene, serial) = two_leaves();
    let path = format!("ca/issued/{serial}.pem");
    scene.write(&path, "");
    let listed = ca(&scene, "list ca");
    assert_mentions(&listed.stdout, &["good", "damaged"]);
    assert_mentions(&listed.stderr, &[&path]);
    assert_mentions(&ca_says(&scene, "renew ca"), &["The intermediate is now"]);
    assert_mentions(&ca_says(&scene, &format!("revoke ca {serial}")), &["Revoked", &path]);
    ca_says(&scene, "crl ca --out crl.pem");
    assert_standing(&scene, "bad", Some("was revoked"));

    // The certificate itself mends its record.
    ca_says(&scene, "revoke ca bad.pem");
    assert_eq!(ca(&scene, "list ca").stderr, "");
}

#[test]
fn no_damage_restores_a_revoked_certificate() {
    let (scene, serial) = two_leaves();
    ca_says(&scene, "revoke ca bad.pem");
    let (issued, revoked) = (format!("ca/issued/{serial}.pem"), format!("ca/revoked/{serial}"));
    let mut other_issuer = files::read_certificates(scene.path("bad.pem")).unwrap()[0].to_vec();
    let at = other_issuer.windows(7).position(|word| word == b"Kemward").unwrap();
    other_issuer[at] = b'X';
    for (path, contents) in [
        (&issued, Some(b"-----BEGIN CERTIFICATE-----\nMII".to_vec())),
        (&issued, Some(other_issuer)),
        (&issued, Some(scene.read("good.pem").into())),
        (&issued, None),
        (&revoked, Some(Vec::new())),
    ] {
        let whole = scene.read(path);
        contents.map_or_else(|| fs::remove_file(scene.path(path)).unwrap(), |bytes| scene.write(path, bytes));
        let listed = record(&scene, |record| record["serial"] == *serial);
        assert_eq!(listed["state"], "revoked");
        assert_mentions(listed["damage"].as_str().unwrap(), &[path]);
        assert_mentions(&ca_says(&scene, "crl ca --out crl.pem"), &[path, "1 revoked"]);
        assert_standing(&scene, "bad", Some("was revoked"));
        assert_standing(&scene, "good", None);
        scene.write(path, whole);
    }
}

#[test]
fn no_damage_restores_a_revoked_intermediate() {
    let (scene, _) = two_leaves();
    let serial =
        record(&scene, |record| record["kind"] == "intermediate")["serial"].as_str().unwrap().to_owned();
    ca_says(&scene, "revoke ca ca/intermediate.pem");
    scene.write(&format!("ca/revoked/{serial}"), "");
    assert_fails_saying(&ca(&scene, "issue ca new --out new"), &["intermediate is revoked"]);
    assert_eq!(record(&scene, |record| record["names"][0] == "good")["state"], "revoked");

    ca_says(&scene, "renew ca");
    scene.write(&format!("ca/retired/{serial}.pem"), "");
    ca_says(&scene, "issue ca new --out new");
    assert_eq!(list(&scene).iter().filter(|record| record["state"] == "valid").count(), 3);
    assert_mentions(&ca_says(&scene, "crl ca --out crl.pem"), &["ca/retired/"]);
    assert_standing(&scene, "good", Some("was revoked"));
    assert_standing(&scene, "new", None);
}

#[test]
fn an_entry_leaves_the_list_once_it_has_been_on_one_long_after_its_expiry() {
    let (scene, _) = two_leaves();
    let (authority, now) = (Authority::open(scene.path("ca")).unwrap(), SystemTime::now());
    for (name, days) in [("lately", 80), ("long-ago", 100)] {
        let leaf = Leaf::server([name]).validity(now - 200 * DAY, now - days * DAY);
        authority.issue_to(&leaf, scene.path(name), scene.path("key"), IfExists::Replace).unwrap();
        ca_says(&scene, &format!("revoke ca {name}"));
    }
    ca_says(&scene, "revoke ca bad.pem");
    for entry in fs::read_dir(scene.path("ca/revoked")).unwrap() {
        fs::write(entry.unwrap().path(), "2020-01-01T00:00:00Z superseded\n").unwrap();
    }
    // The last list came before either expired.
    scene.write("ca/crl-date", "2021-01-01T00:00:00Z\n");
    assert_mentions(&ca_says(&scene, "crl ca --out crl.pem"), &["3 revoked"]);
    assert_mentions(&ca_says(&scene, "crl ca --out crl.pem"), &["2 revoked"]);
    assert_standing(&scene, "bad", Some("was revoked"));
    assert_eq!(record(&scene, |record| record["names"][0] == "long-ago")["state"], "revoked");
}

#[test]
fn a_list_that_is_larger_than_any_key_file_loads_and_is_replaced() {
    let (scene, serial) = two_leaves();
    ca_says(&scene, "revoke ca bad.pem --reason superseded");
    // A revocation with no record goes on each of the twelve lists.
    (0..10).for_each(|_| drop(ca_says(&scene, "renew ca")));
    for number in 0..5500 {
        fs::hard_link(
            scene.path(&format!("ca/revoked/{serial}")),
            scene.path(&format!("ca/revoked/40{number:030x}")),
        )
        .unwrap();
    }
    for _ in 0..2 {
        ca_says(&scene, "crl ca --out crl.pem");
    }
    assert!(scene.read("crl.pem").len() > 4 << 20);
    assert_standing(&scene, "bad", Some("was revoked"));
    assert_standing(&scene, "good", None);
    assert_mentions(&scene.run("inspect crl.pem").stdout, &[&serial]);

    fs::File::create(scene.path("huge")).unwrap().set_len((256 << 20) + 1).unwrap();
    assert_fails_saying(&scene.run("cert verify good.pem --ca ca/root.pem --crl huge"), &["over 256 MiB"]);
}

#[test]
fn an_authority_that_peers_could_not_read_is_not_made() {
    let scene = Scene::new();
    let permits: String = (0..1100).map(|number| format!(" --permit {number:060}.example")).collect();
    assert_fails_saying(&ca(&scene, &format!("init ca --algorithm P-256{permits}")), &["65535 at most"]);
    assert!(!scene.path("ca").exists());
}
