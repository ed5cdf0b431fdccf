//! PKCS#12 files: those that `ca issue` writes, and those of other programs as `--cert`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use kemward_testkit::{eventually, peers, succeed};

use crate::ca::{ca, ca_says};
use crate::support::backend::Backend;
use crate::support::desk::Desk;
use crate::support::{assert_fails_saying, assert_mentions};

const TRUST: &str = "--ca ca/root.pem --name localhost";

/// A CA, `leaf.pem` and `leaf.key` for both roles, and the passphrase `secret` in `word`.
fn desk() -> Option<Desk> {
    let desk = Desk::new()?;
    desk.write("word", "secret\n");
    ca_says(&desk, "init ca --algorithm P-256");
    ca_says(&desk, "issue ca localhost --server --client --out leaf");
    Some(desk)
}

fn export(desk: &Desk, flags: &str) {
    desk.openssl(&format!("pkcs12 -export -in leaf.pem -inkey leaf.key {flags}"));
}

fn keytool(desk: &Desk, program: Command, arguments: &str) -> String {
    succeed(&mut desk.command(program, &format!("-J-XX:TieredStopAtLevel=1 -storepass secret {arguments}")))
}

#[test]
fn openssl_and_keytool_open_what_the_ca_writes() {
    let Some(desk) = desk() else { return };
    // A CSR shows that Java can sign with the key. ML-DSA came with JDK 24.
    for (algorithm, java) in
        [("P-256", peers::keytool()), ("RSA-2048", peers::keytool()), ("ML-DSA-65", peers::keytool_25())]
    {
        let flags = "--pkcs12 new.p12 --out new --passphrase-file word --force";
        ca_says(&desk, &format!("issue ca localhost --algorithm {algorithm} {flags}"));
        assert_eq!(desk.path("new.p12").metadata().unwrap().permissions().mode() & 0o777, 0o600);
        desk.openssl("pkcs12 -in new.p12 -passin pass:secret -noenc -out opened.pem");
        assert_eq!(desk.read("opened.pem").matches("BEGIN CERTIFICATE").count(), 2);
        let public = desk.openssl("x509 -in new.pem -noout -pubkey");
        assert_eq!(desk.openssl("pkey -in opened.pem -pubout"), public);
        let Some(java) = java else { continue };
        keytool(&desk, java, "-certreq -keystore new.p12 -alias localhost -file new.csr");
        assert!(desk.openssl("req -in new.csr -verify -noout -pubkey").contains(&public));
    }
    let Some(java) = peers::keytool() else { return };
    assert_mentions(
        &keytool(&desk, java, "-list -v -keystore new.p12"),
        &["PrivateKeyEntry", "chain length: 2"],
    );
    desk.ok("serve --check --cert new.p12 --passphrase-file word");
}

#[test]
fn the_ca_keeps_its_passphrase_and_its_files() {
    let Some(desk) = desk() else { return };
    for (flags, cause) in [
        ("--pkcs12 a.p12", "a passphrase is needed"),
        ("--pkcs12 leaf.pem --passphrase-file word", "already exists"),
        ("--pkcs12 a.p12 --out leaf --passphrase-file word", "already exists"),
        ("--pkcs12 ca/root.key --force --passphrase-file word", "belongs to the certificate authority"),
    ] {
        assert_fails_saying(&ca(&desk, &format!("issue ca localhost {flags}")), &[cause]);
    }
    assert_eq!(desk.path("ca/issued").read_dir().unwrap().count(), 1);
    ca_says(&desk, "init locked --algorithm P-256 --passphrase-file word");
    let issue = "issue locked localhost --pkcs12 a.p12 --passphrase-file word";
    assert_mentions(&ca(&desk, issue).stderr, &["passphrase of the CA's key", "--pkcs12-passphrase-file"]);
    desk.write("other", "another");
    ca_says(&desk, &format!("{issue} --pkcs12-passphrase-file other"));
    desk.openssl("pkcs12 -in a.p12 -passin pass:another -noout");
}

/// Encodes DER again as BER, with indefinite lengths and each long string in pieces. The MAC stays right.
fn to_ber(mut der: &[u8]) -> Vec<u8> {
    let mut ber = Vec::new();
    while let [tag, first, rest @ ..] = der {
        let (digits, rest) = rest.split_at(usize::from(first.saturating_sub(0x80)));
        let long = digits.iter().fold(0, |len, byte| len << 8 | usize::from(*byte));
        let (contents, rest) = rest.split_at(if digits.is_empty() { usize::from(*first) } else { long });
        let pieces = || contents.chunks(100).flat_map(|piece| [&[4, piece.len() as u8], piece].concat());
        ber.extend(match tag {
            0x30 | 0xa0 => [&[*tag, 0x80], &to_ber(contents)[..], &[0, 0]].concat(),
            4 if contents.len() > 100 => [0x24, 0x80].into_iter().chain(pieces()).chain([0, 0]).collect(),
            _ => [&[*tag, *first], digits, contents].concat(),
        });
        der = rest;
    }
    ber
}

#[test]
fn each_protection_that_openssl_writes_loads() {
    let Some(desk) = desk() else { return };
    let windows = "-keypbe PBE-SHA1-3DES -certpbe PBE-SHA1-3DES -macalg sha1";
    for flags in
        ["", "-legacy", windows, "-macalg sha512", "-pbmac1_pbkdf2", "-nomac", "-keypbe NONE -certpbe NONE"]
    {
        export(&desk, &format!("{flags} -passout pass: -out open.pfx"));
        export(&desk, &format!("{flags} -passout pass:secret -out locked"));
        desk.write("ber.p12", to_ber(&desk.bytes("locked")));
        desk.ok("serve --check --cert open.pfx");
        desk.ok("serve --check --cert locked --cert ber.p12 --passphrase-file word");
        assert_fails_saying(&desk.run("serve --check --cert locked"), &["a passphrase is needed"]);
        assert_fails_saying(
            &desk.run("serve --check --cert locked --passphrase-file message"),
            &["passphrase is wrong"],
        );
    }
    desk.openssl("pkcs12 -in ber.p12 -passin pass:secret -noout");
}

#[test]
fn a_file_that_cannot_serve_names_the_cause() {
    let Some(desk) = desk() else { return };
    let refused = |bytes: &[u8], cause: &str| {
        desk.write("bad.p12", bytes);
        assert_fails_saying(
            &desk.run("serve --check --cert bad.p12 --passphrase-file word"),
            &["bad.p12", cause],
        );
    };
    export(&desk, "-certpbe NONE -name friendly -iter 65536 -passout pass:secret -out good.p12");
    let good = desk.bytes("good.p12");
    refused(&good[..good.len() / 2], "cut short");
    refused(&[&b"\x30\x80\x02\x01\x03"[..], &b"\x30\x80".repeat(100_000)].concat(), "damaged");
    // The MAC's iteration count comes last.
    refused(&[&good[..good.len() - 3], b"\xff\xff\xff"].concat(), "rounds of key derivation");
    export(&desk, "-certpbe NONE -name friendly -passout pass:secret -out good.p12");
    let mut changed = desk.bytes("good.p12");
    let name = changed.windows(4).position(|bytes| bytes == b"\0f\0r").unwrap();
    changed[name + 1] = b'g';
    refused(&changed, "is damaged");
    desk.openssl("pkcs12 -export -nokeys -in leaf.pem -passout pass:secret -out bare.p12");
    refused(&desk.bytes("bare.p12"), "no private key");
    assert_mentions(&desk.run("serve --check --cert leaf.pem").stderr, &["--cert needs --key"]);
}

#[test]
fn a_store_from_keytool_gives_its_one_key_and_none_of_its_trusted_certificates() {
    let Some(desk) = desk().filter(|_| peers::keytool().is_some()) else { return };
    let change = |arguments: &str| {
        keytool(&desk, peers::keytool().unwrap(), &format!("-keystore store.jks {arguments}"))
    };
    change("-genkeypair -alias a -keyalg EC -dname CN=a");
    change("-importcert -noprompt -alias trusted -file ca/root.pem");
    let (path, word) = (desk.path("store.jks"), kemward_crypto::Secret::new(b"secret"));
    assert_eq!(kemward_pki::Credential::load_with(&path, &path, &word).unwrap().chain().len(), 1);
    change("-genkeypair -alias b -keyalg EC -dname CN=b");
    let refusal = desk.run("serve --check --cert store.jks --passphrase-file word");
    assert_fails_saying(&refusal, &["several private keys", "-srcalias"]);
}

#[test]
fn every_command_presents_one_and_serve_reloads_it() {
    let Some(desk) = desk() else { return };
    export(&desk, "-passout pass:secret -out leaf.p12");
    fs::copy(desk.path("leaf.p12"), desk.path("server.p12")).unwrap();
    desk.ok("serve --check --cert leaf.p12 --cert leaf.pem --key leaf.key --passphrase-file word");
    // The listener's file replaces both the chain and the key that it would inherit.
    desk.write(
        "serve.toml",
        "cert = 'other.pem'\nkey = 'other.key'\npassphrase-file = 'word'\n[[listener]]\ncert = 'server.p12'",
    );
    let backend = Backend::echo();
    let server = desk.serve(&format!("--config serve.toml --client-ca ca/root.pem --to {}", backend.address));
    let client = format!("{TRUST} --cert leaf.p12 --passphrase-file word");
    desk.echo(server.address, &client);
    assert_eq!(
        desk.json(&format!("probe {} {client} --json", server.address))["chain_without_ml_dsa"]["trusted"],
        true
    );
    let tunnel = desk.tunnel(server.address, &client);
    let mut stream = crate::support::backend::dial(tunnel.address);
    std::io::Write::write_all(&mut stream, b"x").unwrap();
    std::io::Read::read_exact(&mut stream, &mut [0]).unwrap();

    ca_says(&desk, "issue ca renewed.example --out leaf --force");
    export(&desk, "-passout pass:secret -out next.p12");
    fs::rename(desk.path("next.p12"), desk.path("server.p12")).unwrap();
    let renewed = client.replace("localhost", "renewed.example");
    assert!(eventually(|| desk.connect(server.address, &renewed).0.status.success().then_some(())).is_some());
}
