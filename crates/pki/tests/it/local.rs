//! The authorities of a server that was given no certificate.

use std::time::SystemTime;
use std::{fs, thread};

use kemward_crypto::KeyAlgorithm;
use kemward_pki::ca::{self, Authority, Leaf, Local, Options};
use kemward_pki::{CertificateDer, Trust};
use kemward_testkit::{Process, peers, succeed};
use tempfile::tempdir;

use crate::support::*;

const NAMES: [&str; 3] = ["localhost", "127.0.0.1", "::1"];

/// Checks that each chain is good for each name and for a month, and returns the leaves.
#[track_caller]
fn leaves(local: &Local) -> Vec<CertificateDer<'static>> {
    let trust = Trust::load(&local.roots).unwrap();
    let verdicts: Vec<_> =
        local.credentials.iter().map(|one| (one.key().algorithm(), one.is_quantum_safe())).collect();
    assert_eq!(verdicts, [(KeyAlgorithm::ML_DSA_65, true), (KeyAlgorithm::P256, false)]);
    for credential in &local.credentials {
        for name in NAMES {
            assert!(
                verify(&trust, credential.chain(), name).unwrap().expires() > SystemTime::now() + 29 * DAY
            );
        }
    }
    local.credentials.iter().map(|credential| credential.chain()[0].clone()).collect()
}

#[test]
fn racing_and_later_callers_get_the_same_credentials() {
    let dir = tempdir().unwrap();
    let call = || leaves(&ca::local(dir.path().join("new/local")).unwrap());
    let results =
        thread::scope(|scope| [(); 4].map(|()| scope.spawn(call)).map(|racer| racer.join().unwrap()));
    assert_eq!(results.to_vec(), vec![call(); 4]);
}

#[test]
fn renews_leaves_under_the_same_roots() {
    let dir = tempdir().unwrap();
    let first = ca::local(&dir).unwrap();
    let (roots, folder, now) = (fs::read(&first.roots).unwrap(), dir.path().join("p-256"), SystemTime::now());
    let (chain, key) = (folder.join("localhost.pem"), folder.join("localhost.key"));
    let renew = || {
        assert_eq!(leaves(&ca::local(&dir).unwrap())[0], first.credentials[0].chain()[0]);
        assert_eq!(fs::read(&first.roots).unwrap(), roots);
    };
    let usual = || Leaf::server(NAMES);
    for stale in [usual().validity(now - 2 * DAY, now - DAY), usual().lifetime(DAY), Leaf::server(["other"])]
    {
        Authority::open(&folder).unwrap().issue_to(&stale, &chain, &key, true).unwrap();
        renew();
    }
    fs::remove_file(&key).unwrap();
    fs::remove_file(&first.roots).unwrap();
    renew();
}

#[test]
fn replaces_an_expiring_or_unfinished_authority_but_not_a_damaged_one() {
    let dir = tempdir().unwrap();
    let folder = dir.path().join("p-256");
    Authority::init(&folder, &Options::new(KeyAlgorithm::P256).lifetime(DAY)).unwrap();
    leaves(&ca::local(&dir).unwrap());
    fs::remove_file(folder.join("format")).unwrap();
    leaves(&ca::local(&dir).unwrap());
    fs::write(folder.join("intermediate.key"), "").unwrap();
    assert_refused(ca::local(&dir), "intermediate.key");
}

#[test]
fn old_and_new_curl_load_the_roots() {
    let Some(mint) = Mint::new() else { return };
    ca::local(mint.path(".")).unwrap();
    for (folder, curl) in
        [("p-256", peers::system_curl()), ("p-256", peers::curl()), ("ml-dsa-65", peers::curl())]
    {
        let Some(curl) = curl else { continue };
        let serve = format!(
            "s_server -accept 127.0.0.1:0 -www -cert {folder}/localhost.pem -key {folder}/localhost.key \
             -cert_chain {folder}/intermediate.pem"
        );
        let server = Process::spawn(&mut mint.command(peers::openssl().unwrap(), &serve));
        let fetch = format!("-sS --cacert roots.pem https://{}/", server.wait_for_address("ACCEPT "));
        assert!(succeed(&mut mint.command(curl, &fetch)).contains("TLSv1.3"));
    }
}
