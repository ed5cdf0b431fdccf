//! Keeps the benchmark running. Its figures are not judged here.

use std::path::Path;
use std::process::Command;

use kemward_testkit::{peers, skip, succeed};

const BENCH: &str = env!("CARGO_BIN_EXE_kemward-bench");

fn has_peer(row: &str) -> bool {
    match row.split('-').next() {
        Some("haproxy") => peers::openssl().and(peers::haproxy()).is_some(),
        Some("nginx") => peers::openssl().and(peers::system_nginx_stream()).is_some(),
        Some("ossl") => peers::openssl().is_some(),
        Some("file") => peers::age().is_some(),
        _ => true,
    }
}

#[test]
fn every_row_runs_on_both_sides() {
    if !Path::new(BENCH).with_file_name("kemward").is_file() {
        return skip("the kemward command is not built; test the whole workspace").unwrap_or(());
    }
    for row in succeed(Command::new(BENCH).arg("--list")).lines() {
        if !has_peer(row) {
            continue;
        }
        let table = succeed(Command::new(BENCH).args(["--quick", "--exact", row]));
        let line = table.lines().find(|line| line.starts_with(row)).unwrap();
        let ratio: f64 = line.split_whitespace().nth(4).unwrap().parse().unwrap();
        assert!(ratio.is_finite(), "{table}");
    }
}

#[test]
fn issuance_is_compared_in_two_folders() {
    let table = succeed(Command::new(env!("CARGO_BIN_EXE_issuance")).args(["2", "20", "1"]));
    assert!(table.contains("renew by ACME") && !table.contains("NaN"), "{table}");
}

#[test]
fn the_sizes_are_printed() {
    let table = succeed(Command::new(BENCH).arg("--sizes"));
    assert!(table.contains("cached") && table.contains("PDK"), "{table}");
}

#[cfg(target_os = "linux")]
#[test]
fn wake_ups_and_segments_are_counted() {
    if !Path::new(BENCH).with_file_name("kemward").is_file() {
        return skip("the kemward command is not built; test the whole workspace").unwrap_or(());
    }
    let table = succeed(Command::new(BENCH).arg("--counts"));
    let segments: f64 = table.split_whitespace().last().unwrap().parse().unwrap();
    assert!(segments > 10.0, "{table}");
}
