//! Keys under a passphrase, in both directions against OpenSSL 3.6.

use kemward_testkit::run;

use crate::support::backend::Backend;
use crate::support::desk::{Desk, assert_misused};
use crate::support::{assert_fails_saying, assert_mentions};

const PASSPHRASE: &str = "correct hörse";

fn desk() -> Option<Desk> {
    Desk::new().inspect(|desk| desk.write("pass", format!("{PASSPHRASE}\n")))
}

#[test]
fn openssl_opens_what_we_protect() {
    let Some(desk) = desk() else { return };
    desk.ok("key generate --algorithm ML-DSA-44 --out key --passphrase-file pass");
    desk.ok("key convert key --form both --out kept --passphrase-file pass");
    desk.ok("key convert kept --unprotect --out open --passphrase-file pass");
    for protected in ["key", "kept"] {
        assert_mentions(&desk.read(protected), &["BEGIN ENCRYPTED PRIVATE KEY"]);
        assert_eq!(
            desk.openssl(&format!("pkey -in {protected} -passin file:pass -pubout")),
            desk.ok("key public open")
        );
    }
    assert_eq!(desk.json("inspect key --json")["quantum_safe"], serde_json::Value::Null);
    assert_mentions(&desk.ok("inspect key --passphrase-file pass"), &["ML-DSA-44", "600000 rounds"]);

    desk.write("empty", "\n");
    assert_fails_saying(
        &desk.run("key generate --algorithm P-256 --out new --passphrase-file empty"),
        &["empty"],
    );
    assert_fails_saying(
        &desk.run("key generate --algorithm P-256 --out new --protect"),
        &["--passphrase-file"],
    );
    for algorithm in ["ticket", "X25519MLKEM768"] {
        assert_misused(
            &desk.run(&format!("key generate --algorithm {algorithm} --out new --protect")),
            "passphrase",
        );
    }
    assert!(!desk.path("new").exists());
}

#[test]
fn we_open_what_openssl_protects() {
    let Some(desk) = desk() else { return };
    desk.openssl("genpkey -algorithm ML-KEM-768 -out open -outpubkey public");
    desk.write("wrong", "incorrect");
    for how in [
        "",
        "-outform DER",
        "-v2 aes-128-cbc -v2prf hmacWithSHA512",
        "-v2 des3 -v2prf hmacWithSHA1",
        "-scrypt",
    ] {
        desk.openssl(&format!("pkcs8 -topk8 -in open -passout file:pass -out key {how}"));
        assert_eq!(desk.ok("key public key --passphrase-file pass"), desk.read("public"), "{how}");
        assert_fails_saying(
            &desk.run("key public key --passphrase-file wrong"),
            &["key: block 1", "passphrase is wrong"],
        );
    }
    desk.openssl("pkcs8 -topk8 -in open -passout file:pass -out key -v1 PBE-SHA1-3DES");
    assert_fails_saying(&desk.run("key public key --passphrase-file pass"), &["openssl pkcs8 -topk8"]);
}

#[test]
fn a_passphrase_comes_from_a_file_the_environment_or_a_terminal() {
    let Some(desk) = desk() else { return };
    desk.openssl("genpkey -algorithm ML-DSA-44 -aes256 -pass file:pass -out key -outpubkey public");
    let public = desk.read("public");
    let wide = format!("\u{feff}{PASSPHRASE}\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for saved in [PASSPHRASE.into(), format!("\u{feff}{PASSPHRASE}\r\nmore").into_bytes(), wide] {
        desk.write("saved", saved);
        assert_eq!(desk.ok("key public key --passphrase-file saved"), public);
    }
    assert_eq!(run(desk.kemward("key public key").env("KEMWARD_PASSPHRASE", PASSPHRASE), b"").stdout, public);
    assert_fails_saying(&desk.run("key public key"), &["key: ", "--passphrase-file", "KEMWARD_PASSPHRASE"]);
    desk.write("spaced", format!("{PASSPHRASE} \n"));
    assert_fails_saying(&desk.run("key public key --passphrase-file spaced"), &["space"]);
    assert_fails_saying(&desk.run("key public key --passphrase-file absent"), &["absent"]);

    let Some(mut terminal) = desk.on_terminal("key public key --out typed") else { return };
    terminal.send(format!("{PASSPHRASE}\n"));
    terminal.wait_for_line("Passphrase for key");
    kemward_testkit::eventually(|| desk.path("typed").exists().then_some(()));
    assert_eq!(desk.read("typed"), public);
}

#[test]
fn serve_and_connect_take_protected_keys() {
    let Some(desk) = desk() else { return };
    desk.ok("ca init ca --algorithm ML-DSA-44");
    for (name, role) in [("localhost", ""), ("client", "--client")] {
        desk.ok(&format!("ca issue ca {name} --out {name} {role}"));
        desk.openssl(&format!("pkcs8 -topk8 -in {name}.key -passout file:pass -out {name}.locked"));
    }
    let present = |name| format!("--cert {name}.pem --key {name}.locked --passphrase-file pass");
    let backend = Backend::echo();
    let server =
        desk.serve(&format!("--to {} --client-ca ca/root.pem {}", backend.address, present("localhost")));
    desk.echo(server.address, &format!("--name localhost --ca ca/root.pem {}", present("client")));
    assert_eq!(server.handshake(0)["peer_names"][0], "client");
}
