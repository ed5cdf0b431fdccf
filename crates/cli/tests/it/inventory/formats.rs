use kemward_testkit::{Finished, peers, succeed};
use serde_json::json;

use super::{column, desk, valid_cbom};
use crate::support::desk::Desk;
use crate::support::{assert_mentions, assert_report};

#[track_caller]
fn assert_cannot_read(finished: &Finished, parts: &[&str]) {
    assert_eq!(finished.status.code(), Some(1), "{finished:#?}");
    assert_mentions(&finished.stdout, &["Quantum-safe: cannot tell"]);
    assert_mentions(&finished.stderr, parts);
}

#[test]
fn ssh_keys_and_certificates_are_described_as_ssh_keygen_does() {
    let Some(desk) = desk().filter(|_| peers::ssh_keygen().is_some()) else { return };
    let keygen = |arguments: &str| succeed(&mut desk.command(peers::ssh_keygen().unwrap(), arguments));
    let mut authorized = String::from("# ssh-rsa AAAA retired\n");
    for (name, size, algorithm) in
        [("rsa", 2048, "RSA"), ("ecdsa", 384, "P-384"), ("ed25519", 256, "Ed25519")]
    {
        keygen(&format!("-q -t {name} -b {size} -a 1 -N secret -f {name}"));
        let fingerprint = keygen(&format!("-l -f {name}.pub")).split(' ').nth(1).unwrap().to_owned();
        desk.write("exported", keygen(&format!("-e -f {name}.pub")));
        for (file, kind) in [(name, "private"), (&format!("{name}.pub"), "public"), ("exported", "public")] {
            let found = desk.json(&format!("inspect {file} --json"));
            assert_eq!(column(&found["items"], "kind"), [format!("ssh_{kind}_key")]);
            let expected =
                json!({"key_algorithm": algorithm, "fingerprint": fingerprint, "quantum_safe": false});
            assert_report(&found["items"][0], expected);
        }
        authorized += &format!("command=\"echo a b\",no-pty {}", desk.read(&format!("{name}.pub")));
    }
    desk.write("authorized_keys", &authorized);
    let found = desk.json("inspect authorized_keys --json");
    assert_eq!(column(&found["items"], "key_algorithm"), ["RSA", "P-384", "Ed25519"]);
    assert_report(&found["items"][0], json!({"key_bits": 2048, "line": 2}));

    keygen("-q -s ed25519 -P secret -I alice -n alice,root -V 20200101Z:20400101Z rsa.pub");
    let expected = json!({"kind": "ssh_certificate", "subject": "alice", "names": ["alice", "root"],
        "key_algorithm": "RSA", "signature_algorithm": "Ed25519", "not_after": "2040-01-01T00:00:00Z"});
    assert_report(&desk.json("inspect rsa-cert.pub --json")["items"][0], expected);

    // An SSH key and a PEM block do not hide each other, in either order.
    for [first, second] in [["rsa.pub", "new.pem"], ["new.pem", "rsa.pub"]] {
        desk.write("both", desk.read(first) + &desk.read(second));
        assert_eq!(
            column(&desk.json("inspect both --json")["items"], "kind"),
            ["certificate", "ssh_public_key"]
        );
    }
    desk.write("cut", &desk.read("rsa.pub")[..100]);
    assert_cannot_read(&desk.run("inspect cut"), &["line 1", "not a well-formed SSH key"]);
    desk.ok("inspect . --cbom cbom.json");
    valid_cbom(&desk, "cbom.json");
}

#[test]
fn pkcs12_opens_with_no_passphrase_or_the_given_one() {
    let Some(desk) = desk() else { return };
    desk.write("right", "pässword\n");
    desk.write("wrong", "other\n");
    for (name, options, verdict) in [("old", "", false), ("old", "-legacy", false), ("new", "", true)] {
        let export = format!("pkcs12 -export -in {name}.pem -inkey {name}.key {options}");
        desk.openssl(&format!("{export} -passout pass: -out open.p12"));
        desk.openssl(&format!("{export} -passout file:right -out locked.p12"));
        for arguments in
            ["open.p12", "open.p12 --passphrase-file wrong", "locked.p12 --passphrase-file right"]
        {
            let found = desk.json(&format!("inspect {arguments} --json"));
            assert_eq!(column(&found["items"], "kind"), ["certificate", "private_key"]);
            assert_eq!(found["items"][0]["key_sha256"], found["items"][1]["key_sha256"]);
            assert_eq!(found["quantum_safe"], verdict);
        }
        assert_mentions(&desk.ok("inspect locked.p12"), &["Quantum-safe: cannot tell", "--passphrase-file"]);
        assert_cannot_read(&desk.run("inspect locked.p12 --passphrase-file wrong"), &["passphrase is wrong"]);
    }
    desk.openssl("pkcs12 -export -in new.pem -inkey new.key -certpbe NONE -passout file:right -out half.p12");
    let found = desk.json("inspect half.p12 --json");
    assert_eq!(column(&found["items"], "key_algorithm"), ["ML-DSA-65", "-"]);
    assert!(found["quantum_safe"].is_null());
}

#[test]
fn pkcs12_cannot_ask_for_unbounded_work() {
    let Some(desk) = desk() else { return };
    desk.openssl(
        "pkcs12 -export -legacy -in old.pem -inkey old.key -passout pass: -iter 65536 -out slow.p12",
    );
    let mut bytes = desk.bytes("slow.p12");
    let rounds = bytes.windows(5).position(|window| window == [2, 3, 1, 0, 0]).unwrap();
    bytes[rounds + 2] = 0x7f;
    desk.write("slow.p12", bytes);
    assert_cannot_read(&desk.run("inspect slow.p12"), &["rounds of key derivation"]);
}

#[test]
fn java_key_stores_need_no_password() {
    let Some(desk) = desk().filter(|_| peers::keytool().is_some()) else { return };
    let keytool = |kind: &str, arguments: &str| {
        let store = format!("-keystore {kind} -storetype {kind} -storepass secret -keypass secret -noprompt");
        succeed(
            &mut desk.command(
                peers::keytool().unwrap(),
                &format!("-J-XX:TieredStopAtLevel=1 {store} {arguments}"),
            ),
        );
    };
    let pair = "-genkeypair -alias web -keyalg EC -groupname secp256r1 -dname CN=web";
    keytool("jks", pair);
    let found = desk.json("inspect jks --json");
    assert_eq!(column(&found["items"], "kind"), ["private_key", "certificate"]);
    assert_report(
        &found["items"][0],
        json!({"alias": "web", "key_algorithm": "P-256", "quantum_safe": false}),
    );

    // Java writes "b" first, so the certificate is found only by passing over the secret key.
    keytool("jceks", "-genseckey -alias b -keyalg AES -keysize 256");
    keytool("jceks", "-importcert -alias a -file old.pem");
    let found = desk.json("inspect jceks --json");
    assert_eq!(column(&found["items"], "kind"), ["secret_key", "certificate"]);
    assert_report(&found["items"][1], json!({"subject": "CN=old", "key_bits": 2048}));
    desk.write("cut", &desk.bytes("jceks")[..900]);
    assert_cannot_read(&desk.run("inspect cut"), &["entry 2 is damaged"]);

    keytool("pkcs12", pair);
    desk.write("password", "secret");
    let found = desk.json("inspect pkcs12 --json --passphrase-file password");
    assert_eq!(column(&found["items"], "key_algorithm"), ["P-256", "P-256"]);
}

fn base64(desk: &Desk, name: &str) -> String {
    desk.openssl(&format!("base64 -A -in {name}")).trim().into()
}

#[test]
fn kubernetes_secrets_are_read_in_every_form_and_never_printed() {
    let Some(desk) = desk() else { return };
    let (certificate, key) = (base64(&desk, "new.pem"), desk.read("old.key"));
    let metadata = json!({"name": "web", "namespace": "shop"});
    let mut secret =
        json!({"metadata": metadata, "data": {"tls.crt": certificate}, "stringData": {"tls.key": key}});
    let from_server = json!({"kind": "SecretList", "items": [secret]}).to_string();
    secret["kind"] = "Secret".into();
    let yaml = format!(
        "kind: Service\n---\ndata:\n  tls.crt: {certificate}\nkind: \"Secret\"\nmetadata: {metadata}\n\
         stringData:\n  tls.key: |\n    {}",
        key.replace('\n', "\n    ")
    );
    let list = format!("{:#}", json!({"kind": "List", "items": [secret]})).replace("  ", "\t");
    for manifest in [secret.to_string(), list, from_server, yaml] {
        desk.write("manifest", &manifest);
        let found = desk.json("inspect manifest --json");
        assert_eq!(
            column(&found["items"], "entry"),
            ["Secret shop/web, tls.crt", "Secret shop/web, tls.key"]
        );
        assert_eq!(column(&found["items"], "key_algorithm"), ["ML-DSA-65", "RSA"]);
        assert_eq!(found["quantum_safe"], false);
        assert!(!found.to_string().contains(key.lines().nth(5).unwrap()));
    }

    std::fs::create_dir(desk.path("top")).unwrap();
    let start = format!("kind: Secret\nx: &x hunter2\ndata:\n  tls.crt: {certificate}\n");
    for (rest, reason) in [
        ("stringData: {password: hunter2}", "password: it is not recognised"),
        ("  key: hunter2!", "key: it is not base64"),
        ("  key: *x", "alias"),
        ("{{- if hunter2 }}\n]", "not valid YAML"),
        (&format!("y: {}{}", "[".repeat(100), "]".repeat(100)), "nested over"),
    ] {
        desk.write("top/secret.yaml", format!("{start}{rest}\n"));
        let text = desk.ok("inspect top --cbom cbom.json --csv files.csv");
        assert_mentions(&text, &[reason, "1 cannot be told"]);
        assert!(![text, desk.read("cbom.json"), desk.read("files.csv")].concat().contains("hunter2"));
    }
}
