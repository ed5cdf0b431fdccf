//! CRLs of the size that company CAs publish.

use std::time::{Instant, SystemTime};

use kemward_pki::files::read_certificates;
use kemward_pki::{ChainError, Crl, Trust};
use kemward_testkit::cases;

use crate::support::*;

type Verdict = Result<(), ChainError>;

/// A list of `count` entries, of which `revoked.pem` is one, as its size and a function that checks a file against it.
fn listed(count: usize) -> Option<(usize, impl Fn(&str, u32) -> Verdict)> {
    let (mint, folder) = Mint::new().zip(cases("large-crl"))?;
    copy_folder(&folder, &mint.path(""));
    let entry = |at| format!("R\t460101000000Z\t260201000000Z\t1{:031}\tunknown\t/CN=a\n", 200_000 + at);
    mint.write("index.txt", (0..count).map(entry).collect::<String>());
    mint.openssl("ca -gencrl -config ca.cnf -out large.crl");
    let lists = Crl::load(mint.path("large.crl")).unwrap();
    let (size, trust) =
        (lists[0].der().len(), Trust::load(folder.join("ca.pem")).unwrap().with_crls(lists).unwrap());
    Some((size, move |file: &str, times| {
        let chain = read_certificates(folder.join(file)).unwrap();
        (0..times).try_for_each(|_| trust.verify_any_use(&chain, None, SystemTime::now()).map(drop))
    }))
}

#[test]
fn a_list_that_is_larger_than_any_key_file_loads_and_is_obeyed() {
    let Some((size, check)) = listed(130_000) else { return };
    assert!(size > 4 << 20);
    check("good.pem", 1).unwrap();
    assert_refused(check("revoked.pem", 1), "revoked");
}

#[test]
#[ignore = "a benchmark, which prints its figures with --nocapture"]
fn the_cost_of_a_check() {
    for count in [10, 1_000_000] {
        let Some((size, check)) = listed(count) else { return };
        let round = |_| {
            let start = Instant::now();
            check("good.pem", 100).unwrap();
            start.elapsed() / 100
        };
        println!("{count} entries in {size} bytes: {:?} for each chain", (0..20).map(round).min().unwrap());
    }
}
