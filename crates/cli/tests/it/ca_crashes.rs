//! Real processes that share an authority, and are killed in the middle of their work.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::Instant;
use std::{fs, thread};

use kemward_testkit::{Process, succeed};

use crate::ca::ca_says;
use crate::ca_upkeep::{list, openssl};
use crate::support::{Scene, assert_fails_saying};

/// Checks that every certificate and CRL that got out is on record, under a number of its own.
fn assert_accounted_for(scene: &Scene, rounds: u32) {
    let records = list(scene);
    let serials: BTreeSet<_> = records.iter().map(|record| record["serial"].as_str().unwrap()).collect();
    assert_eq!(serials.len(), records.len());
    let copies: Vec<_> = (fs::read_dir(scene.path("ca/issued")).unwrap().map(|entry| entry.unwrap().path()))
        .filter(|path| path.extension().is_some_and(|extension| extension == "pem"))
        .map(|path| fs::read_to_string(path).unwrap())
        .collect();
    ca_says(scene, "issue ca last --out last");
    ca_says(scene, "crl ca --out last.crl");
    let mut numbers = BTreeSet::new();
    for round in 0..rounds {
        if let Ok(chain) = fs::read_to_string(scene.path(&format!("{round}.pem"))) {
            assert_eq!(copies.iter().filter(|copy| chain.starts_with(*copy)).count(), 1, "{round}");
            let record = records.iter().find(|record| record["names"][0] == format!("n{round}")).unwrap();
            let verdict = scene.run(&format!("cert verify {round}.pem --ca ca/root.pem --crl last.crl"));
            match record["state"] == "revoked" {
                true => assert_fails_saying(&verdict, &["was revoked"]),
                false => assert!(verdict.status.success(), "{verdict:#?}"),
            }
        }
        if scene.path(&format!("{round}.crl")).exists() {
            let number = openssl(scene, &format!("crl -in {round}.crl -noout -crlnumber"));
            assert!(number.is_none_or(|number| numbers.insert(number)), "{round}");
        }
    }
}

#[test]
fn concurrent_commands_lose_nothing() {
    let scene = Scene::new();
    ca_says(&scene, "init ca --algorithm P-256");
    let together = |commands: Vec<String>| {
        let running: Vec<_> = commands.iter().map(|line| Process::spawn(&mut scene.kemward(line))).collect();
        for finished in running.into_iter().map(Process::finish) {
            assert!(finished.status.success(), "{finished:#?}");
        }
    };
    let issue = |n| format!("ca issue ca n{n} --out {n}");
    together((0..6).map(issue).collect());
    let mix = |n| {
        [
            issue(n + 6),
            format!("ca revoke ca {n}.pem"),
            format!("ca crl ca --out {n}.crl"),
            "ca renew ca".into(),
        ]
    };
    together((0..6).flat_map(mix).collect());

    let records = list(&scene);
    let count = |field: &str, value: &str| records.iter().filter(|record| record[field] == value).count();
    assert_eq!([count("kind", "server"), count("state", "revoked"), count("kind", "retired")], [12, 6, 6]);
    assert_eq!(scene.read("ca/crl-number"), "6\n");
    assert_accounted_for(&scene, 12);
}

#[test]
fn a_kill_at_any_point_loses_nothing() {
    const ROUNDS: u32 = 24;
    let scene = Scene::new();
    ca_says(&scene, "init ca --algorithm P-256");
    let start = Instant::now();
    succeed(&mut scene.kemward("ca issue ca first --out first"));
    let usual = start.elapsed();
    for round in 0..ROUNDS {
        let revoke = format!("revoke ca {}.pem", round.saturating_sub(2));
        for line in [
            &format!("issue ca n{round} --out {round}"),
            &revoke,
            &format!("crl ca --out {round}.crl"),
            "renew ca",
        ] {
            let mut child = scene.kemward(&format!("ca {line}")).stderr(Stdio::null()).spawn().unwrap();
            // The moment sweeps from the start of a command to past its end.
            thread::sleep(usual * 3 * round / (2 * ROUNDS));
            child.kill().unwrap();
            if child.wait().unwrap().success() && line == revoke {
                let name = format!("n{}", round.saturating_sub(2));
                assert!(list(&scene).iter().any(|it| it["names"][0] == name && it["state"] == "revoked"));
            }
        }
    }
    assert_accounted_for(&scene, ROUNDS);
}
