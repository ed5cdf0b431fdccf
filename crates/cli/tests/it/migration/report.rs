use std::io::Write;
use std::process::{Command, Stdio};

use kemward_testkit::{Process, succeed};
use serde_json::{Value, json};

use crate::support::{Scene, assert_mentions, assert_report};

fn line(day: u32, client: &str, safe: bool) -> String {
    let verdicts = json!({"confidentiality": safe, "forward_secrecy": safe, "server_authentication": true});
    let time = format!("2030-01-{day:02}T10:00:00.000Z");
    format!(
        "{}\n",
        json!({"event": "handshake", "time": time, "outcome": "ok", "peer_names": [client], "group": "X25519", "quantum_safe": verdicts})
    )
}

pub(super) fn failing(report: &Value) -> Vec<&str> {
    report["failing"].as_array().unwrap().iter().map(|cause| cause["cause"].as_str().unwrap()).collect()
}

#[track_caller]
pub(super) fn report(scene: &Scene, arguments: &str) -> Value {
    serde_json::from_str(&succeed(&mut scene.kemward(&format!("report --json {arguments}")))).unwrap()
}

#[test]
fn those_that_it_names_are_those_that_the_policy_then_refuses() {
    let scene = Scene::new();
    let (chain, authority) = (scene.chain("ML-DSA-44"), scene.authority("--algorithm ML-DSA-44"));
    let clients =
        [("new", "", ""), ("old-group", "", "--groups X25519"), ("old-key", "--algorithm P-256", "")].map(
            |(name, key, flags)| {
                let user = scene.issue(&authority, &format!("{name} --client {key}"));
                (name, format!("{} {} --require none {flags}", chain.trust(), user.present()))
            },
        );
    let serve =
        |level| scene.serve_echo(&chain, &format!("--client-ca {authority}/root.pem --require {level}"));
    let watching = serve("none");
    clients.iter().for_each(|(_, flags)| drop(scene.echo(watching.address, flags)));
    scene.connect(watching.address, &chain.trust());
    watching.handshake(3);

    for (level, expected) in [("key-exchange", 1), ("all", 2)] {
        let found = report(&scene, &format!("{} --would-require {level}", watching.log.display()));
        assert_report(
            &found,
            json!({"connections": 3, "quantum_safe": 1, "failed": 1, "would_refuse": expected, "damaged_lines": 0}),
        );
        let strict = serve(level);
        for (name, flags) in &clients {
            let listed =
                found["clients"].as_array().unwrap().iter().find(|client| client["client"] == *name).unwrap();
            assert_eq!(
                listed["reasons"] == json!([]),
                scene.connect(strict.address, flags).0.status.success(),
                "{name} at {level}"
            );
        }
    }
    let table =
        succeed(&mut scene.kemward(&format!("report {} --would-require all", watching.log.display())));
    assert_mentions(
        &table,
        &[
            "66.6%",
            "33.3%",
            "old-group: classical key exchange (X25519)",
            "old-key: classical client certificate",
        ],
    );
}

#[test]
fn damage_is_counted_and_names_stay_text() {
    let scene = Scene::new();
    let good =
        [line(1, "<script>x</script>\u{1b}[2J\n\u{202e}", false), line(1, "a", true), line(2, "a", true)]
            .concat();
    let damage = format!(
        "{}\n[1]\n{}\n{}",
        &line(1, "a", true)[..50],
        "x".repeat(3 << 20),
        line(1, "a", true).replace("2030-01", "2030-13")
    );
    scene.write(
        "log",
        format!(
            "{damage}{good}{{\"event\":\"dropped\",\"lines\":7}}\n{{\"event\":\"from-a-later-release\"}}"
        ),
    );
    let found = report(&scene, "log");
    assert_report(&found, json!({"connections": 3, "damaged_lines": 4, "dropped_lines": 7}));
    assert_report(&found["days"][0], json!({"day": "2030-01-01", "key_exchange_share": 0.5}));

    let table = succeed(&mut scene.kemward("report log --would-require all --html page.html"));
    for text in [table, scene.read("page.html")] {
        assert!(
            !text.contains(['\u{1b}', '\u{202e}']) && text.contains("Damaged lines that were skipped: 4"),
            "{text}"
        );
    }
    assert!(
        !scene.read("page.html").contains("<script") && scene.read("page.html").contains("&lt;script&gt;")
    );
    assert_eq!(scene.run("report log --html log").status.code(), Some(2));

    scene.write("plain", &good);
    scene.write(
        "wide",
        format!("\u{feff}{}", good.replace("}\n", "}\r\n"))
            .encode_utf16()
            .flat_map(u16::to_le_bytes)
            .collect::<Vec<_>>(),
    );
    succeed(&mut scene.command(Command::new("gzip"), "-k plain"));
    assert_eq!(
        [report(&scene, "wide"), report(&scene, "plain.gz")],
        [(); 2].map(|()| report(&scene, "plain"))
    );
}

#[test]
fn memory_does_not_grow_over_a_million_lines_of_ever_new_clients() {
    let scene = Scene::new();
    let mut child = scene
        .kemward("report - --json --would-require all")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let (mut input, templates) = (child.stdin.take().unwrap(), [false, true].map(|safe| line(1, "@", safe)));
    let mut peaks = Vec::new();
    for part in 0..10 {
        let lines: String =
            (0..100_000).map(|index| templates[index % 2].replace('@', &format!("{part}-{index}"))).collect();
        input.write_all(lines.as_bytes()).unwrap();
        peaks.extend(Process::peak_memory_kib_of(child.id()));
    }
    drop(input);
    let found: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_report(
        &found,
        json!({"connections": 1_000_000, "would_refuse": 500_000, "unlisted": {"connections": 980_000}}),
    );
    println!("peak KiB after each 100,000 lines: {peaks:?}");
    assert!(peaks.iter().all(|peak| *peak < peaks[0] + 512));
}

#[test]
fn an_upgraded_client_shows_when_it_was_last_classical() {
    let scene = Scene::new();
    let line = |day: u8, is_safe: bool| {
        let verdicts =
            json!({"confidentiality": is_safe, "forward_secrecy": is_safe, "server_authentication": false});
        let time = format!("2026-01-0{day}T00:00:00Z");
        json!({"event": "handshake", "time": time, "outcome": "ok", "quantum_safe": verdicts}).to_string()
    };
    scene.write("log", [line(2, false), line(9, true), line(1, false)].join("\n"));
    let shown = scene.run("report log --would-require key-exchange").stdout;
    assert_mentions(&shown, &["(2 until 2026-01-02, last seen 2026-01-09)"]);
}
