//! The answer of `report`, from logs that the tests write.

use std::io::Write;
use std::net::Ipv4Addr;
use std::process::{Command, Stdio};

use kemward_testkit::{Process, succeed};
use serde_json::{Value, json};

use super::report::{failing, report};
use crate::support::{Scene, assert_mentions, assert_report};

const TRY: &str = "log --would-require key-exchange";

fn with(mut line: Value, more: Value) -> Value {
    more.as_object().unwrap().iter().for_each(|(name, value)| line[name] = value.clone());
    line
}

fn line(event: &str, day: u8, client: &str, more: Value) -> Value {
    let (time, peer) = (format!("2030-01-{day:02}T10:00:00.000Z"), format!("{client}:50000"));
    with(json!({"event": event, "time": time, "peer_address": peer, "listener": "127.0.0.1:443"}), more)
}

fn good(day: u8, client: &str) -> Value {
    let verdicts = json!({"confidentiality": true, "forward_secrecy": true, "server_authentication": true});
    line(
        "handshake",
        day,
        client,
        json!({"outcome": "ok", "group": "X25519MLKEM768", "quantum_safe": verdicts}),
    )
}

fn failed(day: u8, client: &str, cause: &str) -> Value {
    line("handshake", day, client, json!({"outcome": "failed", "cause": cause, "reason": "it failed"}))
}

fn write(scene: &Scene, lines: &[Value]) {
    scene.write("log", lines.iter().map(|line| format!("{line}\n")).collect::<String>());
}

#[test]
fn only_a_whole_log_of_clients_that_all_get_in_is_an_all_clear_in_any_output() {
    let scene = Scene::new();
    let (client, other) = ("192.0.2.1", "192.0.2.2");
    let probe = with(failed(1, other, "old-version"), json!({"probe": true}));
    let check = line("health-check", 1, other, json!({}));
    let and = |second| vec![good(1, client), second];
    for (lines, is_ready, causes) in [
        (vec![good(1, client)], true, &[][..]),
        (and(probe.clone()), true, &[]),
        (and(check.clone()), true, &[]),
        (and(line("abort", 1, client, json!({"cause": "closed"}))), true, &[]),
        (vec![], false, &[]),
        (vec![with(good(1, client), json!({"probe": true})), probe, check], false, &[]),
        (and(json!({"event": "dropped", "lines": 1})), false, &[]),
        (and(json!("damage")), false, &[]),
        (and(failed(1, other, "old-version")), false, &["old-version"]),
        (and(failed(1, other, "from-a-later-release")), false, &["other"]),
        (and(with(failed(1, other, "not-allowed"), json!({"outcome": "refused"}))), false, &["not-allowed"]),
        (and(line("abort", 1, client, json!({"cause": "no-data"}))), false, &["no-data"]),
        (
            and(line("abort", 1, client, json!({"cause": "certificate-rejected"}))),
            false,
            &["certificate-rejected"],
        ),
        (and(line("rollout", 1, other, json!({"reason": "it sent an alert"}))), false, &["fell-back"]),
    ] {
        write(&scene, &lines);
        let found = report(&scene, TRY);
        assert_eq!((&found["ready"], &failing(&found)[..]), (&json!(is_ready), causes), "{lines:?}");
        let text = succeed(&mut scene.kemward(&format!("report {TRY} --html page.html")));
        assert_eq!(text.starts_with("Ready"), is_ready, "{text}");
        assert_eq!(text.contains("nobody"), is_ready, "{text}");
        assert_eq!(scene.read("page.html").contains("<h1>Ready"), is_ready, "{lines:?}");
        let plain = report(&scene, "log");
        assert_eq!(plain["ready"], Value::Null);
        assert_eq!(plain["headline"].as_str().unwrap().starts_with("Every client"), is_ready);
    }
}

#[test]
fn a_failure_past_the_limit_on_clients_or_in_a_cut_archive_is_no_all_clear() {
    let scene = Scene::new();
    write(&scene, &[good(1, "192.0.2.1"), failed(1, "192.0.2.2", "timeout")]);
    let found = report(&scene, &format!("{TRY} --max-clients 0"));
    assert_report(&found["failing"][0], json!({"cause": "timeout", "connections": 1, "clients": []}));
    assert_mentions(found["headline"].as_str().unwrap(), &["Not ready", "at least 1 client is failing"]);

    write(&scene, &vec![good(1, "192.0.2.1"); 2000]);
    succeed(&mut scene.command(Command::new("gzip"), "log"));
    let archive = std::fs::read(scene.path("log.gz")).unwrap();
    scene.write("log", &archive[..archive.len() - 4]);
    assert_report(&report(&scene, TRY), json!({"ready": false, "damaged_lines": 1}));
}

#[test]
fn since_and_exclude_leave_out_only_what_they_name() {
    let scene = Scene::new();
    let dropped = line("dropped", 1, "192.0.2.1", json!({"lines": 3}));
    let (early, late) =
        (failed(1, "192.0.2.1", "old-version"), failed(3, "[::ffff:198.51.100.7]", "not-tls"));
    write(&scene, &[early, json!("damage"), dropped, good(2, "192.0.2.1"), late]);
    for (flags, is_ready) in [
        ("--since 2030-01-02 --exclude 198.51.100.0/24", true),
        ("--since 2030-01-02T11:00+01:00 --exclude 203.0.113.1 --exclude 198.51.100.7", true),
        ("--since 2030-01-02T10:01 --exclude 198.51.100.7", false),
        ("--since 2030-01-02 --exclude 198.51.101.0/24 --exclude ::/0", false),
        ("--exclude 198.51.100.0/24", false),
    ] {
        assert_eq!(report(&scene, &format!("{TRY} {flags}"))["ready"], is_ready, "{flags}");
    }
    // This damage may lie on either side of the start.
    write(&scene, &[good(1, "192.0.2.1"), json!("damage"), good(3, "192.0.2.1")]);
    assert_eq!(report(&scene, &format!("{TRY} --since 2030-01-02"))["ready"], false);
    for flags in ["--since 7", "--exclude example.com", "--by day"] {
        let refused = scene.run(&format!("report log {flags}"));
        assert_eq!(refused.status.code(), Some(2));
        assert_mentions(&refused.stderr, &["expected"]);
    }
}

#[test]
fn each_listener_and_server_name_gets_its_own_answer() {
    let scene = Scene::new();
    let at = |line, name: &str, port: u16| {
        with(line, json!({"server_name": name, "listener": format!("127.0.0.1:{port}")}))
    };
    let mut lines = vec![
        at(good(1, "192.0.2.1"), "a.example", 1),
        with(at(good(1, "192.0.2.2"), "<b>.example", 2), json!({"peer_names": ["till"]})),
        line("unused", 1, "192.0.2.2", json!({"cause": "no-data", "listener": "127.0.0.1:2"})),
    ];
    let answers = |by| {
        let found = report(&scene, &format!("{TRY} --by {by}"));
        json!(Vec::from_iter(
            found["groups"].as_array().unwrap().iter().map(|group| [&group["name"], &group["ready"]])
        ))
    };
    write(&scene, &lines);
    assert_eq!(answers("server-name"), json!([["<b>.example", false], ["a.example", true]]));
    let text = succeed(&mut scene.kemward(&format!("report {TRY} --by server-name --html page.html")));
    assert_mentions(&text, &["till: ", "at <b>.example", "a.example: ready"]);
    assert!(!scene.read("page.html").contains("<b>.example"));

    // A failure with no name could be one of any name's, but its listener is known.
    lines.push(with(failed(1, "192.0.2.3", "old-version"), json!({"listener": "127.0.0.1:2"})));
    write(&scene, &lines);
    assert_eq!(
        answers("server-name"),
        json!([["(unknown)", false], ["<b>.example", false], ["a.example", false]])
    );
    assert_eq!(answers("listener"), json!([["127.0.0.1:2", false], ["127.0.0.1:1", true]]));
}

/// The sample has curl, OpenSSL, Python, Node.js, Chromium and Go, each with the wrong root or name.
#[test]
fn a_log_of_the_first_release_is_classified() {
    let scene = Scene::new();
    scene.write("log", include_str!("../../samples/log-0.1.0"));
    let found = report(&scene, TRY);
    let counts =
        found["failing"].as_array().unwrap().iter().map(|cause| [&cause["cause"], &cause["connections"]]);
    assert_eq!(
        json!(Vec::from_iter(counts)),
        json!([
            ["old-version", 1],
            ["certificate-rejected", 9],
            ["cut-short", 2],
            ["closed", 3],
            ["not-tls", 1]
        ])
    );
}

#[test]
fn memory_does_not_grow_with_ever_new_addresses_names_algorithms_and_reasons() {
    let scene = Scene::new();
    let mut command = scene.kemward("report - --json --by server-name --max-clients 100");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let ok = with(good(1, "@"), json!({"server_name": "n@", "group": "g@"}));
    let template = format!("{ok}\n{}\n", with(failed(1, "192.0.2.1", "alert"), json!({"reason": "r@"})));
    let (mut input, mut peaks) = (child.stdin.take().unwrap(), Vec::new());
    for part in 0..3_u32 {
        let line = |index: u32| template.replace('@', &Ipv4Addr::from_bits((part << 16) + index).to_string());
        input.write_all((0..20_000).map(line).collect::<String>().as_bytes()).unwrap();
        peaks.extend(Process::peak_memory_kib_of(child.id()));
    }
    drop(input);
    let found: Value = serde_json::from_slice(&child.wait_with_output().unwrap().stdout).unwrap();
    assert_report(&found, json!({"connections": 60_000, "failed": 60_000, "damaged_lines": 0}));
    assert!(peaks.iter().all(|peak| *peak < peaks[0] + 512), "{peaks:?} KiB");
}
