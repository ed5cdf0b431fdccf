//! A CA whose issuing key or root key is in a token.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use kemward_testkit::{Process, peers, run, succeed};

use super::{ENCODED_PIN, Hsm, P256, PIN};
use crate::ca::openssl_accepts;
use crate::support::assert_fails_saying;

/// Has OpenSSL certify a CA under root.pem, with its key in the token only. Returns the flags for `ca import`.
fn issuing_ca(hsm: &Hsm, new_key: &str, name: &str) -> String {
    let new_ca = |key: &str, name: &str, flags: &str| {
        hsm.desk.openssl(&format!(
            "req -x509 -newkey {key} -noenc -keyout {name}.key -out {name}.pem -days 400 -subj /CN={name} \
             -addext basicConstraints=critical,CA:TRUE -addext keyUsage=critical,keyCertSign,cRLSign {flags}"
        ))
    };
    if !hsm.path("root.pem").exists() {
        new_ca(P256, "root", "");
    }
    new_ca(new_key, name, "-CA root.pem -CAkey root.key");
    hsm.import(&format!("{name}.key"), name);
    hsm.write("chain.pem", hsm.read("root.pem") + &hsm.read(&format!("{name}.pem")));
    format!("--cert chain.pem --key {}", hsm.uri(&format!("object={name}")))
}

#[track_caller]
fn assert_misuse(hsm: &Hsm, arguments: &str, cause: &str) {
    let finished = hsm.run(arguments);
    assert!(finished.status.code() == Some(2) && finished.stderr.contains(cause), "{finished:#?}");
}

fn is_good(hsm: &Hsm, root: &str, leaf: &str, check: &str) -> bool {
    openssl_accepts(&hsm.desk, root, leaf, &format!("{check} -CRLfile crl.pem")).unwrap()
}

#[test]
fn an_imported_ca_issues_revokes_and_renews_with_its_keys_in_a_token() {
    let Some(hsm) = Hsm::softhsm() else { return };
    let first = issuing_ca(&hsm, "rsa:2048", "first");
    assert_misuse(&hsm, &format!("ca import ca {first} --encrypt"), "stays in its token");
    hsm.ok(&format!("ca import ca {first}&pin-value={ENCODED_PIN}"));
    assert_eq!(hsm.read("ca/intermediate.key"), hsm.uri("object=first") + "\n");
    hsm.ok("ca issue ca a.example --algorithm P-256 --out a --passphrase-file pin");

    hsm.ok(&format!("ca import ca --renew {} --passphrase-file pin", issuing_ca(&hsm, P256, "second")));
    hsm.ok("ca issue ca b.example --out b");
    let states = || {
        hsm.ok("ca crl ca --out crl.pem");
        ["a.pem", "b.pem"].map(|leaf| is_good(&hsm, "root.pem", leaf, "-crl_check"))
    };
    assert_eq!(states(), [true, true]);
    hsm.ok("ca revoke ca a.pem");
    assert_eq!(states(), [false, true]);
    hsm.ok("ca ocsp ca a.pem --out a.ocsp");

    // A list that lacks the earlier CA's part would make peers refuse all that it issued.
    let delete = format!("--delete-object --type privkey --label first --login --pin {PIN} --module");
    let Some(tool) = peers::pkcs11_tool() else { return };
    succeed(hsm.with_token(tool, &delete).arg(&hsm.module));
    assert_fails_saying(&hsm.run("ca crl ca --out crl.pem"), &["object=first", "no private key matches"]);

    fs::rename(hsm.path("tokens"), hsm.path("away")).unwrap();
    assert_fails_saying(&hsm.run("ca issue ca c.example --out c"), &["object=second"]);
    assert!(!hsm.path("c.key").exists());
    hsm.ok("ca revoke ca b.pem");
}

#[test]
fn the_pin_protects_no_key_store_and_a_folder_loads_no_module_that_others_can_change() {
    let Some(hsm) = Hsm::faulty() else { return };
    hsm.ok(&format!("ca import ca {}", issuing_ca(&hsm, P256, "issuing")));
    let store = "ca issue ca a.example --pkcs12 a.p12";
    assert_misuse(&hsm, store, "would get the passphrase of the CA's key");
    hsm.write("word", "another");
    hsm.ok(&format!("{store} --pkcs12-passphrase-file word"));

    let before = hsm.calls("initialize");
    fs::set_permissions(&hsm.module, Permissions::from_mode(0o777)).unwrap();
    assert_fails_saying(&hsm.run("ca issue ca a.example --out a"), &["another user can change", "faulty.so"]);
    assert_eq!(hsm.calls("initialize"), before);
}

#[test]
fn a_root_key_in_a_token_renews_the_intermediate_and_signs_the_roots_crl() {
    let Some(hsm) = Hsm::softhsm() else { return };
    let with_word = |arguments: &str| run(hsm.kemward(arguments).env("KEMWARD_PASSPHRASE", "word"), b"");
    hsm.ok("ca init ca --algorithm P-256");
    hsm.import("ca/root.key", "root");
    assert!(with_word("key convert ca/intermediate.key --protect --out locked.key").status.success());
    fs::rename(hsm.path("locked.key"), hsm.path("ca/intermediate.key")).unwrap();

    let root_key = format!("--root-key {}&pin-source={}", hsm.uri("object=root"), hsm.path("pin").display());
    for command in [
        format!("renew ca {root_key}"),
        "issue ca a.example --out a".into(),
        format!("crl ca --out crl.pem {root_key}"),
    ] {
        let finished = with_word(&format!("ca {command}"));
        assert!(finished.status.success(), "{finished:#?}");
    }
    assert!(hsm.read("ca/intermediate.key").contains("ENCRYPTED"));
    assert!(is_good(&hsm, "ca/root.pem", "a.pem", "-crl_check_all"));

    hsm.write("ca/intermediate.key", hsm.uri("object=other"));
    assert_fails_saying(&hsm.run(&format!("ca renew ca {root_key}")), &["would put the new one in a file"]);
    fs::remove_file(hsm.path("ca/intermediate.key")).unwrap();
    hsm.ok(&format!("ca renew ca --root-key {}", hsm.uri("object=root")));
    hsm.ok("ca issue ca b.example --out b");
}

#[test]
fn the_acme_server_signs_its_own_certificate_and_its_crl_in_the_token() {
    let (Some(hsm), Some(curl)) = (Hsm::softhsm(), peers::curl()) else { return };
    hsm.ok(&format!("ca import ca {}", issuing_ca(&hsm, P256, "issuing")));
    let server = Process::spawn(&mut hsm.kemward("ca serve ca --listen 127.0.0.1:0 --name 127.0.0.1"));
    let address = server.wait_for_address("listening on ");
    succeed(&mut hsm.command(curl, &format!("--fail --cacert root.pem -o served https://{address}/crl")));
    hsm.desk.openssl("crl -in served -CAfile chain.pem -out crl.pem");
    hsm.ok("ca issue ca a.example --out a");
    assert!(is_good(&hsm, "root.pem", "a.pem", "-crl_check"));
}
