//! `cert enroll` and `--renew`, against Pebble, `ca serve` and a CA that misbehaves.

mod faults;
mod pebble;
mod private;
mod public;

use kemward_testkit::eventually;
use serde_json::Value;

use crate::support::{Listener, Scene};

/// The standard error of a command that must succeed.
#[track_caller]
fn says(scene: &Scene, line: &str) -> String {
    let finished = scene.run(line);
    assert!(finished.status.success(), "{line}: {finished:#?}");
    finished.stderr
}

fn pair(scene: &Scene, prefix: &str) -> kemward_pki::Credential {
    let [chain, key] = ["pem", "key"].map(|ending| scene.path(&format!("{prefix}.{ending}")));
    kemward_pki::Credential::load(chain, key).unwrap()
}

/// Waits until the log has `count` renewals of `file` with this outcome, and returns the last of them.
#[track_caller]
fn renewal(listener: &Listener, file: &str, outcome: &str, count: usize) -> Value {
    let is_it = |line: &Value| line["event"] == "renew" && line["file"] == file && line["outcome"] == outcome;
    let found = eventually(|| listener.log().into_iter().filter(is_it).nth(count - 1));
    found.unwrap_or_else(|| panic!("{file} has no {count} times {outcome}: {:#?}", listener.log()))
}
