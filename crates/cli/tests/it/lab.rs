//! `kemward lab`. These look at round trips and counts, which no load on the machine can shorten.

use std::fs;
use std::process::Command;

use kemward_testkit::{Process, eventually, skip, succeed};
use serde_json::Value;

use crate::support::{Scene, assert_fails_saying, assert_mentions};

#[track_caller]
fn lab(scene: &Scene, arguments: &str) -> Value {
    succeed(&mut scene.kemward(&format!("lab --quick --out out {arguments}")));
    results(scene)
}

fn results(scene: &Scene) -> Value {
    serde_json::from_str(&scene.read("out/results.json")).unwrap()
}

fn with_namespaces(results: Value) -> Option<Value> {
    if results["link"]["kind"] == "namespaces" {
        Some(results)
    } else {
        skip("the lab needs root for its namespaces")
    }
}

fn list(value: &Value) -> &Vec<Value> {
    value.as_array().unwrap()
}

#[track_caller]
fn samples(results: &Value, figure: &str, case: &str, column: &str) -> Vec<f64> {
    let figure = list(&results["experiments"])
        .iter()
        .flat_map(|each| list(&each["figures"]))
        .find(|each| each["id"] == figure);
    let point = list(&figure.unwrap()["points"])
        .iter()
        .find(|point| point["case"] == case && point["column"] == column);
    list(&point.unwrap()["samples"]).iter().map(|sample| sample.as_f64().unwrap()).collect()
}

#[track_caller]
fn least(results: &Value, figure: &str, case: &str, column: &str) -> f64 {
    samples(results, figure, case, column).into_iter().reduce(f64::min).unwrap()
}

#[test]
fn every_experiment_gives_figures_on_a_page_that_fetches_nothing() {
    let scene = Scene::new();
    for name in ["primitives", "pki", "sizes", "resumption", "load", "qkd"] {
        let results = lab(&scene, &format!("{name} --samples 2"));
        let experiment = &results["experiments"][0];
        assert!(experiment["skipped"].is_null() && results["machine"]["cpu"].is_string(), "{name}");
        let points = list(&experiment["figures"]).iter().flat_map(|figure| list(&figure["points"]));
        assert_eq!(
            points.map(|point| list(&point["samples"]).len()).sum::<usize>() + 1,
            scene.read("out/samples.csv").lines().count()
        );
        let page = scene.read("out/index.html");
        assert_mentions(&page, &["<svg", "Published: ", "quick run"]);
        assert!(!["<script", "src=", "://", "NaN"].iter().any(|part| page.contains(part)), "{name}");
        match name {
            "sizes" => {
                assert_eq!(least(&results, "messages", "Full, ML-DSA-65", "CertificateVerify"), 3309.0 + 8.0)
            }
            "load" => assert_eq!(samples(&results, "resuming-failures", "HQRT 0-RTT", "50"), [0.0; 2]),
            "qkd" => assert_eq!(least(&results, "qkd-timeline", "Connections with a key", "0"), 10.0),
            _ => {}
        }
    }
}

#[test]
fn a_large_chain_costs_a_round_trip_over_real_tcp_and_none_over_the_relay() {
    let scene = Scene::new();
    let (arguments, time) =
        ("--algorithms MLDSA65-ECDSA-P384-SHA512 --delays 200 --samples 4", |results: &Value| {
            least(results, "kemtls-first-data", "L3 PQTLS hybrid", "200")
        });
    let relayed = lab(&scene, &format!("kemtls loss --relay {arguments}"));
    assert!((400.0..800.0).contains(&time(&relayed)));
    assert_mentions(&scene.read("out/index.html"), &["cannot show TCP's first window", "no packets to lose"]);
    let Some(real) = with_namespaces(lab(&scene, &format!("kemtls {arguments}"))) else { return };
    assert!((800.0..1200.0).contains(&time(&real)));
}

#[test]
fn lost_packets_are_sent_again() {
    let scene = Scene::new();
    let Some(results) = with_namespaces(lab(&scene, "loss --loss 5 --samples 100 --algorithms ML-KEM-512"))
    else {
        return;
    };
    assert!(samples(&results, "loss-p95", "L1 KEMTLS", "5").iter().any(|&time| time > 200.0));
}

#[test]
#[cfg(target_os = "linux")]
fn an_interrupt_keeps_what_is_done_and_leaves_no_server_or_file_behind() {
    let scene = Scene::new();
    fs::create_dir(scene.path("tmp")).unwrap();
    let running = Process::spawn(
        scene.kemward("lab pki load qkd --quick --samples 50 --out out").env("TMPDIR", scene.path("tmp")),
    );
    let is_server = |process: &fs::DirEntry| {
        fs::read_link(process.path().join("cwd")).is_ok_and(|folder| folder.starts_with(scene.path("tmp")))
    };
    let servers = || fs::read_dir("/proc").unwrap().flatten().filter(is_server).count();
    eventually(|| (servers() > 0).then_some(())).unwrap();
    succeed(Command::new("sh").args(["-c", &format!("kill -INT {}", running.id())]));
    assert_fails_saying(&running.finish(), &["load did not finish", "interrupted"]);
    assert_eq!((servers(), fs::read_dir(scene.path("tmp")).unwrap().count()), (0, 0));
    assert!(least(&results(&scene), "hierarchy", "ML-DSA-65", "verify") > 0.0);
}

#[test]
fn an_unknown_choice_gets_the_valid_ones() {
    let scene = Scene::new();
    let cases = [
        ("kemtsl", "resumption, kemtls, loss"),
        ("--algorithms Kyber", "ML-KEM-768"),
        ("--loss 101", "0 to 15"),
        ("--speed 3", "--delays"),
    ];
    for (arguments, part) in cases {
        let finished = scene.run(&format!("lab --out out {arguments}"));
        assert_eq!(finished.status.code(), Some(2));
        assert_mentions(&finished.stderr, &[part]);
    }
    assert_fails_saying(&scene.run("lab pki --out /dev/null/out"), &["cannot write to /dev/null/out"]);
}
