//! The client against Pebble, which stands for a public CA.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::SystemTime;

use kemward_testkit::{Process, Valkey, eventually, run};
use serde_json::Value;

use super::pebble::{EAB_KEY, LONG, PAST, Pebble};
use super::{pair, renewal, says};
use crate::support::backend::Backend;
use crate::support::{Scene, assert_fails_saying, assert_mentions};

#[test]
fn a_certificate_is_renewed_only_when_forced_advised_or_changed() {
    let scene = Scene::new();
    let Some(ca @ Pebble { enroll, public, .. }) = &Pebble::start(&scene, LONG, false) else { return };
    let line = format!("{enroll} WWW.example. 127.0.0.1 --out web.v1");
    assert_fails_saying(&scene.run(&line), &["terms of service", "--agree-tos"]);
    assert!(!ca.process.stdout().contains("accounts in memory"));
    assert_fails_saying(&scene.run(&format!("{line} --agree-tos")), &["--http-listen"]);
    let (elsewhere, _reserved) = Valkey::reserve_port();
    let unreached = scene.run(&format!("{line} --http-listen 127.0.0.1:{elsewhere}"));
    assert_fails_saying(&unreached, &["was not validated", &ca.http_port.to_string(), "port 80"]);
    assert_fails_saying(&scene.run(&format!("{enroll} *.a.example --out web.v1 {public}")), &["dns-01"]);

    assert_mentions(&says(&scene, &format!("{line} {public}")), &["P-256", "www.example", "--renew"]);
    says(&scene, "cert verify web.v1.pem --ca pebble.pem --name www.example");
    for file in ["web.v1.key", "web.v1.acme"] {
        assert_eq!(fs::metadata(scene.path(file)).unwrap().permissions().mode() & 0o777, 0o600);
    }
    let files = || ["key", "pem", "acme"].map(|ending| scene.read(&format!("web.v1.{ending}")));
    let renews = |line: &str| {
        let [key, chain, _] = files();
        says(&scene, line);
        assert_eq!(files()[0] != key, files()[1] != chain, "each certificate has a new key");
        files()[1] != chain
    };
    assert!(!renews(&line) && !renews(&format!("{enroll} 127.0.0.1 www.example --out web.v1")));
    assert!(renews(&format!("{line} --force")));
    ca.process.wait_for_line("is a replacement of");
    ca.advise(&scene, "web.v1.pem", "{ damaged");
    assert!(!renews(&line));
    ca.advise(&scene, "web.v1.pem", PAST);
    assert!(renews(&line) && !renews(&line));

    assert!(renews(&format!("{line} --algorithm ML-DSA-44")) && renews(&format!("{line} b.example")));
    let credential = pair(&scene, "web.v1");
    assert_eq!((credential.names().len(), credential.key().algorithm().name()), (3, "ML-DSA-44"));
    fs::remove_file(scene.path("web.v1.key")).unwrap();
    assert_mentions(&says(&scene, &format!("{line} b.example")), &["Wrote"]);

    // A run that fails leaves what `--renew` works from.
    let before = files();
    assert_fails_saying(&scene.run(&format!("{line} *.a.example")), &["dns-01"]);
    assert_fails_saying(&scene.run(&line.replace("/dir", "/typo")), &["not an ACME directory"]);
    assert!(files() == before && !ca.process.stdout().contains("now 2 accounts"));
}

#[test]
fn an_invitation_is_read_however_it_was_saved_and_other_files_are_left_alone() {
    let scene = Scene::new();
    let Some(Pebble { enroll, public, .. }) = &Pebble::start(&scene, LONG, true) else { return };
    let line = format!("{enroll} db.example --out db {public}");
    assert_fails_saying(&scene.run(&line), &["--invite"]);
    let line = format!("{line} --invite invitation");
    for (text, cause) in [
        (format!(r#""{EAB_KEY}""#), "the strings key_id"),
        (format!(r#"{{"key_id": "guest", "hmac_key": "{EAB_KEY}",}}"#), "trailing comma at line 1"),
    ] {
        scene.write("invitation", text);
        let refused = scene.run(&line);
        assert_fails_saying(&refused, &["invitation is not an invitation", cause]);
        assert!(!refused.stderr.contains(EAB_KEY));
    }
    let text =
        format!("\u{feff}{{\"key_id\": \"guest\",\r\n\"hmac_key\": \"{}\"}}\r\n", EAB_KEY.replace('_', "/"));
    scene.write("invitation", Vec::from_iter(text.encode_utf16().flat_map(u16::to_le_bytes)));

    says(&scene, "key generate --algorithm P-256 --out db.key");
    let foreign = scene.read("db.key");
    assert_fails_saying(&scene.run(&line), &["db.key exists", "--force"]);
    assert_eq!(scene.read("db.key"), foreign);
    assert_mentions(&says(&scene, &format!("{line} --force")), &["ML-DSA-65"]);
    fs::remove_file(scene.path("invitation")).unwrap();
    assert_mentions(&says(&scene, &line), &["not due"]);
    scene.write("db.key", &foreign);
    assert_fails_saying(&scene.run(&line), &["db.key exists"]);
}

#[test]
fn exec_runs_after_both_files_until_it_succeeds_and_only_from_a_private_file() {
    let scene = Scene::new();
    let Some(Pebble { enroll, public, .. }) = &Pebble::start(&scene, LONG, false) else { return };
    let line = format!("{enroll} web.example --out web {public}");
    let with_exec = |command: &str| run(scene.kemward(&line).args(["--exec", command]), b"");
    let command = r#"test -e ready && cat "$KEMWARD_CERT" web.key >> joined"#;
    assert_fails_saying(&with_exec(command), &["web.pem is in place", "exit status: 1"]);
    let first = scene.read("web.pem") + &scene.read("web.key");
    scene.write("ready", "");

    fs::set_permissions(scene.path("web.acme"), Permissions::from_mode(0o660)).unwrap();
    assert_fails_saying(&scene.run(&line), &["another user"]);
    assert_fails_saying(&scene.run("serve --cert web.pem --key web.key --renew --check"), &["another user"]);
    fs::set_permissions(scene.path("web.acme"), Permissions::from_mode(0o600)).unwrap();
    assert!(!scene.path("joined").exists());

    for _ in 0..2 {
        says(&scene, &line);
        assert_eq!(scene.read("joined"), first);
    }
    assert!(with_exec("").status.success());
    says(&scene, &format!("{line} --force"));
    assert_eq!(scene.read("joined"), first);
}

#[test]
fn processes_that_enrol_one_prefix_together_get_one_certificate() {
    let scene = Scene::new();
    let Some(Pebble { enroll, public, .. }) = &Pebble::start(&scene, LONG, false) else { return };
    let start = |()| Process::spawn(&mut scene.kemward(&format!("{enroll} web.example --out web {public}")));
    let all = [(); 4].map(start).map(Process::finish);
    assert!(all.iter().all(|finished| finished.status.success()), "{all:#?}");
    assert_eq!(all.iter().filter(|finished| finished.stderr.contains("Wrote")).count(), 1);
    assert!(!scene.path("web.acme.lock").exists());
}

#[test]
fn serve_renews_an_expired_certificate_at_its_start_and_then_in_time() {
    let scene = Scene::new();
    let Some(ca) = Pebble::start(&scene, 8, false) else { return };
    let line = format!("{} 127.0.0.1 --out web {}", ca.enroll, ca.public);
    assert!(run(scene.kemward(&line).args(["--exec", "echo >> runs"]), b"").status.success());
    let check = "serve --cert web.pem --key web.key --check";
    eventually(|| (pair(&scene, "web").expires() < SystemTime::now()).then_some(())).unwrap();
    let expired = eventually(|| Some(scene.run(check)).filter(|finished| !finished.status.success()));
    assert_fails_saying(&expired.unwrap(), &["expired"]);
    assert_mentions(&says(&scene, &format!("{check} --renew")), &["will ask the CA"]);

    let backend = Backend::echo();
    let server = scene
        .serve(&format!("--to {} --cert web.pem --key web.key --renew --admin 127.0.0.1:0", backend.address));
    // Pebble's own window can leave under a second for the renewal.
    ca.advise(&scene, "web.pem", PAST);
    renewal(&server, "web.pem", "ok", 1);
    let events: Vec<_> =
        server.log().iter().map(|line| format!("{} {}", line["event"], line["outcome"])).collect();
    assert_eq!(events[..2], [r#""reload" "ok""#, r#""renew" "ok""#]);
    scene.echo(server.address, "--ca pebble.pem");
    assert!(scene.read("runs").len() >= 2);
    server.assert_metrics(&[
        r#"renewal_failures{file="web.pem"} 0"#,
        r#"renewal_due_timestamp_seconds{file="web.pem"} 1"#,
    ]);

    drop(ca);
    assert_mentions(
        renewal(&server, "web.pem", "failed", 2)["reason"].as_str().unwrap(),
        &["the CA at", "next try"],
    );
}

#[test]
fn an_enrolment_of_version_1_renews_even_at_a_ca_that_has_lost_its_account() {
    let scene = Scene::new();
    let Some(ca) = Pebble::start(&scene, LONG, false) else { return };
    let sample = |name: &str| {
        let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/enrolment-1");
        fs::read_to_string(folder.join(name)).unwrap()
    };
    let state = sample("web.acme")
        .replace("127.0.0.1:14000", &format!("127.0.0.1:{}", ca.port))
        .replace("127.0.0.1:5002", &format!("127.0.0.1:{}", ca.http_port));
    for (name, text) in [("web.acme", state), ("web.pem", sample("web.pem")), ("web.key", sample("web.key"))]
    {
        scene.write(name, text);
        fs::set_permissions(scene.path(name), Permissions::from_mode(0o600)).unwrap();
    }
    scene.write("roots.pem", scene.read(&ca.root));

    // A new account needs the terms agreed to again, which no service does by itself.
    let serve = "serve --listen 127.0.0.1:0 --cert web.pem --key web.key --renew";
    assert_fails_saying(&scene.run(serve), &["expired", "terms of service", "--agree-tos"]);
    says(&scene, &format!("cert enroll https://127.0.0.1:{}/dir web.example --out web --agree-tos", ca.port));
    says(&scene, "cert verify web.pem --ca pebble.pem --name web.example");
    assert_eq!(pair(&scene, "web").key().algorithm().name(), "P-384");
    assert!(scene.path("web.pem.done").exists(), "the stored --exec runs");
    let key = |text: &str| serde_json::from_str::<Value>(text).unwrap()["accounts"][0]["key"].to_string();
    assert_eq!(key(&scene.read("web.acme")), key(&sample("web.acme")));
}
