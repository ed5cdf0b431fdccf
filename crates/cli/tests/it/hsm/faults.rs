//! Tokens that go away, hang, sign wrongly or count wrong PINs.

use std::process::Command;
use std::time::Duration;
use std::{fs, thread};

use kemward_testkit::{eventually, peers, run, succeed};

use super::{ENCODED_PIN, Hsm, P256, PIN};
use crate::support::{Listener, assert_fails_saying, assert_mentions};

/// Waits for the log line of a handshake that failed for its key and has `reason`.
#[track_caller]
fn assert_key_failed(server: &Listener, reason: &str) {
    let is_it = |line: &serde_json::Value| line["cause"] == "key-failed" && line.to_string().contains(reason);
    assert!(eventually(|| server.log().into_iter().find(is_it)).is_some(), "{:#?}", server.log());
}

fn reload(server: &Listener) {
    succeed(Command::new("sh").args(["-c", &format!("kill -HUP {}", server.process.id())]));
}

#[test]
fn a_token_that_goes_away_fails_handshakes_and_signs_again_when_it_is_back() {
    let Some(hsm) = Hsm::softhsm() else { return };
    let chain = hsm.chain_in_token(P256, "web");
    let server = hsm.serve(&format!("--tls12 {}&pin-value={ENCODED_PIN}", chain.present()));
    let connects = || hsm.connect(server.address, &chain.trust()).0.status.success();
    assert!(connects());

    fs::rename(hsm.path("tokens"), hsm.path("away")).unwrap();
    eventually(|| (!connects()).then_some(())).unwrap();
    server.process.wait_for_line("pkcs11:token=my%20token;object=web cannot sign until its token is back");
    assert_key_failed(&server, "object=web");
    assert_mentions(
        &hsm.s_client_refused(server.address, &chain, "-tls1_2").unwrap().stderr,
        &["internal error"],
    );
    reload(&server);
    server.process.wait_for_line("reload");

    fs::rename(hsm.path("away"), hsm.path("tokens")).unwrap();
    // The module is restarted at most every two seconds. Until then, only some of its sessions may work.
    thread::sleep(Duration::from_secs(2));
    assert!(connects());
    server.process.wait_for_line("signs again");
    for version in ["-tls1_3", "-tls1_2"].repeat(5) {
        hsm.s_client_echo(server.address, &chain, version);
    }
    assert!(!format!("{:?}{}", server.log(), server.process.stderr()).contains("s3cret"));
}

#[test]
fn a_hung_token_holds_up_no_worker_and_a_wrong_signature_reaches_no_client() {
    let Some(hsm) = Hsm::faulty() else { return };
    let (chain, in_file) = (hsm.chain_in_token(P256, "web"), hsm.chain("ML-DSA-44"));
    let server =
        hsm.serve(&format!("--workers 1 --handshake-timeout 60 {} {}", chain.present(), in_file.present()));
    let classical = "-sigalgs ecdsa_secp256r1_sha256";

    hsm.write("hang", "");
    let waiting = hsm.s_client(peers::openssl().unwrap(), server.address, &chain, classical);
    eventually(|| (hsm.calls("hang") > 0).then_some(())).unwrap();
    hsm.s_client_echo(server.address, &in_file, "-sigalgs mldsa44");
    assert_key_failed(&server, "did not answer within 5 seconds");
    assert!(!waiting.finish().status.success());
    fs::rename(hsm.path("hang"), hsm.path("corrupt")).unwrap();

    assert_mentions(
        &hsm.s_client_refused(server.address, &chain, classical).unwrap().stderr,
        &["internal error"],
    );
    assert_key_failed(&server, "does not match its public key");
    fs::remove_file(hsm.path("corrupt")).unwrap();
    hsm.s_client_echo(server.address, &chain, classical);
}

#[test]
fn keys_and_reloads_share_one_start_of_the_module_and_one_login() {
    let Some(hsm) = Hsm::faulty() else { return };
    let (first, mut second) = (hsm.chain_in_token(P256, "a"), hsm.chain_in_token("ed25519", "b"));
    std::os::unix::fs::symlink("faulty.so", hsm.path("link.so")).unwrap();
    second.key = second.key.replace("faulty.so", "link.so");
    let server = hsm.serve(&format!("{} {}", first.present(), second.present()));
    reload(&server);
    server.process.wait_for_line("reloaded");
    hsm.s_client_echo(server.address, &first, "-sigalgs ecdsa_secp256r1_sha256");
    hsm.s_client_echo(server.address, &second, "-sigalgs ed25519");
    assert_eq!([hsm.calls("initialize"), hsm.calls("login")], [1, 1]);
}

#[test]
fn a_wrong_pin_is_tried_once_and_no_pin_is_tried_on_the_last_try() {
    let Some(hsm) = Hsm::faulty() else { return };
    let chain = hsm.chain_in_token(P256, "web");
    let check = || hsm.kemward(&format!("serve --check {}", chain.present()));
    assert_fails_saying(&run(check().env("KEMWARD_PASSPHRASE", "wrong"), b""), &["CKR_PIN_INCORRECT"]);
    hsm.write("final-try", "");
    assert_fails_saying(&run(&mut check(), b""), &["would lock the token"]);
    assert_eq!(hsm.calls("login"), 1);
    fs::remove_file(hsm.path("final-try")).unwrap();

    // The PIN changes while the token is away from a running server.
    let server = hsm.serve(&format!("{} --passphrase-file pin", chain.present()));
    let connects = || hsm.connect(server.address, &chain.trust()).0.status.success();
    fs::rename(hsm.path("tokens"), hsm.path("away")).unwrap();
    eventually(|| (!connects()).then_some(())).unwrap();
    let Some(tool) = peers::pkcs11_tool() else { return };
    hsm.write("away.conf", format!("directories.tokendir = {}\n", hsm.path("away").display()));
    let mut change = hsm.command(tool, &format!("--change-pin --pin {PIN} --new-pin changed --module"));
    succeed(change.arg(peers::softhsm().unwrap()).env("SOFTHSM2_CONF", hsm.path("away.conf")));
    let before = hsm.calls("login");
    fs::rename(hsm.path("away"), hsm.path("tokens")).unwrap();
    let refusals = || server.log().iter().filter(|line| line.to_string().contains("not tried again")).count();
    eventually(|| (!connects() && refusals() >= 10).then_some(())).unwrap();
    assert_eq!(hsm.calls("login"), before + 1);

    hsm.write("pin", "changed");
    reload(&server);
    eventually(|| connects().then_some(())).unwrap();
}
