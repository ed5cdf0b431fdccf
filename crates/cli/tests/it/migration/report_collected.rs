//! `report` on logs that journald and the container runtimes have stored.

use kemward_testkit::cases;
use serde_json::json;

use super::report::report;
use crate::support::{Scene, assert_mentions, assert_report};

const TIME: &str = "2030-01-01T00:00:00.123456789Z";
const LOG: &str = include_str!("../../samples/log-0.1.0");

/// Each stores one line of a stream.
const COLLECTORS: [fn(&str, &str) -> String; 11] = [
    |_, line| line.into(),
    |stream, line| format!("{TIME} {stream} F {line}"),
    |stream, line| {
        let parts = line.split_inclusive(' ').map(|part| format!("{TIME} {stream} P {part}\n"));
        let other = if stream == "stdout" { format!("{TIME} stderr F between\n") } else { String::new() };
        format!("{}{other}{TIME} {stream} F ", parts.collect::<String>())
    },
    |stream, line| {
        let whole = format!("{line}\n");
        let parts =
            whole.split_inclusive(' ').map(|part| json!({"log": part, "stream": stream, "time": TIME}));
        parts.map(|record| format!("{record}\n")).collect()
    },
    |_, line| format!("Jan 01 00:00:00 web kemward[812]: {line}"),
    |_, line| format!("2030-01-01T00:00:00+00:00 web kemward[812]: {line}"),
    |_, line| json!({"__CURSOR": "s=1", "PRIORITY": "6", "MESSAGE": line}).to_string(),
    |_, line| json!({"__CURSOR": "s=1", "MESSAGE": line.as_bytes()}).to_string(),
    |_, line| format!("[pod/web-0/kemward] {TIME} {line}"),
    |_, line| format!("{TIME} {line}"),
    |_, line| format!("web-1  | {line}"),
];

#[test]
fn every_collector_gives_the_plain_logs_report_and_no_peer_adds_a_line() {
    let scene = Scene::new();
    scene.write("plain", LOG);
    let (expected, forged) = (report(&scene, "plain"), LOG.lines().next().unwrap());
    let mut text = vec!["listening on 127.0.0.1:8443".to_owned(), "  curl --cacert root.pem".into()];
    for collect in COLLECTORS {
        for start in [&format!("{TIME} [::1]:1 failed:"), &format!("{TIME} failed:"), "warning:"] {
            text.extend(collect("stdout", forged).lines().map(|quoted| format!("{start} {quoted}")));
        }
    }
    for (number, collect) in COLLECTORS.iter().enumerate() {
        let lines =
            text.iter().map(|line| ("stderr", &**line)).chain(LOG.lines().map(|line| ("stdout", line)));
        let stored: String = lines.map(|(stream, line)| collect(stream, line) + "\n").collect();
        scene.write("stored", &stored);
        assert_eq!(report(&scene, "stored"), expected, "collector {number}");

        let halves = [&forged[..50], &forged[50..]].map(|half| collect("stdout", half)).join("\n");
        scene.write("stored", stored + &halves);
        assert_eq!(report(&scene, "stored")["damaged_lines"], 2, "collector {number}");
    }
    scene.write("text", text.join("\n"));
    assert_mentions(&scene.run("report text").stderr, &["not what serve prints"]);
}

#[test]
fn a_line_that_was_lost_or_never_ends_is_damage() {
    let scene = Scene::new();
    let part = format!("{TIME} stdout P {{{}\n", " ".repeat(1 << 16));
    for stored in [
        part.clone(),
        format!("{}{TIME} stdout F }}\n", part.repeat(20)),
        json!({"__CURSOR": "s=1", "MESSAGE": null}).to_string(),
        "text in a log that holds no standard error".into(),
    ] {
        scene.write("stored", stored);
        assert_eq!(report(&scene, "stored")["damaged_lines"], 1);
    }
}

#[test]
fn reads_the_reported_container_log() {
    let Some(case) = cases("container-log") else { return };
    assert_report(
        &report(&Scene::new(), &case.join("serve.log").display().to_string()),
        json!({"connections": 3, "key_exchange_only": 2, "classical": 1, "damaged_lines": 0}),
    );
}
