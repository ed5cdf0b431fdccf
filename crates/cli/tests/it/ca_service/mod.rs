//! `kemward ca serve`, under stock ACME clients and under one that also breaks the protocol's rules.

mod stock_clients;

use std::path::Path;
use std::process::Command;

use kemward_testkit::{Process, peers, run, succeed};

use crate::support::{Scene, assert_mentions};

/// Runs the function of this name in `dev/testkit/python/acme_checks.py`.
fn check(scene: &Scene, name: &str) {
    let Some(python) = peers::python_acme_checks() else { return };
    succeed(scene.command(python, "").args([env!("CARGO_BIN_EXE_kemward"), name]));
}

#[test]
fn a_request_needs_its_accounts_signature_a_fresh_nonce_and_its_own_url() {
    check(&Scene::new(), "signatures");
}

#[test]
fn an_invitation_makes_one_account_under_races_and_kills() {
    check(&Scene::new(), "invitations");
}

#[test]
fn an_account_can_change_its_key_close_and_be_withdrawn() {
    check(&Scene::new(), "accounts");
}

#[test]
fn a_certificate_has_the_granted_names_of_its_order_and_nothing_else_from_the_csr() {
    check(&Scene::new(), "orders");
}

#[test]
fn a_wildcard_grants_no_server_certificate_for_the_cas_own_name() {
    check(&Scene::new(), "own_names");
}

#[test]
fn only_a_certificates_holder_revokes_or_replaces_it_and_the_crl_follows_at_once() {
    check(&Scene::new(), "revocation");
}

#[test]
fn the_server_follows_a_new_intermediate_and_replaces_its_own_certificate() {
    check(&Scene::new(), "renewal");
}

#[test]
fn a_key_that_was_revoked_as_compromised_gets_no_certificate_and_no_account() {
    check(&Scene::new(), "compromise");
}

#[test]
fn a_crl_that_cannot_be_signed_shows_at_the_start() {
    check(&Scene::new(), "unsigned_crl");
}

#[test]
fn a_successor_with_the_same_name_is_not_taken_for_the_issuer() {
    check(&Scene::new(), "namesake");
}

#[test]
fn a_kill_loses_no_certificate_that_a_client_received() {
    check(&Scene::new(), "kills");
}

#[test]
fn an_enrolment_goes_on_after_a_kill_at_each_of_its_writes() {
    let Some(_) = peers::strace() else { return };
    check(&Scene::new(), "kills_at_each_write");
}

#[test]
fn size_rate_connections_and_policy_are_enforced() {
    check(&Scene::new(), "limits");
}

#[test]
fn an_imported_ca_serves_its_whole_chain_and_no_leaf_outlives_its_root() {
    check(&Scene::new(), "imported");
}

#[test]
fn require_all_lets_in_only_a_wholly_quantum_safe_connection() {
    let scene = Scene::new();
    succeed(&mut scene.kemward("ca init ca"));
    succeed(&mut scene.kemward("ca init old --algorithm P-256"));
    let serve =
        |dir| scene.kemward(&format!("ca serve {dir} --listen 127.0.0.1:0 --name 127.0.0.1 --require all"));
    for impossible in ["old", "ca --classical-ca old"] {
        let finished = run(&mut serve(impossible), b"");
        assert!(!finished.status.success());
        assert_mentions(&finished.stderr, &["require"]);
    }
    let server = Process::spawn(&mut serve("ca"));
    let address = server.wait_for_address("listening on ");
    for (group, is_let_in) in [("X25519MLKEM768", true), ("X25519", false)] {
        let Some(curl) = peers::curl() else { return };
        let line = format!("--fail --cacert ca/root.pem --curves {group} https://{address}/directory");
        assert_eq!(run(&mut scene.command(curl, &line), b"").status.success(), is_let_in, "{group}");
    }
}

/// The sample's CA is a folder of format 1.
#[test]
fn records_of_version_1_keep_working() {
    let (scene, sample) =
        (Scene::new(), Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/samples/acme-1/."));
    succeed(scene.command(Command::new("cp"), "-R").arg(sample).arg("."));
    check(&scene, "sample");
}
