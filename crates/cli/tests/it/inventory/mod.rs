//! What `inspect` finds in other programs' files, and the CBOM and CSV that three commands write.

mod export;
mod folders;
mod formats;
mod servers;
mod traffic;

use std::collections::HashMap;

use kemward_testkit::{peers, succeed};
use serde_json::Value;

use crate::support::Scene;
use crate::support::desk::Desk;

/// `old` is a self-signed RSA certificate and `new` an ML-DSA one, each in `.pem` and `.key`.
fn desk() -> Option<Desk> {
    let desk = Desk::new()?;
    for (name, algorithm) in [("old", "rsa:2048"), ("new", "ML-DSA-65")] {
        desk.openssl(&format!(
            "req -x509 -newkey {algorithm} -noenc -subj /CN={name} -keyout {name}.key -out {name}.pem"
        ));
    }
    Some(desk)
}

/// One field of each entry of a list, with `-` where there is no text.
fn column<'a>(list: &'a Value, name: &str) -> Vec<&'a str> {
    list.as_array().unwrap().iter().map(|entry| entry[name].as_str().unwrap_or("-")).collect()
}

/// A CBOM that CycloneDX's validator has accepted.
fn valid_cbom(scene: &Scene, name: &str) -> Option<Value> {
    succeed(&mut scene.command(peers::cyclonedx_validator()?, name));
    Some(serde_json::from_str(&scene.read(name)).unwrap())
}

/// The rows of a CSV file, as Python reads them.
fn rows(scene: &Scene, name: &str) -> Option<Vec<Vec<String>>> {
    let script = "import csv, json, sys
print(json.dumps(list(csv.reader(open(sys.argv[1], newline='', encoding='utf-8-sig'), strict=True))))";
    Some(serde_json::from_str(&succeed(scene.command(peers::python()?, "-c").args([script, name]))).unwrap())
}

/// The rows after the heading, by the names of the columns.
fn records(scene: &Scene, name: &str) -> Option<Vec<HashMap<String, String>>> {
    let rows = rows(scene, name)?;
    assert!(rows.iter().all(|row| row.len() == rows[0].len()));
    Some(rows[1..].iter().map(|row| rows[0].iter().cloned().zip(row.iter().cloned()).collect()).collect())
}

#[track_caller]
fn component<'a>(cbom: &'a Value, name: &str) -> &'a Value {
    let found = cbom["components"].as_array().unwrap().iter().find(|component| component["name"] == name);
    found.unwrap_or_else(|| panic!("no {name} in {cbom:#}"))
}

#[track_caller]
fn level(cbom: &Value, name: &str) -> Option<u64> {
    component(cbom, name)["cryptoProperties"]["algorithmProperties"]["nistQuantumSecurityLevel"].as_u64()
}

#[track_caller]
fn locations<'a>(cbom: &'a Value, name: &str) -> Vec<&'a str> {
    column(&component(cbom, name)["evidence"]["occurrences"], "location")
}
