//! Fuzz targets, and the generators of their seeds. `scripts/fuzz` runs them; see docs/internals/testing.md.
//!
//! To add a target, write its two functions and name them in `TARGETS`.

mod ca;
mod edit;
mod encrypted;
mod handshake;
mod input;
mod inspect;
mod issued;
mod keys;
mod operations;
mod pki;
mod qkd;
mod records;
mod stored;

#[path = "../../../crates/tls/tests/it/support/mod.rs"]
#[allow(dead_code)]
mod support;

use std::path::Path;
use std::sync::LazyLock;
use std::{env, fs, process};

type Seeds = Vec<Vec<u8>>;

struct Target {
    name: &'static str,
    /// Its share of the time.
    weight: u32,
    /// Panics on a fault. Returns whether the input was taken, which shows that the seeds reach past the first check.
    run: fn(&[u8]) -> bool,
    seeds: fn() -> Seeds,
}

const TARGETS: &[Target] = &[
    Target { name: "client_handshake", weight: 4, run: handshake::client, seeds: handshake::client_seeds },
    Target { name: "server_handshake", weight: 4, run: handshake::server, seeds: handshake::server_seeds },
    Target { name: "established", weight: 2, run: handshake::established, seeds: handshake::later_seeds },
    Target { name: "client_records", weight: 1, run: records::client, seeds: records::client_seeds },
    Target { name: "server_records", weight: 2, run: records::server, seeds: records::server_seeds },
    Target { name: "session", weight: 1, run: stored::session, seeds: stored::session_seeds },
    Target { name: "ticket_keys", weight: 1, run: stored::ticket_keys, seeds: stored::ticket_key_seeds },
    Target { name: "session_file", weight: 1, run: stored::session_file, seeds: stored::session_file_seeds },
    Target { name: "file", weight: 1, run: pki::file, seeds: pki::file_seeds },
    Target { name: "inspect", weight: 1, run: inspect::file, seeds: inspect::seeds },
    Target { name: "chain", weight: 2, run: pki::chain, seeds: pki::chain_seeds },
    Target { name: "path", weight: 1, run: issued::path, seeds: issued::path_seeds },
    Target { name: "crl", weight: 1, run: ca::crl, seeds: ca::crl_seeds },
    Target { name: "request", weight: 1, run: ca::request, seeds: ca::request_seeds },
    Target { name: "raw_key", weight: 1, run: keys::raw_key, seeds: keys::raw_key_seeds },
    Target { name: "lms", weight: 1, run: keys::lms, seeds: keys::lms_seeds },
    Target { name: "private_key", weight: 1, run: keys::private_key, seeds: keys::private_key_seeds },
    Target { name: "signature", weight: 1, run: keys::signature, seeds: keys::signature_seeds },
    Target { name: "key_share", weight: 1, run: keys::key_share, seeds: keys::key_share_seeds },
    Target { name: "qkd_http", weight: 1, run: qkd::http, seeds: qkd::http_seeds },
    Target { name: "qkd_url", weight: 1, run: qkd::url, seeds: qkd::url_seeds },
    Target { name: "encrypted", weight: 2, run: encrypted::file, seeds: encrypted::file_seeds },
    Target { name: "identity", weight: 1, run: encrypted::identity, seeds: encrypted::identity_seeds },
    Target { name: "log", weight: 1, run: operations::log, seeds: operations::log_seeds },
    Target { name: "address", weight: 1, run: operations::address, seeds: operations::address_seeds },
];

static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("KEMWARD_FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|target| target.name == name).expect("KEMWARD_FUZZ_TARGET must name a target")
});

/// Without `KEMWARD_FUZZ_TARGET`, lists the targets and their weights, and exits.
/// With it, writes that target's seeds into the folder `KEMWARD_FUZZ_SEEDS`, if that is set.
pub fn prepare() {
    if env::var_os("KEMWARD_FUZZ_TARGET").is_none() {
        TARGETS.iter().for_each(|target| println!("{} {}", target.name, target.weight));
        process::exit(0);
    }
    if let Some(folder) = env::var_os("KEMWARD_FUZZ_SEEDS") {
        for (number, seed) in (CHOSEN.seeds)().iter().enumerate() {
            fs::write(Path::new(&folder).join(format!("seed-{number}")), seed).unwrap();
        }
    }
}

/// Runs the target that `KEMWARD_FUZZ_TARGET` names.
pub fn run(input: &[u8]) {
    (CHOSEN.run)(input);
}

#[test]
fn every_target_takes_some_of_its_seeds_and_survives_the_rest() {
    for Target { name, run, seeds, .. } in TARGETS {
        let taken = seeds().iter().filter(|seed| run(seed)).count();
        assert!(taken > 0, "{name} refuses all of its seeds");
    }
}
