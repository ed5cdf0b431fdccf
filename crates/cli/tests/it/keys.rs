//! `kemward key`, `sign`, `verify` and `kem`, in both directions against OpenSSL 3.6.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use kemward_testkit::{run, vectors};

use crate::support::desk::{Desk, assert_misused};
use crate::support::{assert_fails_saying, assert_mentions};

/// Our name, OpenSSL's arguments to `genpkey`, and those to `pkeyutl -verify`.
const SIGNERS: [(&str, &str, &str); 11] = [
    ("ML-DSA-44", "ML-DSA-44", ""),
    ("ML-DSA-65", "ML-DSA-65", ""),
    ("ML-DSA-87", "ML-DSA-87", ""),
    ("SLH-DSA-SHA2-128f", "SLH-DSA-SHA2-128f", ""),
    ("SLH-DSA-SHAKE-128f", "SLH-DSA-SHAKE-128f", ""),
    ("Ed25519", "ED25519", ""),
    ("P-256", "EC -pkeyopt group:P-256", ""),
    ("P-384", "EC -pkeyopt group:P-384", "-digest sha384"),
    ("P-521", "EC -pkeyopt group:P-521", "-digest sha512"),
    ("RSA-2048", "RSA", ""),
    ("RSA-PSS", "RSA-PSS -pkeyopt rsa_keygen_bits:2048", ""),
];

#[test]
fn openssl_accepts_our_keys_and_signatures_and_we_accept_its() {
    let Some(desk) = Desk::new() else { return };
    desk.write("other", "another message");
    for (ours, theirs, digest) in SIGNERS {
        desk.ok(&format!("key generate --algorithm {} --out our.key --force", ours.to_lowercase()));
        desk.openssl(&format!("genpkey -algorithm {theirs} -out their.key"));
        for owner in ["our", "their"] {
            let public = desk.ok(&format!("key public {owner}.key"));
            assert_eq!(public, desk.openssl(&format!("pkey -in {owner}.key -pubout")), "{ours}");
            desk.write(&format!("{owner}.pub"), public);
        }
        desk.ok("sign --key their.key --out our.sig message");
        desk.openssl(&format!(
            "pkeyutl -verify -rawin -pubin -inkey their.pub -in message -sigfile our.sig {digest}"
        ));
        desk.openssl("pkeyutl -sign -rawin -inkey our.key -in message -out their.sig");
        assert_mentions(&desk.ok("verify --key our.pub --signature their.sig message"), &["good"]);
        for wrong in
            ["--key our.pub --signature their.sig other", "--key their.pub --signature their.sig message"]
        {
            assert_fails_saying(
                &desk.run(&format!("verify {wrong}")),
                &["their.sig is not a valid signature"],
            );
        }
    }
}

#[test]
fn a_context_binds_a_signature() {
    let Some(desk) = Desk::new() else { return };
    for algorithm in ["ML-DSA-65", "SLH-DSA-SHA2-128f"] {
        desk.ok(&format!("key generate --algorithm {algorithm} --out key --force"));
        let pkeyutl = "pkeyutl -rawin -inkey key -in message -pkeyopt context-string:release";
        desk.ok("sign --key key --context release --out ours message");
        desk.openssl(&format!("{pkeyutl} -verify -sigfile ours"));
        desk.openssl(&format!("{pkeyutl} -sign -out theirs"));
        desk.ok("verify --key key --context release --signature theirs message");
        for context in ["", "--context test"] {
            assert_fails_saying(
                &desk.run(&format!("verify --key key {context} --signature theirs message")),
                &["--context"],
            );
        }
    }
    assert_misused(
        &desk.run(&format!("sign --key key --context {} --out ours message", "x".repeat(256))),
        "255",
    );

    desk.ok("key generate --algorithm P-256 --out classical");
    desk.ok("sign --key classical --out ours message");
    for verb in ["sign --out ours", "verify --signature ours"] {
        assert_fails_saying(
            &desk.run(&format!("{verb} --key classical --context a message")),
            &["no context"],
        );
    }
}

#[test]
fn verifies_the_lms_signatures_of_rfc_8554() {
    let (Some(desk), Some(file)) = (Desk::new(), vectors("rfc8554/hss_lms_verify.vec")) else { return };
    let text = fs::read_to_string(file).unwrap();
    let field = |name: &str| {
        let value = text.lines().find_map(|line| line.strip_prefix(name)?.trim().strip_prefix('='));
        hex::decode(value.unwrap().trim()).unwrap()
    };
    let head = b"\x30\x4e\x30\x0d\x06\x0b\x2a\x86\x48\x86\xf7\x0d\x01\x09\x10\x03\x11\x03\x3d\x00";
    desk.write("lms.pub", [&head[..], &field("PublicKey")].concat());
    desk.write("signed", field("Msg"));
    desk.write("signature", field("Signature"));
    assert_mentions(&desk.ok("verify --key lms.pub --signature signature signed"), &["LMS"]);
    assert_fails_saying(&desk.run("verify --key lms.pub --signature signature message"), &["not a valid"]);
    assert_misused(&desk.run("key generate --algorithm LMS --out key"), "verifies");
}

#[test]
fn ml_kem_secrets_agree_with_openssl() {
    let Some(desk) = Desk::new() else { return };
    for algorithm in ["ML-KEM-512", "ML-KEM-768", "ML-KEM-1024"] {
        desk.ok(&format!("key generate --algorithm {algorithm} --out our.key --force"));
        desk.ok("key public our.key --out our.pub");
        desk.openssl("pkeyutl -encap -pubin -inkey our.pub -out ciphertext -secret sent");
        assert_eq!(desk.raw("kem decapsulate --key our.key --ciphertext ciphertext"), desk.bytes("sent"));

        desk.openssl(&format!("genpkey -algorithm {algorithm} -out their.key -outpubkey their.pub"));
        let sent = desk.raw("kem encapsulate --key their.pub --out ciphertext");
        desk.openssl("pkeyutl -decap -inkey their.key -in ciphertext -secret received");
        assert_eq!(sent, desk.bytes("received"));
        let in_hex = desk.ok("kem decapsulate --key their.key --ciphertext ciphertext --hex");
        assert_eq!(in_hex, hex::encode(sent) + "\n");
    }
}

#[test]
fn every_listed_algorithm_makes_a_key_that_works_with_the_listed_sizes() {
    let Some(desk) = Desk::new() else { return };
    let listing = desk.json("algorithms --json");
    let table = desk.ok("algorithms");
    assert_eq!(listing["fips"], cfg!(feature = "fips"));
    assert_eq!(listing["research"], cfg!(feature = "research"));
    let rows = listing["algorithms"].as_array().unwrap();
    let row = rows.iter().find(|row| row["name"] == "ML-KEM-768").unwrap();
    assert_eq!((&row["standing"], &row["nist_level"]), (&"standard".into(), &3.into()));
    for row in rows {
        let name = row["name"].as_str().unwrap();
        assert_mentions(&table, &[name]);
        // The slowest take seconds, and differ from the others only inside the crypto crate.
        let is_slow = name.starts_with("SLH") && !name.ends_with("128f")
            || name.contains("RSA") && !name.contains("2048");
        if row["can_generate"] == false || is_slow {
            continue;
        }
        desk.ok(&format!("key generate --algorithm {name} --out key --force"));
        desk.ok("key public key --out public");
        assert_eq!(desk.json("inspect public --json")["quantum_safe"], row["quantum_safe"], "{name}");
        let size = |field: &str| row["sizes"][field].as_u64().unwrap() as usize;
        if row["type"] == "kem" {
            let sent = desk.raw("kem encapsulate --key public --out made");
            assert_eq!(desk.raw("kem decapsulate --key key --ciphertext made"), sent, "{name}");
            assert_eq!(
                (sent.len(), desk.bytes("made").len()),
                (size("shared_secret"), size("ciphertext")),
                "{name}"
            );
        } else {
            desk.ok("sign --key key --out made message");
            desk.ok("verify --key public --signature made message");
            assert!(desk.bytes("made").len() <= size("signature"), "{name}");
        }
    }
}

#[test]
fn each_form_is_what_openssl_writes() {
    let Some(desk) = Desk::new() else { return };
    for (algorithm, family) in [("ML-DSA-65", "ml-dsa"), ("ML-KEM-768", "ml-kem")] {
        desk.openssl(&format!("genpkey -algorithm {algorithm} -out key"));
        for (ours, theirs) in [("seed", "seed-only"), ("both", "seed-priv"), ("expanded", "priv-only")] {
            desk.ok(&format!("key convert key --form {ours} --out converted --force"));
            let expected = desk.openssl(&format!("pkey -in key -provparam {family}.output_formats={theirs}"));
            assert_eq!(desk.read("converted"), expected, "{algorithm} as {ours}");
            assert_eq!(desk.json("inspect converted --json")["items"][0]["form"], ours);
        }
        assert_fails_saying(&desk.run("key convert converted --form seed --out new"), &["converted", "seed"]);
    }
    assert!(!desk.path("new").exists());
}

#[test]
fn nothing_precious_is_replaced() {
    let Some(desk) = Desk::new() else { return };
    desk.ok("key generate --algorithm ML-DSA-44 --out signer");
    desk.ok("key generate --algorithm ML-KEM-512 --out kem");
    desk.ok("kem encapsulate --key kem --out ciphertext --secret secret");
    desk.ok("key convert kem --form both --out converted");
    desk.write("two", desk.read("signer") + &desk.ok("key public signer"));
    let files = ["signer", "kem", "secret", "converted", "message", "two"];
    let before = files.map(|file| desk.bytes(file));
    for (command, cause) in [
        ("key generate --algorithm P-256 --out signer", "--force"),
        ("key convert kem --form both --out signer", "--force"),
        ("key convert two --form both --out two --force", "would be lost"),
        ("key public signer --out signer", "also an input"),
        ("sign --key signer --out ./message message", "also an input"),
        ("sign --key signer --out kem message", "PRIVATE KEY"),
        ("kem encapsulate --key kem --out signer", "PRIVATE KEY"),
        ("kem encapsulate --key kem --out ciphertext --secret secret", "--force"),
        ("kem decapsulate --key kem --ciphertext ciphertext --secret kem --force", "is the key"),
    ] {
        assert_fails_saying(&desk.run(command), &[cause]);
    }
    assert_misused(&desk.run("kem encapsulate --key kem --out new --secret ./new --force"), "a file each");
    assert_eq!(files.map(|file| desk.bytes(file)), before);
    assert_eq!(desk.raw("kem decapsulate --key kem --ciphertext ciphertext"), desk.bytes("secret"));
    for secret in &files[..4] {
        assert_eq!(desk.path(secret).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn a_mistake_gets_its_cause() {
    let Some(desk) = Desk::new() else { return };
    desk.ok("key generate --algorithm ML-DSA-44 --out signer");
    desk.ok("key generate --algorithm ML-KEM-512 --out kem");
    desk.ok("sign --key signer --out signature message");
    desk.ok("kem encapsulate --key kem --out ciphertext");
    let ciphertext = desk.bytes("ciphertext");
    desk.write("short", &ciphertext[1..]);
    let widened = ciphertext.iter().flat_map(|byte| [*byte, 0]);
    desk.write("powershell", [0xff, 0xfe].into_iter().chain(widened).collect::<Vec<_>>());
    desk.write("text", desk.openssl("base64 -in signature"));
    fs::File::create(desk.path("huge")).unwrap().set_len((1 << 30) + 1).unwrap();
    for (command, parts) in [
        ("sign --key kem --out new message", ["kem holds", "cannot sign"]),
        ("verify --key kem --signature signature message", ["kem holds", "cannot sign"]),
        ("kem encapsulate --key signer --out new", ["signer holds", "not a KEM key"]),
        ("kem decapsulate --key signer --ciphertext ciphertext", ["signer holds", "not a KEM key"]),
        ("kem decapsulate --key kem --ciphertext short", ["short", "767 bytes, not 768"]),
        ("kem decapsulate --key kem --ciphertext powershell", ["PowerShell", "--out"]),
        ("verify --key signer --signature text message", ["text", "base64 -d"]),
        ("sign --key signer --out new huge", ["huge", "1024 MiB"]),
        ("sign --key signer --out new absent", ["absent", "no such file"]),
    ] {
        assert_fails_saying(&desk.run(command), &parts);
    }
    assert_misused(&desk.run("key generate --algorithm dilithium --out new"), "kemward algorithms");
    assert_misused(&desk.run("key generate --algorithm Ed448 --out new"), "not supported");
    assert!(!desk.path("new").exists());
}

#[test]
fn a_message_can_come_through_a_pipe() {
    let Some(desk) = Desk::new() else { return };
    desk.ok("key generate --algorithm ML-DSA-44 --out key");
    desk.write("signature", desk.raw("sign --key key --out - message"));
    let verify = |input: &[u8]| {
        run(&mut desk.kemward("verify --key key --signature signature -"), input).status.code()
    };
    assert_eq!([verify(&desk.bytes("message")), verify(b"")], [Some(0), Some(1)]);
}

#[test]
fn a_terminal_gets_no_raw_bytes() {
    let Some(desk) = Desk::new() else { return };
    desk.ok("key generate --algorithm ML-KEM-512 --out kem");
    desk.ok("key generate --algorithm ML-DSA-44 --out signer");
    let Some(terminal) = desk.on_terminal("kem encapsulate --key kem --out ciphertext") else { return };
    let shown = terminal.finish().stdout;
    assert_mentions(&shown, &[&hex::encode(desk.raw("kem decapsulate --key kem --ciphertext ciphertext"))]);
    let refused = desk.on_terminal("sign --key signer --out - message").unwrap().finish();
    assert_mentions(&refused.stdout, &["will not write raw bytes"]);
}
