//! Against age, OpenSSL and a second implementation in Python, in both directions.

use kemward_testkit::{peers, succeed};

use super::{contents, desk, shell};
use crate::support::assert_fails_saying;

#[test]
fn python_opens_our_envelopes_and_files_and_we_open_its() {
    let Some(desk) = desk().filter(|_| peers::python_hkem().is_some()) else { return };
    let python = |arguments| succeed(&mut desk.command(peers::python_hkem().unwrap(), arguments));
    desk.write("key", [9; 32]);
    desk.ok("wrap --recipient alice.pub -o ours key");
    python("unwrap alice ours opened");
    assert_eq!((desk.bytes("ours").len(), desk.bytes("opened")), (1193, vec![9; 32]));
    for (wrap, len) in [("wrap alice.pub key theirs", 1193), ("wrap-short alice.pub key theirs", 1185)] {
        python(wrap);
        assert_eq!(
            (desk.bytes("theirs").len(), desk.raw("unwrap --identity alice theirs")),
            (len, vec![9; 32])
        );
    }
    for len in [0, 65_536, 200_000] {
        desk.write("plain", &contents()[..len]);
        desk.ok("encrypt -r bob.pub -r alice.pub -o ours plain");
        python("decrypt alice ours opened");
        python("encrypt alice.pub plain theirs");
        assert!(
            [desk.bytes("opened"), desk.raw("decrypt -i bob -i alice theirs")] == [&contents()[..len]; 2]
        );
    }
}

#[test]
fn two_keys_from_openssl_make_an_hkem_key() {
    let Some(desk) = desk() else { return };
    let halves = ["ML-KEM-768", "X25519"].map(|name| desk.openssl(&format!("genpkey -algorithm {name}")));
    desk.write("joined", halves.concat());
    desk.ok("key convert joined --out seed");
    desk.write("joined.pub", desk.ok("key public joined"));
    desk.ok("encrypt -r joined.pub -o sealed plain");
    assert!(desk.raw("decrypt -i seed sealed") == contents());
    assert!(
        desk.bytes("seed").len() < 400
            && desk.read("alice.pub").starts_with(&desk.openssl("pkey -in alice -pubout"))
    );
}

#[test]
fn age_opens_our_files_and_we_open_its() {
    let Some(desk) = desk().filter(|_| peers::age().is_some()) else { return };
    let age = |arguments: &str| succeed(&mut desk.command(peers::age().unwrap(), arguments));
    let keygen = |arguments: &str| succeed(&mut desk.command(peers::age_keygen().unwrap(), arguments));
    keygen("-o classical");
    keygen("-pq -o hybrid");
    desk.ok("key generate --algorithm age --out own");
    for key in ["classical", "hybrid", "own"] {
        let recipient = keygen(&format!("-y {key}"));
        assert_eq!(desk.ok(&format!("key public {key}")), recipient);
        let encrypted = desk.run(&format!("encrypt -r {recipient} -o ours plain"));
        assert_eq!(encrypted.stderr.contains("not quantum-safe"), key == "classical", "{encrypted:?}");
        age(&format!("-d -i {key} -o opened ours"));
        assert!(desk.bytes("opened") == contents());
        for armor in ["", "-a"] {
            age(&format!("-r {recipient} {armor} -o theirs plain"));
            assert!(desk.raw(&format!("decrypt -i alice -i {key} theirs")) == contents());
            assert_eq!(desk.json("inspect --json theirs")["quantum_safe"], key != "classical");
        }
    }
    for other in ["hybrid", "alice.pub"] {
        assert_fails_saying(
            &desk.run(&format!("encrypt -r classical -r {other} plain")),
            &["classical recipient"],
        );
    }
    for script in [
        "$K decrypt -i \"$(cat classical)\" ours",
        "$K decrypt -i \"$(cat alice)\"",
        "$K key public $(tail -1 own)",
    ] {
        let refused = shell(&desk, script).stderr;
        assert!(refused.contains("never taken as an argument") && refused.len() < 100, "{refused}");
    }

    // A file of keys is judged, and kept, whatever else it holds.
    for other in ["a note\n".into(), "AGE-PLUGIN-YUBIKEY-1QQQQQQQQQQ\n".into(), desk.read("alice.pub")] {
        desk.write("mixed", other + &desk.read("classical"));
        assert_eq!(desk.json("inspect --json mixed")["quantum_safe"], false);
        for arguments in ["encrypt -r bob.pub -o mixed plain", "key public bob --out mixed"] {
            assert_fails_saying(&desk.run(arguments), &["will not replace mixed"]);
        }
    }
}
