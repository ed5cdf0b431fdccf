//! Identities on standard input, and under a passphrase.

use std::fs;

use kemward_testkit::cases;

use super::{contents, desk, shell};
use crate::support::assert_fails_saying;
use crate::support::desk::assert_misused;

#[test]
fn an_identity_comes_from_standard_input_unless_the_data_does() {
    let Some(desk) = desk() else { return };
    desk.ok("encrypt -r alice.pub -o data plain");
    let moved =
        shell(&desk, "$K rewrap -i - -r bob.pub data < alice && cat bob | $K decrypt -i - -o out data");
    assert!(moved.status.success() && desk.bytes("out") == contents(), "{moved:#?}");
    for arguments in ["decrypt -i -", "decrypt -i - -", "decrypt -i - -i - data", "unwrap -i /dev/stdin"] {
        assert_misused(&shell(&desk, &format!("$K {arguments} < bob")), "standard input");
    }
    assert_fails_saying(&shell(&desk, "$K decrypt -i - data < alice"), &["not encrypted to"]);
    assert_fails_saying(&desk.run("decrypt -i - data"), &["standard input", "empty"]);
}

#[test]
fn opens_the_identities_that_age_put_under_a_passphrase() {
    let Some((desk, case)) = desk().zip(cases("age-identity")) else { return };
    for name in ["key.txt", "key.age", "key-armored.age", "note.age", "passphrase.txt"] {
        desk.write(name, fs::read(case.join(name)).unwrap());
    }
    let note = shell(&desk, "$K decrypt -i - note.age < key.txt").stdout;
    assert!(!note.is_empty());
    assert_eq!(desk.ok("decrypt -i key.age --passphrase-file passphrase.txt note.age"), note);
    let script =
        "KEMWARD_PASSPHRASE=$(cat passphrase.txt) $K rewrap -i - -r bob.pub note.age < key-armored.age";
    assert!(shell(&desk, script).status.success());
    assert_eq!(desk.ok("decrypt -i bob note.age"), note);
}
